//! Splits the time of MPI calls into waiting and transfer, with no trace.
//!
//! A call that nobody keeps waiting takes about as long as the quicker calls of its site and size do, on the rank where
//! they are quickest. What other calls take beyond that is waiting (Mao and others, "Catching Idlers with Ease", 2014).

use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::analysis::Scope;
use crate::analysis::trace::waits::WaitKind;
use crate::model::timeline::Kind;
use crate::model::{CallTally, Code, JobId, Place, Rank, StackId, TextId};

/// No working network takes longer over a message, or over a byte, so time beyond this is waiting on any rank.
const SLOWEST_MESSAGE: f64 = 50_000.0;
pub const SLOWEST_BYTE: f64 = 8.0;
/// Where every rank mostly waits, the median is a wait too. No transfer is taken to vary by more than this factor.
const MOST_ABOVE_LEAST: f64 = 8.0;
/// A message is on its way for about this long. A receiver that is late finds it there, so the quick calls leave that
/// out, while it is a part of every call that waits. A larger message may vary by as much as it takes.
const IN_TRANSIT: f64 = 2_000.0;
/// `MPI_Waitall` may complete this many times the bytes of the mean such call.
const MOST_ABOVE_MEAN: f64 = 4.0;

/// The side that comes second to a message of this many bytes sees all of its transfer. If the other side always
/// waits, its own calls say nothing, and its transfer is taken to be at most this many times that.
const SURELY_RENDEZVOUS: u64 = 128 << 10;
const MOST_ABOVE_OTHER_SIDE: f64 = 2.0;

/// What a routine's time is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Role {
    /// It starts or ends MPI.
    Lifetime,
    File,
    Poll,
    /// It returns whatever other ranks do.
    Immediate,
    /// It waits for requests, whose sizes it does not know.
    Completion,
    Send,
    Receive,
    Collective,
    FromRoot,
    ToRoot,
}

impl Role {
    pub fn of(code: &Code, site: StackId) -> Role {
        match code.places(site).next() {
            Some(Place::Routine(name)) => Role::of_routine(code.text(name)),
            _ => Role::Immediate,
        }
    }

    pub fn of_routine(routine: &str) -> Role {
        let name = routine.trim_start_matches("MPI_");
        let starts = |starts: &[&str]| starts.iter().any(|start| name.starts_with(start));
        match Kind::of_routine(routine) {
            _ if starts(&["Init", "Finalize", "Session_init", "Session_finalize", "Abort"]) => Role::Lifetime,
            _ if starts(&["File_"]) => Role::File,
            _ if starts(&["Test", "Iprobe", "Improbe", "Parrived", "Win_test", "Request_get_status"]) => {
                Role::Poll
            }
            _ if starts(&["Intercomm_"]) => Role::Collective,
            _ if starts(&["I", "Start", "Bsend", "Comm_idup"]) || name.ends_with("_init") => Role::Immediate,
            _ if starts(&["Wait", "Win_wait", "Win_complete", "Win_flush", "Win_unlock", "Win_lock"]) => {
                Role::Completion
            }
            _ if starts(&["Neighbor_", "Win_fence", "Win_create", "Win_allocate", "Win_free"]) => {
                Role::Collective
            }
            Kind::Transfer(_) if starts(&["Sendrecv"]) => Role::Receive,
            Kind::Transfer(_) if starts(&["Send", "Ssend", "Rsend"]) => Role::Send,
            Kind::Transfer(_) => Role::Receive,
            Kind::Barrier | Kind::Everyone | Kind::Partial => Role::Collective,
            Kind::FromRoot => Role::FromRoot,
            Kind::ToRoot => Role::ToRoot,
            Kind::Local | Kind::Other | Kind::Gap => Role::Immediate,
        }
    }

    pub fn is_collective(self) -> bool {
        matches!(self, Role::Collective | Role::FromRoot | Role::ToRoot)
    }

