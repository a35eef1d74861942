//! Follows a thread's chain of Python frames.

use rankscope_format::python::{Chain, Entry, OWNED_BY_INTERPRETER};
use rankscope_format::records::Mark;

use super::objects::{Code, Read};
use super::{Interpreter, lines};
use crate::stacks::functions::{self, Function};
use crate::stacks::word::Word;
use crate::sys::checked::Memory;

/// Deeper chains keep their innermost frames.
const MOST_FRAMES: usize = 1024;
/// In `Frame::anchor`, until that is known.
pub const UNPLACED: u64 = u64::MAX;

pub struct Frame {
    pub word: Word,
    /// An address in the native frame that runs it.
    pub anchor: u64,
}

/// Innermost first.
#[derive(Default)]
pub struct Frames {
    pub all: Vec<Frame>,
    pub is_cut: bool,
}

impl Frames {
    fn place_the_rest(&mut self, anchor: u64) {
        for frame in self.all.iter_mut().rev().take_while(|frame| frame.anchor == UNPLACED) {
            frame.anchor = anchor;
        }
    }
}

struct Follower<'a> {
    interpreter: &'a Interpreter,
    memory: &'a mut Memory,
    /// Recursion has the same code again and again.
    last: Option<(u64, Code, Option<&'static Function>)>,
    frames: Frames,
}

impl Follower<'_> {
    fn add(&mut self, frame: u64) -> Option<()> {
        let interpreter = self.interpreter;
        let object = interpreter.code_of(frame, self.memory)?;
        if self.last.as_ref().is_none_or(|&(last, ..)| last != object) {
            let code = interpreter.code(object, self.memory)?;
            if code.is_shim() {
                return Some(());
            }
            let function = functions::intern(code.identity());
            self.last = Some((object, code, function));
        }
        let (_, code, function) = self.last.as_ref()?;
        let offset = interpreter.offset_of(frame, object, self.memory)?;
        let line = lines::line_at(
            interpreter.layout.code.encoding,
            code.line_table,
            code.identity().first_line,
            offset,
        );
        let word = function.map_or(Word::mark(Mark::Anonymous), |function| Word::function(function.id, line));
        self.frames.all.push(Frame { word, anchor: UNPLACED });
        Some(())
    }

    /// `c_frame` is the one that `frame` was called under, in the versions that have those.
    fn follow(mut self, mut frame: u64, mut c_frame: u64) -> Option<Frames> {
        let layout = self.interpreter.layout;
        for _ in 0..2 * MOST_FRAMES {
            if frame == 0 {
                return Some(self.frames);
            }
            if self.frames.all.len() == MOST_FRAMES {
                self.frames.is_cut = true;
                return Some(self.frames);
            }
            let is_entry = if self.interpreter.has_code(frame, self.memory)? {
                self.add(frame)?;
                match layout.chain {
                    Chain::CFrames { entry: Entry::Flag(at), .. } => self.memory.array(frame, at)? != [0],
                    _ => false,
                }
            } else {
                true
            };
            let caller = self.memory.field(frame, layout.frame.previous)?;
            match layout.chain {
                Chain::CFrames { top, previous, .. } if is_entry => {
                    self.frames.place_the_rest(c_frame);
                    c_frame = self.memory.field(c_frame, previous)?;
                    // A stale address, left on the C stack by an earlier call, leads elsewhere.
                    self.memory.field(c_frame, top).filter(|&top| top == caller)?;
                }
                _ if is_entry => self.frames.place_the_rest(frame),
                _ => {}
            }
            frame = caller;
        }
        None
    }
}

impl Interpreter {
    /// False for a frame that only marks a call from C.
    #[inline(always)]
    pub(super) fn has_code(&self, frame: u64, memory: &mut impl Read) -> Option<bool> {
        match self.layout.chain {
            Chain::Direct { owner, .. } | Chain::CFrames { entry: Entry::Owner(owner), .. } => {
                Some(memory.array(frame, owner)? < [OWNED_BY_INTERPRETER])
            }
            _ => Some(true),
        }
    }

    #[inline(always)]
    pub(super) fn top_frame(&self, thread: u64, memory: &mut impl Read) -> Option<u64> {
        match self.layout.chain {
            Chain::Objects { top } | Chain::Direct { top, .. } => memory.field(thread, top),
            Chain::CFrames { first, top, .. } => {
                let c_frame = memory.field(thread, first)?;
                memory.field(c_frame, top)
            }
        }
    }

    /// `None` if the chain is torn, as when the interpreter was interrupted halfway through a call.
    pub(super) fn frames(&self, thread: u64, memory: &mut Memory) -> Option<Frames> {
        let from = |frame, c_frame, memory: &mut Memory| {
            Follower { interpreter: self, memory, last: None, frames: Frames::default() }
                .follow(frame, c_frame)
        };
        let top_frame = self.top_frame(thread, memory)?;
        let Chain::CFrames { first, top, previous, .. } = self.layout.chain else {
            return from(top_frame, 0, memory);
        };
        let c_frame = memory.field(thread, first)?;
        // A call from C is put in the list before it has a frame. Its caller is what runs then.
        from(top_frame, c_frame, memory).or_else(|| {
            let outer = memory.field(c_frame, previous)?;
            from(memory.field(outer, top)?, outer, memory).filter(|frames| !frames.all.is_empty())
        })
    }
}
