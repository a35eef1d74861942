//! The numbers that Extrae gives to states and events in Paraver traces, which reading and writing share.

use std::ops::RangeInclusive;

pub const RUNNING: u64 = 1;
pub const MPI_CALLS: RangeInclusive<u64> = 50_000_001..=50_000_005;
/// Of a collective.
pub const BYTES_SENT: u64 = 50_100_001;
pub const BYTES_RECEIVED: u64 = 50_100_002;
pub const IS_ROOT: u64 = 50_100_003;
pub const COMMUNICATOR: u64 = 50_100_004;
/// Add the level of the caller, from 1.
pub const CALLER: u64 = 70_000_000;
pub const CALLER_LINE: u64 = 80_000_000;
/// Add the level of the frame, from 0.
pub const SAMPLED_FUNCTION: u64 = 30_000_000;
pub const SAMPLED_LINE: u64 = 30_000_100;
pub const USER_FUNCTION: u64 = 60_000_019;
pub const COUNTERS: RangeInclusive<u64> = 42_000_000..=42_999_999;
/// What the misses of the last cache are called here, whichever event has counted them.
pub const LAST_LEVEL_COUNTER: &str = "cache-misses";
/// Each with perf's name and PAPI's.
pub const KNOWN_COUNTERS: [(u64, &str, &str); 5] = [
    (42_000_050, "instructions", "PAPI_TOT_INS"),
    (42_000_059, "cycles", "PAPI_TOT_CYC"),
    (42_000_008, LAST_LEVEL_COUNTER, "PAPI_L3_TCM"),
    (42_000_055, "branches", "PAPI_BR_INS"),
    (42_000_046, "branch-misses", "PAPI_BR_MSP"),
];
/// The state in which tracing is off.
pub const NOT_TRACED: u64 = 14;
