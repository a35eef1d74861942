//! Where CPython keeps what a stack needs, for each version. Offsets are bytes, and the same on both architectures.
//! A test holds each against that version's own headers.

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Layout {
    pub is_free_threaded: bool,
    /// Of every object, and of `bytes`.
    pub object_type: u64,
    pub bytes_length: u64,
    pub bytes_data: u64,
    pub text: Text,
    pub code: Code,
    pub frame: Frame,
    pub chain: Chain,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Text {
    pub length: u64,
    /// A word of bit fields. From `kind_bit` on it has 3 for the width, 1 for being compact and 1 for being ASCII.
    pub state: u64,
    pub kind_bit: u32,
    pub ascii_data: u64,
    pub wide_data: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Code {
    /// The qualified name, from 3.11 on.
    pub name: u64,
    pub file: u64,
    pub first_line: u64,
    pub line_table: u64,
    pub encoding: LineEncoding,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LineEncoding {
    /// Each pair of bytes says where the next line starts.
    Starts,
    /// Each pair says how long a line is.
    Ranges,
    /// Entries of several sizes, with columns.
    Locations,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Frame {
    pub code: u64,
    pub previous: u64,
    pub instruction: Instruction,
}

/// How a frame tells which instruction it is at.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Instruction {
    /// By an `int` that counts so many bytes each.
    Index { at: u64, unit: u64 },
    /// By an address within the bytecode, which lies in the code object.
    Pointer { at: u64, bytecode: u64 },
    /// By an address within the thread's own copy, whose index the frame has and whose list the code object has.
    PointerInCopy { at: u64, copy_index: u64, copies: u64 },
}

/// How a thread's state leads to its frames, and how those tell where C has called Python.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Chain {
    /// C calls every frame.
    Objects { top: u64 },
    /// A list of `_PyCFrame`s on the C stack gives the top frame of each call from C.
    CFrames { first: u64, top: u64, previous: u64, entry: Entry },
    /// The runtime starts with a table of its own offsets, in which two words lead through the threads to this one's.
    Direct { top: u64, owner: u64, next_thread_in_table: u64, thread_id_in_table: u64 },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Entry {
    /// A flag marks the frame that C called.
    Flag(u64),
    /// A frame that has no code, and lies on the C stack, comes above it. Its owner tells it.
    Owner(u64),
}

/// The owner of such a frame is at least this.
pub const OWNED_BY_INTERPRETER: u8 = 3;

/// Words of the table that `_PyRuntime` starts with, which are the same from 3.13 on.
pub mod table {
    pub const COOKIE: &[u8] = b"xdebugpy";
    pub const IS_FREE_THREADED: u64 = 16;
    pub const FIRST_INTERPRETER: u64 = 40;
    pub const NEXT_INTERPRETER: u64 = 64;
    pub const FIRST_THREAD: u64 = 72;
}

const V3_9: Layout = Layout {
    is_free_threaded: false,
    object_type: 8,
    bytes_length: 16,
    bytes_data: 32,
    text: Text { length: 16, state: 32, kind_bit: 2, ascii_data: 48, wide_data: 72 },
    code: Code { name: 112, file: 104, first_line: 40, line_table: 120, encoding: LineEncoding::Starts },
    frame: Frame { code: 32, previous: 24, instruction: Instruction::Index { at: 104, unit: 1 } },
    chain: Chain::Objects { top: 24 },
};

const V3_10: Layout = Layout {
    code: Code { encoding: LineEncoding::Ranges, ..V3_9.code },
    frame: Frame { instruction: Instruction::Index { at: 96, unit: 2 }, ..V3_9.frame },
    ..V3_9
};

const V3_11: Layout = Layout {
    code: Code { name: 128, file: 112, first_line: 72, line_table: 136, encoding: LineEncoding::Locations },
    frame: Frame { code: 32, previous: 48, instruction: Instruction::Pointer { at: 56, bytecode: 184 } },
    chain: Chain::CFrames { first: 56, top: 8, previous: 16, entry: Entry::Flag(68) },
    ..V3_9
};

const V3_12: Layout = Layout {
    text: Text { ascii_data: 40, wide_data: 56, ..V3_11.text },
    code: Code { first_line: 68, ..V3_11.code },
    frame: Frame { code: 0, previous: 8, instruction: Instruction::Pointer { at: 56, bytecode: 192 } },
    chain: Chain::CFrames { first: 56, top: 0, previous: 8, entry: Entry::Owner(70) },
    ..V3_11
};

const V3_13: Layout = Layout {
    frame: Frame { instruction: Instruction::Pointer { at: 56, bytecode: 200 }, ..V3_12.frame },
    chain: Chain::Direct { top: 72, owner: 70, next_thread_in_table: 168, thread_id_in_table: 192 },
    ..V3_12
};

const V3_13_FREE: Layout = Layout {
    is_free_threaded: true,
    object_type: 24,
    bytes_length: 32,
    bytes_data: 48,
    text: Text { length: 32, state: 48, kind_bit: 2, ascii_data: 56, wide_data: 72 },
    code: Code { name: 144, file: 128, first_line: 84, line_table: 152, encoding: LineEncoding::Locations },
    frame: Frame { instruction: Instruction::Pointer { at: 56, bytecode: 216 }, ..V3_13.frame },
    ..V3_13
};

const V3_14: Layout = Layout {
    frame: Frame { instruction: Instruction::Pointer { at: 56, bytecode: 208 }, ..V3_13.frame },
    chain: Chain::Direct { top: 72, owner: 74, next_thread_in_table: 192, thread_id_in_table: 216 },
    ..V3_13
};

const V3_14_FREE: Layout = Layout {
    text: Text { kind_bit: 8, ..V3_13_FREE.text },
    frame: Frame {
        instruction: Instruction::PointerInCopy { at: 56, copy_index: 72, copies: 224 },
        ..V3_13.frame
    },
    chain: Chain::Direct { top: 72, owner: 78, next_thread_in_table: 192, thread_id_in_table: 216 },
    ..V3_13_FREE
};

const V3_15: Layout = Layout {
    chain: Chain::Direct { top: 72, owner: 74, next_thread_in_table: 192, thread_id_in_table: 240 },
    ..V3_14
};

const V3_15_FREE: Layout = Layout {
    chain: Chain::Direct { top: 72, owner: 78, next_thread_in_table: 192, thread_id_in_table: 240 },
    ..V3_14_FREE
};

impl Layout {
    /// For Python 3.`minor`.
    pub fn of(minor: u32, is_free_threaded: bool) -> Option<Layout> {
        Some(match (minor, is_free_threaded) {
            (9, false) => V3_9,
            (10, false) => V3_10,
            (11, false) => V3_11,
            (12, false) => V3_12,
            (13, false) => V3_13,
            (13, true) => V3_13_FREE,
            (14, false) => V3_14,
            (14, true) => V3_14_FREE,
            (15, false) => V3_15,
            (15, true) => V3_15_FREE,
            _ => return None,
        })
    }
}
