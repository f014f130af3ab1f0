//! Rewrites a `bytea` from hexadecimal, as in `\x00ff`, to base64.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

/// So many bytes are rewritten at a time. It is a multiple of three, so that only the last piece
/// is padded.
const PIECE_BYTES: usize = 192;
/// The two quotes, and the last group of four characters.
const MOST_EXTRA_BYTES: usize = 6;

pub fn write(out: &mut String, text: &str) -> Option<()> {
    let (pairs, odd_digit) = text.strip_prefix("\\x")?.as_bytes().as_chunks::<2>();
    if !odd_digit.is_empty() {
        return None;
    }
    let mut bytes = [0; PIECE_BYTES];
    let mut encoded = [0; PIECE_BYTES / 3 * 4];
    out.reserve(pairs.len() / 3 * 4 + MOST_EXTRA_BYTES);
    out.push('"');
    for piece in pairs.chunks(PIECE_BYTES) {
        // With no branch in these two loops, both are vectorised.
        let mut is_hexadecimal = true;
        for digit in piece.as_flattened() {
            is_hexadecimal &= digit.is_ascii_hexdigit();
        }
        if !is_hexadecimal {
            return None;
        }
        for (byte, &[high, low]) in bytes.iter_mut().zip(piece) {
            *byte = digit_value(high) << 4 | digit_value(low);
        }
        let length = STANDARD
            .encode_slice(&bytes[..piece.len()], &mut encoded)
            .ok()?;
        out.push_str(str::from_utf8(&encoded[..length]).ok()?);
    }
    out.push('"');
    Some(())
}

/// In ASCII, the low four bits are the value of `0` to `9`, and nine less than that of `a` to `f`.
/// Only the letters have bit 6 set.
#[inline]
fn digit_value(digit: u8) -> u8 {
    (digit & 0x0f) + 9 * (digit >> 6)
}
