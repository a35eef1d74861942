//! CPython's frames, read from inside its process. Nothing is imported, and the interpreter's state is never changed.
//!
//! - `objects`, `lines`: a frame's name, file and line. `threads`: where a thread's frames start. `chain`: all of them.
//! - `merge`: one stack across both languages. `sites`: the line that calls MPI.

mod chain;
mod lines;
mod merge;
mod objects;
mod sites;
mod threads;

use std::ffi::{CStr, c_char, c_int};
use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64};

use rankscope_format::python::{Layout, table};

use super::image::Image;
use super::modules::{self, Module};
use crate::state::problems::{self, Problem};
use crate::sys::checked::Memory;
use crate::sys::elf::Object;
pub(crate) use merge::Stack;
use objects::Read;
pub use sites::Sites;

struct Interpreter {
    layout: Layout,
    /// The addresses of three types, and of `_PyRuntime`.
    code_type: u64,
    text_type: u64,
    bytes_type: u64,
    runtime: u64,
    this_thread: unsafe extern "C" fn() -> u64,
    is_finalizing: unsafe extern "C" fn() -> c_int,
    evaluator: Range<u64>,
    module: &'static Module,
    /// Its own code, sorted.
    code: Vec<Range<u64>>,
    /// A chain has been followed with checked reads, so the layout is the right one.
    was_read: AtomicBool,
}

static INTERPRETER: AtomicPtr<Interpreter> = AtomicPtr::new(std::ptr::null_mut());
/// Where mpi4py lies.
static BINDING_START: AtomicU64 = AtomicU64::new(0);
static BINDING_LENGTH: AtomicU64 = AtomicU64::new(0);

#[inline(always)]
fn interpreter() -> Option<&'static Interpreter> {
    // SAFETY: it is complete before it is published, and never freed.
    unsafe { INTERPRETER.load(Acquire).as_ref() }
}

/// Whether the code is mpi4py's, whose calls are their Python callers'.
#[inline(always)]
pub fn is_in_binding(address: u64) -> bool {
    address.wrapping_sub(BINDING_START.load(Relaxed)) < BINDING_LENGTH.load(Relaxed)
}

/// Whether a call of a mutex's or a condition's function from this code is for the GIL. All the interpreter's other
/// locks are semaphores.
pub(crate) fn takes_gil(address: u64) -> bool {
    interpreter().is_some_and(|interpreter| !interpreter.layout.is_free_threaded && interpreter.runs(address))
}

pub(crate) fn is_present() -> bool {
    interpreter().is_some()
}

/// Looks at a binary that has been loaded, none of whose code has run yet.
pub fn notice(object: &Object) {
    if is_present()
        && let Some(image) = object.symbol(c"PyInit_MPI").and_then(Image::around)
    {
        BINDING_START.store(image.span.start, Relaxed);
        BINDING_LENGTH.store(image.span.end - image.span.start, Relaxed);
    }
    let Some(evaluator) = object.extent_of(c"_PyEval_EvalFrameDefault") else { return };
    if interpreter().is_some_and(|known| known.is_loaded(&mut Memory::new())) {
        return;
    }
    match Interpreter::in_binary(object, evaluator) {
        Some(found) => INTERPRETER.store(Box::leak(Box::new(found)), Release),
        None => problems::note(Problem::PythonUnknown),
    }
}

/// The second number of a release. A version that is still being made may have any layout.
fn minor_version(object: &Object) -> Option<u32> {
    // SAFETY: the function takes nothing, may be called before the interpreter starts, and returns a C string.
    let text = unsafe {
        let version =
            std::mem::transmute::<usize, extern "C" fn() -> *const c_char>(object.symbol(c"Py_GetVersion")?);
        CStr::from_ptr(version()).to_str().ok()?
    };
    let (minor, patch) = text.split(' ').next()?.strip_prefix("3.")?.split_once('.')?;
    if patch.contains(['a', 'b']) { None } else { minor.parse().ok() }
}

/// A program that has the interpreter linked in has its own code too. Each exported function is taken to lead the
/// static ones that follow it, and the interpreter's names tell whose those are.
fn own_code(object: &Object, module: &Module) -> Vec<Range<u64>> {
    let path = module.describe().path;
    let file = path.rsplit(|&byte| byte == b'/').next().unwrap_or_default();
    if file.starts_with(b"python") || file.starts_with(b"libpython") {
        return vec![module.image.span.clone()];
    }
    let is_pythons = |name: &CStr| name.to_bytes().starts_with(b"Py") || name.to_bytes().starts_with(b"_Py");
    let mut starts: Vec<(u64, bool)> =
        object.functions().map(|(name, start)| (start, is_pythons(name))).collect();
    starts.sort_unstable();
    starts.dedup_by_key(|&mut (_, is_pythons)| is_pythons);
    starts.push((module.image.span.end, false));
    starts.windows(2).filter(|pair| pair[0].1).map(|pair| pair[0].0..pair[1].0).collect()
}

impl Interpreter {
    fn in_binary(object: &Object, evaluator: Range<u64>) -> Option<Interpreter> {
        let mut memory = Memory::new();
        // A program that refers to a library's variable has the one copy of it.
        let variable = |name| {
            let copy = crate::sys::elf::objects().next().and_then(|program| program.symbol(name));
            Some(copy.or_else(|| object.symbol(name))? as u64)
        };
        let runtime = variable(c"_PyRuntime")?;
        let has_table = memory.bytes(runtime, table::COOKIE.len()) == Some(table::COOKIE);
        let is_free_threaded = has_table && memory.field(runtime, table::IS_FREE_THREADED)? != 0;
        let module = modules::containing(evaluator.start, &mut memory)?;
        let this_thread = object.symbol(c"PyGILState_GetThisThreadState")?;
        let is_finalizing =
            object.symbol(c"Py_IsFinalizing").or_else(|| object.symbol(c"_Py_IsFinalizing"))?;
        Some(Interpreter {
            layout: Layout::of(minor_version(object)?, is_free_threaded)?,
            code_type: variable(c"PyCode_Type")?,
            text_type: variable(c"PyUnicode_Type")?,
            bytes_type: variable(c"PyBytes_Type")?,
            runtime,
            // SAFETY: these are the two functions' signatures.
            this_thread: unsafe { std::mem::transmute::<usize, unsafe extern "C" fn() -> u64>(this_thread) },
            // SAFETY: as above.
            is_finalizing: unsafe {
                std::mem::transmute::<usize, unsafe extern "C" fn() -> c_int>(is_finalizing)
            },
            evaluator,
            code: own_code(object, module),
            module,
            was_read: AtomicBool::new(false),
        })
    }

    fn runs(&self, address: u64) -> bool {
        let after = self.code.partition_point(|range| range.start <= address);
        after > 0 && self.code[after - 1].contains(&address)
    }

    fn is_loaded(&self, memory: &mut Memory) -> bool {
        self.module.is_loaded(memory)
    }

    /// A build with options of its own may have another layout, which unchecked reads must not meet.
    #[inline(always)]
    fn has_been_read(&self) -> bool {
        #[cold]
        fn try_reading(interpreter: &Interpreter) -> bool {
            let frames =
                interpreter.thread().and_then(|thread| interpreter.frames(thread, &mut Memory::new()));
            let was_read = frames.is_some_and(|frames| !frames.all.is_empty());
            interpreter.was_read.fetch_or(was_read, Relaxed);
            was_read
        }
        self.was_read.load(Relaxed) || crate::state::faults::contain(|| try_reading(self)) == Some(true)
    }
}
