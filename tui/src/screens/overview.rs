//! What to change first, the run in a few lines, and where its time goes.

use rankscope_analyzer::Scope;
use rankscope_analyzer::advice::{findings, health};
use rankscope_analyzer::analysis::ledger::{self, Ledger};
use rankscope_analyzer::analysis::{efficiency, overview, whereabouts};
use rankscope_analyzer::base::text;
use rankscope_analyzer::views::{self, Tab, Table};
use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::style::Stylize;
use ratatui::text::Line;
use ratatui::widgets::Paragraph;

use super::{Action, Keys, Screen, top};
use crate::command::Command;
use crate::style;
use crate::table::List;

const LABEL: usize = 12;
/// The functions keep this many lines, however much there is to say above them.
const FUNCTION_LINES: u16 = 5;
const MOST_PLACES: usize = 6;

/// Something to act on, and what Enter does there.
struct Lead {
    label: &'static str,
    text: String,
    /// The id of the view that it is a row of.
    view: &'static str,
    action: Action,
}

pub struct Overview<'a> {
    scope: Scope<'a>,
    leads: Vec<Lead>,
    facts: Vec<(&'static str, String)>,
    mean: Ledger,
    /// Or with no samples, the MPI routines.
    functions: List<'a>,
    functions_view: &'static str,
    /// The chosen lead, or `None` while a function is chosen.
    lead: Option<usize>,
    /// The lead on each line, as last drawn.
    lines: std::cell::RefCell<Vec<Option<usize>>>,
}

fn leads(scope: &Scope) -> Vec<Lead> {
    let places = whereabouts::whereabouts(scope)
        .into_iter()
        .enumerate()
        .filter(|(at, place)| *at < MOST_PLACES || place.is_odd)
        .map(|(_, place)| Lead {
            label: "Stuck",
            text: place.to_string(),
            view: "whereabouts",
            action: Action::Choose(place.ranks.iter().map(|rank| rank.seat()).collect(), Tab::Calls),
        });
    let findings = findings::findings(scope).into_iter().map(|finding| Lead {
        label: "Finding",
        text: finding.describe(),
        view: "findings",
        action: Action::Visit(finding.view, views::findings::subject(&finding)),
    });
    places.chain(findings).collect()
}

impl<'a> Overview<'a> {
    pub fn new(scope: Scope<'a>) -> Overview<'a> {
        let leads = leads(&scope);
        let mut functions = List::new(views::functions::functions(&scope));
        let mut functions_view = "functions";
        if functions.len() == 0 {
            functions = List::new(views::mpi::routines(&scope));
            functions_view = "mpi";
        }
        let known = efficiency::all_factors(&super::largest_job(&scope))
            .into_iter()
            .filter(|factor| factor.depth == 0 || !factor.name.starts_with("openmp"));
        let known = known.filter_map(|factor| {
            Some(format!(
                "{} {}",
                text::percent(factor.value?),
                factor.name.trim_end_matches("_efficiency").replace('_', " ").replace("openmp", "OpenMP")
            ))
        });
        let factors =
            Some(("Efficiency", itertools::join(known, ", "))).filter(|(_, factors)| !factors.is_empty());
        let notes = health::notes(&scope)
            .into_iter()
            .filter(|note| !note.problem.is_minor())
            .map(|note| ("Note", note.text));
        let healthy = leads.is_empty().then(|| ("Findings", findings::verdict(&scope)));
        Overview {
            facts: healthy
                .into_iter()
                .chain(factors)
                .chain(overview::overview(&scope).facts)
                .chain(notes)
                .collect(),
            mean: ledger::mean(&scope, &scope.ranks).unwrap_or_default(),
            functions,
            functions_view,
            lead: (!leads.is_empty()).then_some(0),
            lines: Default::default(),
            leads,
            scope,
        }
    }

    fn open(&self) -> Option<Action> {
        Some(match self.lead {
            Some(lead) => self.leads[lead].action.clone(),
            None => Action::Reveal(self.functions_view, self.functions.subject().unwrap_or_default()),
        })
    }
}

fn labelled(label: &str, body: &str, width: u16) -> impl Iterator<Item = Line<'static>> {
    let labels = std::iter::once(label).chain(std::iter::repeat(""));
    let lines = labels.zip(text::wrap(body, usize::from(width).saturating_sub(LABEL + 1)));
    lines
        .map(|(label, line)| Line::from(vec![format!(" {label:0$}", LABEL - 1).bold(), line.into()]))
        .collect::<Vec<_>>()
        .into_iter()
}

