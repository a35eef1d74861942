//! Draws the screens for a small profile whose figures are easy to check by eye.

use rankscope_analyzer::profile::timeline::{Call, Kind, Lane, Message, Timeline};
use rankscope_analyzer::profile::{
    Code, Job, MpiLibrary, MpiTimes, Place, Rank, Run, Sample, Source, StackId, State,
};
use rankscope_analyzer::{Options, Profile, Scope};
use rankscope_format::records::{Messages, Module, Usage};
use ratatui::Terminal;
use ratatui::backend::TestBackend;

use crate::app::App;
use crate::command::Command;

const SECOND: u64 = 1_000_000_000;

/// Ten steps of a second, each of which ends with a wait for the rank before in the ring.
fn timeline(code: &Code, site: StackId) -> Timeline {
    let mut timeline = Timeline::default();
    (timeline.traced, timeline.kinds) = (true, code.stacks().map(|stack| Kind::of(code, stack)).collect());
    for rank in 0..4 {
        let calls = (0..10).map(|step| {
            Call::new(step * SECOND + (5 + u64::from(rank)) * SECOND / 10, (step + 1) * SECOND, site)
        });
        timeline.lanes.push(Lane {
            rank,
            is_main: true,
            end: 10 * SECOND,
            first: 10 * rank,
            calls: calls.collect(),
            ..Lane::default()
        });
        let message = |send: u32| Message {
            send,
            sent: send,
            post: (send + 10) % 40,
            received: (send + 10) % 40,
            bytes: 8,
            tag: 0,
        };
        timeline.messages.extend((10 * rank..10 * rank + 10).map(message));
    }
    timeline
}

/// Four ranks run for 10 s. Rank r spends 5 + r seconds in `relax`, and the rest in `MPI_Wait`.
fn profile() -> Profile {
    let mut profile = Profile { path: "heat".into(), ..Profile::default() };
    let code = &mut profile.code;
    let module = code.add_module(Module { path: b"/bin/heat".into(), ..Module::default() });
    let [main, step, relax] = [(1, "main"), (2, "step"), (3, "relax")].map(|(address, name)| {
        let (place, function) = (Place::Code(module, address), code.add_function(name, "heat"));
        code.name_place(place, [Source { function, file: None, line: None }].into());
        place
    });
    let wait = Place::Routine(code.add_text("MPI_Wait"));
    let [computing, waiting] = [relax, wait].map(|leaf| {
        [main, step, leaf]
            .into_iter()
            .fold(None, |caller, place| Some(code.add_stack(caller, place)))
            .unwrap()
    });
    code.name_the_rest();
    let timeline = timeline(code, waiting);
    let rank = |number: u32| {
        let busy = (5 + u64::from(number)) * SECOND;
        let sample = |stack, time| Sample { thread: 0, stack, count: time / 10_000_000, weight: time };
        let run = Run {
            elapsed: 10 * SECOND,
            usage: Some(Usage { user: 10 * SECOND, max_rss_bytes: 1 << 30, ..Usage::default() }),
            mpi: Some(MpiTimes { measured: 10 * SECOND, inside: 10 * SECOND - busy, ..MpiTimes::default() }),
            ..Run::default()
        };
        Rank {
            number,
            state: State::Finished,
            host: Some(format!("node{}", number / 2).into()),
            run: Some(Box::new(run)),
            samples: vec![sample(computing, busy), sample(waiting, 10 * SECOND - busy)],
            messages: Some(vec![Messages { destination: (number + 1) % 4, messages: 10, bytes: 1 << 20 }]),
            ..Rank::default()
        }
    };
    let mpi = Some(MpiLibrary { version: "MPICH 4".into(), abi: Some("MPICH".into()) });
    profile.jobs.push(Job { mpi, ranks: (0..4).map(rank).collect(), timeline });
    profile
}

fn app_after<'a>(scopes: &'a [Scope<'a>], commands: &[Command]) -> App<'a> {
    let mut app = App::new(scopes);
    for command in commands.iter().cloned().map(Some).chain([None]) {
        app.order().into_iter().for_each(|order| app.install(order.make()));
        command.into_iter().for_each(|command| app.apply(command));
    }
    app
}

fn drawn(app: &App, width: u16, height: u16) -> TestBackend {
    let mut terminal = Terminal::new(TestBackend::new(width, height)).unwrap();
    terminal.draw(|frame| app.draw(frame)).unwrap();
    terminal.backend().clone()
}

#[test]
fn every_screen_reads_as_it_should_on_80_by_24() {
    use Command::*;
    let profile = profile();
    let scopes = [Scope::new(&profile, Options::default()).unwrap()];
    let walks: [(&str, &[Command]); 14] = [
        ("overview", &[]),
        ("evidence", &[Enter]),
        ("ranks", &[Show(1), Reverse]),
        ("one_rank", &[Show(1), Down, Enter]),
        ("tree", &[Show(2), HotPath]),
        ("flame", &[Show(2), View, View, View, Down]),
        ("waits", &[Show(3), Left, Left]),
        ("matrix", &[Show(4)]),
        ("counters", &[Show(5), Left]),
        ("phases", &[Show(6)]),
        ("timeline", &[Show(7), Right]),
        ("more", &[Show(8)]),
        ("help", &[Help]),
        ("no_source", &[Show(2), Enter]),
    ];
    for (name, commands) in walks {
        insta::assert_snapshot!(name, drawn(&app_after(&scopes, commands), 80, 24));
    }
    let two = [
        scopes[0].with_ranks(scopes[0].ranks[..2].to_vec()),
        scopes[0].with_ranks(scopes[0].ranks[2..].to_vec()),
    ];
    insta::assert_snapshot!("differences", drawn(&app_after(&two, &[]), 80, 24));
}

#[test]
fn random_keys_clicks_and_sizes_never_panic() {
    use ratatui::crossterm::event::{Event, KeyCode};
    let (full, empty) = (profile(), Profile::default());
    let named =
        [KeyCode::Enter, KeyCode::Enter, KeyCode::Esc, KeyCode::Tab, KeyCode::PageDown, KeyCode::PageUp];
    let keys: Vec<KeyCode> =
        "123456789hjklhjklgGvvr*++-/nca?0".chars().map(KeyCode::Char).chain(named).collect();
    for (seed, profiles) in (0..).zip([vec![&full], vec![&empty], vec![&full, &full], vec![&full, &empty]]) {
        let scopes: Vec<Scope> =
            profiles.into_iter().map(|profile| Scope::new(profile, Options::default()).unwrap()).collect();
        let (mut app, mut random) = (App::new(&scopes), fastrand::Rng::with_seed(seed));
        for _ in 0..if seed == 0 { 4000 } else { 400 } {
            match random.u8(..8) {
                0 => app.apply(Command::Click(random.u16(..100), random.u16(..30))),
                _ => app.handle(&Event::Key(keys[random.usize(..keys.len())].into())),
            }
            app.order()
                .filter(|_| random.u8(..4) > 0)
                .into_iter()
                .for_each(|order| app.install(order.make()));
            let largest = if random.bool() { 12 } else { 100 };
            drawn(&app, random.u16(..largest), random.u16(..largest / 3));
        }
    }
}
