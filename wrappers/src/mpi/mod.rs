//! The MPI routines. Every exported name is a stub that jumps to a handler, which decides whether
//! the call is the program's and hands it on by its meaning.
//!
//! - `routine`: the table. `arguments`: a call's arguments, by role.
//! - `lookup`: the definition to forward to. `abi`, `library`: the MPI behind it.
//! - `depth`, `callbacks`, `fortran`: whose call it is.
//! - `call`: timing and tallying. `lifetime`, `transfer`, `completion`, `files`: each kind of routine.
//! - `prepared`: a short way for calls that are like earlier ones. `trace`: what a trace needs besides.
//! - `volume`: bytes and peers, with `caches`, `communicator` and `requests` (in a `flat_map`) as its memory.
//! - `labels`: what tells communicators apart for the user.

mod abi;
mod arguments;
mod caches;
mod call;
mod callbacks;
mod communicator;
mod completion;
mod depth;
mod files;
mod flat_map;
mod fortran;
mod labels;
mod library;
mod lifetime;
mod lookup;
mod prepared;
mod requests;
mod routine;
mod trace;
mod transfer;
mod volume;

use rankscope_collector::probes::calls::{self, Traffic, window};
use rankscope_collector::runtime::process;
use rankscope_collector::stacks::python;
use rankscope_collector::stacks::sites::{Caller, Label, Site};
use rankscope_collector::state::faults::contain;
use rankscope_collector::state::mode::{self, is_tracing};
use rankscope_collector::state::process::End;
use rankscope_collector::sys::clock::Ticks;

use crate::frame::Frame;
use arguments::Arguments;
use call::Call;
use depth::{Inside, depth};
pub use depth::{is_mpis_own, mark_mpis_thread};
use library::{Loaded, Mpi};
pub use lookup::{forwards_to, note_scope_at_start};
pub use routine::routine_name;
use routine::{Meaning, Role, SYMBOLS};

entry!(entry, any_routine);

macro_rules! stub {
    ($name:ident, $entry:ident, $index:literal) => {
        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name() {
            jump_with_index!($entry, $index);
        }
    };
}

/// An entry with its own code for prepared calls, in which the compiler knows the routine and so where
/// each argument lies. It serves the symbol at `$index` and that symbol's `PMPI_` twin.
macro_rules! own_entry {
    ($entry:ident, $handler:ident, $index:literal) => {
        entry!($entry, $handler);

        extern "C-unwind" fn $handler(index: u32, frame: Frame) -> usize {
            #[inline(never)]
            extern "C-unwind" fn indirect(index: u32, frame: Frame) -> usize {
                match prepared::any(index, Arguments { frame, symbol: &SYMBOLS[$index] }) {
                    Some((call, mpi)) => make_prepared(call, mpi),
                    None => any_routine(index, frame),
                }
            }
            match prepared::direct(index, Arguments { frame, symbol: &SYMBOLS[$index] }) {
                Some((call, mpi)) => make_prepared(call, mpi),
                None => indirect(index, frame),
            }
        }
    };
}

/// The same for a routine's Fortran names, which all have the arguments of the one at `$index`.
macro_rules! own_fortran_entry {
    ($entry:ident, $handler:ident, $index:literal) => {
        entry!($entry, $handler);

        extern "C-unwind" fn $handler(index: u32, frame: Frame) -> usize {
            let is_outside = !depth().inside.get() && depth().binding().is_none();
            match lookup::global(index as usize) {
                Some(target) if is_outside && mode::is_measuring() => {
                    fortran::call_from_outside(Arguments { frame, symbol: &SYMBOLS[$index] }, target)
                }
                _ => fortran_routine(index, frame),
            }
        }
    };
}

include!(concat!(env!("OUT_DIR"), "/stubs.rs"));

#[inline(always)]
fn make_prepared(call: Call, mpi: &Mpi) -> usize {
    let _inside = Inside::from_outside();
    let is_traced = call.is_traced;
    let result = match call.arguments.symbol.routine.meaning {
        Meaning::Complete => completion::complete::<true>(&call, mpi),
        Meaning::Probe if is_traced => trace::probe(&call, mpi),
        Meaning::Probe | Meaning::Query => call.plain().result,
        _ => transfer::transfer::<true>(&call, mpi),
    };
    if is_traced {
        trace::commit(&call, result);
    }
    result
}

