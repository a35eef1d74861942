//! Intel's ITT tasks. Each binary has its own copy of ITT, which hands a tool its list of functions to fill.

use std::ffi::{c_char, c_int};
use std::iter::successors;
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};

use rankscope_collector::state::faults::contain;
use rankscope_collector::store::interned::Interned;
use rankscope_format::hashing::scatter;

use super::names::{self, Name};
use super::{Stack, text};

#[repr(C)]
struct Global {
    _before: [u64; 7],
    _mutex: libc::pthread_mutex_t,
    _library: [usize; 3],
    functions: *const Function,
    _lists: [usize; 2],
    first_domain: *const Domain,
}

#[repr(C)]
struct Function {
    /// Null at the end of the list.
    name: *const c_char,
    pointer: *mut usize,
    _first: usize,
    with_no_tool: usize,
    _group: c_int,
}

/// The program reads and sets its flag.
#[repr(C)]
struct Domain {
    is_on: AtomicI32,
    name: *const c_char,
    _reserved: [usize; 3],
    next: *const Domain,
}

/// Handles that ITT has made before it had a tool start alike.
#[repr(C)]
struct Handle {
    text: *const c_char,
}

#[repr(C)]
struct Id([u64; 3]);

impl Id {
    fn stack(&self) -> Stack {
        Stack::at(self.0.iter().fold(0, |hash, &word| scatter(hash ^ word)) as *const ())
    }
}

unsafe extern "C" fn create_handle(name: *const c_char) -> *const Name {
    // SAFETY: the program passes a C string.
    contain(|| names::register(unsafe { text(name) })).map_or(std::ptr::null(), std::ptr::from_ref)
}

unsafe extern "C" fn create_domain(name: *const c_char) -> *const Domain {
    static DOMAINS: Interned<u32, Domain> = Interned::new();
    let create = || {
        // SAFETY: the program passes a C string.
        let name = names::register(unsafe { text(name) });
        let new = Domain {
            is_on: 1.into(),
            name: name.bytes().as_ptr().cast(),
            _reserved: [0; _],
            next: std::ptr::null(),
        };
        &DOMAINS.insert(name.number, new).value
    };
    contain(create).map_or(std::ptr::null(), std::ptr::from_ref)
}

unsafe fn name_of<'a>(handle: *const Handle) -> &'a [u8] {
    // SAFETY: the program passes null or a handle.
    unsafe { handle.as_ref().map_or(b"", |handle| text(handle.text)) }
}

unsafe extern "C" fn begin(domain: *const Domain, _: Id, _parent: Id, name: *const Handle) {
    // SAFETY: the program's own argument.
    Stack::at(domain).push(unsafe { name_of(name) });
}

/// The task is named by a function's address. It is pushed, or its end would end another.
extern "C" fn begin_unnamed(domain: *const Domain) {
    Stack::at(domain).push(b"");
}

extern "C" fn end(domain: *const Domain) {
    Stack::at(domain).pop();
}

unsafe extern "C" fn begin_overlapped(_: *const Domain, id: Id, _parent: Id, name: *const Handle) {
    // SAFETY: the program's own argument.
    id.stack().push(unsafe { name_of(name) });
}

extern "C" fn end_overlapped(_: *const Domain, id: Id) {
    id.stack().pop();
}

fn ours(name: &[u8]) -> Option<*const ()> {
    Some(match name.strip_prefix(b"__itt_")? {
        b"domain_create" => create_domain as _,
        b"string_handle_create" => create_handle as _,
        b"task_begin" => begin as _,
        b"task_begin_fn" => begin_unnamed as _,
        b"task_end" => end as _,
        b"task_begin_overlapped" => begin_overlapped as _,
        b"task_end_overlapped" => end_overlapped as _,
        _ => return None,
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __itt_api_init(global: &Global, _groups: c_int) {
    // SAFETY: ITT passes its own state, and holds its lock.
    unsafe {
        let functions = (0..).map(|index| &*global.functions.add(index));
        for function in functions.take_while(|function| !function.name.is_null()) {
            *function.pointer = ours(text(function.name)).map_or(function.with_no_tool, |ours| ours as usize);
        }
        // Older versions leave it to the tool to turn them on.
        for domain in successors(global.first_domain.as_ref(), |domain| domain.next.as_ref()) {
            domain.is_on.store(1, Relaxed);
        }
    }
}
