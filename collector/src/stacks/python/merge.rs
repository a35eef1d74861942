//! Puts Python's frames among the native ones, in place of the interpreter's own.

use rankscope_format::python::Chain;

use super::Interpreter;
use super::chain::{self, UNPLACED};
use crate::stacks::unwind::{Frame, MOST_FRAMES, Walk};
use crate::state::problems::{self, Problem};
use crate::state::process;
use crate::sys::checked::Memory;

/// Yields frames, innermost first.
#[expect(clippy::large_enum_variant, reason = "it lives on the stack, for one sample")]
pub enum Stack {
    Native(Walk),
    Mixed { frames: std::vec::IntoIter<Frame>, is_whole: bool },
}

impl Iterator for Stack {
    type Item = Frame;

    fn next(&mut self) -> Option<Frame> {
        match self {
            Stack::Native(walk) => walk.next(),
            Stack::Mixed { frames, .. } => frames.next(),
        }
    }
}

impl Stack {
    pub fn of(mut walk: Walk) -> Stack {
        let Some(interpreter) = super::interpreter() else { return Stack::Native(walk) };
        let native: Vec<Frame> = walk.by_ref().take(MOST_FRAMES).collect();
        let python = interpreter.frames_beside(&native, walk.complete);
        if python.all.is_empty() {
            return Stack::Mixed { frames: native.into_iter(), is_whole: walk.complete };
        }
        // Where the native stack ends early, Python's frames still say who called.
        let is_whole = !python.is_cut;
        Stack::Mixed { frames: interpreter.merge(native, python).into_iter(), is_whole }
    }

    /// Whether the frames so far have reached the thread's start.
    pub fn is_whole(&self) -> bool {
        match self {
            Stack::Native(walk) => walk.complete,
            Stack::Mixed { frames, is_whole } => *is_whole && frames.len() == 0,
        }
    }
}

impl Interpreter {
    fn frames_beside(&self, native: &[Frame], is_whole: bool) -> chain::Frames {
        let mut memory = Memory::new();
        let is_in_use =
            native.iter().any(|frame| self.runs(frame.address)) || !is_whole && self.is_loaded(&mut memory);
        let thread = if is_in_use { self.thread_in_handler(&mut memory) } else { None };
        let Some(thread) = thread else { return chain::Frames::default() };
        let Some(mut frames) = self.frames(thread, &mut memory) else {
            problems::note(Problem::PythonTorn);
            return chain::Frames::default();
        };
        if let Chain::Objects { .. } = self.layout.chain {
            self.place_by_count(&mut frames.all, native, is_whole && !frames.is_cut);
        }
        frames
    }

    /// Each frame has a call of the evaluator to itself. The innermost call may not have its frame yet, so they are
    /// paired from the outside if that is in sight.
    fn place_by_count(&self, frames: &mut [chain::Frame], native: &[Frame], is_whole: bool) {
        let calls = native.iter().filter(|frame| self.evaluator.contains(&frame.address));
        let mut anchors: Vec<u64> = calls.map(|call| call.stack_pointer).collect();
        if is_whole {
            // Those in the evaluator's cold part are missing, and the frames left over join the innermost.
            let innermost =
                native.iter().find(|frame| self.runs(frame.address)).map(|frame| frame.stack_pointer);
            anchors.reverse();
            anchors.resize(frames.len(), innermost.unwrap_or(UNPLACED));
            anchors.reverse();
        }
        for (frame, anchor) in frames.iter_mut().zip(anchors) {
            frame.anchor = anchor;
        }
    }

    fn merge(&self, native: Vec<Frame>, python: chain::Frames) -> Vec<Frame> {
        let keeps_own = process::current().is_some_and(|process| process.settings.interpreter_frames);
        let in_place_of =
            |host: &Frame, frame: chain::Frame| Frame { word: frame.word, in_collector: false, ..*host };
        let is_cut = python.is_cut;
        let mut python = python.all.into_iter().peekable();
        let mut merged = Vec::new();
        for (index, frame) in native.iter().enumerate() {
            let is_interpreters = self.runs(frame.address);
            let end = native.get(index + 1).map_or(UNPLACED, |caller| caller.stack_pointer);
            // A handler may run on a stack that lies anywhere, so only the interpreter's frames take any.
            while let Some(inside) = python.next_if(|inside| is_interpreters && inside.anchor < end) {
                merged.push(in_place_of(frame, inside));
            }
            if is_cut && python.peek().is_none() {
                break;
            }
            if keeps_own || !is_interpreters && !super::is_in_binding(frame.address) {
                merged.push(*frame);
            }
        }
        if let Some(outermost) = native.last() {
            merged.extend(python.map(|frame| in_place_of(outermost, frame)));
        }
        merged
    }
}
