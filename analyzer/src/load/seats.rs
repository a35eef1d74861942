//! Decides which processes are ranks, and of which jobs.
//!
//! MPI tells its ranks their numbers. Where no process has called it, the launcher's numbers serve, and with no
//! launcher every process that works is a rank, in start order.

use itertools::Itertools;
use rankscope_format::records::World;
use rustc_hash::{FxHashMap, FxHashSet};

use super::processes::{Joined, Member};
use crate::base::{Error, Result, text};
use crate::model::{Job, JobId, MAX_RANKS, MpiLibrary, Profile, Rank, Seat, WorldRank};

/// These run other programs, which costs them a little CPU time and I/O.
const STARTERS: [&str; 22] = [
    "sh",
    "bash",
    "dash",
    "zsh",
    "ksh",
    "csh",
    "tcsh",
    "env",
    "time",
    "timeout",
    "xargs",
    "make",
    "unshare",
    "bwrap",
    "mpirun",
    "mpiexec",
    "orterun",
    "prterun",
    "hydra_pmi_proxy",
    "hydra_bstrap_proxy",
    "srun",
    "aprun",
];
/// They only wait if they use less CPU time than their descendants or than these nanoseconds, and write fewer bytes.
const STARTING_TIME: u64 = 100_000_000;
const STARTING_BYTES: u64 = 64 << 10;
/// Any other parent only waits if it uses less than this share of its descendants' CPU time.
const WAITING_PARENT: f64 = 0.01;

/// By process.
pub type Seats = Vec<Option<Seat>>;

/// Each process's parent, which comes before it in the list.
pub fn parents(processes: &[Joined]) -> Vec<Option<usize>> {
    let mut by_pid = FxHashMap::default();
    let mut of_rank: FxHashMap<_, Vec<usize>> = FxHashMap::default();
    let mut parents = Vec::new();
    for (index, process) in processes.iter().enumerate() {
        let place = (&process.rank.host, process.identity.launcher_rank);
        let parent = match process.identity.parent {
            // The first process of a namespace cannot see its parent, which is taken to be the latest to start.
            0 => of_rank.get_mut(&place).and_then(Vec::pop),
            pid => by_pid.get(&process.neighbour(pid)).copied(),
        };
        parents.push(parent);
        by_pid.insert(process.neighbour(process.identity.pid), index);
        if process.identity.parent != 0 {
            of_rank.entry(place).or_default().push(index);
        }
    }
    parents
}

/// Adds the jobs to the profile, with their ranks still missing.
pub fn seat(processes: &[Joined], parents: &[Option<usize>], profile: &mut Profile) -> Result<Seats> {
    let mut launcher_ranks = processes.iter().filter_map(|process| process.identity.launcher_rank);
    if processes.iter().any(|process| process.member.is_some()) {
        by_claims(processes.iter().map(claim_from_mpi), profile)
    } else if !launcher_ranks.all_equal() {
        let claim = |(process, parent): (&Joined, &Option<usize>)| {
            let rank = process.identity.launcher_rank?;
            let is_inherited =
                parent.is_some_and(|parent| processes[parent].identity.launcher_rank == Some(rank));
            (!is_inherited).then_some(Claim { job: None, rank, size: 0, world: None })
        };
        by_claims(processes.iter().zip(parents).map(claim), profile)
    } else {
        Ok(in_start_order(processes, parents, profile))
    }
}

/// Each process's own seat, or else that of its nearest ancestor with one.
pub fn owners(seats: &Seats, parents: &[Option<usize>]) -> Seats {
    let mut owners = Seats::new();
    for (seat, parent) in seats.iter().zip(parents) {
        owners.push(seat.or_else(|| owners[(*parent)?]));
    }
    owners
}

/// What a process takes its place to be. A size of 0 is not known.
struct Claim<'a> {
    job: Option<&'a str>,
    rank: u32,
    size: u32,
    world: Option<&'a World>,
}

