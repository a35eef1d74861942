//! The browser's state: which screen and which ranks, and the screens that have been worked out.

use std::fs::{self, File};
use std::io::{self, BufWriter, ErrorKind, Write};
use std::sync::Arc;

use rankscope_analyzer::base::text;
use rankscope_analyzer::model::series::Stretch;
use rankscope_analyzer::model::{Measure, Rank, Seat};
use rankscope_analyzer::views::table::Subject;
use rankscope_analyzer::views::{self, Tab};
use rankscope_analyzer::{NumberSet, Scope};
use ratatui::crossterm::event::{Event, KeyCode};

use crate::command::{self, Command};
use crate::screens::{self, Action, Maker, Screen};

/// The commands of a screen that are kept.
const MAX_HISTORY: usize = 10_000;

#[derive(Clone, Copy, PartialEq)]
pub enum Question {
    Search,
    Ranks,
}

/// What outlives a profile, when a running job's is read again.
#[derive(Default)]
pub struct Memory {
    pub current: usize,
    /// Sorted. `None` for all.
    chosen: Option<Vec<Seat>>,
    /// `None` for the one that the command line gave.
    measure: Option<Measure>,
    /// By screen. One that is made again is given them again, which puts it back as it was.
    histories: Vec<Vec<Command>>,
    pub help: bool,
    pub prompt: Option<(Question, String)>,
    pub notice: Option<String>,
    search: Option<String>,
}

pub struct App<'a> {
    all: &'a [Scope<'a>],
    /// Of the chosen ranks, in each profile.
    pub(crate) scopes: Arc<[Scope<'a>]>,
    pub(crate) makers: &'static [(&'static str, Maker)],
    pub(crate) screens: Vec<Option<Box<dyn Screen + 'a>>>,
    pub(crate) memory: Memory,
    /// Where each tab ends, as last drawn.
    pub(crate) tab_ends: std::cell::RefCell<Vec<u16>>,
    /// The profiles are to be read again, for this stretch or for the whole run.
    pub(crate) wanted: Option<Option<Stretch>>,
    pub finished: bool,
}

/// A screen to work out, which may take long.
pub struct Order<'a> {
    scopes: Arc<[Scope<'a>]>,
    index: usize,
    maker: Maker,
}

pub struct Made<'a> {
    order: Order<'a>,
    screen: Box<dyn Screen + 'a>,
}

impl<'a> Order<'a> {
    pub fn make(self) -> Made<'a> {
        Made { screen: (self.maker)(&self.scopes), order: self }
    }
}

