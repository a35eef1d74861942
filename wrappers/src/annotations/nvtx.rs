//! NVTX's ranges. Each binary has its own copy of NVTX, which hands a tool its tables of functions to fill.

use std::ffi::{c_char, c_int};

use rankscope_collector::state::faults::contain;
use rankscope_collector::sys::clock::Ticks;

use super::names::{self, Name};
use super::{Stack, annotated_thread, text};

/// What a push or a pop returns where no tool counts the depth, as it does with no tool.
const DEPTH_UNKNOWN: c_int = -2;
const CALLBACKS_TABLE: u32 = 1;
const CORE: u32 = 1;
const DOMAINS: u32 = 5;

#[repr(C)]
struct Callbacks {
    _size: usize,
    functions_of: unsafe extern "C" fn(module: u32, table: *mut *const *mut usize, last: *mut u32) -> c_int,
}

#[repr(C)]
struct Attributes {
    _before: [u64; 4],
    message_type: i32,
    message: *const (),
}

type Wide = libc::wchar_t;

/// # Safety
/// The pointer must be null, or lead to a wide C string.
unsafe fn from_wide(pointer: *const Wide) -> Vec<u8> {
    // SAFETY: passed on to the caller.
    let units =
        (0..).map_while(|at| unsafe { pointer.as_ref().map(|_| *pointer.add(at)) }.filter(|&unit| unit != 0));
    let letters = units.map(|unit| char::from_u32(u32::from_ne_bytes(unit.to_ne_bytes())).unwrap_or('?'));
    letters.collect::<String>().into()
}

/// PyTorch adds the number of each call to an operator's name.
fn without_numbers(name: &[u8]) -> &[u8] {
    const ADDED: [&[u8]; 3] = [b", seq = ", b", op_id = ", b", sizes = "];
    let commas = (0..name.len()).filter(|&at| name[at] == b',');
    &name[..commas
        .into_iter()
        .find(|&at| ADDED.iter().any(|added| name[at..].starts_with(added)))
        .unwrap_or(name.len())]
}

/// A range's name, in any of the three forms that it may come in.
#[derive(Clone, Copy)]
enum Message {
    Plain(*const c_char),
    Wide(*const Wide),
    Registered(*const Name),
}

impl Message {
    /// # Safety
    /// As for all that follows, the pointers must be what NVTX's functions take.
    unsafe fn of(attributes: *const Attributes) -> Message {
        // SAFETY: passed on to the caller.
        match unsafe { attributes.as_ref() } {
            Some(&Attributes { message_type: 1, message, .. }) => Message::Plain(message.cast()),
            Some(&Attributes { message_type: 2, message, .. }) => Message::Wide(message.cast()),
            Some(&Attributes { message_type: 3, message, .. }) => Message::Registered(message.cast()),
            _ => Message::Plain(std::ptr::null()),
        }
    }

    unsafe fn with_text<T>(self, action: impl FnOnce(&[u8]) -> T) -> Option<T> {
        // SAFETY: passed on to the caller.
        contain(|| unsafe {
            match self {
                Message::Plain(name) => action(without_numbers(text(name))),
                Message::Wide(name) => action(&from_wide(name)),
                Message::Registered(name) => action(name.as_ref().map_or(b"", Name::bytes)),
            }
        })
    }

    unsafe fn push(self, domain: *const Name) -> c_int {
        // SAFETY: passed on to the caller.
        unsafe { self.with_text(|name| Stack::at(domain).push(name)) };
        DEPTH_UNKNOWN
    }

    unsafe fn register(self) -> *const Name {
        // SAFETY: passed on to the caller.
        unsafe { self.with_text(names::register) }.map_or(std::ptr::null(), std::ptr::from_ref)
    }

    unsafe fn start(self) -> u64 {
        // SAFETY: passed on to the caller.
        unsafe { self.with_text(|name| Started::now(names::register(name)).0) }.unwrap_or(0)
    }
}

/// A range that is started, and not pushed, may end on any thread. So its id holds all that its end needs: the
/// number of its name, and its start in steps of about 20 ns, which wrap round after some days.
struct Started(u64);

impl Started {
    const TIME_BITS: u32 = 46;
    const STEP_BITS: u32 = 6;
    const TIME_MASK: u64 = (1 << Self::TIME_BITS) - 1;