fn claim_from_mpi(process: &Joined) -> Option<Claim<'_>> {
    let Member { rank, world } = process.member.as_ref()?;
    Some(Claim {
        job: world.job.as_deref(),
        rank: rank.unwrap_or(0),
        size: world.size.unwrap_or(0),
        world: Some(world),
    })
}

fn library(world: &World) -> MpiLibrary {
    let version = Some(world.library.clone()).filter(|name| !name.is_empty());
    MpiLibrary { version, has_known_abi: world.abi.is_some() }
}

fn missing_rank(job: usize, number: u32) -> Rank {
    Rank { job: JobId(job as u32), number, ..Rank::default() }
}

/// Launchers reuse their keys, so a rank that its key's latest job already has starts a new job.
fn by_claims<'a>(claims: impl Iterator<Item = Option<Claim<'a>>>, profile: &mut Profile) -> Result<Seats> {
    let mut latest: FxHashMap<(Option<&str>, u32), usize> = FxHashMap::default();
    let mut taken: FxHashSet<(usize, u32)> = FxHashSet::default();
    let mut all_ranks = 0u64;
    let mut seat = |claim: Claim<'a>| {
        let key = (claim.job, claim.size);
        let open = latest.get(&key).copied().filter(|&job| !taken.contains(&(job, claim.rank)));
        let job = open.unwrap_or(profile.jobs.len());
        if open.is_none() {
            profile.jobs.push(Job {
                mpi: claim.world.map(library),
                is_by_launcher: claim.world.is_none(),
                ..Job::default()
            });
        }
        let ranks = &mut profile.jobs[job].ranks;
        let size = claim.size.max(claim.rank.saturating_add(1));
        all_ranks += u64::from(size).saturating_sub(ranks.len() as u64);
        if all_ranks > MAX_RANKS.into() {
            return Err(Error::input(
                &profile.path,
                format!("has more than the {MAX_RANKS} ranks that can be read"),
            ));
        }
        ranks.extend((ranks.len() as u32..size).map(|number| missing_rank(job, number)));
        latest.insert(key, job);
        taken.insert((job, claim.rank));
        Ok(Seat { job: JobId(job as u32), rank: WorldRank(claim.rank) })
    };
    claims.map(|claim| claim.map(&mut seat).transpose()).collect()
}

fn in_start_order(processes: &[Joined], parents: &[Option<usize>], profile: &mut Profile) -> Seats {
    // The CPU time of each process's descendants, if it has any.
    let mut below: Vec<Option<u64>> = vec![None; processes.len()];
    for (index, parent) in parents.iter().enumerate().rev() {
        if let Some(parent) = *parent {
            let own = processes[index].rank.run.as_ref().and_then(|run| run.cpu());
            let all = own.unwrap_or(0) + below[index].unwrap_or(0);
            *below[parent].get_or_insert(0) += all;
        }
    }
    let mut ranks = Vec::new();
    let mut seats = Seats::new();
    for (process, below) in processes.iter().zip(below) {
        if below.is_some_and(|below| only_waits(process, below)) {
            seats.push(None);
            continue;
        }
        let rank = missing_rank(0, ranks.len() as u32);
        seats.push(Some(rank.seat()));
        ranks.push(rank);
    }
    if !ranks.is_empty() {
        profile.jobs.push(Job { ranks, ..Job::default() });
    }
    seats
}

fn only_waits(parent: &Joined, descendants_cpu: u64) -> bool {
    let rank = &parent.rank;
    let Some(cpu) = rank.run.as_ref().and_then(|run| run.cpu()) else { return false };
    let program = parent.identity.command.first().map_or("", |path| text::file_name(path));
    // Debian has `mpirun.mpich` and the like.
    if STARTERS.contains(&program.split('.').next().unwrap_or_default()) {
        return cpu < descendants_cpu.max(STARTING_TIME) && parent.bytes_written < STARTING_BYTES;
    }
    let has_more_to_show = rank.crash.is_some() || !rank.files.is_empty() || !rank.regions.is_empty();
    !has_more_to_show && (cpu as f64) < WAITING_PARENT * descendants_cpu as f64
}
