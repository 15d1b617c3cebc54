//! Branches: histories with their own snapshots, schemas and tags, which share the table's manifests and data.

use crate::catalog::folders::{Scratch, move_folder, take_away};
use crate::names::did_you_mean;
use crate::table::HistoryChange;
use crate::{Error, Result, Table};

pub const MAIN_BRANCH: &str = "main";
/// What follows the `$` in the name of a branch's table.
const BRANCH_SUFFIX: &str = "branch_";
const DIR_PREFIX: &str = "branch-";
/// File systems allow 255 bytes, prefix included.
const LONGEST_NAME: usize = 248;

/// The branch that a suffix such as `branch_dev` names.
pub fn branch_of_suffix(suffix: &str) -> Option<&str> {
    let (start, name) = suffix.split_at_checked(BRANCH_SUFFIX.len())?;
    (start.eq_ignore_ascii_case(BRANCH_SUFFIX) && !name.contains('$')).then_some(name)
}

/// The name by which a branch of `table` is read.
pub(crate) fn branch_table_name(table: &str, branch: &str) -> String {
    if branch == MAIN_BRANCH { table.to_owned() } else { format!("{table}${BRANCH_SUFFIX}{branch}") }
}

/// A name becomes part of a path, and of a table's name.
fn is_valid_name(name: &str) -> bool {
    !name.trim().is_empty()
        && name.len() <= LONGEST_NAME
        && !name.contains(|c: char| matches!(c, '/' | '$') || c.is_control())
}

impl Table {
    fn branches_dir(&self) -> String {
        format!("{}/branch", self.location())
    }

    pub(crate) fn branch_dir(&self, name: &str) -> String {
        match name {
            MAIN_BRANCH => self.location().to_owned(),
            _ => format!("{}/{DIR_PREFIX}{name}", self.branches_dir()),
        }
    }

    /// The branch that this is.
    pub(crate) fn branch_name(&self) -> &str {
        let dir = self.metadata_dir().strip_prefix(&self.branches_dir()).and_then(|rest| rest.strip_prefix('/'));
        dir.and_then(|dir| dir.strip_prefix(DIR_PREFIX)).unwrap_or(MAIN_BRANCH)
    }

    /// Sorted, and without the main branch.
    pub async fn branch_names(&self) -> Result<Vec<String>> {
        let mut names = match self.keeper() {
            Some(keeper) => keeper.branch_names().await?,
            None => {
                let entries = self.io().list(&self.branches_dir()).await?;
                let dirs = entries.iter().filter(|entry| entry.is_dir);
                dirs.filter_map(|dir| dir.name.strip_prefix(DIR_PREFIX)).map(Into::into).collect()
            }
        };
        names.sort_unstable();
        Ok(names)
    }

    /// A branch of this table, which may be `main`, with its latest schema.
    pub async fn branch(&self, name: &str) -> Result<Table> {
        let table = self.name().split_once('$').map_or(self.name(), |(table, _)| table);
        let label = branch_table_name(table, name);
        if is_valid_name(name)
            && let Some(branch) = self.load_history(&label, &self.branch_dir(name)).await?
        {
            return Ok(branch);
        }
        let hint = did_you_mean(name, self.branch_names().await?.iter().map(String::as_str));
        Err(Error::not_found(format!("table {table} has no branch '{name}'.{hint}")))
    }

    /// Starts a branch at a tag, or else empty with the latest schema.
    pub async fn create_branch(&self, name: &str, tag: Option<&str>) -> Result<()> {
        if !is_valid_name(name) || name == MAIN_BRANCH || name.chars().all(|c| c.is_ascii_digit()) {
            return Err(Error::invalid(format!(
                "'{}' cannot name a branch: a name has 1 to {LONGEST_NAME} bytes and no '/', '$' or control \
                 character, and is neither a number nor '{MAIN_BRANCH}'",
                name.escape_debug()
            )));
        }
        let (io, dir) = (self.io(), self.branch_dir(name));
        let taken = || Error::already_exists(format!("table {} already has a branch '{name}'", self.name()));
        let as_folder = format!("{dir}/");
        if io.exists(&as_folder).await? {
            return Err(taken());
        }
        let tag = match tag {
            Some(tag) => Some(self.existing_tag(tag).await?),
            None => None,
        };
        if let Some(keeper) = self.keeper() {
            let tag = tag.as_ref().map(|tag| &*tag.name);
            return keeper.change_history(self, HistoryChange::CreateBranch { name, tag }).await;
        }
        let scratch = Scratch::inside(io, &self.branches_dir()).await?;
        let staged = self.with_metadata_dir(&scratch.content);
        let last_schema = tag.as_ref().map_or(self.schema().id, |tag| tag.snapshot.schema_id);
        for id in self.schema_ids().await?.into_iter().filter(|&id| id <= last_schema) {
            io.write(&staged.schema_path(id), io.read(&self.schema_path(id)).await?).await?;
        }
        if let Some(tag) = &tag {
            io.write(&staged.tag_path(&tag.name), tag.snapshot.to_json()?.into()).await?;
            io.write(&staged.snapshot_path(tag.snapshot.id), tag.to_snapshot().to_json()?.into()).await?;
        }
        if let Err(error) = move_folder(io, &scratch.content, &dir).await {
            return Err(if io.exists(&as_folder).await? { taken() } else { error });
        }
        scratch.delete().await;
        // Whoever deleted the tag meanwhile did not know to spare its files.
        if let Some(tag) = tag
            && self.tag(&tag.name).await?.is_none_or(|now| now.snapshot != tag.snapshot)
        {
            io.delete_dir(&dir).await?;
            return Err(Error::conflict(format!("tag '{}' changed while the branch was being created", tag.name)));
        }
        Ok(())
    }

    /// Deletes all of these branches, or none if one cannot be deleted.
    pub async fn delete_branches(&self, names: &[&str]) -> Result<()> {
        let main = self.branch(MAIN_BRANCH).await?;
        let mut branches = Vec::new();
        for &name in names {
            if name == MAIN_BRANCH {
                return Err(Error::invalid("the main branch cannot be deleted"));
            }
            if main.fallback_branch() == Some(name) {
                return Err(Error::invalid(format!("branch '{name}' is in use: first unset 'scan.fallback-branch'")));
            }
            branches.push(self.branch(name).await?);
        }
        for branch in branches {
            let _commits = branch.hold_commits().await?;
            if let Some(keeper) = self.keeper() {
                keeper.change_history(self, HistoryChange::DeleteBranch(branch.branch_name())).await?;
                continue;
            }
            let removed = take_away(self.io(), &self.branches_dir(), branch.metadata_dir()).await?;
            main.retire_history(&removed.content).await?;
            removed.delete().await;
        }
        main.free_retired().await;
        Ok(())
    }

    /// The branch that supplies the partitions that this one lacks.
    pub fn fallback_branch(&self) -> Option<&str> {
        let name = self.schema().options.get("scan.fallback-branch")?.trim();
        (!name.is_empty() && self.branch_dir(name) != self.metadata_dir()).then_some(name)
    }
}
