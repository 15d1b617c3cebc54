//! The dictionary of a column chunk.

use std::hash::BuildHasher;
use std::ops::Range;

use hashbrown::{DefaultHashBuilder, HashTable};

use crate::bounds;
use crate::spec::Datum;

const RECENT_BITS: u32 = 14;
/// Spreads a number over the high bits of the product.
const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;

pub struct Dictionary {
    /// The dictionary page: each value in the plain encoding.
    plain: Vec<u8>,
    /// Each value's integer, or the prefix of its text.
    words: Vec<u64>,
    /// Where in `plain` each text is. It is empty for an integer.
    texts: Vec<Range<u32>>,
    positions: HashTable<u32>,
    hasher: DefaultHashBuilder,
    /// A guess at each value's position, by a hash too cheap to be trusted. It answers most lookups.
    recent: Vec<u32>,
}

impl Dictionary {
    pub fn new() -> Self {
        Self {
            plain: Vec::new(),
            words: Vec::new(),
            texts: Vec::new(),
            positions: HashTable::new(),
            hasher: DefaultHashBuilder::default(),
            recent: vec![0; 1 << RECENT_BITS],
        }
    }

    pub fn entries(&self) -> usize {
        self.words.len()
    }

    pub fn page(&self) -> &[u8] {
        &self.plain
    }

    pub fn memory_size(&self) -> usize {
        let entry = size_of::<u64>() + size_of::<Range<u32>>();
        self.plain.len() + self.entries() * entry + self.positions.allocation_size() + size_of_val(&self.recent[..])
    }

    /// The position of an integer that is stored in `width` bytes.
    #[inline(always)]
    pub fn integer(&mut self, value: i64, width: usize) -> u32 {
        let (word, slot) = (value as u64, slot_of(value as u64));
        if self.words.get(self.recent[slot] as usize) != Some(&word) {
            self.recent[slot] = self.find_or_add(word, &value.to_le_bytes()[..width], &[]);
        }
        self.recent[slot]
    }

    #[inline]
    pub fn text(&mut self, prefix: u64, text: &[u8]) -> u32 {
        let suffix = text.last_chunk().map_or(0, |last| u64::from_le_bytes(*last));
        let slot = slot_of(prefix.swap_bytes() ^ suffix.rotate_left(29) ^ text.len() as u64);
        let guess = self.recent[slot] as usize;
        let is_right = self.words.get(guess) == Some(&prefix)
            && self.texts[guess].len() == text.len()
            && (text.len() <= size_of::<u64>() || text_at(&self.plain, &self.texts[guess]) == text);
        if !is_right {
            self.recent[slot] = self.find_or_add(prefix, &(text.len() as u32).to_le_bytes(), text);
        }
        self.recent[slot]
    }

    /// The lowest and highest of the texts at these positions.
    pub fn text_bounds(&self, positions: &[u32]) -> Option<(Datum, Datum)> {
        let mut used = vec![false; self.entries()];
        positions.iter().for_each(|&position| used[position as usize] = true);
        let used = || (0..self.entries()).filter(|&position| used[position]);
        bounds::extremes(|| used().map(|position| (self.words[position], text_at(&self.plain, &self.texts[position]))))
    }

    /// A new value is stored as `head` and then `text`.
    #[cold]
    #[inline(never)]
    fn find_or_add(&mut self, word: u64, head: &[u8], text: &[u8]) -> u32 {
        let Self { plain, words, texts, positions, hasher, .. } = self;
        let value_at = |position: &u32| (words[*position as usize], text_at(plain, &texts[*position as usize]));
        let hash = hasher.hash_one((word, text));
        if let Some(&position) = positions.find(hash, |position| value_at(position) == (word, text)) {
            return position;
        }
        let position = words.len() as u32;
        positions.insert_unique(hash, position, |position| hasher.hash_one(value_at(position)));
        plain.extend_from_slice(head);
        texts.push(plain.len() as u32..(plain.len() + text.len()) as u32);
        plain.extend_from_slice(text);
        words.push(word);
        position
    }
}

fn slot_of(word: u64) -> usize {
    (word.wrapping_mul(GOLDEN_RATIO) >> (u64::BITS - RECENT_BITS)) as usize
}

fn text_at<'a>(plain: &'a [u8], range: &Range<u32>) -> &'a [u8] {
    &plain[range.start as usize..range.end as usize]
}
