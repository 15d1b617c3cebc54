//! CREATE TABLE. The files come first and the entry last, so that nobody sees half a table.

use std::time::Duration;

use async_trait::async_trait;

use super::HiveCatalog;
use super::claims::Claims;
use super::entry::{Entry, Style};
use super::metastore::fields::database;
use super::metastore::{Change, Failure};
use super::names::{self, find_entry};
use super::partitions::PartitionList;
use crate::catalog::folders::{Scratch, holds_files};
use crate::catalog::names::check_new_table;
use crate::catalog::table_folder::{folder_in_use, is_table, move_in, table_exists};
use crate::catalog::{Catalog, CreateMode, Identifier, LOCATION_OPTION, StagedTable, TableDefinition};
use crate::io::{StoreKind, split_root, to_uri};
use crate::names::same_name;
use crate::spec::{DataField, Options, TableSchema, number_field};
use crate::{Error, ErrorKind, Result, Table, features};

/// Java's name for the location among a table's options.
pub(super) const PATH_OPTION: &str = "path";

struct Staged {
    catalog: HiveCatalog,
    name: Identifier,
    mode: CreateMode,
    table: Table,
    is_external: bool,
    /// Where the table will be, which is where it is unless it must move.
    dir: String,
    /// `None` if the table was there before.
    scratch: Option<Scratch>,
}

impl HiveCatalog {
    /// With `may_adopt`, a table that is already at the given location is taken as it is.
    pub(super) async fn start_table(
        &self,
        name: &Identifier,
        mut definition: TableDefinition,
        mode: CreateMode,
        may_adopt: bool,
    ) -> Result<Option<Box<dyn StagedTable>>> {
        check_new_table(&name.table)?;
        let database = self.get_database(&name.database).await?;
        let name = Identifier::new(database.name, name.table.to_lowercase());
        let given = self.take_location(&mut definition.options)?;
        let is_external = given.is_some() || self.makes_external(&definition.options);
        let Some(old) = self.predecessor(&name, mode, is_external).await? else { return Ok(None) };
        let mut dir = match (&given, &old) {
            (Some(dir), _) => dir.clone(),
            (None, Some(old)) if self.io.kind(&self.dir_of(old)?) != StoreKind::Objects => self.dir_of(old)?,
            (None, _) => format!("{}/{}", self.stored_location(&database.location)?, name.table),
        };
        let (catalog, io, label) = (self.clone(), self.io_for(&name, &dir), name.to_string());
        if is_external && let Some(table) = Table::load(self.storage.clone(), io.clone(), &label, &dir).await? {
            // Only a LOCATION, which takes an admin, may give a table a second name.
            if given.is_none() && Claims::default().cover(self, &dir).await? {
                return Err(Error::invalid(format!("table `{name}` needs the folder {dir}, which another table has")));
            }
            if !may_adopt {
                return Err(Error::invalid(format!(
                    "{dir} already holds a table, which CREATE TABLE without AS adopts"
                )));
            }
            self.check_adoption(definition, table.schema())
                .map_err(|error| error.context(format!("the table at {dir}")))?;
            return Ok(Some(Box::new(Staged { catalog, name, mode, table, is_external, dir, scratch: None })));
        }
        if given.is_some() && definition.fields.is_empty() {
            return Err(Error::invalid(format!(
                "there is no Paimon table at {dir}, so CREATE TABLE must list columns"
            )));
        }
        let mut schema = definition.into_schema()?;
        features::check_read(&schema)?;
        schema.options.0.extend(given.map(|dir| (PATH_OPTION.to_owned(), to_uri(&dir))));
        let first_schema = |dir: &str| format!("{dir}/schema/schema-0");
        let scratch = if self.io.kind(&dir) == StoreKind::Objects {
            // Nothing can move here, so the table is made in place. The usual folder may be that of the table that it
            // replaces, or of one that was renamed.
            let (usual, json) = (dir.clone(), bytes::Bytes::from(schema.to_json()?));
            while holds_files(&io, &dir).await? || !io.publish(&first_schema(&dir), json.clone()).await? {
                if is_external {
                    return Err(folder_in_use(&name, &dir));
                }
                dir = format!("{usual}-{:08x}", rand::random::<u32>());
            }
            Scratch::at(&self.io, &dir)
        } else {
            let scratch = Scratch::inside(&self.io, parent(&dir)?).await?;
            self.io.write(&first_schema(&scratch.content), schema.to_json()?.into()).await?;
            scratch
        };
        let table = Table::new(self.storage.clone(), io, &label, &scratch.content, schema.into());
        Ok(Some(Box::new(Staged { catalog, name, mode, table, is_external, dir, scratch: Some(scratch) })))
    }

