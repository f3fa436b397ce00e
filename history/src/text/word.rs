//! Reads a cell of up to seven characters as one machine word.
//!
//! A loop over digits ends at another place in every cell, and the processor pays for each wrong guess. Nothing here
//! branches on the length of the number or on where its mark is.

const EACH_BYTE: u64 = 0x0101_0101_0101_0101;
const TOP_BITS: u64 = 0x80 * EACH_BYTE;

/// What it takes to read a word whose last byte is the number's last.
#[derive(Clone, Copy)]
struct Shape {
    /// The bytes before the mark, the mark itself, and those after it.
    whole: u64,
    mark: u64,
    fraction: u64,
    /// For a positive number and for a negative one.
    divisors: [f64; 2],
}

/// For each byte that may hold the mark, and last for a number without one.
const SHAPES: [Shape; 9] = {
    let mut shapes = [Shape { whole: 0, mark: 0, fraction: u64::MAX, divisors: [1.0, -1.0] }; 9];
    let mut byte = 0;
    while byte < 8 {
        let (whole, mark, divisor) =
            ((1 << (8 * byte)) - 1, 0xff << (8 * byte), levee_shared::decimal::POWERS_OF_TEN[7 - byte]);
        shapes[byte] = Shape { whole, mark, fraction: !(whole | mark), divisors: [divisor, -divisor] };
        byte += 1;
    }
    shapes
};

/// The number that `bytes` start with, such as `-12.34`, and its length, if the separator follows it.
#[inline(always)]
pub fn decimal(bytes: [u8; 8], mark: u8, separator: u8) -> Option<(f64, usize)> {
    let word = u64::from_le_bytes(bytes);
    let others = word ^ spread(separator);
    let length = (others.wrapping_sub(EACH_BYTE) & !others & TOP_BITS).trailing_zeros() / 8;
    // Digits become their values and a minus sign a zero. What follows the cell is shifted out, and zeros come in.
    let is_negative = bytes[0] == b'-';
    let word = (word ^ spread(b'0') ^ (u64::from(is_negative) * u64::from(b'-' ^ b'0'))).wrapping_shl(64 - 8 * length);
    let not_digits = (word.wrapping_add(spread(0x7f - 9)) | word) & TOP_BITS;
    let shape = &SHAPES[not_digits.trailing_zeros() as usize / 8];
    let strays = (word ^ spread(mark ^ b'0')) & shape.mark | not_digits & shape.fraction;
    let has_digit = length > u32::from(is_negative) + u32::from(not_digits != 0);
    (strays == 0 && has_digit && length < 8).then(|| {
        let digits = (word & shape.whole) << 8 | word & shape.fraction;
        (value_of(digits) / shape.divisors[usize::from(is_negative)], length as usize)
    })
}

#[inline(always)]
fn spread(byte: u8) -> u64 {
    u64::from(byte) * EACH_BYTE
}

/// Eight digits, the first in the lowest byte, joined into pairs, fours and then one.
#[inline(always)]
fn value_of(digits: u64) -> f64 {
    const UNITS_IN_LAST_PLACE: f64 = (1_u64 << 52) as f64;
    let pairs = digits.wrapping_mul(10 << 8 | 1) >> 8 & 0x00ff_00ff_00ff_00ff;
    let fours = pairs.wrapping_mul(100 << 16 | 1) >> 16 & 0x0000_ffff_0000_ffff;
    // Not a cast: x86's instruction for that waits for its register's last value, which is the previous cell's quotient.
    f64::from_bits(UNITS_IN_LAST_PLACE.to_bits() | fours.wrapping_mul(10_000 << 32 | 1) >> 32) - UNITS_IN_LAST_PLACE
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_mix_of_characters_is_read_as_the_standard_library_reads_it() {
        const LETTERS: &[u8] = b"049.-,:\xfa";
        for mut code in 0..LETTERS.len().pow(7) {
            let mut bytes = [if code % 3 == 0 { b'5' } else { b',' }; 8];
            for byte in &mut bytes[..7] {
                (*byte, code) = (LETTERS[code % LETTERS.len()], code / LETTERS.len());
            }
            let end = bytes.iter().position(|&byte| byte == b',');
            let plain = end.and_then(|end| Some((str::from_utf8(&bytes[..end]).ok()?.parse().ok()?, end)));
            let bits = |(number, length): (f64, usize)| (number.to_bits(), length);
            assert_eq!(decimal(bytes, b'.', b',').map(bits), plain.map(bits), "{}", bytes.escape_ascii());
        }
    }
}