entry!(fortran_entry, fortran_routine);

#[inline(never)]
extern "C-unwind" fn fortran_routine(index: u32, frame: Frame) -> usize {
    let arguments = Arguments { frame, symbol: &SYMBOLS[index as usize] };
    match target(index, arguments) {
        Ok(target) => fortran::call(arguments, target),
        Err(result) => result,
    }
}

/// The definition to forward to. If the call is not to be measured at all, it is made, and the error is its result.
#[inline(always)]
fn target(index: u32, arguments: Arguments) -> Result<usize, usize> {
    let Arguments { frame, symbol } = arguments;
    let target =
        lookup::target(index as usize, frame.return_address()).ok_or_else(|| undefined(arguments))?;
    if target.is_stub || !mode::is_measuring() {
        // SAFETY: the target is the same routine.
        return Err(unsafe { frame.forward(target.address, symbol.arity) });
    }
    Ok(target.address)
}

#[inline(never)]
extern "C-unwind" fn any_routine(index: u32, frame: Frame) -> usize {
    let symbol = &SYMBOLS[index as usize];
    let arguments = Arguments { frame, symbol };
    let target = match target(index, arguments) {
        Ok(target) => target,
        Err(result) => return result,
    };
    let loaded = lifetime::active();
    let origin = origin(arguments, loaded);
    let _inside = Inside::enter();
    let Some((origin, thread)) =
        origin.and_then(|origin| Some((origin, crate::system::measured_part(calls::of_this_thread)?)))
    else {
        return uncounted(arguments, target, loaded);
    };
    contain(|| caches::provide(thread));
    let counted = !mode::is_paused();
    let callers = match thread.process.settings.mpi_depth {
        depth @ 2.. if counted => Site::with_callers(origin.address(), depth as usize),
        _ if python::is_in_binding(origin.return_address() as u64) => {
            // SAFETY: the thread is marked as inside MPI, and has not forwarded the call.
            unsafe { caches::of_this_thread() }.and_then(|caches| caches.python_sites.find())
        }
        _ => None,
    };
    let site = callers.unwrap_or(Site::at(origin.return_address()));
    let label = || {
        // SAFETY: as above.
        Some(labels::of_call(arguments, loaded?.known.as_ref()?, unsafe { caches::of_this_thread() }?))
    };
    let communicator = if arguments.has(Role::Comm) { contain(label).flatten() } else { None };
    let caller =
        Caller { site, routine: symbol.routine.id, communicator: communicator.unwrap_or(Label::NONE) };
    let call = Call {
        arguments,
        target,
        thread,
        caller,
        frame: origin.address(),
        counted,
        is_traced: is_tracing(),
        prepared: None,
    };
    let Some(mpi) = loaded.and_then(|loaded| loaded.known.as_ref()) else { return general(call, loaded) };
    let result = match symbol.routine.meaning {
        Meaning::OpenFile | Meaning::CloseFile | Meaning::SeekFile | Meaning::SyncFile => {
            files::manage(&call)
        }
        Meaning::MakeComm => trace::make_communicator(&call, mpi),
        Meaning::Probe if call.is_traced => trace::probe(&call, mpi),
        Meaning::Probe => call.plain().result,
        Meaning::Complete => completion::complete::<false>(&call, mpi),
        Meaning::Start => completion::start(&call, mpi),
        Meaning::Cancel => completion::cancel(&call, mpi),
        Meaning::FreeRequest => completion::free(&call, mpi),
        Meaning::EndRead => transfer::end_split_read(&call, mpi),
        Meaning::Query
        | Meaning::Init
        | Meaning::Finalize
        | Meaning::SessionInit
        | Meaning::SessionFinalize
        | Meaning::Abort
        | Meaning::Pcontrol
        | Meaning::Inquiry
        | Meaning::FreeType
        | Meaning::FreeComm
        | Meaning::NameComm
        | Meaning::Register => return general(call, loaded),
        _ => transfer::transfer::<false>(&call, mpi),
    };
    if call.is_traced {
        trace::commit(&call, result);
    }
    result
}

