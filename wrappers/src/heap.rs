//! The allocator's functions, for `run --heap`.
//!
//! This library exports none of their names, so a run that does not ask for the heap pays nothing and risks nothing.
//! Instead each binary's references to them are led here, before any of its code runs. The allocator's own references
//! are left alone, so nothing counts twice when its `new` calls its `malloc`, or its `malloc` calls `mmap`.

use std::ffi::{CStr, c_int};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use rankscope_collector::probes::heap;
use rankscope_collector::stacks::image::Image;
use rankscope_collector::state::problems::{self, Problem};
use rankscope_collector::state::process;
use rankscope_collector::store::interned::Interned;
use rankscope_collector::sys::elf::{self, Object};
use rankscope_collector::sys::{checkers, mapping};
use rankscope_format::settings::{self, Settings};

use crate::linking;

type Real = unsafe extern "C-unwind" fn(usize, usize, usize, usize, usize, usize) -> usize;

/// A call of the program's. A function ignores the words beyond its own arguments.
#[derive(Clone, Copy)]
struct Call {
    real: Real,
    words: [usize; 6],
}

impl Call {
    #[inline(always)]
    fn forward(self) -> usize {
        let [a, b, c, d, e, f] = self.words;
        // SAFETY: the program's own call.
        unsafe { (self.real)(a, b, c, d, e, f) }
    }
}

struct Wrapper {
    name: &'static CStr,
    address: usize,
    real: &'static AtomicUsize,
}

/// Defines `$list`, with a wrapper for each function. A call for which `$passes` holds only jumps on.
macro_rules! wrappers {
    ($list:ident: $($handler:ident unless |$words:pat_param| $passes:expr => $($name:ident)*;)*) => {
        fn $list() -> Vec<Wrapper> {
            vec![$($({
                static REAL: AtomicUsize = AtomicUsize::new(0);

                #[inline(always)]
                fn call(words: [usize; 6]) -> Call {
                    // SAFETY: no reference leads here until it is set.
                    Call { real: unsafe { std::mem::transmute::<usize, Real>(REAL.load(Relaxed)) }, words }
                }

                #[inline(never)]
                extern "C-unwind" fn slowly(a: usize, b: usize, c: usize, d: usize, e: usize, f: usize) -> usize {
                    $handler(call([a, b, c, d, e, f]))
                }

                extern "C-unwind" fn wrapper(a: usize, b: usize, c: usize, d: usize, e: usize, f: usize) -> usize {
                    let $words = [a, b, c];
                    if $passes { call([a, b, c, d, e, f]).forward() } else { slowly(a, b, c, d, e, f) }
                }

                Wrapper { name: c_name!($name), address: wrapper as *const () as usize, real: &REAL }
            },)*)*]
        }
    };
}

wrappers! {
    of_c:
    allocates unless |[size, ..]| heap::passes(size as u64) => malloc valloc pvalloc;
    allocates_array unless |[count, size, _]| heap::passes(count.saturating_mul(size) as u64) => calloc;
    allocates_aligned unless |[_, size, _]| heap::passes(size as u64) => aligned_alloc memalign;
    allocates_into unless |[_, _, size]| heap::passes(size as u64) => posix_memalign;
    resizes unless |[old, size, _]| !heap::may_be_sampled(old) && heap::passes(size as u64) => realloc;
    frees unless |[block, ..]| !heap::may_be_sampled(block) => free cfree free_sized free_aligned_sized;
    maps unless |_| false => mmap mmap64;
    remaps unless |_| false => mremap;
    unmaps unless |_| false => munmap;
}

wrappers! {
    of_cpp:
    allocates unless |[size, ..]| heap::passes(size as u64) =>
        _Znwm _Znam _ZnwmRKSt9nothrow_t _ZnamRKSt9nothrow_t _ZnwmSt11align_val_t _ZnamSt11align_val_t
        _ZnwmSt11align_val_tRKSt9nothrow_t _ZnamSt11align_val_tRKSt9nothrow_t;
    frees unless |[block, ..]| !heap::may_be_sampled(block) =>
        _ZdlPv _ZdaPv _ZdlPvm _ZdaPvm _ZdlPvRKSt9nothrow_t _ZdaPvRKSt9nothrow_t _ZdlPvSt11align_val_t
        _ZdaPvSt11align_val_t _ZdlPvmSt11align_val_t _ZdaPvmSt11align_val_t _ZdlPvSt11align_val_tRKSt9nothrow_t
        _ZdaPvSt11align_val_tRKSt9nothrow_t;
}

fn allocation(call: Call, size: usize) -> usize {
    let block = call.forward();
    if block != 0 {
        heap::allocated(call.real as usize, block, size as u64);
    }
    block
}

fn allocates(call: Call) -> usize {
    allocation(call, call.words[0])
}

fn allocates_array(call: Call) -> usize {
    allocation(call, call.words[0].saturating_mul(call.words[1]))
}

fn allocates_aligned(call: Call) -> usize {
    allocation(call, call.words[1])
}

fn allocates_into(call: Call) -> usize {
    let [place, _, size, ..] = call.words;
    let error = call.forward();
    if error as c_int == 0 {
        // SAFETY: the call has just stored the block's address there.
        heap::allocated(call.real as usize, unsafe { *(place as *const usize) }, size as u64);
    }
    error
}