    fn take_location(&self, options: &mut Options) -> Result<Option<String>> {
        let given = [LOCATION_OPTION, PATH_OPTION].map(|key| options.0.shift_remove(key));
        match given.map(|location| location.map(|location| self.given_location(&location))) {
            [Some(_), Some(_)] => Err(Error::invalid("LOCATION and the option 'path' cannot both be given")),
            [location, path] => location.or(path).transpose(),
        }
    }

    pub(super) fn makes_external(&self, options: &Options) -> bool {
        self.all_external || options.is("external", "true") || options.is("EXTERNAL", "true")
    }

    /// The entry that a new table replaces, if any. The outer `None` says that there is nothing to do.
    async fn predecessor(
        &self,
        name: &Identifier,
        mode: CreateMode,
        is_external: bool,
    ) -> Result<Option<Option<Entry>>> {
        match (find_entry(&self.metastore, name).await?, mode) {
            (None, CreateMode::Replace) => Ok(Some(Some(self.paimon_entry(name).await?))),
            (None, _) => Ok(Some(None)),
            (Some(old), _) if !old.is_paimon() => {
                let kind = if old.is_view() { "a view" } else { "a table that is not Paimon's" };
                Err(Error::already_exists(format!("`{name}` already exists, as {kind}")))
            }
            (Some(_), CreateMode::IfNotExists) => Ok(None),
            (Some(_), CreateMode::Create) => Err(table_exists(name)),
            (Some(old), _) if old.is_external() || is_external => Err(Error::invalid(format!(
                "an external table keeps its files, so it cannot replace or be replaced; DROP `{name}` first"
            ))),
            (Some(old), _) => Ok(Some(Some(old))),
        }
    }

    /// What a definition says of a table that exists must be true. It may leave out anything.
    fn check_adoption(&self, mut given: TableDefinition, schema: &TableSchema) -> Result<()> {
        let differs = |what: &str| Err(Error::invalid(format!("its {what} from the statement's")));
        if given.fields.is_empty() {
            given.fields.clone_from(&schema.fields);
        }
        for (option, keys, stored) in [
            ("primary-key", &mut given.primary_keys, &schema.primary_keys),
            ("partition", &mut given.partition_keys, &schema.partition_keys),
        ] {
            keys.extend(given.options.list(option).into_iter().map(str::to_owned));
            given.options.0.shift_remove(option);
            let is_same = keys.len() == stored.len() && keys.iter().zip(stored).all(|(a, b)| same_name(a, b));
            if !keys.is_empty() && !is_same {
                return differs(&format!("'{option}' ({}) differs", stored.join(", ")));
            }
        }
        let comparable = |field: &DataField| {
            let mut field = field.clone();
            number_field(&mut field, &mut 0);
            (field.name.to_lowercase(), field.data_type.kind)
        };
        if !given.fields.iter().map(comparable).eq(schema.fields.iter().map(comparable)) {
            let columns: Vec<_> =
                schema.fields.iter().map(|field| format!("{} {}", field.name, field.data_type.kind)).collect();
            return differs(&format!("columns ({}) differ", columns.join(", ")));
        }
        for (key, value) in &given.options.0 {
            let is_incidental = ["owner", "comment", "external"].iter().any(|known| same_name(known, key));
            if !is_incidental
                && !schema.options.is(key, value.trim())
                && self.table_defaults.get(key) != Some(value.as_str())
            {
                return differs(&format!("option '{key}' differs"));
            }
        }
        Ok(())
    }

