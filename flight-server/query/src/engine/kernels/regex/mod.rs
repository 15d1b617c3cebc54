//! Java's regular expressions, matched as Java matches them.

mod translate;

use std::ops::Range;
use std::sync::OnceLock;

use fancy_regex::Regex;

use self::translate::compile;
use crate::{Error, Result};

const LINE_ENDS: [char; 5] = ['\n', '\r', '\u{85}', '\u{2028}', '\u{2029}'];

/// Where each group matched. Group 0 is the whole match.
pub(crate) type Groups = [Option<Range<usize>>];

pub(crate) struct JavaRegex {
    source: String,
    /// Reads `$` as the very end, which needs no lookahead and so keeps matching linear.
    plain: Regex,
    /// For text that ends in a line break, before which `$` matches too.
    before_break: OnceLock<Result<Regex>>,
    /// The name of each group from 1, or nothing.
    names: Vec<String>,
}

impl JavaRegex {
    pub fn new(pattern: &str) -> Result<Self> {
        let (plain, names) = compile(pattern, false)?;
        Ok(Self { source: pattern.to_owned(), plain, before_break: OnceLock::new(), names })
    }

    pub fn group_count(&self) -> usize {
        self.names.len()
    }

    pub fn group_named(&self, name: &str) -> Option<usize> {
        self.names.iter().position(|own| own == name && !name.is_empty()).map(|position| position + 1)
    }

    fn for_text(&self, text: &str) -> Result<&Regex> {
        if !text.ends_with(LINE_ENDS) {
            return Ok(&self.plain);
        }
        self.before_break.get_or_init(|| Ok(compile(&self.source, true)?.0)).as_ref().map_err(Clone::clone)
    }

    pub fn is_match(&self, text: &str) -> Result<bool> {
        self.for_text(text)?.is_match(text).map_err(gave_up)
    }

    /// Visits the matches from byte `from` on, while `visit` returns true. It sees only group 0 unless `groups`.
    pub fn each_match(
        &self,
        text: &str,
        mut from: usize,
        groups: bool,
        visit: &mut dyn FnMut(Range<usize>, &Groups) -> Result<bool>,
    ) -> Result<()> {
        let (regex, mut found) = (self.for_text(text)?, Vec::new());
        while from <= text.len() {
            found.clear();
            if groups {
                let captures = regex.captures_from_pos(text, from).map_err(gave_up)?;
                found.extend(captures.iter().flat_map(|all| all.iter()).map(|group| group.map(|group| group.range())));
            } else {
                found.push(regex.find_from_pos(text, from).map_err(gave_up)?.map(|whole| whole.range()));
            }
            let Some(Some(whole)) = found.first().cloned() else { break };
            // Unlike Rust, Java also finds an empty match right after another match.
            let step = if whole.is_empty() { text[whole.end..].chars().next().map_or(1, char::len_utf8) } else { 0 };
            from = whole.end + step;
            if !visit(whole, &found)? {
                break;
            }
        }
        Ok(())
    }
}

fn gave_up(error: fancy_regex::Error) -> Error {
    Error::invalid(format!("The regular expression needs too much backtracking on this text ({error})"))
}
