//! The hash for small tables that are indexed by an address or a handle.

/// 2⁶⁴ divided by the golden ratio. Multiplying by it spreads addresses and handles evenly over the top bits.
const GOLDEN: u64 = 0x9E37_79B9_7F4A_7C15;

/// The slot for `key` in a table of 2^`bits` slots.
#[inline(always)]
pub fn slot_of(key: u64, bits: u32) -> usize {
    (key.wrapping_mul(GOLDEN) >> (u64::BITS - bits)) as usize
}
