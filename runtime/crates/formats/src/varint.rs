//! Integers of variable length, as Avro and Protobuf both have them: seven bits to a byte, the
//! lowest first.

/// The bit that is set in every byte but the last.
const CONTINUES: u8 = 0x80;

pub fn write(out: &mut Vec<u8>, mut bits: u64) {
    while bits >= u64::from(CONTINUES) {
        out.push(bits as u8 | CONTINUES);
        bits >>= 7;
    }
    out.push(bits as u8);
}

/// Takes an integer off the start of `input`.
pub fn read(input: &mut &[u8]) -> Option<u64> {
    let mut bits = 0;
    for shift in (0..u64::BITS).step_by(7) {
        let byte = *input.split_off_first()?;
        bits |= u64::from(byte & !CONTINUES) << shift;
        if byte & CONTINUES == 0 {
            return Some(bits);
        }
    }
    None
}
