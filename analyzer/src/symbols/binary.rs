//! An ELF file on disk: whether it is the one that ran, its sections, and its debug files.

use std::borrow::Cow;
use std::env;
use std::ffi::OsStr;
use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use goblin::container::Ctx;
use goblin::elf::compression_header::ELFCOMPRESS_ZLIB;
use goblin::elf::note::NT_GNU_BUILD_ID;
use goblin::elf::program_header::PT_LOAD;
use goblin::elf::section_header::{SHF_COMPRESSED, SHN_XINDEX, SHT_NOBITS};
use goblin::elf::{Elf, ProgramHeader, SectionHeader};
use goblin::strtab::Strtab;
use memmap2::Mmap;
use rankscope_format::directory;
use rankscope_format::records::Module;

const DEBUG_ROOT: &str = "/usr/lib/debug";
const ELFCOMPRESS_ZSTD: u32 = 2;

pub struct Binary {
    path: PathBuf,
    pub bytes: Mmap,
    sections: Vec<(String, SectionHeader)>,
    build_id: Vec<u8>,
}

fn headers(bytes: &[u8]) -> goblin::error::Result<Elf<'_>> {
    let header = Elf::parse_header(bytes)?;
    let layout = Ctx::new(header.container()?, header.endianness()?);
    let mut elf = Elf::lazy_parse(header)?;
    elf.program_headers =
        ProgramHeader::parse(bytes, header.e_phoff as usize, header.e_phnum.into(), layout)?;
    elf.section_headers =
        SectionHeader::parse(bytes, header.e_shoff as usize, header.e_shnum.into(), layout)?;
    let names = match u32::from(header.e_shstrndx) {
        SHN_XINDEX => elf.section_headers.first().map_or(0, |first| first.sh_link),
        index => index,
    };
    if let Some(names) = elf.section_headers.get(names as usize) {
        elf.shdr_strtab = Strtab::parse(bytes, names.sh_offset as usize, names.sh_size as usize, 0)?;
    }
    Ok(elf)
}

impl Binary {
    pub fn open(path: &Path) -> Result<Binary, String> {
        // Checked before opening, which would wait on a pipe.
        if !path.metadata().map_err(|error| error.to_string())?.is_file() {
            return Err("it is not a file".into());
        }
        let file = File::open(path).map_err(|error| error.to_string())?;
        // SAFETY: it is only read. Linkers and installers replace a binary, and do not rewrite it in place.
        let bytes = unsafe { Mmap::map(&file) }.map_err(|error| error.to_string())?;
        let elf = headers(&bytes).map_err(|_| "it is not a sound ELF file")?;
        let notes = elf
            .iter_note_sections(&bytes, Some(".note.gnu.build-id"))
            .or_else(|| elf.iter_note_headers(&bytes));
        let id = notes
            .into_iter()
            .flatten()
            .map_while(Result::ok)
            .find(|note| note.n_type == NT_GNU_BUILD_ID && note.name == "GNU");
        let build_id = id.map(|note| note.desc.to_vec()).unwrap_or_default();
        let named = |header: &SectionHeader| {
            (elf.shdr_strtab.get_at(header.sh_name).unwrap_or_default().to_owned(), header.clone())
        };
        let sections = elf.section_headers.iter().map(named).collect();
        Ok(Binary { path: path.to_owned(), bytes, sections, build_id })
    }

    /// The file that a module was loaded from, unless it has changed since.
    pub fn matching(module: &Module) -> Result<Binary, String> {
        let binary = Binary::open(Path::new(OsStr::from_bytes(&module.path)))?;
        let same = if module.build_id.is_empty() {
            binary.as_module().stamp == module.stamp
        } else {
            binary.build_id == module.build_id
        };
        if same { Ok(binary) } else { Err("it has been rebuilt or replaced since it was loaded".into()) }
    }

    /// The copy that the collector put in the profile when the file was replaced under the running program.
    pub fn copy_of(module: &Module, profile: &Path) -> Option<Binary> {
        let prefix = directory::copy_prefix(module);
        let is_whole_copy =
            |name: &str| name.starts_with(&prefix) && name.ends_with(directory::COPY_EXTENSION);
        let mut entries = profile.read_dir().ok()?.flatten();
        let copy = entries.find(|entry| is_whole_copy(&entry.file_name().to_string_lossy()))?;
        Binary::open(&copy.path()).ok()
    }

    pub fn as_module(&self) -> Module {
        let file = self.path.metadata().ok();
        Module {
            path: self.path.as_os_str().as_bytes().into(),
            build_id: self.build_id.clone(),
            stamp: file.map(|file| directory::stamp(file.len(), file.mtime(), file.mtime_nsec())),
            main: None,
        }
    }

    /// The bytes that are loaded at these addresses.
    pub fn code(&self, range: &std::ops::Range<u64>) -> Option<&[u8]> {
        let holds = |segment: &ProgramHeader| {
            segment.p_type == PT_LOAD && range.start.wrapping_sub(segment.p_vaddr) < segment.p_filesz
        };
        let segment = self.headers().program_headers.into_iter().find(holds)?;
        self.bytes
            .get(segment.file_range())?
            .get((range.start - segment.p_vaddr) as usize..(range.end - segment.p_vaddr) as usize)
    }

