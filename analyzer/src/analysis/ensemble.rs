//! A run of many processes or jobs: how well it used its cores, and which were slow or failed.

use std::cmp::Reverse;

use itertools::Itertools;
use rankscope_format::records::Exit;

use crate::analysis::Scope;
use crate::base::{NumberSet, text};
use crate::model::JobId;
use crate::model::{Process, Rank, State};

/// A straggler takes this many times the median of its program's runs, of which there are at least as many.
const STRAGGLING: u64 = 3;

pub struct JobRow<'a> {
    pub job: JobId,
    pub command: Option<&'a [String]>,
    pub ranks: u64,
    pub start: u64,
    pub elapsed: u64,
    pub cpu: u64,
    /// The longest time that a rank took to get through `MPI_Init`.
    pub start_up: Option<u64>,
    pub state: State,
    pub cut_short: bool,
    /// The first that is not 0.
    pub exit: Option<Exit>,
}

impl Process {
    pub fn end(&self) -> u64 {
        self.start.saturating_add(self.elapsed.unwrap_or(0))
    }

    /// A writer whose reader has had enough has not, and nor has a worker that its parent ended.
    pub fn has_failed(&self) -> bool {
        !self.was_dismissed
            && self.exit.is_some_and(|exit| exit != Exit::Code(0) && exit != Exit::Signal(libc::SIGPIPE))
    }

    fn program(&self) -> &str {
        self.command.first().map_or("", |path| text::file_name(path))
    }
}

/// Launchers and shells belong to no rank, so they are left out once ranks or a job are chosen.
pub fn processes<'a>(scope: &Scope<'a>) -> Vec<&'a Process> {
    let profile = scope.profile;
    let all = scope.ranks.len() == scope.profile.ranks().count();
    profile
        .processes
        .iter()
        .filter(|process| all || process.seat.is_some_and(|seat| scope.has(profile.rank(seat))))
        .collect()
}

/// Those with no children. A parent that waits is long for its children's sake.
fn leaves<'a>(processes: &[&'a Process]) -> impl Iterator<Item = &'a Process> {
    processes.iter().copied().filter(|process| !process.has_children)
}

/// The CPU time of the steps of a script that belong to none of its MPI jobs, unless it is slight.
pub fn outside_jobs(scope: &Scope) -> Option<u64> {
    const SLIGHT: u64 = 200_000_000;
    let all =
        scope.profile.processes.iter().any(|process| process.seat.is_none()).then(|| processes(scope))?;
    let outside = || all.iter().filter(|process| process.seat.is_none());
    let of_steps: u64 =
        outside().filter(|process| !process.has_children).filter_map(|process| process.cpu).sum();
    // A launcher has a parent on every host, and each uses a little. So only the busiest counts.
    let of_parent = outside().filter(|process| process.has_children).filter_map(|process| process.cpu).max();
    let cpu = of_steps + of_parent.filter(|&cpu| cpu > SLIGHT).unwrap_or(0);
    (cpu > SLIGHT.max(all.iter().map(|process| process.end()).max()? / 20)).then_some(cpu)
}

/// The MPI jobs.
pub fn jobs<'a>(scope: &Scope<'a>) -> Vec<JobRow<'a>> {
    let by_job = processes(scope)
        .into_iter()
        .filter_map(|process| Some((process.seat?.job, process)))
        .into_group_map();
    let row = |job: JobId| {
        let members = by_job.get(&job)?;
        let ranks = scope.of_job(job).ranks;
        let start = members.iter().map(|process| process.start).min()?;
        let before =
            |rank: &&Rank| {
                Some(rank.run.as_ref()?.elapsed.saturating_sub(
                    rank.mpi().map(|mpi| mpi.measured + mpi.paused + mpi.finalize.unwrap_or(0))?,
                ))
            };
        Some(JobRow {
            job,
            command: members.first().map(|process| &process.command[..]),
            ranks: ranks.len() as u64,
            start,
            elapsed: members.iter().map(|process| process.end()).max()? - start,
            cpu: members.iter().filter_map(|process| process.cpu).sum(),
            start_up: ranks.iter().filter_map(before).max(),
            // An abort is why the other ranks were killed.
            state: ranks
                .iter()
                .map(|rank| rank.state)
                .max_by_key(|&state| (state == State::Aborted, state))?,
            cut_short: members.iter().any(|process| process.cut_short),
            exit: ranks
                .iter()
                .filter_map(|rank| rank.exit)
                .min_by_key(|&exit| (exit == Exit::Code(0), matches!(exit, Exit::Signal(_)))),
        })
    };
    scope.jobs().filter(|(_, job)| job.mpi.is_some()).filter_map(|(job, _)| row(job)).collect()
}