    fn steps() -> u64 {
        Ticks::now().0 >> Self::STEP_BITS
    }

    fn now(name: &Name) -> Started {
        Started(u64::from(name.number + 1) << Self::TIME_BITS | Started::steps() & Self::TIME_MASK)
    }

    fn end(self) -> Option<()> {
        let regions = annotated_thread()?;
        let name = names::numbered(((self.0 >> Self::TIME_BITS) as u32).checked_sub(1)?)?;
        let steps = Started::steps().wrapping_sub(self.0) & Self::TIME_MASK;
        regions.add_finished(name.bytes(), Ticks(steps << Self::STEP_BITS));
        Some(())
    }
}

const DEFAULT: *const Name = std::ptr::null();

/// Defines each callback, and a list of them by their places in one of NVTX's tables.
macro_rules! callbacks {
    ($list:ident { $($place:literal fn $name:ident($($argument:tt: $type:ty),*) $(-> $result:ty)? $body:block)* }) => {
        fn $list() -> Vec<(usize, usize)> {
            $(
                #[allow(unused_unsafe, reason = "some read no pointer")]
                unsafe extern "C" fn $name($($argument: $type),*) $(-> $result)? {
                    // SAFETY: the arguments are the program's own to NVTX.
                    unsafe { $body }
                }
            )*
            vec![$(($place, $name as *const () as usize)),*]
        }
    };
}

callbacks!(core_callbacks {
    4 fn start(attributes: *const Attributes) -> u64 { Message::of(attributes).start() }
    5 fn start_plain(name: *const c_char) -> u64 { Message::Plain(name).start() }
    6 fn start_wide(name: *const Wide) -> u64 { Message::Wide(name).start() }
    7 fn end(id: u64) { contain(|| Started(id).end()); }
    8 fn push(attributes: *const Attributes) -> c_int { Message::of(attributes).push(DEFAULT) }
    9 fn push_plain(name: *const c_char) -> c_int { Message::Plain(name).push(DEFAULT) }
    10 fn push_wide(name: *const Wide) -> c_int { Message::Wide(name).push(DEFAULT) }
    11 fn pop() -> c_int { Stack::at(DEFAULT).pop(); DEPTH_UNKNOWN }
});

callbacks!(domain_callbacks {
    2 fn start(_: *const Name, attributes: *const Attributes) -> u64 { Message::of(attributes).start() }
    3 fn end(_: *const Name, id: u64) { contain(|| Started(id).end()); }
    4 fn push(domain: *const Name, attributes: *const Attributes) -> c_int { Message::of(attributes).push(domain) }
    5 fn pop(domain: *const Name) -> c_int { Stack::at(domain).pop(); DEPTH_UNKNOWN }
    10 fn register_plain(_: *const Name, name: *const c_char) -> *const Name { Message::Plain(name).register() }
    11 fn register_wide(_: *const Name, name: *const Wide) -> *const Name { Message::Wide(name).register() }
    12 fn create_plain(name: *const c_char) -> *const Name { Message::Plain(name).register() }
    13 fn create_wide(name: *const Wide) -> *const Name { Message::Wide(name).register() }
});

/// Returns 0 if it fails, and NVTX then does nothing.
#[unsafe(no_mangle)]
unsafe extern "C" fn InitializeInjectionNvtx2(
    table_of: unsafe extern "C" fn(u32) -> *const Callbacks,
) -> c_int {
    // SAFETY: NVTX passes its own function, and each table holds the addresses of its pointers to functions.
    let fill = || unsafe {
        let callbacks = table_of(CALLBACKS_TABLE).as_ref()?;
        for (module, ours) in [(CORE, core_callbacks()), (DOMAINS, domain_callbacks())] {
            let mut table = std::ptr::null();
            let mut last = 0;
            if (callbacks.functions_of)(module, &mut table, &mut last) == 0 {
                continue;
            }
            for (place, function) in ours.into_iter().filter(|&(place, _)| place < last as usize) {
                if let Some(pointer) = (*table.add(place)).as_mut() {
                    *pointer = function;
                }
            }
        }
        Some(())
    };
    contain(fill).flatten().is_some().into()
}
