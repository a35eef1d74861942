//! Starting another program, which must get the preloaded library only if it can load it.
//! All of this may run in a signal handler, and in a child of `vfork`.

use std::ffi::{CStr, c_char};

use rankscope_format::loading::{self, Files};
use rankscope_format::records::Closed;

use super::checkpoint::{self, Occasion};
use super::{description, fatal, interrupts, output};
use crate::state::faults::contain;
use crate::state::problems::{self, Problem};
use crate::state::process::{self, End, Process};
use crate::sys::file::{self, File, Status};
use crate::sys::{elf, syscall};

const PRELOAD: &[u8] = b"LD_PRELOAD=";

/// A list of C strings that ends in a null pointer, or null.
pub type Environment = *const *const c_char;

#[derive(Clone, Copy, PartialEq)]
enum Outlook {
    /// There is no such program, so the call will fail.
    Missing,
    Measured,
    /// It will not load the library, and does not mind being asked to.
    Unmeasured,
    /// It would fail or complain.
    MindsPreload,
}

pub struct Plan {
    outlook: Outlook,
    environment: Environment,
    /// What a changed environment points into.
    _owned: Option<(Vec<*const c_char>, Vec<u8>)>,
}

struct Disk;

impl Files for Disk {
    fn read(&self, path: &[u8], offset: u64, length: usize) -> Option<Vec<u8>> {
        file::read_at(File::open(path, libc::O_RDONLY).ok()?.number(), offset, length).ok()
    }

    fn is_own_linker(&self, path: &[u8]) -> bool {
        Status::of_path(path).is_ok_and(|status| Some(status.id()) == description::start().dynamic_linker)
    }
}

impl Plan {
    /// `find` gives the path of the program.
    ///
    /// # Safety
    /// The environment must be one that the program is about to pass to the kernel.
    pub unsafe fn new(find: impl FnOnce() -> Option<Vec<u8>>, environment: Environment) -> Plan {
        let unchanged = |outlook| Plan { outlook, environment, _owned: None };
        let Some((process, library)) = process::current().zip(elf::own_object().map(elf::Object::path))
        else {
            return unchanged(Outlook::Unmeasured);
        };
        // SAFETY: passed on to the caller.
        let variables = || unsafe { variables(environment) };
        let preloads_us = |variable: &&CStr| {
            let list = variable.to_bytes().strip_prefix(PRELOAD);
            list.is_some_and(|list| loading::preloads(list).any(|entry| entry == library))
        };
        let preload = variables().find(preloads_us);
        let outlook =
            contain(|| outlook(process, library, find, preload.is_some())).unwrap_or(Outlook::Unmeasured);
        let Some(preload) = preload.filter(|_| outlook == Outlook::MindsPreload) else {
            return unchanged(outlook);
        };

        let others: Vec<_> = loading::preloads(&preload.to_bytes()[PRELOAD.len()..])
            .filter(|&entry| entry != library)
            .collect();
        let replacement = [PRELOAD, &others.join(&b':'), b"\0"].concat();
        let mut pointers: Vec<_> =
            variables().filter(|variable| !preloads_us(variable)).map(CStr::as_ptr).collect();
        if !others.is_empty() {
            pointers.push(replacement.as_ptr().cast());
        }
        pointers.push(std::ptr::null());
        Plan { outlook, environment: pointers.as_ptr(), _owned: Some((pointers, replacement)) }
    }

    /// Runs a call that starts a child, with the environment that it should pass.
    pub fn spawn<T>(self, call: impl FnOnce(Environment) -> T) -> T {
        super::process::before_fork();
        call(self.environment)
    }

    /// The same for a call that replaces this program, and so returns only if it fails.
    pub fn replace<T>(self, call: impl FnOnce(Environment) -> T) -> T {
        let Some(process) = process::own().filter(|_| self.outlook != Outlook::Missing) else {
            return call(self.environment);
        };
        fatal::yield_to_death();
        // A signal of ours that was still on its way would kill the next program.
        interrupts::allow(false);
        let before = process.end();
        process.set_end(Some(End::Exec));
        checkpoint::make(
            process,
            if self.outlook == Outlook::Measured { Occasion::Handover } else { Occasion::End },
        );
        let result = call(self.environment);
        process.set_end(before);
        interrupts::allow(true);
        result
    }
}

/// # Safety
/// The environment must stay as it is while the iterator and its items are in use.
pub unsafe fn variables(environment: Environment) -> impl Iterator<Item = &'static CStr> {
    // SAFETY: see `Environment`. Nothing is read past the null pointer.
    unsafe {
        let pointers = (0..).map_while(move |index| environment.wrapping_add(index).as_ref().copied());
        pointers.take_while(|pointer| !pointer.is_null()).map(|pointer| CStr::from_ptr(pointer))
    }
}

fn outlook(
    process: &Process,
    library: &[u8],
    find: impl FnOnce() -> Option<Vec<u8>>,
    is_preloaded: bool,
) -> Outlook {
    // The next program inherits the filter that sealed this one's calls.
    if syscall::is_sealed() {
        return Outlook::MindsPreload;
    }
    let Some(path) = find() else { return Outlook::Missing };
    let status = match Status::of_path(&path) {
        Err(syscall::Errno(libc::ENOENT | libc::ENOTDIR)) => return Outlook::Missing,
        status => status.ok(),
    };
    if !is_preloaded || status.is_none_or(|status| !status.is_regular() || status.sets_user_or_group()) {
        return Outlook::Unmeasured;
    }
    let is_within_reach =
        || file::may_access(library, libc::R_OK) && file::may_access(&output::host_file(process), libc::W_OK);
    let problem = match loading::obstacle(&path, process.settings.glibc, &Disk) {
        Some(Closed::Static | Closed::Privileged) => return Outlook::Unmeasured,
        Some(Closed::OtherArchitecture) => Problem::ChildOtherArchitecture,
        Some(Closed::OlderGlibc) => Problem::ChildOlderGlibc,
        Some(Closed::OtherLibc) => Problem::ChildOtherLibc,
        None if is_within_reach() => return Outlook::Measured,
        None => Problem::ChildOutOfReach,
    };
    problems::note(problem);
    Outlook::MindsPreload
}
