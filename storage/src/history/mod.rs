//! A table's past: tags, time travel and incremental ranges.

mod incremental;
mod tags;
mod travel;

pub use tags::Tag;