    pub fn is_point_to_point(self) -> bool {
        matches!(self, Role::Send | Role::Receive | Role::Completion)
    }

    /// `None` for calls that need nobody, such as a broadcast's root.
    pub fn wait_kind(self, tally: &CallTally) -> Option<WaitKind> {
        let is_known_root = |own: u64, others: u64| own > 0 && others == 0;
        match self {
            Role::Lifetime | Role::File | Role::Immediate => None,
            Role::Poll | Role::Completion | Role::Receive => Some(WaitKind::LateSender),
            Role::Send => Some(WaitKind::LateReceiver),
            Role::Collective => Some(WaitKind::AtCollective),
            Role::FromRoot => (tally.sent == 0).then_some(WaitKind::LateBroadcast),
            Role::ToRoot => (!is_known_root(tally.sent, tally.received)).then_some(WaitKind::EarlyReduce),
        }
    }
}

/// One rank's tally, and what its time was.
#[derive(Clone, Copy)]
pub struct Split {
    pub tally: CallTally,
    pub role: Role,
    pub waited: u64,
}

impl Split {
    pub fn transfer(&self) -> u64 {
        self.tally.time - self.waited
    }
}

/// The least of each figure over a job's ranks.
#[derive(Clone, Copy)]
struct Quickest {
    least: f64,
    median: f64,
}

#[derive(Clone, Copy)]
struct Routine {
    name: TextId,
    role: Role,
    /// Whether or not it blocks.
    is_collective: bool,
}

/// Sums over one rank's calls.
#[derive(Default)]
pub struct Made {
    pub calls: u64,
    pub polls: u64,
    collective_bytes: u64,
    /// The most bytes that one of its completions is taken to wait for.
    completed_bytes: f64,
}

/// What each kind of call takes in one job, when it does not wait.
#[derive(Default)]
pub struct Baselines {
    /// By the index of the name, those that the job calls.
    routines: Vec<Option<Routine>>,
    /// By rank.
    made: Vec<Made>,
    quickest: FxHashMap<(StackId, u8), Quickest>,
    /// By size bin, the least median of the blocking sends and of the receives of large messages.
    large_sends: FxHashMap<u8, f64>,
    large_receives: FxHashMap<u8, f64>,
    /// A collective passes through this many levels of a tree.
    levels: f64,
}

fn is_collective(code: &Code, site: StackId) -> bool {
    matches!(
        Kind::of(code, site),
        Kind::Barrier | Kind::Everyone | Kind::Partial | Kind::FromRoot | Kind::ToRoot
    ) || code.innermost(site).contains("eighbor_")
}

pub fn baselines(scope: &Scope, job: JobId) -> Arc<Baselines> {
    scope.cached_for_job(job, || {
        let ranks = &scope.profile.job(job).ranks;
        let levels = f64::from(ranks.len().next_power_of_two().ilog2().max(1));
        let mut found = Baselines { levels, ..Baselines::default() };
        found.made = ranks.iter().map(|rank| found.add_rank(scope.code(), rank)).collect();
        found
    })
}

impl Baselines {
    fn add_rank(&mut self, code: &Code, rank: &Rank) -> Made {
        let mut made = Made::default();
        let mut started_bytes = 0.0;
        let mut completions = 0;
        for tally in rank.calls.iter() {
            let routine = self.add_routine(code, &tally);
            self.add_times(routine.role, &tally);
            made.calls += tally.calls;
            if routine.is_collective {
                made.collective_bytes += tally.sent;
            }
            match routine.role {
                Role::Poll => made.polls += tally.calls,
                Role::Immediate => started_bytes += tally.sent as f64 + tally.received as f64,
                Role::Completion => completions += tally.calls,
                _ => {}
            }
        }
        Made { completed_bytes: MOST_ABOVE_MEAN * started_bytes / completions.max(1) as f64, ..made }
    }

