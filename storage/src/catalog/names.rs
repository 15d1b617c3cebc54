//! Which names a database or a table can have.

use crate::history::branch_of_suffix;
use crate::names::same_name;
use crate::{Error, Result};

/// Leaves room for `.db` within the 255 bytes that file systems allow.
const MAX_NAME_BYTES: usize = 250;

/// Whether `name` is one visible folder's name, and so cannot lead anywhere else.
pub(super) fn is_plain(name: &str) -> bool {
    !name.trim().is_empty()
        && name.len() <= MAX_NAME_BYTES
        && !name.starts_with('.')
        && !name.contains(|c: char| c.is_control() || c == '/' || c == '\\')
}

/// The table and the branch in a name such as `t$branch_dev`.
pub(super) fn split_branch(name: &str) -> Option<(&str, &str)> {
    let (table, suffix) = name.split_once('$')?;
    Some((table, branch_of_suffix(suffix)?))
}

pub(super) fn check_new_table(name: &str) -> Result<()> {
    check_new("table", name)
}

pub(super) fn check_new_database(name: &str) -> Result<()> {
    if ["sys", "information_schema"].iter().any(|reserved| same_name(name, reserved)) {
        return Err(Error::invalid(format!("the database name `{name}` is reserved")));
    }
    check_new("database", name)
}

/// `$` introduces system tables and branches, and Java reads `:` in a path as the end of a URI scheme.
fn check_new(what: &str, name: &str) -> Result<()> {
    if is_plain(name) && !name.contains(['$', ':']) {
        return Ok(());
    }
    Err(Error::invalid(format!(
        "{name:.300?} cannot name a {what}: a name has 1 to {MAX_NAME_BYTES} bytes, does not start with a dot, \
         and has no '/', '\\', ':', '$' or control character"
    )))
}
