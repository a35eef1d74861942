//! The processes and jobs of a run, and how well an ensemble of them used its cores.

use rankscope_format::records::Exit;

use super::cell::{Line, Term, at_least_if, time};
use super::table::Length;
use super::{Block, Screen, Tab, Table, View};
use crate::analysis::Scope;
use crate::analysis::ensemble::{self, Ensemble};
use crate::base::text;
use crate::model::Process;

/// The width of the picture of the cores in use.
const STEPS: usize = 64;
/// A shell adds this to the number of a signal.
const SIGNALLED: u32 = 128;

pub static ENSEMBLE: View = View {
    id: "ensemble",
    title: "Ensemble",
    when_empty: "The run is one program or one MPI job.",
    section: Some(ensemble_section),
    is_main: true,
    ..View::DEFAULT
};

pub static PROCESSES: View = View {
    id: "processes",
    title: "Processes",
    when_empty: "No process was measured.",
    table: Some(|scope| Ok(processes("command", ensemble::processes(scope), Length::Top))),
    note: |scope| {
        // These spaces keep the picture in one piece when the note is wrapped.
        let picture = |found| cores_over_time(found).replace(' ', "\u{A0}");
        let found = ensemble::ensemble(scope);
        found
            .as_ref()
            .map(|found| format!("{}. Cores in use: {}", found.describe(), picture(found)))
            .unwrap_or_default()
    },
    screen: Screen::Page(Tab::More, "Processes"),
    is_of_totals: true,
    ..View::DEFAULT
};

pub static JOBS: View = View {
    id: "jobs",
    title: "Jobs",
    when_empty: super::mpi::NO_MPI,
    table: Some(|scope| Ok(jobs(scope))),
    screen: Screen::Page(Tab::More, "Jobs"),
    ..View::DEFAULT
};

fn status(exit: Exit) -> u32 {
    match exit {
        Exit::Code(code) => code as u32,
        Exit::Signal(signal) => (signal as u32).saturating_add(SIGNALLED),
    }
}

fn processes<'a>(heading: &'static str, processes: Vec<&'a Process>, length: Length) -> Table<'a> {
    Table::of(processes)
        .column("pid", |process| process.pid)
        .column("parent", |process| process.parent)
        .column("host", |process| &*process.host)
        .column("command", |process| Line(text::command(&process.command)))
        .column("job", |process| process.seat.map(|seat| seat.job))
        .column("rank", |process| process.seat.map(|seat| seat.rank.0))
        .column("start_s", |process| time(process.start))
        .column("elapsed_s", |process| at_least_if(process.cut_short, time(process.elapsed)))
        .column("cpu_s", |process| at_least_if(process.cut_short, time(process.cpu)))
        .column("exit_status", |process| process.exit.map(status))
        .column("failed", |process| process.exit.map(|_| process.has_failed()))
        .column("cut_short", |process| process.cut_short)
        .column("ended_with", |process| process.exit.map(text::exit))
        .show("pid", "pid")
        .show("host", "host")
        .show("start_s", "start")
        .show("elapsed_s", "elapsed")
        .show("cpu_s", "CPU")
        .show("ended_with", "ended with")
        .show("failed", "failed")
        .show("command", heading)
        .length(length)
        .build()
}

fn jobs<'a>(scope: &Scope<'a>) -> Table<'a> {
    Table::of(ensemble::jobs(scope))
        .column("job", |job| job.job)
        .column("command", |job| job.command.map(|command| Line(text::command(command))))
        .column("ranks", |job| job.ranks)
        .column("start_s", |job| time(job.start))
        .column("elapsed_s", |job| at_least_if(job.cut_short, time(job.elapsed)))
        .column("cpu_s", |job| at_least_if(job.cut_short, time(job.cpu)))
        .column("start_up_s", |job| time(job.start_up))
        .column("state", |job| Term(job.state.name()))
        .column("exit_status", |job| job.exit.map(status))
        .column("cut_short", |job| job.cut_short)
        .column("failed_with", |job| job.exit.filter(|&exit| exit != Exit::Code(0)).map(text::exit))
        .show("job", "job")
        .show("ranks", "ranks")
        .show("start_s", "start")
        .show("elapsed_s", "elapsed")
        .show("start_up_s", "start-up")
        .show("cpu_s", "CPU")
        .show("state", "state")
        .show("failed_with", "failed with")
        .show("command", "command")
        .build()
}

fn cores_over_time(found: &Ensemble) -> String {
    let shares = found.cores_in_use(STEPS).into_iter().map(|cores| cores / found.cores.max(1) as f64);
    format!("│{}│", shares.map(text::bar).collect::<String>())
}

fn ensemble_section<'a>(scope: &Scope<'a>, _: usize) -> Vec<Block<'a>> {
    let Some(found) = ensemble::ensemble(scope) else { return Vec::new() };
    let mut prose = found.describe() + ".";
    if let Some(start_up) = ensemble::jobs(scope).iter().filter_map(|job| job.start_up).reduce(|a, b| a + b) {
        prose += &format!(" The MPI jobs took {} in all to start.", text::time(start_up));
    }
    let failures = found.processes.iter().copied().filter(|process| process.has_failed()).collect();
    let stragglers = found.stragglers.iter().map(|straggler| straggler.0).collect();
    vec![
        Block::prose(prose + " The cores in use over time, as an estimate:"),
        Block::Line(cores_over_time(&found)),
        Block::LaterTable(jobs(scope)),
        Block::LaterTable(processes("command", failures, Length::Few)),
        Block::LaterTable(processes("straggler", stragglers, Length::Few)),
    ]
}