fn resizes(call: Call) -> usize {
    let [old, size, ..] = call.words;
    let sampled = heap::freeing(old);
    let new = allocation(call, size);
    if let Some(block) = sampled.filter(|_| new == 0 && size > 0) {
        heap::keep(old, block);
    }
    new
}

fn frees(call: Call) -> usize {
    heap::freeing(call.words[0]);
    call.forward()
}

next! {
    // The first definition is this library's own, which watches files.
    in_libc MMAP = c"mmap" as fn();
}

const MAP_FAILED: usize = usize::MAX;

fn pages(start: usize, length: usize) -> Range<usize> {
    start..start.saturating_add(length.checked_next_multiple_of(mapping::page_size()).unwrap_or(0))
}

/// Address space that is only reserved, and threads' stacks, are no part of the heap.
fn maps(call: Call) -> usize {
    let [_, length, protection, flags, ..] = call.words;
    let has = |flag: c_int| flags as c_int & flag != 0;
    let is_memory = has(libc::MAP_ANONYMOUS) && protection as c_int & libc::PROT_WRITE != 0;
    match call.forward() {
        MAP_FAILED => MAP_FAILED,
        start if is_memory && !has(libc::MAP_NORESERVE | libc::MAP_STACK) => {
            heap::mapped(MMAP.get() as usize, pages(start, length));
            start
        }
        start => {
            if has(libc::MAP_FIXED) {
                heap::unmapping(pages(start, length));
            }
            start
        }
    }
}

fn remaps(call: Call) -> usize {
    let [old, old_length, length, ..] = call.words;
    let was_counted = heap::unmapping(pages(old, old_length));
    let new = call.forward();
    if was_counted {
        let kept = if new == MAP_FAILED { pages(old, old_length) } else { pages(new, length) };
        heap::mapped(call.real as usize, kept);
    }
    new
}

fn unmaps(call: Call) -> usize {
    heap::unmapping(pages(call.words[0], call.words[1]));
    call.forward()
}

/// Those whose real functions are set.
struct Wrappers(Vec<Wrapper>);

fn first_to_define(name: &CStr) -> Option<(&'static Object, usize)> {
    elf::objects().find_map(|object| Some((object, object.any_version_of(name)?)))
}

/// A library may define `malloc` alone, as OpenFOAM's does to fill new blocks, and is then like any other.
fn is_allocator(object: &Object) -> bool {
    object.symbol(c"malloc").is_some() && object.symbol(c"free").is_some()
}

/// `None` unless the heap is to be sampled, and can be. Binaries start one at a time, so no thread waits for this.
static WRAPPERS: LazyLock<Option<Wrappers>> = LazyLock::new(|| {
    if !Settings::asks_for_heap(std::env::var_os(settings::VARIABLE)?.as_bytes()) {
        return None;
    }
    crate::system::start();
    process::current()?;
    // A program's calls of its own functions cannot be led elsewhere.
    let is_in_program = elf::objects().next()?.symbol(c"malloc").is_some();
    if is_in_program || checkers::under_valgrind() || checkers::under_sanitizer() {
        problems::note(Problem::HeapUnseen);
        return None;
    }
    // The usual operators call `malloc` and `free`, and are seen there.
    let is_allocators =
        |wrapper: &Wrapper| first_to_define(wrapper.name).is_some_and(|(object, _)| is_allocator(object));
    let mut wrappers = of_c();
    wrappers.extend(of_cpp().into_iter().filter(is_allocators));
    wrappers.retain(|wrapper| {
        first_to_define(wrapper.name).inspect(|&(_, real)| wrapper.real.store(real, Relaxed)).is_some()
    });
    heap::prepare().then_some(Wrappers(wrappers))
});

impl Wrappers {
    fn lead_here(&self, object: &Object) {
        let is_libc = object.symbol(c"gnu_get_libc_version").is_some();
        let Some(image) = Image::around(object.dynamic as usize) else { return };
        // The C library calls `malloc` as any other library does, whoever defines that.
        if object.is_own() || !is_libc && is_allocator(object) {
            return;
        }
        let mut references = Vec::new();
        for reference in object.symbolic_references() {
            let Some(wrapper) = self.0.iter().find(|wrapper| wrapper.name == reference.name) else {
                continue;
            };
            let is_unbound = image.span.contains(&(reference.value() as u64));
            if is_unbound || reference.value() == wrapper.real.load(Relaxed) {
                references.push((reference, wrapper.address));
            } else if elf::objects().any(|other| other.symbol(wrapper.name) == Some(reference.value())) {
                // It has been bound to other definitions, as by `RTLD_DEEPBIND`, and must keep to those.
                return;
            }
        }
        for (reference, address) in references {
            linking::redirect(&reference, address);
        }
    }
}

/// `starting` is about to run its constructors. Binaries that do not say so are found along with it.
pub fn follow(starting: &Object) {
    static SEEN: Interned<usize, ()> = Interned::new();
    let Some(wrappers) = &*WRAPPERS else { return };
    for object in elf::objects() {
        // One that is starting may have the address of one that was closed.
        if SEEN.get(&(object.dynamic as usize)).is_none() || std::ptr::eq(object, starting) {
            SEEN.insert(object.dynamic as usize, ());
            wrappers.lead_here(object);
        }
    }
}
