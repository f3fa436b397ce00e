//! A fast path for parsing the short decimal numbers that nearly every cell and message holds.

/// Up to 15 digits and these powers are exact in an `f64`, so their quotient is correctly rounded.
pub const POWERS_OF_TEN: [f64; 16] =
    [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15];

/// The number that `bytes` start with, and its length, unless it has over 15 digits or an exponent.
#[inline]
pub fn short_decimal(bytes: &[u8], mark: u8) -> Option<(f64, usize)> {
    let is_negative = bytes.first() == Some(&b'-');
    let (mut length, mut mantissa) = (usize::from(is_negative), 0u64);
    let mut take_digits = |length: &mut usize| {
        let start = *length;
        while let Some(digit @ 0..10) = bytes.get(*length).map(|byte| byte.wrapping_sub(b'0')) {
            mantissa = mantissa.wrapping_mul(10).wrapping_add(digit.into());
            *length += 1;
        }
        *length - start
    };
    let (whole, mut decimals) = (take_digits(&mut length), 0);
    if bytes.get(length) == Some(&mark) {
        length += 1;
        decimals = take_digits(&mut length);
    }
    if !(1..POWERS_OF_TEN.len()).contains(&(whole + decimals)) || matches!(bytes.get(length), Some(b'e' | b'E')) {
        return None;
    }
    let size = mantissa as i64 as f64 / POWERS_OF_TEN[decimals];
    Some((if is_negative { -size } else { size }, length))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_quick_way_rounds_as_the_standard_library_does() {
        let mut state = 1u64;
        for _ in 0..100_000 {
            state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
            let mut text = (state >> (state >> 58)).to_string();
            text.insert((state >> 20) as usize % text.len(), '.');
            let expected = (text.len() <= 16).then(|| (text.parse::<f64>().unwrap(), text.len()));
            assert_eq!(short_decimal(text.as_bytes(), b'.'), expected);
        }
    }
}
