use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::ExitCode;

use goblin::container::Ctx;
use goblin::elf::program_header::PT_INTERP;
use goblin::elf::{Elf, ProgramHeader, header};
use nix::unistd::{getegid, geteuid};
use rankscope_analyzer::text;
use rankscope_format::records::Closed;

pub struct Program {
    pub command: Vec<OsString>,
    pub closed: Option<Closed>,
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
        Ok(Program { closed: closed(&path), command })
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

fn closed(path: &Path) -> Option<Closed> {
    let file = path.metadata().ok()?;
    let changes_user = file.mode() & libc::S_ISUID != 0 && file.uid() != geteuid().as_raw();
    let changes_group = file.mode() & libc::S_ISGID != 0 && file.gid() != getegid().as_raw();
    if changes_user || changes_group {
        return Some(Closed::Privileged);
    }
    let mut start = Vec::new();
    File::open(path).ok()?.take(1 << 16).read_to_end(&mut start).ok()?;
    let elf = Elf::parse_header(&start).ok()?;
    if elf.e_machine != if cfg!(target_arch = "x86_64") { header::EM_X86_64 } else { header::EM_AARCH64 } {
        return Some(Closed::OtherArchitecture);
    }
    let context = Ctx::new(elf.container().ok()?, elf.endianness().ok()?);
    let segments = ProgramHeader::parse(&start, elf.e_phoff as usize, elf.e_phnum.into(), context).ok()?;
    // The dynamic linker, run as a program, has no interpreter either.
    let is_linker = text::file_name(&path.to_string_lossy()).starts_with("ld-linux");
    (!is_linker && segments.iter().all(|segment| segment.p_type != PT_INTERP)).then_some(Closed::Static)
}
