//! The hash for small tables that are indexed by an address or a handle.

/// 2⁶⁴ divided by the golden ratio. Multiplying by it spreads addresses and handles evenly over the top bits.
const GOLDEN: u64 = 0x9E37_79B9_7F4A_7C15;

/// A number whose top bits are spread evenly, however alike the keys are.
#[inline(always)]
pub fn scatter(key: u64) -> u64 {
    key.wrapping_mul(GOLDEN)
}

/// The slot for `key` in a table of 2^`bits` slots.
#[inline(always)]
pub fn slot_of(key: u64, bits: u32) -> usize {
    (scatter(key) >> (u64::BITS - bits)) as usize
}
