//! Makes a call cheap that is like an earlier one, as nearly all are.
//!
//! All that must be known before a call follows from its site and a few of its arguments: the definition to forward
//! to, whether it counts, its bytes and peer, and the tallies that those go to. Each thread keeps that for its recent
//! calls of the frequent routines. Anything that could change an answer starts a new [`mode::epoch`].

use std::mem::MaybeUninit;

use rankscope_collector::probes::calls::{self, Calls, Destination, Kind, Traffic};
use rankscope_collector::stacks::python;
use rankscope_collector::stacks::sites::{Caller, Label, Site};
use rankscope_collector::state::faults::contain;
use rankscope_collector::state::mode;
use rankscope_collector::sys::clock::Ticks;
use rankscope_format::hashing::slot_of;
use rankscope_format::records;
use rankscope_format::units::WorldRank;

use super::arguments::Arguments;
use super::caches::{self, Caches};
use super::call::Call;
use super::depth::{Binding, Inside, depth};
use super::library::Mpi;
use super::routine::{Meaning, Role};
use super::volume::{self, Peer, Volume};
use super::{labels, lifetime, lookup, transfer};
use crate::frame::Frame;

const SLOT_BITS: u32 = 8;

/// The arguments that a routine's answers depend on, and 0 for the others.
#[derive(Clone, Copy)]
struct Key {
    site: Site,
    symbol: u32,
    count: u32,
    peer: u32,
    source: u32,
    datatype: usize,
    comm: usize,
}

/// Those that a routine has are constants to the compiler, so no others are read or compared.
#[derive(Clone, Copy)]
struct Depends {
    on_bytes: bool,
    on_peer: Option<Role>,
    on_source: bool,
    on_comm: bool,
}

impl Depends {
    #[inline(always)]
    fn of(arguments: Arguments) -> Depends {
        let on_bytes = arguments.has(Role::SendCount);
        let on_source = arguments.has(Role::Source) && arguments.symbol.routine.meaning != Meaning::Probe;
        Depends {
            on_bytes,
            on_peer: [Role::Destination, Role::Root].into_iter().find(|&role| arguments.has(role)),
            on_source,
            on_comm: arguments.has(Role::Comm),
        }
    }
}

impl Key {
    #[inline(always)]
    fn of(symbol: u32, site: Site, arguments: Arguments) -> Key {
        let depends = Depends::of(arguments);
        let word = |is_needed: bool, role| if is_needed { arguments.word(role).unwrap_or(0) } else { 0 };
        Key {
            site,
            symbol,
            count: word(depends.on_bytes, Role::SendCount) as u32,
            peer: depends.on_peer.map_or(0, |role| word(true, role)) as u32,
            source: word(depends.on_source, Role::Source) as u32,
            datatype: word(depends.on_bytes, Role::SendType),
            comm: word(depends.on_comm, Role::Comm),
        }
    }

    #[inline(always)]
    fn slot(&self, arguments: Arguments) -> usize {
        const PEER_SHIFT: u32 = 24;
        let peers = u64::from(self.peer.wrapping_add(self.source)) << PEER_SHIFT;
        // One Python line may call several routines.
        let routine = u64::from(arguments.symbol.routine.id) << 16;
        slot_of(self.site.word().wrapping_add(routine + u64::from(self.count)).wrapping_add(peers), SLOT_BITS)
    }

    #[inline(always)]
    fn matches(&self, other: &Key, depends: Depends) -> bool {
        self.site == other.site
            && self.symbol == other.symbol
            && (!depends.on_bytes || self.count == other.count && self.datatype == other.datatype)
            && (depends.on_peer.is_none() || self.peer == other.peer)
            && (!depends.on_source || self.source == other.source)
            && (!depends.on_comm || self.comm == other.comm)
    }
}

/// What is known of a call before it is made.
#[derive(Clone, Copy)]
pub struct Prepared {
    target: usize,
    thread: &'static Calls,
    mpi: &'static Mpi,
    /// The tally of a call that succeeds, unless a status is still to tell its size.
    pub kind: &'static Kind,
    /// Only a send has one.
    pub destination: Option<&'static Destination>,
    sent: u64,
    received: u64,
    to: u32,
    communicator: Label,
    pub blocked_on: Option<records::Peer>,
}