    /// Those of the file, its segments and its sections.
    pub fn headers(&self) -> Elf<'_> {
        headers(&self.bytes).expect("they were parsed when it was opened")
    }

    /// With its symbols and relocations, which take milliseconds in a large library. `None` if they are unsound.
    pub fn tables(&self) -> Option<Elf<'_>> {
        Elf::parse(&self.bytes).ok()
    }

    pub fn header(&self, name: &str) -> Option<&SectionHeader> {
        self.sections
            .iter()
            .find(|(found, header)| found == name && header.sh_type != SHT_NOBITS)
            .map(|(_, header)| header)
    }

    /// The section of code that holds an address, and its name.
    pub fn section_at(&self, address: u64) -> Option<&(String, SectionHeader)> {
        let holds = |header: &SectionHeader| {
            header.is_executable() && address.wrapping_sub(header.sh_addr) < header.sh_size
        };
        self.sections.iter().find(|(_, header)| holds(header))
    }

    /// A section's contents, decompressed.
    pub fn section(&self, name: &str) -> Option<Cow<'_, [u8]>> {
        let header = self.header(name)?;
        let bytes = self.bytes.get(header.file_range()?)?;
        if header.sh_flags & u64::from(SHF_COMPRESSED) == 0 {
            return Some(bytes.into());
        }
        // An `Elf64_Chdr` comes first: the method, padding, the size and the alignment.
        let method = u32::from_le_bytes(*bytes.first_chunk()?);
        let packed = bytes.get(24..)?;
        let mut plain = Vec::new();
        match method {
            ELFCOMPRESS_ZLIB => flate2::bufread::ZlibDecoder::new(packed).read_to_end(&mut plain).ok()?,
            ELFCOMPRESS_ZSTD => {
                ruzstd::decoding::StreamingDecoder::new(packed).ok()?.read_to_end(&mut plain).ok()?
            }
            _ => return None,
        };
        Some(plain.into())
    }

    /// The separate file with this binary's debug information, by build id, by `.gnu_debuglink` or from a server.
    pub fn debug_file(&self) -> Option<Binary> {
        if self.header(".debug_info").is_some() {
            return None;
        }
        let linked = || {
            let (name, rest) = self.link(".gnu_debuglink")?;
            let checksum = u32::from_le_bytes(*rest.last_chunk()?);
            let directory = self.directory()?;
            let mirrored = Path::new(DEBUG_ROOT).join(directory.strip_prefix("/").ok()?);
            let candidates = [directory.clone(), directory.join(".debug"), mirrored].into_iter();
            candidates
                .filter_map(|directory| Binary::open(&directory.join(&name)).ok())
                .find(|file| crc32fast::hash(&file.bytes) == checksum)
        };
        let served = || if self.header(".symtab").is_none() { from_server(&self.build_id) } else { None };
        by_build_id(&self.build_id).or_else(linked).or_else(served)
    }

    /// The file of debug information that `dwz` has made this one share with others.
    pub fn supplement(&self) -> Option<Binary> {
        let (name, build_id) = self.link(".gnu_debugaltlink")?;
        let named = Binary::open(&self.directory()?.join(name)).ok().filter(|file| file.build_id == build_id);
        named.or_else(|| by_build_id(&build_id))
    }

    pub fn directory(&self) -> Option<PathBuf> {
        Some(self.path.canonicalize().ok()?.parent()?.to_owned())
    }

    /// A section that holds a file name, and then something to know the file by.
    fn link(&self, section: &str) -> Option<(PathBuf, Vec<u8>)> {
        let contents = self.section(section)?;
        let end = contents.iter().position(|&byte| byte == 0)?;
        Some((OsStr::from_bytes(&contents[..end]).into(), contents[end + 1..].to_vec()))
    }
}

fn by_build_id(id: &[u8]) -> Option<Binary> {
    let (first, rest) = id.split_first()?;
    let path = format!("{DEBUG_ROOT}/.build-id/{first:02x}/{}.debug", hex::encode(rest));
    Binary::open(Path::new(&path)).ok().filter(|file| file.build_id == id)
}

/// elfutils' client asks the servers in `DEBUGINFOD_URLS`, and keeps their answers.
fn from_server(id: &[u8]) -> Option<Binary> {
    // The client's own limit, of 90 seconds, would hold up a job on a node with no way out.
    const SECONDS_TO_ANSWER: &str = "5";
    if id.is_empty() || env::var_os("DEBUGINFOD_URLS").is_none_or(|servers| servers.is_empty()) {
        return None;
    }
    let mut client = Command::new("debuginfod-find");
    client.args(["debuginfo", &hex::encode(id)]);
    client.env("DEBUGINFOD_TIMEOUT", env::var_os("DEBUGINFOD_TIMEOUT").unwrap_or(SECONDS_TO_ANSWER.into()));
    let path = client.output().ok()?.stdout;
    Binary::open(Path::new(OsStr::from_bytes(path.trim_ascii_end()))).ok().filter(|file| file.build_id == id)
}
