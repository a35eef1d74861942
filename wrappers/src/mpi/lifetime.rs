//! MPI's start and end, in the world model and in sessions.

use std::ffi::c_int;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use rankscope_collector::probes::calls::{Traffic, window};
use rankscope_collector::runtime::writer;
use rankscope_collector::state::faults::contain;
use rankscope_collector::state::mode;
use rankscope_collector::sys::errno::KeepErrno;
use rankscope_format::launcher;
use rankscope_format::records::World;

use super::call::Call;
use super::communicator::Group;
use super::library::{Handle, Loaded, Mpi, answer};
use super::routine::Role;
use super::{caches, requests};

static LOADED: OnceLock<Option<Loaded>> = OnceLock::new();
/// Points into `LOADED` while MPI is initialised in either way.
static ACTIVE: AtomicPtr<Loaded> = AtomicPtr::new(std::ptr::null_mut());
static HAS_WORLD: AtomicBool = AtomicBool::new(false);
static SESSIONS: Mutex<Vec<Handle>> = Mutex::new(Vec::new());

#[inline(always)]
pub fn active() -> Option<&'static Loaded> {
    // SAFETY: it is null or points into a static.
    unsafe { ACTIVE.load(Acquire).as_ref() }
}

/// Whether `MPI_COMM_WORLD` exists.
#[inline(always)]
pub fn has_world() -> bool {
    HAS_WORLD.load(Relaxed)
}

fn sessions() -> MutexGuard<'static, Vec<Handle>> {
    SESSIONS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// All processes of the job, in the order of their ranks.
pub fn world_group(mpi: &Mpi) -> Option<Group<'_>> {
    let session = sessions().first().copied();
    // SAFETY: each query is given a live handle and a place for a group.
    Group::from(mpi, |group| unsafe {
        if has_world() {
            mpi.ask.comm_group(mpi.comm_world, group)
        } else {
            mpi.ask.session_group(session?, c"mpi://WORLD".as_ptr() as usize, group)
        }
    })
}

/// # Safety
/// The call must have a session argument that is valid to read, or none.
unsafe fn session(call: &Call, loaded: &Loaded) -> Option<Handle> {
    let Some(mpi) = &loaded.known else { return call.arguments.has(Role::Session).then_some(0) };
    // SAFETY: passed on to the caller.
    unsafe { call.arguments.handle_at(mpi, Role::Session, 0) }
}

fn detect(init: usize) -> Option<Loaded> {
    // MPI may not be used in a forked child. Should it be, its calls must not meet a lock that a thread of the
    // parent's held, so they go uncounted.
    extern "C" fn in_forked_child() {
        ACTIVE.store(std::ptr::null_mut(), Release);
    }
    // SAFETY: the handler has the right signature.
    unsafe { libc::pthread_atfork(None, None, Some(in_forked_child)) };
    Loaded::detect(init)
}

pub fn init(call: &Call) -> usize {
    // Read first: a rank with no launcher makes up these variables while it initialises.
    let (job, seat) = contain(|| {
        let _errno = KeepErrno::save();
        (launcher::job_key(), launcher::seat())
    })
    .unwrap_or_default();
    let returned = call.forward();
    let _errno = KeepErrno::save();
    contain(|| {
        let loaded = returned.succeeded().then(|| LOADED.get_or_init(|| detect(call.target)))?.as_ref()?;
        // SAFETY: the call has succeeded.
        match unsafe { session(call, loaded) } {
            Some(session) => sessions().push(session),
            // Otherwise it was a stub library's `MPI_Init`, with a real MPI loaded beside it.
            None => HAS_WORLD.store(loaded.is_initialised().then_some(true)?, Relaxed),
        }
        let known = loaded.known.as_ref();
        let multiple = |mpi: &Mpi| {
            // SAFETY: the query takes a place for an int.
            answer(|level| unsafe { mpi.ask.query_thread(level) }) == Some(mpi.abi.thread_multiple)
        };
        if !sessions().is_empty() || known.is_some_and(multiple) {
            requests::expect_concurrent_calls();
        }
        ACTIVE.store(std::ptr::from_ref(loaded).cast_mut(), Release);
        mode::start_epoch();
        call.tally(Traffic::NONE, returned.time);
        let (rank, size) = known.and_then(place_in_world).unzip();
        let world = World {
            job,
            rank: rank.or(seat.map(|seat| seat.rank)),
            size: size.or(seat.and_then(|seat| seat.size)),
            abi: known.map(|mpi| mpi.abi.name.to_owned()),
            library: loaded.version.clone(),
        };
        writer::start();
        window::initialised(call.thread, returned.time, world);
        Some(())
    });
    returned.result
}

fn place_in_world(mpi: &Mpi) -> Option<(u32, u32)> {
    let world = world_group(mpi)?;
    // SAFETY: each query takes a group and a place for an int.
    unsafe {
        let rank = answer::<c_int>(|rank| mpi.ask.group_rank(world.handle, rank))?;
        Some((rank as u32, answer::<c_int>(|size| mpi.ask.group_size(world.handle, size))? as u32))
    }
}

/// MPI stays active during the call, since the program's callbacks may still use it.
pub fn finalize(call: &Call, loaded: &Loaded) -> usize {
    // SAFETY: MPI is about to read it too.
    let session = unsafe { session(call, loaded) };
    window::finalising(call.thread, call.caller);
    let returned = call.plain();
    contain(|| {
        let mut sessions = sessions();
        match session {
            Some(session) => {
                _ = sessions.iter().position(|&live| live == session).map(|at| sessions.remove(at))
            }
            None => HAS_WORLD.store(false, Relaxed),
        }
        if sessions.is_empty() && !has_world() {
            ACTIVE.store(std::ptr::null_mut(), Release);
            writer::stop();
        }
        caches::forget_communicators(None);
        caches::forget_types();
        window::finalised(call.thread, returned.time);
    });
    returned.result
}
