//! Functions that are in no binary: an interpreter's, and a JIT compiler's. Their names are copied at first sight,
//! since the program may free them at any time.

use std::hash::BuildHasher;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use rankscope_format::records::{self, Language};
use rustc_hash::FxBuildHasher;

use crate::state::problems::{self, Problem};
use crate::store::interned::Interned;

/// It bounds memory where a program makes new functions without end.
const MOST: u32 = 50_000;

/// What makes a function the one that it is.
#[derive(Clone, Copy, PartialEq, Hash)]
pub struct Identity<'a> {
    pub name: &'a [u8],
    pub file: &'a [u8],
    pub first_line: u32,
    pub language: Language,
}

pub struct Function {
    pub id: u32,
    name: Box<[u8]>,
    file: Box<[u8]>,
    first_line: u32,
    language: Language,
}

static BY_HASH: Interned<u64, Function> = Interned::new();
static BY_ID: Interned<u32, &'static Function> = Interned::new();
static NEXT_ID: AtomicU32 = AtomicU32::new(0);

impl Function {
    #[inline]
    pub fn identity(&self) -> Identity<'_> {
        Identity { name: &self.name, file: &self.file, first_line: self.first_line, language: self.language }
    }

    pub fn describe(&self) -> records::Function {
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        records::Function {
            name: text(&self.name),
            file: text(&self.file),
            first_line: self.first_line,
            language: self.language,
        }
    }
}

/// `None` once there are too many.
pub fn intern(identity: Identity) -> Option<&'static Function> {
    let mut hash = FxBuildHasher.hash_one(identity);
    loop {
        let function = match BY_HASH.get(&hash) {
            Some(known) => &known.value,
            None => add(hash, identity)?,
        };
        if function.identity() == identity {
            return Some(function);
        }
        hash = hash.wrapping_add(1);
    }
}

#[cold]
fn add(hash: u64, identity: Identity) -> Option<&'static Function> {
    let Ok(id) = NEXT_ID.fetch_update(Relaxed, Relaxed, |id| (id < MOST).then_some(id + 1)) else {
        problems::note(Problem::TooManyFunctions);
        return None;
    };
    let Identity { name, file, first_line, language } = identity;
    let new = Function { id, name: name.into(), file: file.into(), first_line, language };
    let function = &BY_HASH.insert(hash, new).value;
    Some(BY_ID.insert(function.id, function).value)
}

/// It may be slow, as another thread may have been interrupted between the two insertions above.
pub fn with_id(id: u32) -> Option<&'static Function> {
    let slowly = || BY_HASH.iter().map(|entry| &entry.value).find(|function| function.id == id);
    BY_ID.get(&id).map(|entry| entry.value).or_else(slowly)
}
