//! The tabs above every screen, and the keys below it.

use rankscope_analyzer::NumberSet;
use rankscope_analyzer::analysis::overview;
use rankscope_analyzer::base::{progress, text};
use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Stylize;
use ratatui::text::{Line, Span};

use crate::app::{App, Question};
use crate::{help, style, table};

impl App<'_> {
    pub fn draw(&self, frame: &mut Frame) {
        let [tabs, status, body, footer] = Layout::vertical([
            Constraint::Length(1),
            Constraint::Length(1),
            Constraint::Fill(1),
            Constraint::Length(1),
        ])
        .areas(frame.area());
        self.draw_tabs(frame, tabs);
        self.draw_status(frame, status);
        let screen = self.screens[self.memory.current].as_ref();
        match screen {
            _ if self.memory.help => help::draw(frame, body),
            Some(screen) => screen.draw(frame, body),
            None => table::say(frame, body, &format!("Working: {}…", progress::describe())),
        }
        let line = match (&self.memory.prompt, &self.memory.notice) {
            (Some((Question::Search, answer)), _) => {
                Line::from(format!(" Search for: {}▏", text::plain(answer)))
            }
            (Some((Question::Ranks, answer)), _) => {
                Line::from(format!(" Choose ranks, such as 0-3,8: {}▏", text::plain(answer)))
            }
            (None, Some(notice)) => Line::from(format!(" {notice}")).bold(),
            (None, None) => keys(screen.map_or(&[], |screen| screen.keys()), footer.width),
        };
        frame.render_widget(line, footer);
    }

    fn draw_tabs(&self, frame: &mut Frame, area: Rect) {
        let tabs = |letters: usize, padding: &str| {
            let tab = |(index, (title, _)): (usize, &(&str, _))| match index == self.memory.current {
                true => Span::from(format!(" {} {title}{padding}", index + 1)).reversed().bold(),
                false => Span::from(format!(" {} {title:.letters$}{padding}", index + 1)),
            };
            self.makers.iter().enumerate().map(tab).collect::<Line>()
        };
        let fitting = [(9, " "), (9, ""), (5, ""), (2, "")]
            .into_iter()
            .map(|(letters, padding)| tabs(letters, padding))
            .find(|line| line.width() <= area.width.into());
        let line = fitting.unwrap_or_else(|| tabs(0, ""));
        self.tab_ends.replace(
            line.iter()
                .scan(0, |end, tab| {
                    *end += tab.width() as u16;
                    Some(*end)
                })
                .collect(),
        );
        frame.render_widget(line, area);
    }

    fn draw_status(&self, frame: &mut Frame, area: Rect) {
        let scope = &self.scopes[0];
        let chosen = self.is_narrowed().then(|| {
            format!(
                " Only {} (a: all) ",
                NumberSet::of(scope.ranks.iter().map(|rank| rank.number)).as_ranks()
            )
        });
        let live = scope
            .ranks
            .iter()
            .filter_map(|rank| rank.age())
            .max()
            .map(|age| format!(" Live, up to {} s behind ", age.div_ceil(1_000_000_000)));
        let stretch = scope.profile.stretch.map(|stretch| {
            let to = if stretch.to == u64::MAX { "the end".into() } else { text::time(stretch.to) };
            format!(" Only {} to {to} ", text::time(stretch.from))
        });
        let measure = (scope.measure != scope.profile.sampled)
            .then(|| format!(" By {} (m: next) ", scope.measure.name()));
        let mut line: Line = chosen
            .into_iter()
            .chain(stretch)
            .chain(measure)
            .chain(live)
            .map(|state| Span::styled(state, style::MPI.style().bold()))
            .collect();
        let what = if self.scopes.len() > 1 {
            itertools::join(self.scopes.iter().map(|scope| scope.profile.path.display()), " → ")
        } else {
            overview::command(scope.profile)
        };
        line.push_span(Span::styled(
            text::clip(&format!(" {what}"), usize::from(area.width).saturating_sub(line.width())),
            style::NOTHING.style(),
        ));
        frame.render_widget(line, area);
    }
}

/// The screen's own keys give way to help and quitting.
fn keys(own: &[(&str, &str)], width: u16) -> Line<'static> {
    let always = [("e", "export"), ("?", "help"), ("q", "quit")];
    let line = |count: usize| {
        own[..count]
            .iter()
            .chain(&always)
            .flat_map(|(key, action)| [format!(" {key}").bold(), format!(" {action} ").into()])
            .collect::<Line>()
    };
    (1..=own.len()).rev().map(line).find(|line| line.width() <= width.into()).unwrap_or_else(|| line(0))
}
