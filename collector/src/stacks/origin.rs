//! The file that a binary was loaded from.
//!
//! A build may replace the file at any time, and the path then leads to other code. So what identifies the binary
//! is taken from the file that is mapped, by way of the kernel's link to it.

use super::image::Image;
use crate::sys::clock::Ticks;
use crate::sys::file::{self, DELETED, File, Status};
use crate::sys::mapping;

/// The kernel's own code in each process, which is in no file.
const VDSO: &[u8] = b"[vdso]";

pub struct Origin {
    pub path: Vec<u8>,
    /// The file's length and modification time.
    pub stamp: (u64, u64),
    /// The kernel's link to the file, and what that said at first.
    pub link: Vec<u8>,
    target: Option<Vec<u8>>,
}

impl Origin {
    /// `name` is what the dynamic linker calls the binary, which may be relative or empty.
    pub fn of(image: &Image, name: &[u8]) -> Origin {
        let link = link_to(image);
        // SAFETY: the call has no preconditions.
        if image.span.start == unsafe { libc::getauxval(libc::AT_SYSINFO_EHDR) } {
            return Origin { path: VDSO.into(), stamp: (0, 0), link, target: None };
        }
        let target = file::read_link(&link).ok().or_else(|| listed_in_maps(image.span.start));
        let given = if name.starts_with(b"/") {
            name.to_vec()
        } else {
            [&file::working_directory().unwrap_or_default(), &b"/"[..], name].concat()
        };
        let mapped = target.as_deref().unwrap_or(&given);
        let status = Status::of_path(if mapped.ends_with(DELETED) { &link } else { mapped }).ok();
        // The name is the better one to show, unless it has come to lead elsewhere.
        let is_named_rightly = || {
            let named = Status::of_path(name).ok();
            mapped.ends_with(DELETED) || named.as_ref().map(Status::id) == status.as_ref().map(Status::id)
        };
        let path = if name.starts_with(b"/") && (name == mapped || is_named_rightly()) {
            name
        } else {
            mapped.strip_suffix(DELETED).unwrap_or(mapped)
        };
        // With no way to the file, a stamp that matches no other will do.
        let stamp = status.as_ref().map_or_else(|| (0, Ticks::now().0), Status::stamp);
        Origin { path: path.to_vec(), stamp, link, target }
    }

    /// Whether the path no longer leads to the binary, which must still be loaded. Asking the kernel for its link
    /// puts no load on a shared file system.
    pub fn is_replaced(&self) -> bool {
        match file::read_link(&self.link) {
            _ if self.path == VDSO => false,
            Ok(target) => target.ends_with(DELETED) || Some(target) != self.target,
            Err(_) => Status::of_path(&self.path).map_or(true, |status| status.stamp() != self.stamp),
        }
    }

    /// Whether another file has been loaded in this one's place, with the same name and layout.
    pub fn is_succeeded(&self, image: &Image, name: &[u8]) -> bool {
        let now = Origin::of(image, name);
        let is_deleted = now.target.is_some_and(|target| target.ends_with(DELETED));
        !is_deleted && now.stamp.0 != 0 && now.stamp != self.stamp
    }

    /// The file itself, wherever it is now. Only root may follow the link of a library.
    pub fn open(&self) -> Option<File> {
        let through_link = File::open(&self.link, libc::O_RDONLY);
        let file =
            through_link.or_else(|_| File::open(&file::read_link(&self.link)?, libc::O_RDONLY)).ok()?;
        (Status::of_descriptor(file.number()).ok()?.stamp() == self.stamp).then_some(file)
    }
}

fn link_to(image: &Image) -> Vec<u8> {
    // SAFETY: the call has no preconditions. It gives 0 if the dynamic linker was run by name.
    if image.entry.is_none() && unsafe { libc::getauxval(libc::AT_BASE) } != 0 {
        return b"/proc/self/exe".into();
    }
    let page = mapping::page_size() as u64;
    let first = image.headers.iter().find(|header| header.p_type == libc::PT_LOAD);
    let end = image.span.start + first.map_or(0, |header| header.p_filesz);
    format!("/proc/self/map_files/{:x}-{:x}", image.span.start / page * page, end.next_multiple_of(page))
        .into()
}

/// The slow way to what the link says, for when the mapping has been split or the kernel is older than 4.3.
fn listed_in_maps(address: u64) -> Option<Vec<u8>> {
    const STEP: usize = 32 << 10;
    const FIELDS_BEFORE_PATH: usize = 5;
    let maps = File::open(b"/proc/self/maps", libc::O_RDONLY).ok()?;
    let mut text = Vec::new();
    while let Some(more) =
        file::read_at(maps.number(), text.len() as u64, STEP).ok().filter(|more| !more.is_empty())
    {
        text.extend(more);
    }
    text.split(|&byte| byte == b'\n').find_map(|line| {
        let mut fields = line.splitn(FIELDS_BEFORE_PATH + 1, |&byte| byte == b' ');
        let (start, end) = str::from_utf8(fields.next()?).ok()?.split_once('-')?;
        let range = u64::from_str_radix(start, 16).ok()?..u64::from_str_radix(end, 16).ok()?;
        let path = fields.nth(FIELDS_BEFORE_PATH - 1)?.trim_ascii_start();
        (range.contains(&address) && path.starts_with(b"/")).then(|| path.to_vec())
    })
}
