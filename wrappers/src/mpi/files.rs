//! MPI-IO by file. Bytes are those that the program asked for, whichever rank MPI has write them.

use std::ffi::{CStr, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::{Mutex, PoisonError};

use rankscope_collector::probes::files::{File, Operation};
use rankscope_collector::state::faults::contain;
use rankscope_collector::sys::errno::KeepErrno;
use rustc_hash::FxHashMap;

use super::call::Call;
use super::routine::{Meaning, Role};

/// By handle, which is a pointer in every ABI.
fn open_files<T>(action: impl FnOnce(&mut FxHashMap<usize, File>) -> T) -> T {
    static OPEN: Mutex<Option<FxHashMap<usize, File>>> = Mutex::new(None);
    action(OPEN.lock().unwrap_or_else(PoisonError::into_inner).get_or_insert_default())
}

/// The file that a call is on.
#[inline(always)]
pub fn of(call: &Call) -> Option<File> {
    call.arguments.word(Role::File).and_then(|handle| open_files(|open| open.get(&handle).copied()))
}

/// A name may start with the kind of file system, as `lustre:out.dat` does.
fn named(name: &CStr) -> File {
    let _errno = KeepErrno::save();
    let name = name.to_bytes();
    let plain = name.iter().position(|&byte| byte == b':').map(|colon| &name[colon + 1..]);
    let path = [name]
        .into_iter()
        .chain(plain)
        .find_map(|name| Path::new(OsStr::from_bytes(name)).canonicalize().ok());
    File::through_mpi(path.as_ref().map_or(name, |path| path.as_os_str().as_bytes()))
}

/// Opens, closes, seeks and syncs.
pub fn manage(call: &Call) -> usize {
    // SAFETY: the argument is null or points to a handle.
    let handle =
        || call.arguments.pointer(Role::FilePointer).map(|pointer| unsafe { *(pointer as *const usize) });
    let meaning = call.arguments.symbol.routine.meaning;
    let closed = (meaning == Meaning::CloseFile)
        .then(handle)
        .flatten()
        .and_then(|handle| open_files(|open| open.remove(&handle)));
    let returned = call.plain();
    contain(|| {
        let (file, operation) = match returned.succeeded().then_some(meaning)? {
            Meaning::OpenFile => {
                // SAFETY: the call has succeeded, so its second argument is a C string.
                let file = named(unsafe { CStr::from_ptr(*call.arguments.frame.argument(1) as _) });
                let handle = handle()?;
                open_files(|open| open.insert(handle, file));
                (file, Operation::Open)
            }
            Meaning::SeekFile => (of(call)?, Operation::Seek),
            Meaning::SyncFile => (of(call)?, Operation::Sync),
            _ => (closed?, Operation::Close),
        };
        file.tally(operation, returned.time);
        Some(())
    });
    returned.result
}