    /// Enters a table that is in place, with its partitions.
    pub(super) async fn register(&self, entry: Entry, table: &Table) -> Change {
        self.metastore.create_table(entry.0.clone()).await?;
        self.list_partitions(&entry, table).await;
        Ok(())
    }

    /// The table exists by now, so a failure must not fail its statement.
    async fn list_partitions(&self, entry: &Entry, table: &Table) {
        if let Some(partitions) = PartitionList::of(&self.metastore, entry, table)
            && let Err(error) = partitions.rebuild(table, false).await
        {
            tracing::warn!(%error, table = table.name(), "the metastore lacks partitions, which sys.repair adds");
        }
    }

    pub(super) async fn new_entry(&self, name: &Identifier, table: &Table, is_external: bool) -> Result<Entry> {
        let mut entry = Entry::of_table(name, self.metastore.user(), is_external);
        entry = entry.describing(table.schema(), &[], self.style);
        if self.style.location_in_properties && self.is_metastores_own(name, table.location()).await? {
            // Left to choose, Hive 4 would pick the same folder and refuse it for being there.
            entry = entry.located(table.location(), Style { location_in_properties: false, ..self.style });
        }
        Ok(entry.located(table.location(), self.style))
    }

    async fn is_metastores_own(&self, name: &Identifier, dir: &str) -> Result<bool> {
        let database = names::database(&self.metastore, &name.database).await?;
        let own = self.stored_location(&database.get(database::LOCATION))?;
        Ok(dir == format!("{own}/{}", name.table))
    }
}

pub(super) fn parent(dir: &str) -> Result<&str> {
    let (root, path) = split_root(dir);
    let below = path.rsplit_once('/').filter(|(_, last)| !["", ".."].contains(last));
    let (above, _) = below.ok_or_else(|| Error::invalid(format!("{dir} cannot be a table's folder")))?;
    Ok(if root.is_empty() && above.is_empty() { "/" } else { &dir[..root.len() + above.len()] })
}

#[async_trait]
impl StagedTable for Staged {
    fn table(&self) -> &Table {
        &self.table
    }

    async fn publish(self: Box<Self>) -> Result<()> {
        let tolerant = self.mode == CreateMode::IfNotExists;
        let (metastore, name) = (self.catalog.metastore.clone(), self.name.clone());
        // In a task of its own: a caller that gave up midway would delete the folder of a table that has an entry.
        match tokio::spawn(self.enter()).await? {
            Err(error) if tolerant && error.kind() == ErrorKind::AlreadyExists => {
                find_entry(&metastore, &name).await?.filter(Entry::is_paimon).map(drop).ok_or(error)
            }
            outcome => outcome,
        }
    }
}

impl Staged {
    async fn enter(mut self) -> Result<()> {
        let (catalog, io) = (&self.catalog, &self.catalog.io);
        let Some(old) = catalog.predecessor(&self.name, self.mode, self.is_external).await? else { return Ok(()) };
        let staged = self.table.location();
        if !is_table(io, staged).await? {
            return Err(Error::conflict(format!("the database was dropped while `{}` was being created", self.name)));
        }
        catalog.storage.compactors.stop(staged).await;
        let (storage, schema) = (catalog.storage.clone(), self.table.schema().clone());
        let placed = Table::new(storage, io.clone(), self.table.name(), &self.dir, schema);
        let entry = catalog.new_entry(&self.name, &placed, self.is_external).await?;
        let outcome = match old {
            Some(old) => self.replace(old, entry, &placed).await,
            None => self.add(entry, &placed).await,
        };
        let is_in_use = staged == self.dir && outcome.as_ref().err().is_none_or(|failure| failure.in_doubt);
        match self.scratch.take() {
            Some(scratch) if is_in_use => scratch.keep(),
            Some(scratch) => scratch.delete().await,
            None => {}
        }
        Ok(outcome?)
    }