impl Screen for Overview<'_> {
    fn keys(&self) -> Keys {
        &[("↑↓", "move"), ("Enter", "evidence"), ("Tab", "next screen"), ("c", "choose ranks")]
    }

    fn apply(&mut self, command: &Command) -> Option<Action> {
        let clicked = if let Command::Click(_, line) = *command {
            self.lines.borrow().get(usize::from(line)).copied().flatten()
        } else {
            None
        };
        match (command, self.lead) {
            (Command::Back, _) => return Some(Action::Leave),
            (Command::Enter, _) => return self.open(),
            (_, lead)
                if clicked.is_some() && clicked == lead
                    || lead.is_none() && self.functions.cursor.opens(command) =>
            {
                return self.open();
            }
            _ if clicked.is_some() => self.lead = clicked,
            (Command::Up, Some(lead)) => self.lead = Some(lead.saturating_sub(1)),
            (Command::Down, Some(lead)) => self.lead = Some(lead + 1).filter(|&next| next < self.leads.len()),
            (Command::Up, None) if self.functions.cursor.row == 0 => {
                self.lead = self.leads.len().checked_sub(1)
            }
            (Command::Left | Command::Right | Command::View, _) => {}
            _ => {
                self.lead = None;
                return (!self.functions.apply(command)).then_some(Action::NotFound);
            }
        }
        None
    }

    fn draw(&self, frame: &mut Frame, area: Rect) {
        let mut lines = style::labelled_bar(format!(" {:1$}", "Ledger", LABEL - 1), &self.mean, area.width);
        let mut owners = vec![None; lines.len()];
        for (index, lead) in self.leads.iter().enumerate() {
            lines.extend(
                labelled(lead.label, &lead.text, area.width)
                    .map(|line| if Some(index) == self.lead { line.reversed() } else { line }),
            );
            owners.resize(lines.len(), Some(index));
        }
        lines.extend(self.facts.iter().flat_map(|(label, fact)| labelled(label, fact, area.width)));
        let [above, below] = top(
            area,
            (lines.len() as u16 + 1).min(area.height.saturating_sub(if self.functions.len() > 0 {
                FUNCTION_LINES
            } else {
                0
            })),
        );
        let skipped = owners
            .iter()
            .rposition(|&owner| owner.is_some() && owner == self.lead)
            .map_or(0, |last| (last + 2).saturating_sub(above.height.into()))
            .min(owners.len());
        frame.render_widget(
            Paragraph::new(
                lines
                    .into_iter()
                    .skip(skipped)
                    .take(usize::from(above.height).saturating_sub(1))
                    .collect::<Vec<_>>(),
            ),
            above,
        );
        self.lines.replace(
            std::iter::repeat_n(None, above.y.into())
                .chain(owners.into_iter().skip(skipped).take(above.height.into()))
                .collect(),
        );
        if self.functions.len() > 0 {
            self.functions.draw(frame, below, self.lead.is_none());
        }
    }

    fn table(&self) -> Option<(&str, Table<'_>)> {
        let Some(lead) = self.lead else { return Some((self.functions_view, self.functions.table()?)) };
        let view = views::named(self.leads[lead].view)?;
        Some((view.id, view.table?(&self.scope).ok()?))
    }
}