    fn add_routine(&mut self, code: &Code, tally: &CallTally) -> Routine {
        let index = tally.routine.index();
        if index >= self.routines.len() {
            self.routines.resize(index + 1, None);
        }
        *self.routines[index].get_or_insert_with(|| Routine {
            name: tally.routine,
            role: Role::of(code, tally.site),
            is_collective: is_collective(code, tally.site),
        })
    }

    fn add_times(&mut self, role: Role, tally: &CallTally) {
        if tally.calls == 0 || role.wait_kind(tally).is_none() {
            return;
        }
        let mean = tally.time as f64 / tally.calls as f64;
        let own = tally.quickest.map_or(Quickest { least: mean, median: mean }, |quickest| Quickest {
            least: quickest.least.into(),
            median: f64::from(quickest.median).min(mean),
        });
        let known = self.quickest.entry((tally.site, tally.bin)).or_insert(own);
        *known = Quickest { least: known.least.min(own.least), median: known.median.min(own.median) };
        let side = match role {
            Role::Send => &mut self.large_sends,
            Role::Receive => &mut self.large_receives,
            _ => return,
        };
        if tally.sent.max(tally.received) / tally.calls >= SURELY_RENDEZVOUS {
            side.entry(tally.bin).and_modify(|median| *median = median.min(own.median)).or_insert(own.median);
        }
    }

    fn routine(&self, tally: &CallTally) -> Routine {
        self.routines[tally.routine.index()].expect("the tally is one of the job's")
    }

    pub fn role(&self, tally: &CallTally) -> Role {
        self.routine(tally).role
    }

    pub fn routines(&self) -> impl Iterator<Item = TextId> {
        self.routines.iter().flatten().map(|routine| routine.name)
    }

    pub fn is_collective(&self, tally: &CallTally) -> bool {
        self.routine(tally).is_collective
    }

    pub fn made(&self, rank: &Rank) -> &Made {
        &self.made[rank.number as usize]
    }

    /// `None` if bytes were not measured.
    pub fn collective_bytes(&self, rank: &Rank) -> Option<u64> {
        rank.messages.as_ref().map(|_| self.made(rank).collective_bytes)
    }

    fn most_by_other_side(&self, role: Role, tally: &CallTally) -> Option<f64> {
        let other_side = match role {
            Role::Send => &self.large_receives,
            Role::Receive => &self.large_sends,
            _ => return None,
        };
        Some(MOST_ABOVE_OTHER_SIDE * other_side.get(&tally.bin)?)
    }

    pub fn split(&self, rank: &Rank) -> impl Iterator<Item = Split> {
        let completed_bytes = self.made(rank).completed_bytes;
        rank.calls.iter().map(move |tally| {
            let role = self.role(&tally);
            let quickest = role.wait_kind(&tally).and_then(|_| self.quickest.get(&(tally.site, tally.bin)));
            let Some(quickest) = quickest else { return Split { tally, role, waited: 0 } };
            let calls = tally.calls as f64;
            let bytes = if role == Role::Completion {
                calls * completed_bytes
            } else {
                tally.sent as f64 + tally.received as f64
            };
            let levels = if role.is_collective() { self.levels } else { 1.0 };
            // With an unknown MPI, a message may be of any size.
            let slowest = if rank.messages.is_some() {
                levels * (calls * SLOWEST_MESSAGE + bytes * SLOWEST_BYTE)
            } else {
                f64::MAX
            };
            let slower = tally.quickest.filter(|_| role.is_point_to_point()).map(|own| own.above);
            let in_transit = slower
                .into_iter()
                .flatten()
                .map(|above| f64::from(above).min(quickest.median.max(IN_TRANSIT)))
                .sum::<f64>()
                / 8.0;
            let each = quickest.median.min(MOST_ABOVE_LEAST * quickest.least) + in_transit;
            let usual = calls * self.most_by_other_side(role, &tally).map_or(each, |most| each.min(most));
            let transfer = if role == Role::Poll { 0.0 } else { usual.min(slowest) };
            Split { tally, role, waited: tally.time.saturating_sub(transfer as u64) }
        })
    }
}
