//! Files, by the collector's own system calls. A path is its bytes, with no terminator.

use rankscope_format::{directory, machine};

use super::clock::{self, Nanoseconds};
use super::syscall::{Errno, Result};

const PATH_MAX: usize = libc::PATH_MAX as usize;
const HERE: i32 = libc::AT_FDCWD;
/// The umask takes away from these.
const FILE_MODE: u32 = 0o666;
const DIRECTORY_MODE: u32 = 0o777;

fn terminated(path: &[u8]) -> Vec<u8> {
    super::injection::step();
    [path, b"\0"].concat()
}

pub struct Status(libc::stat);

impl Status {
    fn ask(call: impl FnOnce(*mut libc::stat) -> Result<usize>) -> Result<Status> {
        // SAFETY: zeros are a valid `stat`.
        let mut status = unsafe { std::mem::zeroed() };
        call(&raw mut status).map(|_| Status(status))
    }

    pub fn of_path(path: &[u8]) -> Result<Status> {
        let path = terminated(path);
        // SAFETY: the path is a C string, and the kernel fills the structure.
        Status::ask(|status| unsafe { syscall!(SYS_newfstatat, HERE, path.as_ptr(), status) })
    }

    pub fn of_descriptor(number: i32) -> Result<Status> {
        // SAFETY: the kernel fills the structure.
        Status::ask(|status| unsafe { syscall!(SYS_fstat, number, status) })
    }

    pub fn id(&self) -> FileId {
        FileId { device: self.0.st_dev, inode: self.0.st_ino }
    }

    pub fn is_regular(&self) -> bool {
        self.0.st_mode & libc::S_IFMT == libc::S_IFREG
    }

    pub fn sets_user_or_group(&self) -> bool {
        self.0.st_mode & (libc::S_ISUID | libc::S_ISGID) != 0
    }

    pub fn owner(&self) -> u32 {
        self.0.st_uid
    }

    /// The time since it was last written to.
    pub fn age(&self) -> Nanoseconds {
        clock::read(libc::CLOCK_REALTIME).since(Nanoseconds::seconds(self.0.st_mtime as u64))
    }

    pub fn length(&self) -> u64 {
        self.0.st_size as u64
    }