impl Prepared {
    /// Only calls whose volume has its routine's usual form are prepared, so the compiler knows most of it.
    #[inline(always)]
    pub fn volume(&self, meaning: Meaning) -> Volume {
        let message = Some(Peer::World(self.to));
        match meaning {
            Meaning::Send => {
                Volume { traffic: Traffic::exchanged(self.sent, 0), message, from_status: false }
            }
            Meaning::SendReceive => {
                Volume { traffic: Traffic::exchanged(self.sent, 0), message, from_status: true }
            }
            Meaning::Receive => Volume { traffic: Traffic::received(0), message: None, from_status: true },
            Meaning::Broadcast | Meaning::Reduce | Meaning::AllReduce => {
                Volume::of(Traffic::exchanged(self.sent, self.received))
            }
            _ => Volume::NONE,
        }
    }
}

/// Set in a key's symbol. A direct call looks for a key with neither, and so needs no more tests.
const INDIRECT: u32 = 1 << 30;
const UNPREPARED: u32 = 1 << 31;

#[derive(Clone, Copy)]
#[repr(C, align(64))]
struct Slot {
    key: Key,
    /// No epoch is 0.
    epoch: u64,
    /// It is set unless the epoch is 0 or the key says otherwise. A call in progress refers to it, so callbacks
    /// change no slot.
    prepared: MaybeUninit<Prepared>,
}

impl Slot {
    #[inline(always)]
    fn holds(&self, key: &Key, arguments: Arguments) -> bool {
        self.epoch == mode::epoch() && self.key.matches(key, Depends::of(arguments))
    }

    /// # Safety
    /// It must hold a key that is not `UNPREPARED`.
    #[inline(always)]
    unsafe fn call(&'static self, arguments: Arguments, origin: Frame) -> (Call, &'static Mpi) {
        // SAFETY: passed on to the caller.
        let prepared = unsafe { self.prepared.assume_init_ref() };
        let call = Call {
            arguments,
            target: prepared.target,
            thread: prepared.thread,
            caller: Caller {
                site: self.key.site,
                routine: arguments.symbol.routine.id,
                communicator: prepared.communicator,
            },
            frame: origin.address(),
            counted: true,
            is_traced: false,
            prepared: Some(prepared),
        };
        (call, prepared.mpi)
    }
}

pub struct Recent(Box<[Slot; 1 << SLOT_BITS]>);

impl Default for Recent {
    fn default() -> Recent {
        let key = Key { site: Site::at(0), symbol: 0, count: 0, peer: 0, source: 0, datatype: 0, comm: 0 };
        let empty = Slot { key, epoch: 0, prepared: MaybeUninit::uninit() };
        // An array would be made on the thread's stack first.
        Recent(vec![empty; 1 << SLOT_BITS].try_into().ok().expect("it has that length"))
    }
}

/// `caller` is where the program made the call.
fn prepare(
    symbol: u32,
    arguments: Arguments,
    caller: usize,
    site: Site,
    caches: &mut Caches,
) -> Option<Prepared> {
    let loaded = lifetime::active().filter(|loaded| !loaded.span.contains(&(caller as u64)))?;
    let mpi = loaded.known.as_ref()?;
    let thread = calls::of_this_thread().filter(|thread| thread.process.settings.mpi_depth <= 1)?;
    let target = lookup::target(symbol as usize, arguments.frame.return_address())?;
    let routine = &arguments.symbol.routine;
    // Asking for its volume twice would note that twice.
    let is_assumed = routine.meaning == Meaning::SendReceive && arguments.has(Role::Request);
    if target.is_stub || !mode::is_measuring() || mode::is_paused() || is_assumed || !Ticks::are_cycles() {
        return None;
    }
    let volume = match routine.meaning {
        Meaning::Complete | Meaning::Probe | Meaning::Query => Volume::NONE,
        _ => volume::of(mpi, arguments, caches),
    };
    let communicator = labels::of_call(arguments, mpi, caches);
    let to = if let Some(Peer::World(rank)) = volume.message { Some(rank) } else { None };
    // SAFETY: the thread is marked as inside MPI, so no tally can interrupt these.
    let prepared = unsafe {
        Prepared {
            target: target.address,
            thread,
            mpi,
            kind: thread.kind(Caller { site, routine: routine.id, communicator }, volume.traffic)?,
            destination: if let Some(rank) = to { Some(thread.destination(WorldRank(rank))?) } else { None },
            sent: volume.traffic.sent,
            received: volume.traffic.received,
            to: to.unwrap_or(0),
            communicator,
            blocked_on: transfer::blocked_on(arguments, mpi, &volume, caches),
        }
    };
    (prepared.volume(routine.meaning) == volume).then_some(prepared)
}

