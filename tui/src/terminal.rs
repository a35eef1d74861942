//! The real terminal: taking it over, waiting for keys, and always giving it back.
//!
//! Screens are worked out on another thread, and the profile is read again on a third,
//! so a key is never kept waiting. With nothing to do, every thread sleeps.

use std::io;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

use rankscope_analyzer::base::progress;
use rankscope_analyzer::model::series::Stretch;
use rankscope_analyzer::{Profile, Scope};
use ratatui::DefaultTerminal;
use ratatui::crossterm::event::{self, DisableMouseCapture, EnableMouseCapture, Event};
use ratatui::crossterm::{cursor, execute};
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};

use crate::app::{App, Memory};

/// A screen that is ready within this is shown with no "Working" before it.
const BRIEF: Duration = Duration::from_millis(10);
const BRIEF_AFTER_READING: Duration = Duration::from_millis(300);

/// Where the profiles come from, and the user's options on them.
pub trait Source: Send + Sync + 'static {
    fn read_again(&self, stretch: Option<Stretch>) -> Option<Vec<Profile>>;
    fn scope<'a>(&self, profile: &'a Profile) -> io::Result<Scope<'a>>;
}

enum News {
    Input(io::Result<Event>),
    ScreenMade,
    Read(Vec<Profile>),
    NothingRead,
}

pub fn browse(mut profiles: Vec<Profile>, source: impl Source) -> io::Result<()> {
    let mut signals = signal_hook::iterator::Signals::new([SIGTERM, SIGINT, SIGHUP, SIGQUIT])?;
    std::thread::spawn(move || {
        if let Some(signal) = signals.forever().next() {
            // Holding the output keeps a last frame from landing on the restored screen.
            let _output = io::stdout().lock();
            restore();
            let _ = signal_hook::low_level::emulate_default_handler(signal);
        }
    });
    let report_panic = std::panic::take_hook();
    let mut terminal = ratatui::try_init()?;
    std::panic::set_hook(Box::new(move |panic| {
        restore();
        report_panic(panic);
        std::process::exit(101);
    }));
    let (post, news) = mpsc::channel();
    let source = Arc::new(source);
    let mut memory = Memory::default();
    let input = post.clone();
    std::thread::spawn(move || while input.send(News::Input(event::read())).is_ok() {});
    let (ask, asked) = mpsc::channel();
    let reader = Reader { stretch: profiles[0].stretch, is_live: profiles.iter().any(Profile::is_live) };
    let (to_read, to_post) = (source.clone(), post.clone());
    std::thread::spawn(move || reader.serve(&*to_read, &asked, &to_post));
    let mut show = || -> io::Result<()> {
        execute!(io::stdout(), EnableMouseCapture)?;
        loop {
            let scopes =
                profiles.iter().map(|profile| source.scope(profile)).collect::<io::Result<Vec<_>>>()?;
            let mut app = App::resume(&scopes, std::mem::take(&mut memory));
            let fresh = interact(&mut app, &mut terminal, &post, &news, &ask)?;
            memory = std::mem::take(&mut app.memory);
            drop(app);
            memory.notice.take_if(|_| fresh[0].stretch != profiles[0].stretch);
            profiles = fresh;
        }
    };
    let result = show();
    restore();
    result
}

/// Reads the profiles again: when another stretch is asked for, and while their job runs.
struct Reader {
    stretch: Option<Stretch>,
    is_live: bool,
}

impl Reader {
    /// Following a job takes at most a fifth of the time.
    fn serve(mut self, source: &impl Source, asked: &Receiver<Option<Stretch>>, post: &Sender<News>) {
        let mut took = Duration::ZERO;
        loop {
            let pause = if self.is_live { Duration::from_secs(1).max(4 * took) } else { Duration::MAX };
            let stretch = match asked.recv_timeout(pause) {
                Ok(stretch) => stretch,
                Err(RecvTimeoutError::Timeout) => self.stretch,
                Err(RecvTimeoutError::Disconnected) => return,
            };
            let started = Instant::now();
            let read = source.read_again(stretch);
            took = started.elapsed();
            let news = match read.filter(|profiles| profiles.iter().all(|one| source.scope(one).is_ok())) {
                Some(profiles) => {
                    self = Reader { stretch, is_live: profiles.iter().any(Profile::is_live) };
                    News::Read(profiles)
                }
                None if stretch == self.stretch => continue,
                None => News::NothingRead,
            };
            if post.send(news).is_err() {
                return;
            }
        }
    }
}

/// Returns when there is newer data. On quitting it ends the process, so as not to wait for a screen.
fn interact(
    app: &mut App,
    terminal: &mut DefaultTerminal,
    post: &Sender<News>,
    news: &Receiver<News>,
    ask: &Sender<Option<Stretch>>,
) -> io::Result<Vec<Profile>> {
    std::thread::scope(|threads| {
        let (deliver, made) = mpsc::channel();
        let mut working = false;
        let mut patience = BRIEF_AFTER_READING;
        let mut fresh = None;
        loop {
            if let Some(order) = app.order().filter(|_| !working) {
                let deliver = deliver.clone();
                let post = post.clone();
                progress::begin("analysing", 0);
                threads
                    .spawn(move || deliver.send(order.make()).is_ok() && post.send(News::ScreenMade).is_ok());
                working = made
                    .recv_timeout(std::mem::replace(&mut patience, BRIEF))
                    .map(|made| app.install(made))
                    .is_err();
            }
            terminal.draw(|frame| app.draw(frame))?;
            if let Some(profiles) = fresh.take_if(|_| !working) {
                return Ok(profiles);
            }
            // Keys that came while drawing are all taken before the next frame.
            for one in news.recv().into_iter().chain(news.try_iter()) {
                match one {
                    News::Input(event) => app.handle(&event?),
                    News::ScreenMade => working &= made.try_recv().map(|made| app.install(made)).is_err(),
                    News::Read(profiles) => fresh = Some(profiles),
                    News::NothingRead => {
                        app.memory.notice =
                            Some("That stretch holds no checkpoint; choose a wider one.".into())
                    }
                }
            }
            if let Some(stretch) = app.wanted.take() {
                let _ = ask.send(stretch);
            }
            if app.finished {
                restore();
                std::process::exit(0);
            }
        }
    })
}

fn restore() {
    let _ = execute!(io::stdout(), DisableMouseCapture, cursor::Show);
    let _ = ratatui::try_restore();
}

/// The width of the terminal, if there is one and it has been told its size.
pub fn columns() -> Option<usize> {
    let size = ratatui::crossterm::terminal::window_size().ok()?;
    Some(size.columns.into()).filter(|&columns| columns > 0)
}