    pub fn stamp(&self) -> (u64, u64) {
        directory::stamp(self.length(), self.0.st_mtime, self.0.st_mtime_nsec)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct FileId {
    pub device: u64,
    pub inode: u64,
}

/// An open file at the lowest free number, which the program may want at any moment. So it is used at once
/// and dropped, or else made a [`super::descriptors::Descriptor`].
pub struct File(i32);

impl File {
    pub fn open(path: &[u8], flags: i32) -> Result<File> {
        let path = terminated(path);
        let flags = flags | libc::O_CLOEXEC | libc::O_NOCTTY | libc::O_NONBLOCK;
        // SAFETY: the path is a C string.
        unsafe { syscall!(SYS_openat, HERE, path.as_ptr(), flags, FILE_MODE) }
            .map(|number| File(number as i32))
    }

    pub fn create_new(path: &[u8]) -> Result<File> {
        File::open(path, libc::O_WRONLY | libc::O_CREAT | libc::O_EXCL)
    }

    /// `number` must be a descriptor that nothing else will close.
    pub(crate) fn own(number: i32) -> File {
        File(number)
    }

    pub fn number(&self) -> i32 {
        self.0
    }
}

impl Drop for File {
    fn drop(&mut self) {
        close(self.0);
    }
}

pub(crate) fn close(number: i32) {
    // SAFETY: callers pass descriptors of their own.
    let _ = unsafe { syscall!(SYS_close, number) };
}

/// Up to `length` bytes, in one call.
pub(crate) fn read_at(number: i32, offset: u64, length: usize) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(length).map_err(|_| Errno(libc::ENOMEM))?;
    // SAFETY: the kernel writes at most `length` bytes, and says how many.
    unsafe {
        let read = syscall!(SYS_pread64, number, bytes.as_mut_ptr(), length, offset)?;
        bytes.set_len(read);
    }
    Ok(bytes)
}

/// The collector's [`machine::Read`].
pub fn read_start(path: &str) -> Option<Vec<u8>> {
    read_at(File::open(path.as_bytes(), libc::O_RDONLY).ok()?.number(), 0, machine::READ_LIMIT).ok()
}

/// Where the bytes of a write go.
#[derive(Clone, Copy)]
pub(crate) enum Position {
    Current,
    At(u64),
}

/// The caller must block signals, since a write past the limit on file size raises one, which this takes back.
pub(crate) fn write_all(number: i32, position: Position, bytes: &[u8]) -> Result<()> {
    let mut written = 0;
    while written < bytes.len() {
        let rest = &bytes[written..];
        // SAFETY: the kernel only reads the bytes.
        let result = unsafe {
            match position {
                Position::Current => syscall!(SYS_write, number, rest.as_ptr(), rest.len()),
                Position::At(start) => {
                    syscall!(SYS_pwrite64, number, rest.as_ptr(), rest.len(), start + written as u64)
                }
            }
        };
        match result {
            Ok(0) => return Err(Errno(libc::EIO)),
            Ok(length) => written += length,
            Err(Errno(libc::EFBIG)) => super::signals::take_back(libc::SIGXFSZ),
            Err(Errno(libc::EPIPE)) => super::signals::take_back(libc::SIGPIPE),
            Err(_) => {}
        }
        result?;
    }
    Ok(())
}

/// What a link under `/proc` gives for a file that no longer has its name.
pub(crate) const DELETED: &[u8] = b" (deleted)";

pub(crate) fn read_link(path: &[u8]) -> Result<Vec<u8>> {
    let path = terminated(path);
    let mut target = vec![0; PATH_MAX];
    // SAFETY: the path is a C string, and the kernel writes at most the buffer's length.
    let length = unsafe { syscall!(SYS_readlinkat, HERE, path.as_ptr(), target.as_mut_ptr(), PATH_MAX) }?;
    Ok(target[..length].to_vec())
}

pub(crate) fn working_directory() -> Result<Vec<u8>> {
    let mut path = vec![0; PATH_MAX];
    // SAFETY: the kernel writes at most the buffer's length.
    let with_terminator = unsafe { syscall!(SYS_getcwd, path.as_mut_ptr(), PATH_MAX) }?;
    Ok(path[..with_terminator - 1].to_vec())
}

/// `mode` is `R_OK`, `W_OK`, `X_OK` or `F_OK`.
pub fn may_access(path: &[u8], mode: i32) -> bool {
    let path = terminated(path);
    // SAFETY: the path is a C string.
    unsafe { syscall!(SYS_faccessat, HERE, path.as_ptr(), mode) }.is_ok()
}

/// Makes a directory and any that are missing above it. If that fails, so does its first use.
pub(crate) fn make_directories(path: &[u8]) {
    for end in (1..=path.len()).filter(|&end| path.get(end).is_none_or(|&byte| byte == b'/')) {
        let directory = terminated(&path[..end]);
        // SAFETY: the path is a C string.
        let _ = unsafe { syscall!(SYS_mkdirat, HERE, directory.as_ptr(), DIRECTORY_MODE) };
    }
}

pub(crate) fn rename(from: &[u8], to: &[u8]) -> Result<()> {
    let from = terminated(from);
    let to = terminated(to);
    // SAFETY: both paths are C strings.
    unsafe { syscall!(SYS_renameat2, HERE, from.as_ptr(), HERE, to.as_ptr(), 0) }.map(drop)
}

/// NFS shows other hosts what was written only once the file is closed or synchronised.
pub(crate) fn show_to_other_hosts(number: i32) {
    // SAFETY: zeros are a valid `statfs`, which the kernel fills.
    unsafe {
        let mut system: libc::statfs = std::mem::zeroed();
        if syscall!(SYS_fstatfs, number, &raw mut system).is_ok() && system.f_type == libc::NFS_SUPER_MAGIC {
            let _ = syscall!(SYS_fdatasync, number);
        }
    }
}
