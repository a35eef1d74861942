//! The first record of a process, which says who it is.

use std::ffi::{CStr, c_char};
use std::fmt::Write;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use once_cell::race::OnceBox;
use rankscope_format::settings::Settings;
use rankscope_format::{launcher, machine, records, secrets};

use super::probes::PROBES;
use crate::state::process::Process;
use crate::sys::clock::{self, Ticks};
use crate::sys::file::{self, FileId, Status};
use crate::sys::{elf, kernel, limits};

/// What is taken as the program starts, before it can change it. A forked child has its parent's.
#[derive(Default)]
pub struct Start {
    pub host: String,
    command: Vec<String>,
    environment: Vec<(String, String)>,
    pub launcher_rank: Option<u32>,
    pub standard_error: Option<FileId>,
    pub dynamic_linker: Option<FileId>,
}

static START: OnceBox<Start> = OnceBox::new();

pub fn note_start(settings: &Settings) {
    let _ = START.set(Box::new(Start {
        host: kernel::host_name(),
        command: command(settings),
        environment: launcher::kept_environment(),
        launcher_rank: launcher::seat().map(|seat| seat.rank),
        standard_error: Status::of_descriptor(libc::STDERR_FILENO).ok().map(|status| status.id()),
        dynamic_linker: elf::dynamic_linker()
            .and_then(|linker| Some(Status::of_path(linker.path()).ok()?.id())),
    }));
}

pub fn start() -> &'static Start {
    START.get_or_init(Box::default)
}

pub fn host() -> &'static str {
    &start().host
}

fn command(settings: &Settings) -> Vec<String> {
    unsafe extern "C" {
        /// Where the kernel put the count of arguments, and after that the arguments.
        static __libc_stack_end: *const usize;
    }
    // SAFETY: see above. Each argument is a C string, and a null pointer follows the last.
    let words: Vec<String> = unsafe {
        let arguments =
            std::slice::from_raw_parts(__libc_stack_end.add(1).cast::<*const c_char>(), *__libc_stack_end);
        let given = arguments.iter().take_while(|word| !word.is_null());
        given.map(|&word| CStr::from_ptr(word).to_string_lossy().into_owned()).collect()
    };
    if settings.all_arguments {
        return words;
    }
    secrets::mask_child(&words, |word| {
        settings.typed_words.contains(&secrets::fingerprint(word))
            || file::may_access(word.as_bytes(), libc::F_OK)
    })
}

/// A number that no other writer to the profile has.
pub fn writer_id(process: &Process) -> u64 {
    let traits =
        (host(), process.pid, clock::read(libc::CLOCK_REALTIME), Ticks::now().0, std::ptr::from_ref(process));
    BuildHasherDefault::<DefaultHasher>::default().hash_one(traits)
}

pub fn describe(process: &Process) -> records::Process {
    let birth = process.birth();
    let age = clock::monotonic().since(birth.moment);
    let mut description = records::Process {
        host: host().to_owned(),
        pid: process.pid,
        parent: process.parent,
        birth: birth.kernel_ticks,
        started: clock::read(libc::CLOCK_REALTIME).since(age).0,
        command: start().command.clone(),
        environment: start().environment.clone(),
        launcher_rank: start().launcher_rank,
        cpus: as_ranges(&limits::allowed_cpus()),
        sample_rate: process.settings.sample_rate,
        sample_on: process.settings.sample_on.as_ref().map(|event| event.name.clone()),
        ..records::Process::default()
    };
    for probe in PROBES {
        probe.describe(&mut description);
    }
    description
}

pub fn pid_namespace() -> Option<u64> {
    machine::pid_namespace(Status::of_path(machine::PID_NAMESPACE.as_bytes()).ok()?.id().inode)
}

/// As the kernel lists CPUs: `0-3,8`.
fn as_ranges(numbers: &[usize]) -> String {
    let mut text = String::new();
    for run in numbers.chunk_by(|one, next| one + 1 == *next) {
        let separator = if text.is_empty() { "" } else { "," };
        let _ = match run {
            [first, .., last] => write!(text, "{separator}{first}-{last}"),
            _ => write!(text, "{separator}{}", run[0]),
        };
    }
    text
}

#[cfg(test)]
mod tests {
    #[test]
    fn cpus_are_listed_as_the_kernel_does() {
        assert_eq!(super::as_ranges(&[0, 1, 2, 3, 8, 10, 11]), "0-3,8,10-11");
    }
}
