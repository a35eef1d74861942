//! Puts every second of a rank's main thread in exactly one part, so that the parts sum to its elapsed time.
//!
//! Clocks give the time in MPI and in files, and the kernel the time on and off the CPU. Where those overlap, as when
//! a rank loses its core inside MPI, the samples say how much. Computation is what is left.

use std::sync::Arc;

use rankscope_format::records::{Account, Reason};
use strum::{EnumCount, VariantArray};

use super::waiting::calls::{self, Role};
use super::waiting::polls;
use super::{Scope, io, trace};
use crate::model::{Code, Job, JobId, Rank, Run};

/// With no account, time that was surely not on the CPU is told from computation if it is this share of the run.
const SURELY_OFF_CPU: f64 = 0.1;

/// In the order in which a bar draws them.
#[derive(Debug, Clone, Copy, PartialEq, Eq, EnumCount, VariantArray, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Part {
    StartUp,
    Compute,
    System,
    Io,
    ThreadWait,
    Blocked,
    NoCore,
    MpiWait,
    MpiTransfer,
    Profiler,
    Paused,
    ShutDown,
}

impl Part {
    pub fn name(self) -> &'static str {
        self.into()
    }
}

#[derive(Clone, Copy, Default)]
pub struct Ledger {
    times: [u64; Part::COUNT],
    /// What was not measured counts as computation.
    is_measured: [bool; Part::COUNT],
    estimated: [bool; Part::COUNT],
    /// The part of the time in MPI in which it waited for a core.
    pub no_core_in_mpi: u64,
}

impl Ledger {
    pub fn measured(&self, part: Part) -> Option<u64> {
        self.is_measured[part as usize].then(|| self.time(part))
    }

    pub fn time(&self, part: Part) -> u64 {
        self.times[part as usize]
    }

    pub fn is_estimate(&self, part: Part) -> bool {
        self.estimated[part as usize]
    }

    pub fn total(&self) -> u64 {
        self.times.iter().sum()
    }

    /// As if the main thread had done itself what it was blocked for: these MPI calls, and else computation.
    pub fn with_delegated(mut self, waiting: u64, transfer: u64) -> Ledger {
        self.take(Part::Blocked, Part::MpiWait, waiting, true);
        self.take(Part::Blocked, Part::MpiTransfer, transfer, true);
        self.take(Part::Blocked, Part::Compute, u64::MAX, true);
        self
    }

    fn set(&mut self, part: Part, time: u64) {
        self.times[part as usize] = time;
        self.is_measured[part as usize] = true;
    }

    /// Takes a part's time out of another's, as far as that has any.
    fn take(&mut self, from: Part, part: Part, time: u64, is_estimate: bool) {
        let time = time.min(self.time(from));
        self.set(from, self.time(from) - time);
        self.set(part, self.time(part) + time);
        if is_estimate && time > 0 {
            self.estimated[part as usize] = true;
            self.estimated[from as usize] = true;
        }
    }
}

fn scaled(time: u64, part: u64, whole: u64) -> u64 {
    (u128::from(time) * u128::from(part.min(whole))).checked_div(whole.into()).unwrap_or(0) as u64
}

/// How a rank's time in MPI divides.
#[derive(Default)]
struct InMpi {
    waiting: u64,
    files: u64,
    is_estimate: bool,
    /// The share of its calls that are polls, if they are so many that they must come from wait loops.
    in_wait_loops: Option<f64>,
}

/// Of each rank's main lane. Polls are left to their tallies.
fn traced_waiting(scope: &Scope, number: JobId, ranks: usize) -> Vec<u64> {
    let mut waiting = vec![0u64; ranks];
    for (&(rank, site), &time) in &trace::analysed(scope, number).sums.of_main {
        if Role::of(scope.code(), site) != Role::Poll {
            waiting[rank as usize] += time;
        }
    }
    waiting
}

fn in_mpi(code: &Code, baselines: &calls::Baselines, rank: &Rank, inside: u64, traced: Option<u64>) -> InMpi {
    let mut all = 0;
    let mut sums = InMpi { in_wait_loops: polls::share_in_wait_loops(baselines, rank), ..InMpi::default() };
    for split in baselines.split(rank).filter(|split| split.role != Role::Lifetime) {
        all += split.tally.time;
        if split.role == Role::File {
            sums.files += split.tally.time;
        } else if split.role == Role::Poll {
            sums.waiting += split.waited;
        } else if traced.is_none() || trace::hides_its_waits(code.text(split.tally.routine)) {
            sums.waiting += split.waited;
            sums.is_estimate = true;
        }
    }
    // The tallies are of all threads.
    let own = |time| scaled(time, inside, all);
    InMpi { waiting: own(sums.waiting) + traced.unwrap_or(0), files: own(sums.files), ..sums }
}

