//! `ALTER TABLE … TAG`.

use paimon_storage::Table;

use crate::Result;
use crate::sql::ddl::{TagChange, TagMode};

pub(super) async fn change(table: &Table, change: &TagChange) -> Result<()> {
    match change {
        TagChange::Set { tag, mode, snapshot, retained } => match (mode, table.tag(tag).await?.is_some()) {
            (TagMode::IfNotExists, true) => {}
            (TagMode::Replace, _) | (TagMode::OrReplace, true) => table.replace_tag(tag, *snapshot, *retained).await?,
            _ => table.create_tag(tag, *snapshot, *retained).await?,
        },
        TagChange::Rename { tag, to } => table.rename_tag(tag, to).await?,
        TagChange::Delete { tag, if_exists } => {
            // As in Spark, one quoted name can list several.
            let names: Vec<&str> = match table.tag(tag).await? {
                Some(_) => vec![tag],
                None => tag.split(',').map(str::trim).collect(),
            };
            for name in names.iter().filter(|_| !if_exists) {
                table.existing_tag(name).await?;
            }
            table.delete_tags(&names).await?;
        }
    }
    Ok(())
}
