//! The lowest and highest of some values, for statistics. Strings order by their UTF-8 bytes.

use arrow::array::{Array, StringArray};

use crate::spec::Datum;

/// Bounds that enclose both. `None` is no values.
pub(crate) fn widen(a: Option<(Datum, Datum)>, b: Option<(Datum, Datum)>) -> Option<(Datum, Datum)> {
    a.into_iter().chain(b).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))
}

/// The first eight of `length` bytes as a number that orders as they do. `bytes` may run on past `length`.
#[inline]
pub(crate) fn prefix(bytes: &[u8], length: usize) -> u64 {
    let word = bytes.first_chunk().copied().unwrap_or_else(|| {
        let mut padded = [0; 8];
        padded[..bytes.len()].copy_from_slice(bytes);
        padded
    });
    u64::from_be_bytes(word) & !u64::MAX.unbounded_shr(8 * length.min(8) as u32)
}

/// Each slot's [`prefix`] and bytes, whether or not it is NULL.
pub(crate) fn with_prefixes(array: &StringArray) -> impl Iterator<Item = (u64, &[u8])> {
    let bytes = array.value_data();
    array.value_offsets().windows(2).map(move |span| {
        let (start, end) = (span[0] as usize, span[1] as usize);
        (prefix(&bytes[start..], end - start), &bytes[start..end])
    })
}

pub(crate) fn text_bounds(array: &StringArray) -> Option<(Datum, Datum)> {
    match array.nulls().filter(|nulls| nulls.null_count() > 0) {
        None => extremes(|| with_prefixes(array)),
        Some(nulls) => extremes(|| with_prefixes(array).zip(nulls).filter_map(|(text, valid)| valid.then_some(text))),
    }
}

/// The lowest and highest of some texts, which come with their prefixes.
///
/// A first pass ranks them by seven bytes and the length, without a branch to mispredict. Only longer texts that tie
/// for an end are then compared in full.
pub(crate) fn extremes<'a, I: Iterator<Item = (u64, &'a [u8])>>(texts: impl Fn() -> I) -> Option<(Datum, Datum)> {
    const LONG: u64 = 8;
    let ranked = || texts().map(|(prefix, text)| (prefix & !0xff | LONG.min(text.len() as u64), text));
    let (low, high) = ranked().fold((u64::MAX, 0), |(low, high), (rank, _)| (low.min(rank), high.max(rank)));
    let end = |rank: u64, better: fn(&'a [u8], &'a [u8]) -> &'a [u8]| {
        let mut tied = ranked().filter(|&(other, _)| other == rank).map(|(_, text)| text);
        let text = if rank & 0xff < LONG { tied.next() } else { tied.reduce(better) };
        text.map(|text| Datum::Bytes(text.into()))
    };
    end(low, Ord::min).zip(end(high, Ord::max))
}

/// Bounds of at most `length` characters that enclose these, if there are any.
pub(crate) fn shorten(min: &[u8], max: &[u8], length: usize) -> Option<(Vec<u8>, Vec<u8>)> {
    let min: String = str::from_utf8(min).ok()?.chars().take(length).collect();
    Some((min.into(), upper_bound(str::from_utf8(max).ok()?, length)?.into()))
}

fn upper_bound(text: &str, length: usize) -> Option<String> {
    let Some((end, _)) = text.char_indices().nth(length) else { return Some(text.to_owned()) };
    let mut bound = text[..end].to_owned();
    loop {
        if let Some(next) = (bound.pop()?..=char::MAX).nth(1) {
            bound.push(next);
            return Some(bound);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cut_maximum_stays_above_the_text() {
        assert_eq!(upper_bound("abc", 3).unwrap(), "abc");
        assert_eq!(upper_bound("abcd", 3).unwrap(), "abd");
        assert_eq!(upper_bound("a\u{d7ff}z", 2).unwrap(), "a\u{e000}");
        assert_eq!(upper_bound("a\u{10ffff}z", 2).unwrap(), "b");
        assert_eq!(upper_bound("\u{10ffff}z", 1), None);
    }

    #[test]
    fn text_bounds_see_past_the_prefix() {
        let texts = ["a\0", "a", "zzzzzzzzb", "zzzzzzzzc", "zzzzzzzz", "b"].map(Some);
        let texts: StringArray = texts.into_iter().chain([None]).collect();
        assert_eq!(text_bounds(&texts), Some((Datum::Bytes("a".into()), Datum::Bytes("zzzzzzzzc".into()))));
    }
}
