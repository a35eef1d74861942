//! Finds the program, and whether the collector can be loaded into it.

use std::ffi::{CStr, OsStr, OsString};
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use nix::unistd::{getegid, geteuid};
use rankscope_analyzer::base::text;
use rankscope_format::loading::{self, Files, Glibc};
use rankscope_format::records::Closed;

pub struct Program {
    pub command: Vec<OsString>,
    path: PathBuf,
}

#[derive(Debug)]
pub struct CannotStart {
    pub name: OsString,
    pub cause: io::Error,
}

impl CannotStart {
    /// The status that a shell would give.
    pub fn status(&self) -> ExitCode {
        ExitCode::from(if self.cause.kind() == io::ErrorKind::NotFound { 127 } else { 126 })
    }
}

impl std::fmt::Display for CannotStart {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        let name = self.name.display();
        match (self.cause.kind(), Path::new(&self.name).is_file()) {
            (io::ErrorKind::NotFound, false) => write!(out, "cannot run \"{name}\": command not found"),
            (io::ErrorKind::NotFound, true) if !has_slash(&self.name) => {
                write!(out, "cannot run \"{name}\": not found in PATH; try ./{name}")
            }
            (io::ErrorKind::NotFound, true) => {
                write!(out, "cannot run \"{name}\": its interpreter was not found")
            }
            _ => write!(out, "cannot run \"{name}\": {}", self.cause),
        }
    }
}

impl std::error::Error for CannotStart {}

fn has_slash(name: &OsString) -> bool {
    name.as_encoded_bytes().contains(&b'/')
}

impl Program {
    pub fn find(command: Vec<OsString>) -> Result<Program, CannotStart> {
        let name = &command[0];
        let path = which::which(name).map_err(|_| {
            let errno = if has_slash(name) && Path::new(name).exists() { libc::EACCES } else { libc::ENOENT };
            CannotStart { name: name.clone(), cause: io::Error::from_raw_os_error(errno) }
        })?;
        Ok(Program { command, path })
    }

    /// Why it will not load a library that needs this glibc, if that can be told.
    pub fn closed(&self, needed: Glibc) -> Option<Closed> {
        let file = self.path.metadata().ok()?;
        let changes_user = file.mode() & libc::S_ISUID != 0 && file.uid() != geteuid().as_raw();
        let changes_group = file.mode() & libc::S_ISGID != 0 && file.gid() != getegid().as_raw();
        if changes_user || changes_group {
            return Some(Closed::Privileged);
        }
        loading::obstacle(self.path.as_os_str().as_bytes(), needed, &Disk)
    }

    pub fn words(&self) -> Vec<String> {
        self.command.iter().map(|word| word.to_string_lossy().into_owned()).collect()
    }

    /// The name of the application: the first program on the line that is not a launcher.
    pub fn short_name(&self) -> String {
        const LAUNCHERS: [&str; 8] =
            ["mpirun", "mpiexec", "srun", "aprun", "jsrun", "env", "timeout", "taskset"];
        let words = self.words();
        let is_application = |word: &&String| {
            let name = text::file_name(word);
            !LAUNCHERS.contains(&name.split('.').next().unwrap_or(name)) && which::which(word).is_ok()
        };
        let name = text::file_name(words.iter().find(is_application).unwrap_or(&words[0]));
        name.trim_start_matches(['-', '.'])
            .chars()
            .map(|c| if c.is_alphanumeric() || "-_".contains(c) { c } else { '_' })
            .take(60)
            .collect()
    }
}

struct Disk;

impl Files for Disk {
    fn read(&self, path: &[u8], offset: u64, length: usize) -> Option<Vec<u8>> {
        // Opening a pipe would wait.
        let path = Some(Path::new(OsStr::from_bytes(path))).filter(|path| path.is_file())?;
        let mut file = File::open(path).ok()?;
        let mut bytes = Vec::new();
        file.seek(SeekFrom::Start(offset)).ok()?;
        file.take(length as u64).read_to_end(&mut bytes).ok()?;
        Some(bytes)
    }

    fn is_own_linker(&self, path: &[u8]) -> bool {
        // SAFETY: zeros are a valid `Dl_info`, and on success it holds a C string that stays.
        let own = unsafe {
            let mut info: libc::Dl_info = std::mem::zeroed();
            let is_found = libc::dladdr(libc::getauxval(libc::AT_BASE) as _, &mut info) != 0;
            is_found.then(|| CStr::from_ptr(info.dli_fname).to_bytes())
        };
        let resolve = |path| Path::new(OsStr::from_bytes(path)).canonicalize().ok();
        own.is_some_and(|own| resolve(own) == resolve(path))
    }
}
