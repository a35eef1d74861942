//! Draws the screens for a small profile whose figures are easy to check by eye.

use rankscope_analyzer::profile::{Job, MpiLibrary, MpiTimes, Place, Rank, Run, Sample, Source, State};
use rankscope_analyzer::{Options, Profile, Scope};
use rankscope_format::records::{Messages, Module, Usage};
use ratatui::Terminal;
use ratatui::backend::TestBackend;

use crate::app::App;
use crate::command::Command;

const SECOND: u64 = 1_000_000_000;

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
    profile.jobs.push(Job { mpi, ranks: (0..4).map(rank).collect(), ..Job::default() });
    profile
}

fn screen_after(commands: &[Command]) -> String {
    let profile = profile();
    let scope = Scope::new(&profile, Options::default()).unwrap();
    let mut app = App::new(&scope);
    commands.iter().for_each(|&command| app.apply(command));
    let mut terminal = Terminal::new(TestBackend::new(80, 16)).unwrap();
    terminal.draw(|frame| app.draw(frame)).unwrap();
    terminal.backend().to_string()
}

#[test]
fn the_overview_leads_with_the_hottest_function() {
    insta::assert_snapshot!(screen_after(&[]));
}

#[test]
fn ranks_sort_by_the_chosen_column() {
    insta::assert_snapshot!(screen_after(&[Command::Show(1), Command::Reverse]));
}

#[test]
fn the_tree_opens_along_the_hot_path() {
    insta::assert_snapshot!(screen_after(&[Command::Show(2), Command::HotPath]));
}