impl<'a> App<'a> {
    /// With more than one profile, it shows their differences.
    pub fn new(all: &'a [Scope<'a>]) -> App<'a> {
        App::resume(all, Memory::default())
    }

    pub(crate) fn resume(all: &'a [Scope<'a>], mut memory: Memory) -> App<'a> {
        let makers = if all.len() > 1 { screens::COMPARING } else { screens::ALL };
        memory.histories.resize(makers.len(), Vec::new());
        let mut app = App {
            all,
            scopes: Arc::new([]),
            makers,
            screens: Vec::new(),
            memory,
            tab_ends: Default::default(),
            wanted: None,
            finished: false,
        };
        app.narrow();
        app
    }

    fn narrow(&mut self) {
        let is_chosen = |rank: &&Rank| {
            self.memory.chosen.as_ref().is_none_or(|chosen| chosen.binary_search(&rank.seat()).is_ok())
        };
        self.scopes = self
            .all
            .iter()
            .map(|scope| scope.with_ranks(&scope.ranks.iter().copied().filter(is_chosen).collect::<Vec<_>>()))
            .map(|scope| scope.with_measure(self.memory.measure.as_ref().unwrap_or(&scope.measure).clone()))
            .collect();
        self.screens = self.makers.iter().map(|_| None).collect();
    }

    pub(crate) fn is_narrowed(&self) -> bool {
        self.memory.chosen.is_some()
    }

    /// The screens are about to have other rows, so their cursors start afresh.
    fn keep_only_views(&mut self) {
        for history in self.memory.histories.iter_mut() {
            history.retain(|command| *command == Command::View);
        }
    }

    fn next_measure(&mut self) {
        let measures = self.scopes[0].profile.measures();
        let next = measures.iter().position(|one| *one == self.scopes[0].measure).map_or(0, |at| at + 1);
        self.memory.measure = Some(measures[next % measures.len()].clone());
        self.keep_only_views();
        self.narrow();
    }

    fn choose(&mut self, chosen: Option<Vec<Seat>>) {
        self.memory.chosen = chosen;
        self.keep_only_views();
        self.memory.histories[(Tab::Ranks as usize).min(self.makers.len() - 1)].clear();
        self.narrow();
    }

    /// The screen in view, if that has yet to be worked out.
    pub fn order(&self) -> Option<Order<'a>> {
        let current = self.memory.current;
        self.screens[current].is_none().then(|| Order {
            scopes: self.scopes.clone(),
            index: current,
            maker: self.makers[current].1,
        })
    }

    pub fn install(&mut self, Made { order, mut screen }: Made<'a>) {
        let Order { scopes, index, .. } = order;
        if Arc::ptr_eq(&scopes, &self.scopes) {
            for command in self.memory.histories[index].iter() {
                screen.apply(command);
            }
            self.screens[index] = Some(screen);
        }
    }

    pub fn handle(&mut self, event: &Event) {
        let command = command::from_event(event);
        let typed = event
            .as_key_press_event()
            .filter(|key| !(command == Some(Command::Quit) && key.code == KeyCode::Char('c')));
        match (&mut self.memory.prompt, typed.map(|key| key.code)) {
            (Some((_, answer)), Some(KeyCode::Char(letter))) => answer.push(letter),
            (Some((_, answer)), Some(KeyCode::Backspace)) => _ = answer.pop(),
            (Some(_), Some(KeyCode::Enter)) => self.answer(),
            (Some(_), Some(_)) => self.memory.prompt = None,
            _ => {
                if let Some(command) = command {
                    self.apply(command);
                }
            }
        }
    }

    fn answer(&mut self) {
        match self.memory.prompt.take().filter(|(_, answer)| !answer.trim().is_empty()) {
            Some((Question::Search, wanted)) => {
                self.memory.search = Some(wanted);
                self.apply(Command::SearchAgain);
            }
            Some((Question::Ranks, list)) => {
                let among = |set: NumberSet| {
                    self.all
                        .iter()
                        .flat_map(|scope| scope.ranks.iter())
                        .filter(|rank| set.contains(rank.number))
                        .map(|rank| rank.seat())
                        .collect::<std::collections::BTreeSet<_>>()
                };
                match list.parse().map(among) {
                    Ok(ranks) if ranks.is_empty() => {
                        self.memory.notice = Some("There are no such ranks.".into())
                    }
                    Ok(ranks) => self.choose(Some(ranks.into_iter().collect())),
                    Err(problem) => self.memory.notice = Some(problem),
                }
            }
            None => {}
        }
    }

    pub(crate) fn apply(&mut self, command: Command) {
        let count = self.makers.len();
        let memory = &mut self.memory;
        memory.notice = None;
        if std::mem::take(&mut memory.help) && command != Command::Quit {
            return;
        }
        match command {
            Command::Quit => self.finished = true,
            Command::Help => memory.help = true,
            Command::Show(screen) => memory.current = if screen < count { screen } else { memory.current },
            Command::Click(column, 0) => {
                memory.current =
                    self.tab_ends.borrow().iter().position(|&end| column < end).unwrap_or(memory.current)
            }
            Command::NextScreen => memory.current = (memory.current + 1) % count,
            Command::PreviousScreen => memory.current = (memory.current + count - 1) % count,
            Command::AskSearch => memory.prompt = Some((Question::Search, String::new())),
            Command::AskRanks => memory.prompt = Some((Question::Ranks, String::new())),
            Command::AllRanks if memory.chosen.is_some() => self.choose(None),
            Command::NextMeasure if self.all.len() == 1 => self.next_measure(),
            Command::Export => {
                self.memory.notice =
                    Some(self.export().unwrap_or_else(|error| format!("Cannot write the table: {error}")))
            }
            Command::SearchAgain => {
                if let Some(wanted) = memory.search.clone() {
                    self.pass_on(Command::Search(wanted));
                }
            }
            command => self.pass_on(command),
        }
    }

    fn pass_on(&mut self, command: Command) {
        let current = self.memory.current;
        match self.screens[current].as_mut().and_then(|screen| screen.apply(&command)) {
            None if self.memory.histories[current].len() < MAX_HISTORY => {
                self.memory.histories[current].push(command)
            }
            None => {}
            Some(Action::NotFound) => self.memory.notice = Some("Nothing here matches.".into()),
            Some(Action::Narrow(stretch)) => {
                self.wanted = Some(stretch);
                self.memory.notice = Some("Reading…".into());
                self.keep_only_views();
                self.screens[current] = None;
            }
            Some(Action::Leave) => self.apply(Command::AllRanks),
            Some(Action::Choose(ranks, tab)) => {
                self.choose(Some(ranks));
                self.memory.current = tab as usize;
            }
            Some(Action::Reveal(view, subject)) => self.reveal(view, subject),
            Some(Action::Visit(view, subject)) => {
                if let Some(seat) =
                    subject.seat.filter(|_| subject.place.is_some() && self.scopes[0].ranks.len() > 1)
                {
                    self.choose(Some(vec![seat]));
                }
                self.reveal(view, subject);
            }
        }
    }

    fn reveal(&mut self, view: &'static str, subject: Subject) {
        let Some(tab) = views::named(view).and_then(|view| view.tab()) else { return };
        self.memory.current = tab as usize;
        self.screens[tab as usize] = None;
        self.memory.histories[tab as usize] = vec![Command::Reveal(view, subject)];
    }

    fn export(&self) -> io::Result<String> {
        let Some((name, table)) =
            self.screens[self.memory.current].as_ref().and_then(|screen| screen.table())
        else {
            return Ok("There is no table in view.".into());
        };
        let names = (1..)
            .map(|number| if number == 1 { format!("{name}.csv") } else { format!("{name}-{number}.csv") });
        let mut attempts = names.map(|name| (File::create_new(&name), name));
        let (file, name) = attempts
            .find(|(file, _)| !file.as_ref().is_err_and(|error| error.kind() == ErrorKind::AlreadyExists))
            .expect("names never run out");
        let mut out = BufWriter::new(file?);
        if let Err(error) = rankscope_analyzer::output::csv(table, &mut out).and_then(|()| out.flush()) {
            // Half a table would pass for a whole one.
            let _ = fs::remove_file(&name);
            return Err(error);
        }
        Ok(format!("Wrote {}.", text::plain(&name)))
    }
}