pub struct Ensemble<'a> {
    pub processes: Vec<&'a Process>,
    pub start: u64,
    pub length: u64,
    /// Those that any process might run on, over all hosts.
    pub cores: u64,
    pub cpu: u64,
    /// By falling time, each with the usual time of its program.
    pub stragglers: Vec<(&'a Process, u64)>,
}

/// `None` for a single program or a single MPI job.
pub fn ensemble<'a>(scope: &Scope<'a>) -> Option<Ensemble<'a>> {
    const LAUNCHER_AND_SHELL: usize = 8;
    let processes = processes(scope);
    let mpi_jobs = scope.jobs().filter(|(_, job)| job.is_parallel()).count();
    let hosts = processes.iter().map(|process| (&*process.host, &*process.cpus)).unique().into_group_map();
    let loose = processes.iter().filter(|process| mpi_jobs == 0 || process.seat.is_none()).count();
    let usual_helpers = if mpi_jobs == 0 { 2 } else { LAUNCHER_AND_SHELL * hosts.len() + scope.ranks.len() };
    if mpi_jobs <= 1 && loose <= usual_helpers && outside_jobs(scope).is_none() {
        return None;
    }
    let start = processes.iter().map(|process| process.start).min()?;
    let length = processes.iter().map(|process| process.end()).max()? - start;
    let workers = leaves(&processes).into_group_map_by(|process| process.program());
    let stragglers = workers.into_values().filter(|runs| runs.len() as u64 >= STRAGGLING).flat_map(|runs| {
        let usual = runs.iter().filter_map(|run| run.elapsed).sorted().nth(runs.len() / 2).unwrap_or(0);
        runs.into_iter()
            .filter(move |run| run.elapsed > Some(usual.saturating_mul(STRAGGLING).max(length / 10)))
            .map(move |run| (run, usual))
    });
    Some(Ensemble {
        stragglers: stragglers.sorted_by_key(|(run, _)| (Reverse(run.elapsed), run.pid)).collect(),
        cores: hosts
            .values()
            .map(|lists| {
                lists
                    .iter()
                    .filter(|list| !list.is_empty())
                    .join(",")
                    .parse::<NumberSet>()
                    .map_or(0, |cpus| cpus.len())
            })
            .sum(),
        cpu: processes.iter().filter_map(|process| process.cpu).sum(),
        processes,
        start,
        length,
    })
}

impl Ensemble<'_> {
    /// `40 processes kept 82.1% of 2 cores busy for 22.1 s; 1 failed`.
    pub fn describe(&self) -> String {
        let mut sentence = text::count(self.processes.len(), "process");
        if let Some(share) = self.utilisation() {
            let about = if self.processes.iter().any(|process| process.cut_short) { "about " } else { "" };
            sentence +=
                &format!(" kept {about}{} of {} busy", text::percent(share), text::count(self.cores, "core"));
        }
        let failed = self.processes.iter().filter(|process| process.has_failed()).count();
        sentence + &format!(" for {}; {} failed", text::time(self.length), text::integer(failed as u64))
    }

    pub fn utilisation(&self) -> Option<f64> {
        Some(self.cpu as f64 / self.cores as f64 / self.length as f64).filter(|share| share.is_finite())
    }

    /// The cores in use in each of some equal steps. An estimate: each process's CPU time is spread evenly over its life.
    pub fn cores_in_use(&self, steps: usize) -> Vec<f64> {
        let mut used = vec![0.0; steps];
        let step = self.length.max(1) as f64 / steps as f64;
        for process in &self.processes {
            let from = (process.start - self.start) as f64 / step;
            let to = (process.end() - self.start) as f64 / step;
            for (at, cores) in
                used.iter_mut().enumerate().take(to.ceil() as usize).skip(from as usize).filter(|_| to > from)
            {
                *cores += process.cpu.unwrap_or(0) as f64 / step
                    * (to.min(at as f64 + 1.0) - from.max(at as f64))
                    / (to - from);
            }
        }
        used
    }
}
