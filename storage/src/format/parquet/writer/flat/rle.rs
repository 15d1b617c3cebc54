//! Parquet's hybrid of run-length encoding and bit packing.

use arrow::buffer::BooleanBuffer;

use crate::varint;

/// Only whole blocks of one value become runs, which keeps the search for them off the path of mixed values.
const BLOCK: usize = 64;
/// Values are packed in groups of this many.
const GROUP: usize = 8;

/// Definition levels of 0 and 1, behind their length.
pub fn write_levels(present: &BooleanBuffer, out: &mut Vec<u8>) {
    let mut levels = Vec::new();
    match present.count_set_bits() {
        count if count == 0 || count == present.len() => write_run(u32::from(count > 0), present.len(), 1, &mut levels),
        _ => {
            let groups = present.len().div_ceil(GROUP);
            varint::write((groups as u64) << 1 | 1, &mut levels);
            levels.extend_from_slice(&present.sliced()[..groups]);
        }
    }
    out.extend((levels.len() as u32).to_le_bytes());
    out.extend(levels);
}

/// Positions in a dictionary of `entries`, behind their width in bits.
pub fn write_indices(mut indices: &[u32], entries: usize, out: &mut Vec<u8>) {
    let width = entries.next_power_of_two().ilog2().max(1);
    out.push(width as u8);
    let repeats = |block: &[u32], value: u32| block.iter().all(|&index| index == value);
    while let Some(&first) = indices.first() {
        let run: usize = indices.chunks(BLOCK).take_while(|block| repeats(block, first)).map(<[u32]>::len).sum();
        let mixed = || indices.chunks(BLOCK).take_while(|block| !repeats(block, block[0])).map(<[u32]>::len).sum();
        let (head, rest) = indices.split_at(if run > 0 { run } else { mixed() });
        if run > 0 {
            write_run(first, run, width, out)
        } else {
            write_packed(head, width, out)
        }
        indices = rest;
    }
}

fn write_run(value: u32, count: usize, width: u32, out: &mut Vec<u8>) {
    varint::write((count as u64) << 1, out);
    out.extend_from_slice(&value.to_le_bytes()[..width.div_ceil(8) as usize]);
}

fn write_packed(values: &[u32], width: u32, out: &mut Vec<u8>) {
    let groups = values.len().div_ceil(GROUP);
    varint::write((groups as u64) << 1 | 1, out);
    let end = out.len() + groups * width as usize;
    let (mut word, mut bits) = (0u64, 0);
    for &value in values {
        word |= u64::from(value) << bits;
        bits += width;
        if bits >= u32::BITS {
            out.extend_from_slice(&(word as u32).to_le_bytes());
            (word, bits) = (word >> u32::BITS, bits - u32::BITS);
        }
    }
    out.extend_from_slice(&(word as u32).to_le_bytes());
    out.resize(end, 0);
}
