//! Seeded random input for the tests of the parsers.

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

/// `count` texts, each of up to `length` of the `pieces`, which spaces separate. `␣` stands for a space.
pub fn texts(pieces: &str, length: usize, count: usize) -> impl Iterator<Item = String> {
    let pieces: Vec<_> = pieces.split(' ').map(|piece| piece.replace('␣', " ")).collect();
    let mut random = StdRng::seed_from_u64(1);
    (0..count).map(move |_| {
        (0..random.random_range(0..=length)).map(|_| pieces.choose(&mut random).unwrap().as_str()).collect()
    })
}