/// Each key may also be in the slot beside its own, so that two frequent calls do not keep displacing each other.
#[cold]
#[inline(never)]
fn find_or_fill(symbol: u32, arguments: Arguments, caller: usize, site: Site) -> Option<&'static Slot> {
    let key = Key::of(symbol, site, arguments);
    let unprepared = Key { symbol: symbol | UNPREPARED, ..key };
    let places = [key.slot(arguments), key.slot(arguments) ^ 1];
    for place in places {
        match slot_at(place)? {
            slot if slot.holds(&key, arguments) => return Some(slot),
            slot if slot.holds(&unprepared, arguments) => return None,
            _ => {}
        }
    }
    if depth().is_in_callback() {
        return None;
    }
    let _inside = Inside::enter();
    let epoch = mode::epoch();
    // SAFETY: the thread is marked as inside MPI, so nothing else uses them.
    let caches = unsafe { caches::of_this_thread() }?;
    let prepared = contain(|| prepare(symbol & !INDIRECT, arguments, caller, site, caches)).flatten();
    let slots = &mut caches.recent.0;
    slots[places[1]] = slots[places[usize::from(slots[places[0]].epoch != epoch)]];
    slots[places[0]] = match prepared {
        Some(prepared) => Slot { key, epoch, prepared: MaybeUninit::new(prepared) },
        None => Slot { key: unprepared, epoch, prepared: MaybeUninit::uninit() },
    };
    prepared.and(slot_at(places[0]))
}

#[inline(always)]
fn slot_at(place: usize) -> Option<&'static Slot> {
    // SAFETY: callers have seen that the thread is in no call that uses them.
    Some(&unsafe { caches::of_this_thread() }?.recent.0[place % (1 << SLOT_BITS)])
}

/// The frame in which the program made the call, and the binding that it came through. `None` if it is not the program's.
#[inline(always)]
fn origin(arguments: Arguments) -> Option<(Frame, Option<&'static Binding>)> {
    if depth().inside.get() {
        return None;
    }
    match depth().binding() {
        None => Some((arguments.frame, None)),
        Some(binding) if binding.routine == arguments.symbol.routine.id && !binding.reached.get() => {
            Some((binding.frame, Some(binding)))
        }
        Some(_) => None,
    }
}

/// A call from compiled code, with no trace, that is prepared already. As for `any`, the caller must mark the thread as
/// inside MPI, and make it.
#[inline(always)]
pub fn direct(symbol: u32, arguments: Arguments) -> Option<(Call, &'static Mpi)> {
    let (origin, binding) = origin(arguments)?;
    let key = Key::of(symbol, Site::at(origin.return_address()), arguments);
    let slot = slot_at(key.slot(arguments)).filter(|slot| slot.holds(&key, arguments))?;
    if let Some(binding) = binding {
        binding.reached.set(true);
    }
    // SAFETY: it holds the key.
    Some(unsafe { slot.call(arguments, origin) })
}

/// `None` if the call must go the general way.
#[inline(always)]
pub fn any(symbol: u32, arguments: Arguments) -> Option<(Call, &'static Mpi)> {
    let (origin, binding) = origin(arguments)?;
    let caller = origin.return_address();
    let is_pythons = python::is_in_binding(caller as u64);
    // SAFETY: the thread is in no call that uses them.
    let in_python = if is_pythons { unsafe { caches::of_this_thread() }?.python_sites.find() } else { None };
    let site = in_python.unwrap_or(Site::at(caller));
    let is_traced = mode::is_tracing();
    let symbol = if is_pythons || is_traced { symbol | INDIRECT } else { symbol };

    let key = Key::of(symbol, site, arguments);
    let slot = match slot_at(key.slot(arguments))? {
        slot if slot.holds(&key, arguments) => slot,
        _ => find_or_fill(symbol, arguments, caller, site)?,
    };
    if let Some(binding) = binding {
        binding.reached.set(true);
    }
    // SAFETY: it has just been found to hold the key, or been filled for it.
    let (call, mpi) = unsafe { slot.call(arguments, origin) };
    Some((Call { is_traced, ..call }, mpi))
}
