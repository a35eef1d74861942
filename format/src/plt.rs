//! The stubs through which a binary calls other binaries. Each jumps to the address that a slot of the binary holds,
//! and these functions tell from a stub's `bytes` which slot that is.

pub const STUB_BYTES: usize = 16;

pub fn x86_64_slot(address: u64, bytes: &[u8]) -> Option<u64> {
    const ENDBR64: &[u8] = &[0xF3, 0x0F, 0x1E, 0xFA];
    const BND: &[u8] = &[0xF2];
    let jump = bytes.strip_prefix(ENDBR64).unwrap_or(bytes);
    let jump = jump.strip_prefix(BND).unwrap_or(jump);
    let (distance, rest) = jump.strip_prefix(&[0xFF, 0x25])?.split_first_chunk()?;
    let next = address.wrapping_add((bytes.len() - rest.len()) as u64);
    Some(next.wrapping_add_signed(i32::from_le_bytes(*distance).into()))
}

/// The stub starts with `adrp x16, PAGE` and `ldr x17, [x16, OFFSET]`.
pub fn aarch64_slot(address: u64, bytes: &[u8]) -> Option<u64> {
    const BTI_C: &[u8] = &[0x5F, 0x24, 0x03, 0xD5];
    let code = bytes.strip_prefix(BTI_C).unwrap_or(bytes);
    let adrp = u32::from_le_bytes(*code.first_chunk()?);
    let ldr = u32::from_le_bytes(*code.get(4..)?.first_chunk()?);
    if adrp & 0x9F00_001F != 0x9000_0010 || ldr & 0xFFC0_03FF != 0xF940_0211 {
        return None;
    }
    let pages = i64::from((adrp << 8) as i32 >> 13) << 2 | i64::from(adrp >> 29 & 3);
    let page = address.wrapping_add((bytes.len() - code.len()) as u64) & !0xFFF;
    Some(page.wrapping_add_signed(pages << 12).wrapping_add(u64::from(ldr >> 10 & 0xFFF) * 8))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stub_gives_the_slot_that_objdump_shows() {
        assert_eq!(x86_64_slot(0x1030, &[0xFF, 0x25, 0xCA, 0x2F, 0, 0, 0x68]), Some(0x4000));
        assert_eq!(x86_64_slot(0x1030, &[0x55, 0x48, 0x89, 0xE5, 0, 0, 0]), None);
        // adrp x16, 20000; ldr x17, [x16, #8]
        assert_eq!(aarch64_slot(0x600, &[0x10, 0x01, 0x00, 0x90, 0x11, 0x06, 0x40, 0xF9]), Some(0x20008));
    }
}
