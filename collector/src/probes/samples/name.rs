//! A thread's name, which it may be given at any time.

use std::cell::Cell;
use std::ffi::CStr;

use crate::store::sum::Sum;

const WORDS: usize = 2;

#[derive(Default)]
pub struct Name {
    looks: Cell<u64>,
    current: [Sum; WORDS],
    /// Only the recorder touches this.
    written: [Sum; WORDS],
}

impl Name {
    /// Called for each of the thread's own samples. It asks the kernel ever more rarely.
    pub fn look(&self) {
        self.looks.update(|looks| looks + 1);
        let mut words = [0u64; WORDS];
        if self.looks.get().is_power_of_two()
            // SAFETY: the kernel writes 16 bytes.
            && unsafe { syscall!(SYS_prctl, libc::PR_GET_NAME, words.as_mut_ptr()) }.is_ok()
        {
            for (current, word) in self.current.iter().zip(words) {
                current.set(word);
            }
        }
    }

    /// `None` if it is as it was.
    pub fn drain(&self) -> Option<String> {
        let words = self.current.each_ref().map(Sum::get);
        if words == self.written.each_ref().map(Sum::get) {
            return None;
        }
        for (written, word) in self.written.iter().zip(words) {
            written.set(word);
        }
        let bytes = words.map(u64::to_ne_bytes);
        Some(CStr::from_bytes_until_nul(bytes.as_flattened()).ok()?.to_string_lossy().into_owned())
    }
}