/// The main thread's time in OpenMP's barriers and locks.
fn thread_waiting(rank: &Rank) -> u64 {
    let tallies = rank.constructs.iter().map(|(_, tally)| tally);
    let own = tallies
        .filter(|tally| !tally.is_task && tally.member == 0 && (tally.measured || rank.mpi().is_none()));
    let (wall, busy) = own.fold((0, 0), |(wall, busy), tally| (wall + tally.wall, busy + tally.busy));
    u64::saturating_sub(wall, busy)
}

/// How the time off the CPU divides.
struct OffCpu {
    no_core: u64,
    no_core_in_mpi: u64,
    asleep: u64,
}

fn off_cpu(account: &Account, window: u64, cpu: u64, inside: u64) -> OffCpu {
    let off = window.saturating_sub(cpu);
    let no_core = account.in_line.max(account.preempted).min(off);
    let unplaced = off.saturating_sub(account.blocked + account.blocked_in_files);
    let in_mpi = match account.sampled {
        0 => scaled(unplaced, inside, window),
        sampled => inside.saturating_sub(scaled(cpu, account.sampled_in_calls, sampled)),
    };
    // What does not fit outside MPI must have been inside.
    let in_mpi = in_mpi.min(unplaced).max(off.saturating_sub(window - inside));
    let no_core_in_mpi = scaled(in_mpi, no_core, unplaced).min(no_core);
    let no_core = no_core - no_core_in_mpi;
    OffCpu { no_core, no_core_in_mpi, asleep: off.saturating_sub(in_mpi + no_core) }
}

/// Divides the time outside MPI, which all counts as computation so far.
fn divide_outside(ledger: &mut Ledger, code: &Code, rank: &Rank, run: &Run, window: u64, inside: u64) {
    let has_mpi = run.mpi.is_some();
    let in_files = run.account.as_ref().map_or_else(|| io::outside_mpi(rank), |account| account.in_files);
    ledger.take(Part::Compute, Part::Io, in_files, run.account.is_none());
    let at_barriers = thread_waiting(rank);
    ledger.take(Part::Compute, Part::ThreadWait, at_barriers, false);
    let Some(account) = &run.account else {
        ledger.estimated[Part::Compute as usize] = true;
        let asleep = run.cpu().map_or(0, |cpu| ledger.time(Part::Compute).saturating_sub(cpu));
        if asleep as f64 > SURELY_OFF_CPU * window as f64 {
            ledger.take(Part::Compute, Part::Blocked, asleep, true);
        }
        return;
    };
    // Of the time after the last checkpoint, only the CPU time of the whole process is known.
    let cpu = if run.unobserved > 0 { run.cpu().unwrap_or(account.cpu) } else { account.cpu }.min(window);
    let off = off_cpu(account, window, cpu, inside);
    let is_placed = |blocked: &&crate::model::Blocked| {
        blocked.sample.thread == 0
            && blocked.reason != Reason::File
            && code.blame(blocked.sample.stack).is_some()
    };
    // GCC's runtime sleeps by a system call of its own, so only the program's own waits are known for sure.
    let placed = rank.blocked.iter().filter(is_placed).map(|blocked| blocked.sample.weight).sum::<u64>();
    let asleep = off.asleep.saturating_sub(account.blocked_in_files);
    let blocked = asleep.saturating_sub(at_barriers).max(placed.min(asleep));
    let is_shared = has_mpi || at_barriers > 0 || run.unobserved > 0;
    ledger.take(Part::Compute, Part::Blocked, blocked, is_shared);
    let no_core = off.no_core - scaled(off.no_core, at_barriers, window - inside);
    ledger.take(Part::Compute, Part::NoCore, no_core, is_shared);
    ledger.no_core_in_mpi = off.no_core_in_mpi;
    ledger.take(Part::Compute, Part::Profiler, account.collector_elsewhere, true);
    ledger.take(Part::MpiTransfer, Part::Profiler, account.collector_in_calls, true);

    let explained = match account.sampled {
        0 => scaled(account.system, inside + in_files, window),
        _ => account.kernel_explained,
    };
    let in_openmp = rank.samples.iter().filter(|sample| {
        at_barriers > 0 && sample.thread == 0 && code.below_openmp(code.frames(sample.stack)).is_some()
    });
    let explained = explained + in_openmp.map(|sample| sample.weight).sum::<u64>().min(at_barriers);
    ledger.take(Part::Compute, Part::System, account.system.saturating_sub(explained), true);
}

