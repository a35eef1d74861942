//! A list that any thread adds to while others read it. Its items never move.

use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

pub struct List<T>(AtomicPtr<Link<T>>);

#[repr(C)]
struct Link<T> {
    item: T,
    older: *mut Link<T>,
}

impl<T> Default for List<T> {
    fn default() -> Self {
        List::new()
    }
}

impl<T> List<T> {
    pub const fn new() -> List<T> {
        List(AtomicPtr::new(std::ptr::null_mut()))
    }

    pub fn push(&self, item: T) -> &T {
        crate::sys::injection::step();
        let link = Box::into_raw(Box::new(Link { item, older: std::ptr::null_mut() }));
        // SAFETY: nobody else sees the link until the exchange succeeds, and it lives as long as `self`.
        unsafe {
            let _ = self.0.fetch_update(Release, Relaxed, |older| {
                (*link).older = older;
                Some(link)
            });
            &(*link).item
        }
    }

    /// Newest first.
    pub fn iter(&self) -> impl Iterator<Item = &T> {
        // SAFETY: links are complete before they are published, and live as long as `self`.
        let links =
            unsafe { std::iter::successors(self.0.load(Acquire).as_ref(), |link| link.older.as_ref()) };
        links.map(|link| &link.item)
    }

    pub fn oldest_first(&self) -> impl Iterator<Item = &T> {
        self.iter().collect::<Vec<_>>().into_iter().rev()
    }

    /// Moves the items out, oldest first.
    ///
    /// # Safety
    /// Nobody may use a reference to an item, now or later.
    pub unsafe fn take(&self) -> impl Iterator<Item = T> + use<T> {
        let mut items = Vec::new();
        let mut link = self.0.swap(std::ptr::null_mut(), AcqRel);
        while !link.is_null() {
            // SAFETY: each link came from a box, and is in the list once.
            let Link { item, older } = *unsafe { Box::from_raw(link) };
            items.push(item);
            link = older;
        }
        items.into_iter().rev()
    }

    /// Empties the list, and leaks its items.
    pub fn forget(&self) {
        self.0.store(std::ptr::null_mut(), Release);
    }
}

impl<T> Drop for List<T> {
    fn drop(&mut self) {
        // SAFETY: no reference outlives the list.
        drop(unsafe { self.take() });
    }
}
