//! A table's past: tags, branches, time travel, incremental ranges, the change feed and rollback.

mod auto_tags;
mod branches;
mod feed;
mod incremental;
mod parts;
mod rollback;
mod tags;
mod travel;

pub(crate) use branches::branch_table_name;
pub use branches::{MAIN_BRANCH, branch_of_suffix};
pub use feed::{Changes, Feed, FeedRequest, FeedStart, KeyRange};
pub(crate) use feed::{CommitSignals, rolled_back};
pub use rollback::RollbackTarget;
pub use tags::Tag;
