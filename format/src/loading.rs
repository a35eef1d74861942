//! Whether a program can load the collector. A dynamic linker that cannot load a preloaded library prints an
//! error or refuses to start the program, so such a program must be started without it.
//!
//! The command asks this about the program that it starts, and the collector about every `exec`.

use serde::{Deserialize, Serialize};

use crate::records::Closed;

/// The kernel follows this many `#!` lines.
const MOST_INTERPRETERS: usize = 4;
/// It holds the headers of nearly every program.
const FIRST_BYTES: usize = 1024;
/// No dynamic linker's text lies further in.
const LINKER_BYTES: usize = 1 << 20;
const THIS_MACHINE: u16 = if cfg!(target_arch = "x86_64") { libc::EM_X86_64 } else { libc::EM_AARCH64 };

/// The N of glibc 2.N.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Glibc(pub u32);

impl Glibc {
    /// A dynamic linker names its release only from 2.33 on. One that does not is taken for this one.
    const OLDEST: Glibc = Glibc(17);

    /// The newest one that follows `prefix` anywhere in `bytes`.
    fn newest_after(prefix: &[u8], bytes: &[u8]) -> Option<Glibc> {
        let number_at = |at: usize| {
            let digits = bytes[at + prefix.len()..].split(|byte| !byte.is_ascii_digit()).next()?;
            str::from_utf8(digits).ok()?.parse().ok()
        };
        memchr::memmem::find_iter(bytes, prefix).filter_map(number_at).max().map(Glibc)
    }

    /// The release that a library needs, going by the symbol versions among its dynamic strings.
    pub fn needed_by(dynamic_strings: &[u8]) -> Glibc {
        Glibc::newest_after(b"GLIBC_2.", dynamic_strings).unwrap_or(Glibc::OLDEST)
    }

    /// `None` for the dynamic linker of another C library, such as musl.
    fn of_linker(bytes: &[u8]) -> Option<Glibc> {
        Glibc::newest_after(b"GLIBC_2.", bytes)?;
        Some(Glibc::newest_after(b"release version 2.", bytes).unwrap_or(Glibc::OLDEST))
    }
}

/// The collector reads files by its own system calls, and the command through the standard library.
pub trait Files {
    /// Up to `length` bytes.
    fn read(&self, path: &[u8], offset: u64, length: usize) -> Option<Vec<u8>>;

    /// Whether this is the dynamic linker that has loaded the caller.
    fn is_own_linker(&self, path: &[u8]) -> bool;
}

/// Why the program at `path` would not load a library that needs this glibc. `None` if it would, and also
/// if that cannot be told.
pub fn obstacle(path: &[u8], needed: Glibc, files: &impl Files) -> Option<Closed> {
    let mut path = path.to_vec();
    let mut start = files.read(&path, 0, FIRST_BYTES)?;
    for _ in 0..MOST_INTERPRETERS {
        let Some(line) = start.strip_prefix(b"#!") else { break };
        path = line.trim_ascii_start().split(u8::is_ascii_whitespace).next()?.to_vec();
        start = files.read(&path, 0, FIRST_BYTES)?;
    }
    if !start.starts_with(b"\x7FELF") {
        return None;
    }
    let header = Fields(&start);
    if start.get(libc::EI_CLASS) != Some(&libc::ELFCLASS64) || header.u16(18)? != THIS_MACHINE {
        return Some(Closed::OtherArchitecture);
    }
    let bytes_at = |offset: u64, length: usize| {
        let near = start.get(offset as usize..).and_then(|rest| rest.get(..length));
        near.map(<[u8]>::to_vec).or_else(|| files.read(&path, offset, length))
    };
    let linker = match linker_of(header, bytes_at)? {
        Some(linker) => linker,
        // The dynamic linker, run as a program, has no interpreter either.
        None if is_named_like_a_linker(&path) => path.clone(),
        None => return Some(Closed::Static),
    };
    if files.is_own_linker(&linker) {
        return None;
    }
    match Glibc::of_linker(&files.read(&linker, 0, LINKER_BYTES)?) {
        Some(release) if release >= needed => None,
        Some(_) => Some(Closed::OlderGlibc),
        None => Some(Closed::OtherLibc),
    }
}

fn is_named_like_a_linker(path: &[u8]) -> bool {
    let name = path.rsplit(|&byte| byte == b'/').next().unwrap_or_default();
    name.starts_with(b"ld-") || name == b"ld.so"
}

