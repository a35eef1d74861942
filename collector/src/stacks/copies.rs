//! Keeps a binary that the command could not open, so that its functions get their names. Its file is rebuilt or deleted
//! while the process runs, or lies in a container.

use std::mem::offset_of;

use libc::Elf64_Ehdr;
use rankscope_format::directory;
use rankscope_format::settings::Settings;

use super::image::Image;
use super::modules::Module;
use crate::sys::checked::{Hold, Memory};
use crate::sys::elf::Dynamic;
use crate::sys::file::{self, File, Position, Status};
use crate::sys::syscall::Result;

pub fn is_needed(module: &Module) -> bool {
    module.is_loaded(&mut Memory::new()) && module.origin.is_replaced()
}

/// Whether this process has another root directory than the command on its host, which has asked for that to be seen to.
pub fn is_in_container(settings: &Settings, host: &str) -> bool {
    let own = || Status::of_path(b"/").map(|status| (status.id().device, status.id().inode));
    settings.root.is_some_and(|root| settings.host == host && own().is_ok_and(|own| own != root))
}

/// To copy a larger one would hold the program up.
pub fn is_small(module: &Module) -> bool {
    const LARGEST: u64 = 256 << 20;
    (1..=LARGEST).contains(&module.origin.stamp.0) && module.is_loaded(&mut Memory::new())
}

/// Puts a copy in the profile, unless another process on this host has. Signals must be blocked.
pub fn make(module: &Module, profile: &[u8], host: &str) -> Result<()> {
    let name = directory::copy_prefix(&module.describe()) + &directory::copy_suffix(host);
    let whole = [profile, b"/", name.as_bytes()].concat();
    let unfinished = [&whole[..], b".part"].concat();
    if file::may_access(&whole, libc::F_OK) {
        return Ok(());
    }
    let copy = File::create_new(&unfinished)?;
    match module.origin.open() {
        Some(original) => copy_file(&original, &copy)?,
        None => copy_from_memory(&module.image, &copy)?,
    }
    drop(copy);
    file::rename(&unfinished, &whole)
}

fn copy_file(original: &File, copy: &File) -> Result<()> {
    const STEP: usize = 128 << 10;
    let mut offset = 0;
    loop {
        let bytes = file::read_at(original.number(), offset, STEP)?;
        if bytes.is_empty() {
            return Ok(());
        }
        file::write_all(copy.number(), Position::Current, &bytes)?;
        offset += bytes.len() as u64;
    }
}

/// What is loaded holds the names of the exported functions. The program's data stays out of the copy.
fn copy_from_memory(image: &Image, copy: &File) -> Result<()> {
    let write = |offset: u64, bytes: &[u8]| file::write_all(copy.number(), Position::At(offset), bytes);
    for header in image.headers.iter() {
        let address = image.bias.wrapping_add(header.p_vaddr);
        let length = header.p_filesz as usize;
        let mut memory = Memory::new();
        // Only the kernel reads a segment's bytes, as it writes them.
        if header.p_type == libc::PT_LOAD
            && header.p_flags & libc::PF_W == 0
            && let Some(bytes) = memory.bytes(address, length)
        {
            write(header.p_offset, bytes)?;
        } else if header.p_type == libc::PT_DYNAMIC
            && let Some(bytes) = memory.binary_bytes(address, length, Hold::Loose)
        {
            write(header.p_offset, &as_in_file(image, &bytes))?;
        }
    }
    // The table of sections is not loaded.
    write(offset_of!(Elf64_Ehdr, e_shoff) as u64, &0u64.to_ne_bytes())?;
    write(offset_of!(Elf64_Ehdr, e_shnum) as u64, &0u16.to_ne_bytes())?;
    write(offset_of!(Elf64_Ehdr, e_shstrndx) as u64, &0u16.to_ne_bytes())
}

/// Takes back the bias that the dynamic linker has added to the addresses in a dynamic section.
fn as_in_file(image: &Image, section: &[u8]) -> Vec<u8> {
    let mut section = section.to_vec();
    for entry in section.chunks_exact_mut(size_of::<Dynamic>()) {
        let Some(value) = entry.last_chunk_mut() else { continue };
        let address = u64::from_ne_bytes(*value);
        if image.span.contains(&address) {
            *value = address.wrapping_sub(image.bias).to_ne_bytes();
        }
    }
    section
}
