//! Finds an instruction's line in a code object's table, in each of its three encodings.

use rankscope_format::python::LineEncoding;

/// `offset` is the instruction's, in bytes. One that has no line of its own gets that of the one before.
pub fn line_at(encoding: LineEncoding, table: &[u8], first_line: u32, offset: u64) -> u32 {
    let change = match encoding {
        LineEncoding::Starts => by_starts(table, offset),
        LineEncoding::Ranges => by_ranges(table, offset),
        LineEncoding::Locations => by_locations(table, offset),
    };
    (i64::from(first_line) + change).clamp(1, u32::MAX.into()) as u32
}

fn by_starts(table: &[u8], offset: u64) -> i64 {
    let mut start = 0;
    let mut change = 0;
    for &[bytes, lines] in table.as_chunks().0 {
        start += u64::from(bytes);
        if start > offset {
            break;
        }
        change += i64::from(lines as i8);
    }
    change
}

fn by_ranges(table: &[u8], offset: u64) -> i64 {
    const NO_LINE: i8 = -128;
    let mut end = 0;
    let mut change = 0;
    for &[bytes, lines] in table.as_chunks().0 {
        end += u64::from(bytes);
        if lines as i8 != NO_LINE {
            change += i64::from(lines as i8);
        }
        if offset < end {
            break;
        }
    }
    change
}

/// Six bits to a byte, the lowest first, with bit 6 set while more follow. The number's lowest bit is its sign.
fn signed_number(bytes: &[u8]) -> i64 {
    const MOST_BYTES: usize = 6;
    let mut number = 0;
    for (index, byte) in bytes.iter().take(MOST_BYTES).enumerate() {
        number |= i64::from(byte & 0x3F) << (6 * index);
        if byte & 0x40 == 0 {
            break;
        }
    }
    if number & 1 == 1 { -(number >> 1) } else { number >> 1 }
}

/// Only an entry's first byte has its top bit set. Its next four bits give its form, and its last three one less
/// than the two-byte units that it covers.
fn by_locations(table: &[u8], offset: u64) -> i64 {
    const SAME_OR_NEXT_LINES: std::ops::RangeInclusive<u8> = 10..=12;
    const ANY_LINE: std::ops::RangeInclusive<u8> = 13..=14;
    let mut end = 0;
    let mut change = 0;
    for (index, &first) in table.iter().enumerate().filter(|&(_, byte)| byte & 0x80 != 0) {
        let form = first >> 3 & 0xF;
        if SAME_OR_NEXT_LINES.contains(&form) {
            change += i64::from(form - SAME_OR_NEXT_LINES.start());
        } else if ANY_LINE.contains(&form) {
            change += signed_number(&table[index + 1..]);
        }
        end += 2 * (u64::from(first & 7) + 1);
        if offset < end {
            break;
        }
    }
    change
}

#[cfg(test)]
mod tests {
    use super::*;

    /// In each table the lines from 10 on are: 4 bytes of line 11, 4 of line 80, and then line 77.
    #[test]
    fn each_encoding_gives_the_same_lines() {
        let tables: [(_, &[u8]); 3] = [
            (LineEncoding::Starts, &[0, 1, 4, 69, 4, -3i8 as u8]),
            (LineEncoding::Ranges, &[4, 1, 2, 69, 2, -128i8 as u8, 4, -3i8 as u8]),
            (LineEncoding::Locations, &[0xD9, 0, 5, 0xE8, 0x4A, 2, 0xF8, 0xF1, 7, 0, 1, 1]),
        ];
        for (encoding, table) in tables {
            let lines = [0, 2, 4, 6, 8, 10].map(|offset| line_at(encoding, table, 10, offset));
            assert_eq!(lines, [11, 11, 80, 80, 77, 77], "{encoding:?}");
        }
    }
}
