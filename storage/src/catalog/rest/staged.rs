//! CREATE TABLE AS. The API cannot hide a table, so it is created for all to see, and dropped if it is not filled.

use async_trait::async_trait;

use super::{Identity, RestCatalog};
use crate::catalog::{Catalog, Identifier, StagedTable};
use crate::{Result, Table};

/// A table that is dropped unless it is kept.
pub(super) struct Provisional {
    pub catalog: RestCatalog,
    pub name: Identifier,
    /// Another statement may have put its own table under the name since.
    pub identity: Identity,
    pub kept: bool,
}

impl Drop for Provisional {
    fn drop(&mut self) {
        let (false, Ok(runtime)) = (self.kept, tokio::runtime::Handle::try_current()) else { return };
        let (catalog, name, identity) = (self.catalog.clone(), self.name.clone(), self.identity.clone());
        catalog.abandoned.send_modify(|count| *count += 1);
        runtime.spawn(async move {
            if let Err(error) = catalog.delete_table(&name, Some(&identity)).await {
                tracing::warn!(%error, table = %name, "a table that was never filled was left behind");
            }
            catalog.abandoned.send_modify(|count| *count -= 1);
        });
    }
}

pub(super) struct Staged {
    pub table: Table,
    pub entry: Provisional,
    /// The table whose name it is to take, which the query may be reading until then.
    pub replaces: Option<Identifier>,
}

#[async_trait]
impl StagedTable for Staged {
    fn table(&self) -> &Table {
        &self.table
    }

    async fn publish(self: Box<Self>) -> Result<()> {
        let Self { mut entry, replaces, .. } = *self;
        // Once the old table may be gone, this one is all there is.
        entry.kept = true;
        let Some(old) = replaces else { return Ok(()) };
        let (catalog, new) = (entry.catalog.clone(), entry.name.clone());
        // In a task of its own, so that a caller who gives up does not stop it half-way.
        tokio::spawn(async move {
            let swap = async {
                catalog.delete_table(&old, None).await?;
                catalog.rename_table(&new, &old).await
            };
            swap.await
                .map_err(|error| error.context(format!("the new rows are in `{new}`, which could not replace `{old}`")))
        })
        .await?
    }
}