fn of_rank(code: &Code, rank: &Rank, in_mpi: impl FnOnce(u64) -> InMpi) -> Option<Ledger> {
    let run = rank.run.as_deref()?;
    let mut ledger = Ledger::default();
    ledger.set(Part::Compute, run.elapsed);
    let Some(mpi) = &run.mpi else {
        for part in [Part::StartUp, Part::ShutDown, Part::MpiWait, Part::MpiTransfer] {
            ledger.take(Part::Compute, part, 0, false);
        }
        if let Some(account) = &run.account {
            ledger.take(Part::Compute, Part::Paused, account.paused, false);
        }
        let window = ledger.time(Part::Compute);
        divide_outside(&mut ledger, code, rank, run, window, 0);
        return Some(ledger);
    };
    let around = run.elapsed.saturating_sub(mpi.measured + mpi.paused);
    let start_up = match (&run.account, mpi.finalize) {
        (_, None) => around,
        (Some(account), _) => account.start_up.min(around),
        (None, Some(finalize)) => around.saturating_sub(finalize),
    };
    ledger.take(Part::Compute, Part::StartUp, start_up, run.account.is_none());
    ledger.take(Part::Compute, Part::ShutDown, around - start_up, run.account.is_none());
    ledger.take(Part::Compute, Part::Paused, mpi.paused + mpi.other, false);
    let window = ledger.time(Part::Compute);
    let inside = mpi.inside.min(window);
    let in_mpi = in_mpi(inside);
    ledger.take(Part::Compute, Part::MpiTransfer, inside, false);
    ledger.take(Part::MpiTransfer, Part::Io, in_mpi.files, false);
    ledger.take(Part::MpiTransfer, Part::MpiWait, in_mpi.waiting, in_mpi.is_estimate);
    divide_outside(&mut ledger, code, rank, run, window, inside);
    // However long a turn of a wait loop takes, the loop ends when its message comes.
    if let Some(share) = in_mpi.in_wait_loops {
        ledger.take(Part::Profiler, Part::MpiWait, (share * ledger.time(Part::Profiler) as f64) as u64, true);
        ledger.take(Part::Compute, Part::MpiWait, polls::between_polls(code, rank), true);
    }
    Some(ledger)
}

/// By rank.
struct OfJob(Vec<Option<Ledger>>);

fn of_job(scope: &Scope, number: JobId, job: &Job) -> Arc<OfJob> {
    scope.cached_for_job(number, || {
        let code = scope.code();
        let baselines = calls::baselines(scope, number);
        let is_traced = job.timeline.traced && trace::omission(job).is_none();
        let traced = is_traced.then(|| traced_waiting(scope, number, job.ranks.len()));
        let ledger = |rank: &Rank| {
            let traced = traced.as_ref().map(|waiting| waiting[rank.number as usize]);
            of_rank(code, rank, |inside| in_mpi(code, &baselines, rank, inside, traced))
        };
        OfJob(job.ranks.iter().map(ledger).collect())
    })
}

/// `None` for a rank that was not timed.
pub fn ledger(scope: &Scope, rank: &Rank) -> Option<Ledger> {
    of_job(scope, rank.job, scope.profile.job(rank.job)).0[rank.number as usize]
}

/// The mean rank's. `None` if none was timed.
pub fn mean(scope: &Scope, ranks: &[&Rank]) -> Option<Ledger> {
    let mut sum = Ledger::default();
    let mut count = 0;
    for ledger in ranks.iter().filter_map(|rank| ledger(scope, rank)) {
        count += 1;
        for &part in Part::VARIANTS {
            if let Some(time) = ledger.measured(part) {
                sum.set(part, sum.time(part) + time);
                sum.estimated[part as usize] |= ledger.is_estimate(part);
            }
        }
    }
    for time in &mut sum.times {
        *time /= count.max(1);
    }
    (count > 0).then_some(sum)
}
