//! Reads a number of up to seven characters as one machine word.
//!
//! A loop over digits ends at another place in every cell, and the processor pays for each wrong guess. Nothing here
//! branches on the length of the number or on where its mark is.

use super::number::POWERS_OF_TEN;

const EACH_BYTE: u64 = 0x0101_0101_0101_0101;
const LOW_BITS: u64 = 0x7f * EACH_BYTE;

/// The number that `bytes` start with, such as `-12.34`, and its length, which is less than theirs.
#[inline(always)]
pub fn decimal(bytes: [u8; 8], mark: u8) -> Option<(f64, usize)> {
    // Digits become their values, and a minus sign becomes a leading zero.
    let is_negative = bytes[0] == b'-';
    let word = u64::from_le_bytes(bytes) ^ (u64::from(b'0') * EACH_BYTE);
    let word = if is_negative { word & !0xff } else { word };
    let (not_digits, not_marks) = (bytes_above(word, 9), bytes_above(word ^ (u64::from(mark ^ b'0') * EACH_BYTE), 0));
    let length = (not_digits & not_marks).trailing_zeros() / 8;
    if !(1..8).contains(&length) {
        return None;
    }
    // What follows the number is shifted out, and zeros come in before it.
    let (word, marks) = (word << (64 - 8 * length), not_digits << (64 - 8 * length));
    let has_digit = length > u32::from(is_negative) + u32::from(marks != 0);
    if marks & marks.wrapping_sub(1) != 0 || !has_digit {
        return None;
    }
    let (whole, fraction) = ((marks >> 7).saturating_sub(1), !(marks << 1).wrapping_sub(u64::from(marks != 0)));
    let digits = (word & whole) << 8 | word & fraction;
    let size = f64::from(value_of(digits)) / POWERS_OF_TEN[marks.leading_zeros() as usize / 8 % 8];
    Some((f64::from_bits(size.to_bits() | u64::from(is_negative) << 63), length as usize))
}

/// The top bit of each byte that is above `limit`.
#[inline(always)]
fn bytes_above(word: u64, limit: u64) -> u64 {
    (((word & LOW_BITS) + (0x7f - limit) * EACH_BYTE) | word) & !LOW_BITS
}

/// Eight digits, the first in the lowest byte, joined into pairs, fours and then one.
#[inline(always)]
fn value_of(digits: u64) -> u32 {
    let pairs = digits.wrapping_mul(10 << 8 | 1) >> 8 & 0x00ff_00ff_00ff_00ff;
    let fours = pairs.wrapping_mul(100 << 16 | 1) >> 16 & 0x0000_ffff_0000_ffff;
    (fours.wrapping_mul(10_000 << 32 | 1) >> 32) as u32
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_mix_of_characters_is_read_as_the_standard_library_reads_it() {
        const LETTERS: &[u8] = b"0379.-,";
        for mut code in 0..LETTERS.len().pow(7) {
            let mut bytes = [if code % 2 == 0 { b',' } else { b'5' }; 8];
            for byte in &mut bytes[..7] {
                (*byte, code) = (LETTERS[code % LETTERS.len()], code / LETTERS.len());
            }
            let end = (0..8).find(|&at| bytes[at] == b',' || (at > 0 && bytes[at] == b'-'));
            let plain = end.and_then(|end| Some((str::from_utf8(&bytes[..end]).unwrap().parse().ok()?, end)));
            let bits = |(number, length): (f64, usize)| (number.to_bits(), length);
            assert_eq!(decimal(bytes, b'.').map(bits), plain.map(bits), "{}", bytes.escape_ascii());
        }
    }
}
