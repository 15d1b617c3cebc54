//! A table's past: tags, branches, time travel, incremental ranges and rollback.

mod branches;
mod incremental;
mod parts;
mod rollback;
mod tags;
mod travel;

pub(crate) use branches::branch_table_name;
pub use branches::{MAIN_BRANCH, branch_of_suffix};
pub use rollback::RollbackTarget;
pub use tags::Tag;
