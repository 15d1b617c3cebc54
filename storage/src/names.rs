//! Names of databases, tables and columns ignore case and keep their spelling.

use crate::{Error, Result};

pub fn same_name(a: &str, b: &str) -> bool {
    if a.is_ascii() && b.is_ascii() { a.eq_ignore_ascii_case(b) } else { a.to_lowercase() == b.to_lowercase() }
}

/// The position of `name`. Java lets names differ by case alone, and then only an exact spelling can choose.
pub fn find_name<'a>(name: &str, names: impl IntoIterator<Item = &'a str>) -> Result<Option<usize>> {
    let matches: Vec<_> = names.into_iter().enumerate().filter(|(_, other)| same_name(name, other)).collect();
    match (matches.iter().find(|(_, other)| *other == name), &matches[..]) {
        (Some(&(position, _)), _) | (None, &[(position, _)]) => Ok(Some(position)),
        (None, []) => Ok(None),
        (None, [(_, one), (_, other), ..]) => Err(Error::invalid(format!("`{name}` could mean `{one}` or `{other}`"))),
    }
}

/// A sentence to append to an error, with its leading space, or nothing if no candidate is close.
pub fn did_you_mean<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> String {
    const LONGEST_NAME: usize = 256;
    if name.len() > LONGEST_NAME {
        return String::new();
    }
    let name = name.to_lowercase();
    let tolerance = (name.chars().count() / 3).max(1);
    candidates
        .into_iter()
        .map(|candidate| (strsim::osa_distance(&name, &candidate.to_lowercase()), candidate))
        .filter(|(distance, _)| *distance <= tolerance)
        .min()
        .map(|(_, candidate)| format!(" Did you mean `{candidate}`?"))
        .unwrap_or_default()
}