    async fn add(&self, entry: Entry, placed: &Table) -> Change {
        let (io, staged) = (&self.catalog.io, self.table.location());
        if staged == self.dir {
            return self.catalog.register(entry, placed).await;
        }
        match move_in(io, staged, &self.dir, &self.name).await {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => return Err(self.folder_taken().await?.into()),
            outcome => outcome?,
        }
        let outcome = self.catalog.register(entry, placed).await;
        if let Err(Failure { in_doubt: false, .. }) = &outcome {
            // Another statement may have adopted the folder meanwhile.
            let winner = find_entry(&self.catalog.metastore, &self.name).await.ok().flatten();
            if winner.is_none_or(|winner| self.catalog.dir_of(&winner).is_ok_and(|dir| dir != self.dir)) {
                io.rename(&self.dir, staged).await?;
            }
        }
        outcome
    }

    /// Whoever filled the folder is either about to add the entry, or long gone.
    async fn folder_taken(&self) -> Result<Error> {
        for _ in 0..20 {
            if find_entry(&self.catalog.metastore, &self.name).await?.is_some() {
                return Ok(table_exists(&self.name));
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        Ok(Error::already_exists(format!(
            "{} holds a table that the metastore does not list as `{}`; CALL sys.repair('{1}') adds it",
            self.dir, self.name
        )))
    }

    async fn replace(&self, old: Entry, entry: Entry, placed: &Table) -> Change {
        let (catalog, metastore) = (&self.catalog, &self.catalog.metastore);
        let (old_dir, staged) = (catalog.dir_of(&old)?, self.table.location());
        if staged != self.dir && old_dir != self.dir {
            return Err(Error::conflict(format!("table `{}` moved while it was being replaced", self.name)).into());
        }
        catalog.storage.compactors.stop(&old_dir).await;
        let entry = entry.in_place_of(&old);
        // The metastore alters neither partition keys nor, by default, the types of columns.
        let is_altered = !old.is_partitioned()
            && !entry.is_partitioned()
            && match metastore.alter_table(&self.name, entry.0.clone()).await {
                Err(failure) if failure.in_doubt => return Err(failure),
                outcome => outcome.is_ok(),
            };
        let swapped = async {
            if !is_altered {
                metastore.drop_table(&self.name, false).await?;
                metastore.create_table(entry.0.clone()).await?;
            }
            if staged != self.dir {
                catalog.io.exchange(staged, &self.dir).await?;
            }
            Change::Ok(())
        };
        if let Err(failure) = swapped.await {
            return Err(match self.restore(old, &old_dir).await {
                Ok(()) => failure.error.into(),
                Err(_) => Failure { error: failure.error.context("the entry may need sys.repair"), in_doubt: true },
            });
        }
        catalog.list_partitions(&entry, placed).await;
        if old_dir != self.dir {
            catalog.delete_folder(&old_dir).await;
        }
        Ok(())
    }

    async fn restore(&self, old: Entry, dir: &str) -> Result<()> {
        let (catalog, name) = (&self.catalog, &self.name);
        match find_entry(&catalog.metastore, name).await? {
            Some(entry) if entry == old => return Ok(()),
            Some(entry) if catalog.dir_of(&entry)? == self.dir => catalog.metastore.drop_table(name, false).await?,
            _ => {}
        }
        catalog.metastore.create_table(old.clone().unsaved().0).await?;
        if let Some(table) = Table::load(catalog.storage.clone(), catalog.io.clone(), self.table.name(), dir).await? {
            catalog.list_partitions(&old, &table).await;
        }
        Ok(())
    }
}