/// The path in the program's `PT_INTERP` segment, if it has one. `None` if its headers are cut short.
fn linker_of(header: Fields, bytes_at: impl Fn(u64, usize) -> Option<Vec<u8>>) -> Option<Option<Vec<u8>>> {
    use libc::{Elf64_Ehdr as Header, Elf64_Phdr as Segment};
    use std::mem::offset_of;

    let count = usize::from(header.u16(offset_of!(Header, e_phnum))?);
    let table = bytes_at(header.u64(offset_of!(Header, e_phoff))?, count * size_of::<Segment>())?;
    for segment in table.chunks(size_of::<Segment>()).map(Fields) {
        if segment.u32(offset_of!(Segment, p_type))? == libc::PT_INTERP {
            let length = segment.u64(offset_of!(Segment, p_filesz))?.min(libc::PATH_MAX as u64);
            let text = bytes_at(segment.u64(offset_of!(Segment, p_offset))?, length as usize)?;
            return Some(text.split(|&byte| byte == 0).next().map(<[u8]>::to_vec));
        }
    }
    Some(None)
}

/// An ELF structure, read by the offsets of its fields.
#[derive(Clone, Copy)]
struct Fields<'a>(&'a [u8]);

impl Fields<'_> {
    fn u16(self, at: usize) -> Option<u16> {
        Some(u16::from_le_bytes(*self.0.get(at..)?.first_chunk()?))
    }

    fn u32(self, at: usize) -> Option<u32> {
        Some(u32::from_le_bytes(*self.0.get(at..)?.first_chunk()?))
    }

    fn u64(self, at: usize) -> Option<u64> {
        Some(u64::from_le_bytes(*self.0.get(at..)?.first_chunk()?))
    }
}

/// The entries of an `LD_PRELOAD`.
pub fn preloads(list: &[u8]) -> impl Iterator<Item = &[u8]> {
    list.split(|byte| b" :".contains(byte)).filter(|entry| !entry.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// This test's own program at `/app`, with whatever else is given.
    struct Disk(Vec<(&'static str, Vec<u8>)>);

    impl Files for Disk {
        fn read(&self, path: &[u8], offset: u64, length: usize) -> Option<Vec<u8>> {
            let name = if path.starts_with(b"/lib") { b"linker" } else { path };
            let (_, bytes) = self.0.iter().find(|(known, _)| known.as_bytes() == name)?;
            Some(bytes.iter().skip(offset as usize).take(length).copied().collect())
        }

        fn is_own_linker(&self, _: &[u8]) -> bool {
            false
        }
    }

    fn program() -> Vec<u8> {
        std::fs::read("/proc/self/exe").unwrap()[..4096].to_vec()
    }

    fn verdict(program: Vec<u8>, linker: &str) -> Option<Closed> {
        let script = b"#! /app -x\necho".to_vec();
        let disk = Disk(vec![("/app", program), ("/script", script), ("linker", linker.into())]);
        let verdict = obstacle(b"/app", Glibc(34), &disk);
        assert_eq!(obstacle(b"/script", Glibc(34), &disk), verdict);
        verdict
    }

    #[test]
    fn a_program_loads_the_library_only_under_a_glibc_that_is_new_enough() {
        assert_eq!(verdict(program(), "GLIBC_2.3\0stable release version 2.34.\n"), None);
        assert_eq!(verdict(program(), "GLIBC_2.3\0release version 2.33."), Some(Closed::OlderGlibc));
        assert_eq!(verdict(program(), "GLIBC_2.2.5\0GLIBC_2.4"), Some(Closed::OlderGlibc));
        assert_eq!(verdict(program(), "musl libc"), Some(Closed::OtherLibc));
    }

    #[test]
    fn a_32_bit_program_is_closed_and_a_cut_one_is_left_to_the_kernel() {
        let mut narrow = program();
        narrow[libc::EI_CLASS] = libc::ELFCLASS32;
        assert_eq!(verdict(narrow, ""), Some(Closed::OtherArchitecture));
        assert_eq!(verdict(program()[..40].to_vec(), ""), None);
    }

    #[test]
    fn a_library_needs_the_newest_version_that_it_names() {
        assert_eq!(Glibc::needed_by(b"\0GLIBC_2.2.5\0GLIBC_2.34\0GLIBC_2.9\0GCC_4.2.0"), Glibc(34));
    }
}