/// The frame in which the program made this call, or `None` if the call is not the program's.
#[inline(always)]
fn origin(arguments: Arguments, loaded: Option<&Loaded>) -> Option<Frame> {
    if depth().inside.get() {
        return None;
    }
    match depth().binding() {
        Some(binding) => (binding.routine == arguments.symbol.routine.id && !binding.reached.replace(true))
            .then_some(binding.frame),
        // MPI's own threads, and its routines that are not wrapped, call from outside any wrapper.
        None if loaded
            .is_some_and(|loaded| loaded.span.contains(&(arguments.frame.return_address() as u64))) =>
        {
            None
        }
        None => Some(arguments.frame),
    }
}

/// Calls that need no knowledge of the ABI, which is all calls where it is unknown.
#[inline(never)]
fn general(call: Call, loaded: Option<&Loaded>) -> usize {
    let arguments = call.arguments;
    match (arguments.symbol.routine.meaning, loaded) {
        (Meaning::Init | Meaning::SessionInit, _) => return lifetime::init(&call),
        (Meaning::Finalize | Meaning::SessionFinalize, Some(loaded)) => {
            return lifetime::finalize(&call, loaded);
        }
        (Meaning::Pcontrol, _) => {
            if let Some(level @ (0 | 1)) = arguments.int(Role::Code) {
                window::set_paused(call.thread, level == 0);
            }
        }
        (Meaning::Register, _) => callbacks::substitute(arguments),
        (Meaning::Inquiry | Meaning::FreeType | Meaning::NameComm, _) | (_, None) => {}
        (Meaning::Abort, _) => {
            call.thread.enter(call.caller, call.frame, false, Ticks::now());
            call.tally(Traffic::NONE, Ticks::ZERO);
        }
        _ => {
            let result = keeping_caches_true(arguments, loaded, || call.plain().result);
            if call.is_traced {
                trace::commit(&call, result);
            }
            return result;
        }
    }
    uncounted(arguments, call.target, loaded)
}

#[inline(never)]
fn uncounted(arguments: Arguments, target: usize, loaded: Option<&Loaded>) -> usize {
    if arguments.symbol.routine.meaning == Meaning::Abort {
        process::finish(End::Abort(arguments.int(Role::Code).unwrap_or_default()));
    }
    // SAFETY: the target is the same routine.
    keeping_caches_true(arguments, loaded, || unsafe {
        arguments.frame.forward(target, arguments.symbol.arity)
    })
}

/// Forgets a handle that `call` frees or renames, whoever makes the call: before, as the handle may be reused
/// at once, and after, as a callback may have used it meanwhile.
#[inline(always)]
fn keeping_caches_true(arguments: Arguments, loaded: Option<&Loaded>, call: impl FnOnce() -> usize) -> usize {
    let comm = match (arguments.symbol.routine.meaning, loaded.and_then(|loaded| loaded.known.as_ref())) {
        // SAFETY: the argument is null or points to one handle.
        (Meaning::FreeComm, Some(mpi)) => unsafe { arguments.handle_at(mpi, Role::Comm, 0) },
        (Meaning::FreeType, _) => None,
        (Meaning::NameComm, Some(mpi)) => {
            let result = call();
            contain(|| caches::forget_communicators(arguments.handle(mpi, Role::Comm)));
            return result;
        }
        _ => return call(),
    };
    let forget = || if comm.is_some() { caches::forget_communicators(comm) } else { caches::forget_types() };
    contain(forget);
    let result = call();
    contain(forget);
    contain(|| comm.map(trace::forget_communicator));
    contain(|| comm.map(labels::forget));
    result
}

/// No MPI defines the routine. The program found this library's name through `dlsym`.
#[cold]
fn undefined(arguments: Arguments) -> usize {
    /// `MPI_ERR_OTHER` in Open MPI and the standard ABI.
    const ERROR: usize = 16;
    let Some(flag) =
        arguments.pointer(Role::Flag).filter(|_| arguments.symbol.routine.meaning == Meaning::Inquiry)
    else {
        return ERROR;
    };
    // SAFETY: the argument points to an int, or to a Fortran logical.
    unsafe { *(flag as *mut i32) = 0 };
    0
}
