//! The ways to start another program. Each may run in a signal handler, or in a child of `vfork`.

use std::ffi::{CStr, c_char, c_int};

use rankscope_collector::runtime::exec::{self, Environment, Plan};
use rankscope_collector::sys::file::{self, Status};

use crate::frame::Frame;

type Text = *const c_char;
type Words = *const Text;

next! {
    EXECVE = c"execve" as fn(Text, Words, Environment) -> c_int;
    EXECVPE = c"execvpe" as fn(Text, Words, Environment) -> c_int;
    EXECVEAT = c"execveat" as fn(c_int, Text, Words, Environment, c_int) -> c_int;
    FEXECVE = c"fexecve" as fn(c_int, Words, Environment) -> c_int;
    SPAWN = c"posix_spawn" as fn(usize, Text, usize, usize, Words, Environment) -> c_int;
    SPAWN_SEARCHING = c"posix_spawnp" as fn(usize, Text, usize, usize, Words, Environment) -> c_int;
}

/// Left to each forked child, the search would cost it page faults.
pub fn look_up() {
    EXECVE.find();
    EXECVPE.find();
}

unsafe extern "C" {
    static environ: Environment;
}

/// # Safety
/// `path` must be null or a C string.
unsafe fn as_given(path: Text) -> Option<Vec<u8>> {
    // SAFETY: passed on to the caller.
    (!path.is_null()).then(|| unsafe { CStr::from_ptr(path) }.to_bytes().to_vec())
}

/// The program that `execvp` would start.
///
/// # Safety
/// As for `as_given`.
unsafe fn searched(name: Text) -> Option<Vec<u8>> {
    const DEFAULT_PATH: &[u8] = b"/bin:/usr/bin";
    // SAFETY: passed on to the caller. The environment is read as `execvp` is about to read it.
    let (name, mut variables) = unsafe { (as_given(name)?, exec::variables(environ)) };
    if name.contains(&b'/') {
        return Some(name);
    }
    let path = variables.find_map(|variable| variable.to_bytes().strip_prefix(b"PATH="));
    let directories = path.unwrap_or(DEFAULT_PATH).split(|&byte| byte == b':');
    let mut candidates = directories
        .map(|directory| if directory.is_empty() { name.clone() } else { [directory, b"/", &name].concat() });
    candidates.find(|path| {
        Status::of_path(path).is_ok_and(|status| status.is_regular()) && file::may_access(path, libc::X_OK)
    })
}

fn relative_to(directory: c_int, path: Vec<u8>) -> Vec<u8> {
    if directory == libc::AT_FDCWD || path.starts_with(b"/") {
        return path;
    }
    let separator: &[u8] = if path.is_empty() { b"" } else { b"/" };
    [format!("/proc/self/fd/{directory}").as_bytes(), separator, &path].concat()
}

/// # Safety
/// These must be the arguments of `execve`.
unsafe fn replace(path: Text, words: Words, given: Environment) -> c_int {
    // SAFETY: the program's own call, with an environment that means the same to the kernel.
    unsafe { Plan::new(|| as_given(path), given).replace(|passed| EXECVE.get()(path, words, passed)) }
}

/// # Safety
/// These must be the arguments of `execvpe`.
unsafe fn search_and_replace(name: Text, words: Words, given: Environment) -> c_int {
    // SAFETY: as in `replace`.
    unsafe { Plan::new(|| searched(name), given).replace(|passed| EXECVPE.get()(name, words, passed)) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn execve(path: Text, words: Words, given: Environment) -> c_int {
    // SAFETY: the program's own call.
    unsafe { replace(path, words, given) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn execv(path: Text, words: Words) -> c_int {
    // SAFETY: this is how the C library defines it.
    unsafe { replace(path, words, environ) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn execvpe(name: Text, words: Words, given: Environment) -> c_int {
    // SAFETY: the program's own call.
    unsafe { search_and_replace(name, words, given) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn execvp(name: Text, words: Words) -> c_int {
    // SAFETY: this is how the C library defines it.
    unsafe { search_and_replace(name, words, environ) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn execveat(
    directory: c_int,
    path: Text,
    words: Words,
    given: Environment,
    flags: c_int,
) -> c_int {
    let Some(real) = EXECVEAT.find() else { return super::not_implemented() };
    // SAFETY: as in `replace`.
    unsafe {
        let plan = Plan::new(|| Some(relative_to(directory, as_given(path)?)), given);
        plan.replace(|passed| real(directory, path, words, passed, flags))
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn fexecve(descriptor: c_int, words: Words, given: Environment) -> c_int {
    // SAFETY: as in `replace`.
    unsafe {
        let plan = Plan::new(|| Some(relative_to(descriptor, Vec::new())), given);
        plan.replace(|passed| FEXECVE.get()(descriptor, words, passed))
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn posix_spawn(
    pid: usize,
    path: Text,
    actions: usize,
    attributes: usize,
    words: Words,
    given: Environment,
) -> c_int {
    // SAFETY: as in `replace`.
    unsafe {
        Plan::new(|| as_given(path), given)
            .spawn(|passed| SPAWN.get()(pid, path, actions, attributes, words, passed))
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn posix_spawnp(
    pid: usize,
    name: Text,
    actions: usize,
    attributes: usize,
    words: Words,
    given: Environment,
) -> c_int {
    // SAFETY: as in `replace`.
    unsafe {
        let plan = Plan::new(|| searched(name), given);
        plan.spawn(|passed| SPAWN_SEARCHING.get()(pid, name, actions, attributes, words, passed))
    }
}

/// The forms that take the words one by one, up to a null pointer.
#[derive(Clone, Copy)]
enum Listed {
    Plain,
    Searching,
    /// The environment follows the null pointer.
    WithEnvironment,
}

entry!(listed_entry, listed);

macro_rules! listed_forms {
    ($($name:ident is $form:ident;)*) => {$(
        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name() {
            jump_with_index!(listed_entry, Listed::$form as u32);
        }
    )*};
}

listed_forms! {
    execl is Plain;
    execlp is Searching;
    execle is WithEnvironment;
}

extern "C" fn listed(form: u32, frame: Frame) -> c_int {
    /// What a child of `vfork` allocates is lost to its parent, so a list this short stays on the stack.
    const SHORT: usize = 32;
    // SAFETY: the program has passed a path, the words, a null pointer, and in one form an environment.
    unsafe {
        let argument = |index: usize| *frame.argument(index) as Text;
        let count = (1..).take_while(|&index| !argument(index).is_null()).count();
        let mut short = [std::ptr::null(); SHORT];
        let mut long = vec![std::ptr::null(); if count < SHORT { 0 } else { count + 1 }];
        let words = if count < SHORT { &mut short[..] } else { &mut long[..] };
        for (index, word) in words[..count].iter_mut().enumerate() {
            *word = argument(1 + index);
        }
        let given = if form == Listed::WithEnvironment as u32 { argument(count + 2).cast() } else { environ };
        let start = if form == Listed::Searching as u32 { search_and_replace } else { replace };
        start(argument(0), words.as_ptr(), given)
    }
}
