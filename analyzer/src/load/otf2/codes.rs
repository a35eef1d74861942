//! The numbers in OTF2's files, which reading and writing share. They are those of OTF2 3.0.

pub const MAGIC: &[u8] = b"OTF2\0";
pub const LITTLE_ENDIAN: u8 = 0x42;
pub const TRACE_FORMAT: u8 = 2;
pub const PLAIN_FILES: u8 = 1;
pub const UNCOMPRESSED: u8 = 1;
pub const SMALLEST_CHUNK: u64 = 256 << 10;
pub const LARGEST_CHUNK: u64 = 16 << 20;
/// It stands alone for a number with all bits set. As a record's length, it says that eight bytes with that follow.
pub const ALL_ONES: u8 = 0xFF;
pub const UNDEFINED: u32 = u32::MAX;

pub mod marker {
    pub const END_OF_CHUNK: u8 = 0;
    pub const END_OF_BUFFER: u8 = 1;
    pub const END_OF_FILE: u8 = 2;
    pub const CHUNK: u8 = 3;
}

pub mod global {
    pub const CLOCK: u8 = 5;
    pub const STRING: u8 = 10;
    pub const ATTRIBUTE: u8 = 11;
    pub const SYSTEM_NODE: u8 = 12;
    pub const PROCESS: u8 = 13;
    pub const LOCATION: u8 = 14;
    pub const REGION: u8 = 15;
    pub const GROUP: u8 = 18;
    pub const METRIC_MEMBER: u8 = 19;
    pub const METRIC_CLASS: u8 = 20;
    pub const COMMUNICATOR: u8 = 22;
    pub const SOURCE_LINE: u8 = 33;
    pub const CALLING_CONTEXT: u8 = 34;
    pub const INTER_COMMUNICATOR: u8 = 43;
}

pub mod local {
    pub const MAPPING: u8 = 5;
    pub const CLOCK_OFFSET: u8 = 6;
}

pub mod mapping {
    pub const REGIONS: u8 = 3;
    pub const METRICS: u8 = 5;
    pub const COMMUNICATORS: u8 = 6;
    pub const CALLING_CONTEXTS: u8 = 10;
    pub const DENSE: u8 = 0;
}

pub mod event {
    pub const TIMESTAMP: u8 = 5;
    pub const ATTRIBUTES: u8 = 6;
    pub const BUFFER_FLUSH: u8 = 10;
    pub const MEASUREMENT: u8 = 11;
    pub const ENTER: u8 = 12;
    pub const LEAVE: u8 = 13;
    pub const SEND: u8 = 14;
    pub const ISEND: u8 = 15;
    pub const ISEND_COMPLETE: u8 = 16;
    pub const IRECV_REQUEST: u8 = 17;
    pub const RECV: u8 = 18;
    pub const IRECV: u8 = 19;
    pub const REQUEST_TEST: u8 = 20;
    pub const REQUEST_CANCELLED: u8 = 21;
    pub const COLLECTIVE_BEGIN: u8 = 22;
    pub const COLLECTIVE_END: u8 = 23;
    pub const OMP_FORK: u8 = 24;
    pub const OMP_TASK_CREATE: u8 = 28;
    pub const OMP_TASK_COMPLETE: u8 = 30;
    pub const METRIC: u8 = 31;
    pub const CONTEXT_ENTER: u8 = 66;
    pub const CONTEXT_LEAVE: u8 = 67;
    pub const CONTEXT_SAMPLE: u8 = 68;
    pub const COLLECTIVE_REQUEST: u8 = 85;
    pub const COLLECTIVE_COMPLETE: u8 = 86;

    /// Such an event is one number, with no length before it.
    #[inline]
    pub fn is_one_number(kind: u8) -> bool {
        matches!(
            kind,
            ENTER
                | LEAVE
                | ISEND_COMPLETE
                | IRECV_REQUEST
                | REQUEST_TEST
                | REQUEST_CANCELLED
                | OMP_FORK
                | OMP_TASK_CREATE..=OMP_TASK_COMPLETE
        )
    }
}

pub mod group {
    /// Its members are the locations of `MPI_COMM_WORLD`, and those of `RANKS` are indices into them.
    pub const LOCATIONS: u8 = 4;
    pub const RANKS: u8 = 5;
    pub const SELF: u8 = 6;
    /// The first two, as they were numbered before version 1.2.
    pub const OLD_LOCATIONS: u8 = 6;
    pub const OLD_RANKS: u8 = 4;
    /// A flag. Events name its members by their ranks in `MPI_COMM_WORLD`.
    pub const GLOBAL_MEMBERS: u32 = 1;
}

pub mod paradigm {
    pub const USER: u8 = 1;
    pub const COMPILER: u8 = 2;
    pub const MPI: u8 = 4;
    pub const SAMPLING: u8 = 21;
}

pub mod value {
    pub const UINT8: u8 = 1;
    pub const UINT16: u8 = 2;
    pub const UINT64: u8 = 4;
    pub const INT8: u8 = 5;
    pub const INT16: u8 = 6;
    pub const INT64: u8 = 8;
    pub const FLOAT: u8 = 9;
    pub const DOUBLE: u8 = 10;
    pub const CALLING_CONTEXT: u8 = 21;
}

pub const CPU_THREAD: u8 = 1;
pub const ACCELERATOR_STREAM: u8 = 2;
pub const MEASUREMENT_ON: u8 = 1;
pub const MEASUREMENT_OFF: u8 = 2;
/// The mode of a metric that counts up from the start.
pub const ACCUMULATED: u8 = 0;
/// The root of a collective in an inter-communicator, as it names itself.
pub const ROOT_IS_SELF: u32 = u32::MAX - 1;
