//! Appends checkpoints to this host's file in the profile.
//!
//! A process with one thread opens the file for each checkpoint, and so holds no descriptor. Others keep it open at
//! a high number. The directory's claim is checked at each opening, since a later run may have taken the path.

use std::ffi::OsStr;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr};

use rankscope_format::directory::{self, RunId};

use super::description;
use crate::state::faults;
use crate::state::process::Process;
use crate::sys::aside::{self, Descriptors};
use crate::sys::descriptors::Descriptor;
use crate::sys::file::{self, File, FileId, Position, Status};
use crate::sys::limits;
use crate::sys::syscall::{Errno, Result};

/// A failure that may pass is tried again at each checkpoint, until this much waits.
const MOST_UNWRITTEN: usize = 16 << 20;
const LONGEST_CLAIM: usize = 1024;
/// Stands for a directory that belongs to another run.
const TAKEN: Errno = Errno(libc::ESTALE);

struct Kept {
    descriptor: Descriptor,
    file: FileId,
}

/// Only the holder of the checkpoints' lock changes it. A forked child reads it, so it is never freed.
static KEPT: AtomicPtr<Kept> = AtomicPtr::new(std::ptr::null_mut());
/// The process may have lost the right to open the file, so its forked children need the descriptor too.
static IS_IRREPLACEABLE: AtomicBool = AtomicBool::new(false);

#[derive(Default)]
pub struct Output {
    /// Whole chunks.
    pub unwritten: Vec<u8>,
    has_failed: bool,
}

impl Output {
    /// Signals must be blocked.
    pub fn flush(&mut self, process: &Process, is_last: bool) {
        if self.has_failed || self.unwritten.is_empty() {
            return self.unwritten.clear();
        }
        let mut written = append(process, &self.unwritten);
        if written == Err(Errno(libc::EMFILE)) {
            written = aside::run(Descriptors::Copied, || append_with_own_table(process, &self.unwritten))
                .unwrap_or(written);
        }
        match written {
            Ok(()) => self.unwritten.clear(),
            Err(Errno(libc::EMFILE | libc::ENFILE | libc::EFBIG))
                if !is_last && self.unwritten.len() < MOST_UNWRITTEN => {}
            Err(errno) => {
                self.has_failed = true;
                let cause =
                    if errno == TAKEN { "another run has its directory".into() } else { errno.to_string() };
                faults::stop(format!(
                    "cannot write {}: {cause}",
                    String::from_utf8_lossy(&host_file(process))
                ));
            }
        }
    }
}

fn in_profile(process: &Process, name: &str) -> Vec<u8> {
    [&process.settings.directory, &b"/"[..], name.as_bytes()].concat()
}

pub fn host_file(process: &Process) -> Vec<u8> {
    let profile = Path::new(OsStr::from_bytes(&process.settings.directory));
    directory::host_file(profile, description::host()).into_os_string().into_vec()
}

/// The profile's path, if that still leads to this run's directory.
pub fn verified_directory(process: &Process) -> Result<&[u8]> {
    let settings = process.settings;
    let path = in_profile(process, directory::CLAIM);
    let mut claim = File::open(&path, libc::O_RDONLY);
    // A host that does not see the directory makes its own.
    if matches!(claim, Err(Errno(libc::ENOENT))) && settings.host != description::host() {
        file::make_directories(&settings.directory);
        if let Ok(new) = File::create_new(&path) {
            file::write_all(new.number(), Position::Current, settings.run.claim("another host").as_bytes())?;
        }
        claim = File::open(&path, libc::O_RDONLY);
    }
    match RunId::in_claim(&file::read_at(claim?.number(), 0, LONGEST_CLAIM)?) {
        Some((run, _)) if run == settings.run => Ok(&settings.directory),
        // Another process of this run is writing it.
        None if settings.host != description::host() => Ok(&settings.directory),
        _ => Err(TAKEN),
    }
}

fn open(process: &Process) -> Result<File> {
    verified_directory(process)?;
    File::open(&host_file(process), libc::O_WRONLY | libc::O_APPEND | libc::O_CREAT)
}

/// `None` too if the program has closed the descriptor behind the C library's back, and may be using its number.
fn kept() -> Option<i32> {
    // SAFETY: it is null or was leaked.
    let kept = unsafe { KEPT.load(Acquire).as_ref() }?;
    let number = kept.descriptor.number()?;
    if Status::of_descriptor(number).is_ok_and(|status| status.id() == kept.file) {
        return Some(number);
    }
    kept.descriptor.abandon();
    None
}

pub fn keep_open(process: &Process) {
    if kept().is_none()
        && let Ok(file) = open(process)
        && let Ok(status) = Status::of_descriptor(file.number())
        && let Some(descriptor) = Descriptor::adopt(file)
    {
        KEPT.store(Box::into_raw(Box::new(Kept { descriptor, file: status.id() })), Release);
    }
}

pub fn mark_irreplaceable() {
    IS_IRREPLACEABLE.store(true, Relaxed);
}

/// In a forked child: the descriptor that it should keep, if any.
pub fn inherit() -> Option<i32> {
    if IS_IRREPLACEABLE.load(Relaxed) { kept() } else { None }
}

fn append(process: &Process, chunks: &[u8]) -> Result<()> {
    let Some(number) = kept() else { return append_to(open(process)?.number(), chunks) };
    append_to(number, chunks)?;
    file::show_to_other_hosts(number);
    Ok(())
}

/// The program has used up its descriptors. This runs in a process that has copies of them, and gives up the first.
fn append_with_own_table(process: &Process, chunks: &[u8]) -> Result<()> {
    file::close(0);
    append_to(open(process)?.number(), chunks)
}

/// One `write` keeps the chunks apart from those of the host's other processes.
fn append_to(number: i32, chunks: &[u8]) -> Result<()> {
    // The kernel would write the part that fits.
    if let Some(limit) = limits::finite(libc::RLIMIT_FSIZE)
        && Status::of_descriptor(number)?.length() + chunks.len() as u64 > limit
    {
        return Err(Errno(libc::EFBIG));
    }
    file::write_all(number, Position::Current, chunks)
}

/// Marks the profile as incomplete. The first process to do so tells the user, as it ends.
pub fn report(process: &Process, cause: &str, is_ending: bool) {
    static IS_MARKED: AtomicBool = AtomicBool::new(false);
    static OWES_MESSAGE: AtomicBool = AtomicBool::new(false);
    let start = description::start();
    if !IS_MARKED.swap(true, AcqRel) {
        let owes_message = match verified_directory(process) {
            // With the directory gone, there is no profile to be incomplete.
            Err(TAKEN | Errno(libc::ENOENT)) => false,
            _ => {
                let created = File::create_new(&in_profile(process, directory::INCOMPLETE));
                directory::should_report(created.map(drop).map_err(Into::into), start.launcher_rank)
            }
        };
        OWES_MESSAGE.store(owes_message, Relaxed);
    }
    // The program may have put a file of its own at descriptor 2.
    let is_as_given =
        || Status::of_descriptor(libc::STDERR_FILENO).ok().map(|status| status.id()) == start.standard_error;
    if is_ending && OWES_MESSAGE.swap(false, AcqRel) && is_as_given() {
        let message = format!("rankscope: measuring stopped early, so the profile is incomplete: {cause}\n");
        let _ = file::write_all(libc::STDERR_FILENO, Position::Current, message.as_bytes());
    }
}
