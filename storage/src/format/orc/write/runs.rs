//! Encoders for ORC's run-length encodings. No run spans two calls, so a reader can start where any call did.

use crate::varint;

const MAX_INTEGER_RUN: usize = 512;
/// A shorter progression saves less than it costs to interrupt the packed values around it.
const MIN_PROGRESSION: usize = 12;
const DIRECT: u8 = 1 << 6;
const DELTA: u8 = 3 << 6;

pub(super) fn encode_bytes(mut values: &[u8], out: &mut Vec<u8>) {
    while let Some(&first) = values.first() {
        let mut length = values.iter().take(130).take_while(|&&value| value == first).count();
        if length >= 3 {
            out.extend([length as u8 - 3, first]);
        } else {
            let next_run = values.windows(3).take(128).position(|three| three[0] == three[1] && three[1] == three[2]);
            length = next_run.unwrap_or(values.len().min(128));
            out.push((length as u8).wrapping_neg());
            out.extend_from_slice(&values[..length]);
        }
        values = &values[length..];
    }
}

/// Version 2 of the integer encoding, using its delta and direct runs.
pub(super) fn encode_integers(values: &[i64], signed: bool, out: &mut Vec<u8>) {
    let stored = |value: i64| if signed { varint::zigzag(value) } else { value as u64 };
    for block in values.chunks(MAX_INTEGER_RUN) {
        let (mut written, mut start) = (0, 0);
        while start + MIN_PROGRESSION <= block.len() {
            let step = block[start + 1].checked_sub(block[start]);
            let steps = block[start..].windows(2).take_while(|pair| pair[1].checked_sub(pair[0]) == step).count();
            match step {
                Some(step) if steps + 1 >= MIN_PROGRESSION => {
                    encode_irregular(&block[written..start], stored, out);
                    header(DELTA, 0, steps + 1, out);
                    varint::write(stored(block[start]), out);
                    varint::write(varint::zigzag(step), out);
                    start += steps + 1;
                    written = start;
                }
                _ => start += steps,
            }
        }
        encode_irregular(&block[written..], stored, out);
    }
}

fn encode_irregular(values: &[i64], stored: impl Fn(i64) -> u64, out: &mut Vec<u8>) {
    match *values {
        [] => {}
        // The first step's sign gives the direction of all, so it cannot be zero.
        [first, second, _, .., last] if first < second && values.is_sorted() && last.checked_sub(first).is_some() => {
            let deltas = values[1..].windows(2).map(|pair| (pair[1] - pair[0]) as u64);
            // The code of one bit marks a fixed step here.
            let (code, width) = width_for(deltas.clone().fold(0b10, |all, delta| all | delta));
            header(DELTA, code, values.len(), out);
            varint::write(stored(first), out);
            varint::write(varint::zigzag(second - first), out);
            pack(deltas, width, out);
        }
        _ => {
            let (code, width) = width_for(values.iter().fold(0, |all, &value| all | stored(value)));
            header(DIRECT, code, values.len(), out);
            pack(values.iter().map(|&value| stored(value)), width, out);
        }
    }
}

fn header(kind: u8, width_code: u8, count: usize, out: &mut Vec<u8>) {
    out.extend([kind | width_code << 1 | ((count - 1) >> 8) as u8, (count - 1) as u8]);
}

/// The code and size of the narrowest width that holds `bits` and keeps to byte boundaries, which compresses best.
fn width_for(bits: u64) -> (u8, usize) {
    match 64 - bits.leading_zeros() as usize {
        0..=1 => (0, 1),
        2 => (1, 2),
        3..=4 => (3, 4),
        needed => {
            let bytes = needed.div_ceil(8);
            ([7, 15, 23, 27, 28, 29, 30, 31][bytes - 1], bytes * 8)
        }
    }
}

fn pack(values: impl Iterator<Item = u64>, width: usize, out: &mut Vec<u8>) {
    if width >= 8 {
        for value in values {
            // Copying a fixed eight bytes and dropping the surplus beats a copy of variable length.
            out.extend_from_slice(&(value << (64 - width)).to_be_bytes());
            out.truncate(out.len() - (8 - width / 8));
        }
        return;
    }
    let (mut byte, mut free) = (0, 8);
    for value in values {
        free -= width;
        byte |= (value as u8) << free;
        if free == 0 {
            out.push(byte);
            (byte, free) = (0, 8);
        }
    }
    if free < 8 {
        out.push(byte);
    }
}
