//! Names that the program registers once, and then refers to by a handle or a number.

use std::ffi::CString;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use rankscope_collector::probes::regions::OTHERS;
use rankscope_collector::store::interned::Interned;

/// It bounds memory where a program puts a counter in its names.
pub const MOST: u32 = 1 << 16;

/// It starts as ITT's handle for a string does.
#[repr(C)]
pub struct Name {
    text: *const std::ffi::c_char,
    reserved: [usize; 4],
    pub number: u32,
    owned: CString,
}

impl Name {
    pub fn bytes(&self) -> &[u8] {
        self.owned.as_bytes()
    }
}

static BY_TEXT: Interned<Box<[u8]>, Name> = Interned::new();
static BY_NUMBER: Interned<u32, &'static Name> = Interned::new();
static COUNT: AtomicU32 = AtomicU32::new(0);

pub fn register(text: &[u8]) -> &'static Name {
    if let Some(known) = BY_TEXT.get(text) {
        return &known.value;
    }
    if COUNT.load(Relaxed) >= MOST && text != OTHERS {
        return register(OTHERS);
    }
    let owned = CString::new(text).unwrap_or_default();
    let new = Name { text: owned.as_ptr(), reserved: [0; _], number: COUNT.fetch_add(1, Relaxed), owned };
    let name = &BY_TEXT.insert(text.into(), new).value;
    BY_NUMBER.insert(name.number, name).value
}

pub fn numbered(number: u32) -> Option<&'static Name> {
    BY_NUMBER.get(&number).map(|entry| entry.value)
}
