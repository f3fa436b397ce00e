//! Parses a number of up to seven characters in one 64-bit word (SWAR: SIMD within a register).
//!
//! A loop over digits ends at a different place in each cell, which causes branch mispredictions. Nothing here branches
//! on the number's length or on the position of its decimal mark.

const EACH_BYTE: u64 = 0x0101_0101_0101_0101;
const TOP_BITS: u64 = 0x80 * EACH_BYTE;

/// The masks and divisors for one position of the decimal mark, in a word that ends with the number's last byte.
#[derive(Clone, Copy)]
struct Masks {
    /// The bytes before the mark, the mark itself, and those after it.
    whole: u64,
    mark: u64,
    fraction: u64,
    /// For a positive number and for a negative one.
    divisors: [f64; 2],
}

/// Indexed by the byte that holds the decimal mark. The last entry is for a number without one.
const MASKS: [Masks; 9] = {
    let mut masks = [Masks { whole: 0, mark: 0, fraction: u64::MAX, divisors: [1.0, -1.0] }; 9];
    let mut byte = 0;
    while byte < 8 {
        let (whole, mark, divisor) =
            ((1 << (8 * byte)) - 1, 0xff << (8 * byte), levee_shared::decimal::POWERS_OF_TEN[7 - byte]);
        masks[byte] = Masks { whole, mark, fraction: !(whole | mark), divisors: [divisor, -divisor] };
        byte += 1;
    }
    masks
};

/// The number that `bytes` start with, such as `-12.34`, and its length, if the separator follows it.
#[inline(always)]
pub fn decimal(bytes: [u8; 8], mark: u8, separator: u8) -> Option<(f64, usize)> {
    let word = u64::from_le_bytes(bytes);
    let zero_at_separators = word ^ splat(separator);
    let length = (zero_at_separators.wrapping_sub(EACH_BYTE) & !zero_at_separators & TOP_BITS).trailing_zeros() / 8;
    // Digits become their values and a minus sign a zero. What follows the cell is shifted out, and zeros come in.
    let is_negative = bytes[0] == b'-';
    let word = (word ^ splat(b'0') ^ (u64::from(is_negative) * u64::from(b'-' ^ b'0'))).wrapping_shl(64 - 8 * length);
    let not_digits = (word.wrapping_add(splat(0x7f - 9)) | word) & TOP_BITS;
    let masks = &MASKS[not_digits.trailing_zeros() as usize / 8];
    let invalid = (word ^ splat(mark ^ b'0')) & masks.mark | not_digits & masks.fraction;
    let has_digit = length > u32::from(is_negative) + u32::from(not_digits != 0);
    (invalid == 0 && has_digit && length < 8).then(|| {
        let digits = (word & masks.whole) << 8 | word & masks.fraction;
        (value_of(digits) / masks.divisors[usize::from(is_negative)], length as usize)
    })
}

#[inline(always)]
fn splat(byte: u8) -> u64 {
    u64::from(byte) * EACH_BYTE
}

/// The value of eight digits, the first in the lowest byte: combines them into pairs, then fours, then one number.
#[inline(always)]
fn value_of(digits: u64) -> f64 {
    const TWO_POW_52: f64 = (1_u64 << 52) as f64;
    let pairs = digits.wrapping_mul(10 << 8 | 1) >> 8 & 0x00ff_00ff_00ff_00ff;
    let fours = pairs.wrapping_mul(100 << 16 | 1) >> 16 & 0x0000_ffff_0000_ffff;
    // Not a cast: x86's `cvtsi2sd` has a false dependency on its register, which holds the previous cell's quotient.
    f64::from_bits(TWO_POW_52.to_bits() | fours.wrapping_mul(10_000 << 32 | 1) >> 32) - TWO_POW_52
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
