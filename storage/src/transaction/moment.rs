//! Reading several tables as of one moment, so that no transaction shows in one of them and not in another.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use futures::future::try_join_all;

use super::Pin;
use super::record::is_part;
use crate::cache::CacheKey;
use crate::commit::check_same_table;
use crate::spec::Snapshot;
use crate::{Contents, Error, Result, Table, TableView};

/// The latest state of each table, with all or nothing of each transaction.
pub async fn views(tables: &[Table]) -> Result<Vec<TableView>> {
    let started = Instant::now();
    // Not the snapshots that came with the tables, which are from before `started`.
    let latest = try_join_all(tables.iter().map(Table::latest_snapshot)).await?;
    let view = |(table, snapshot): (&Table, Pin)| TableView {
        table: table.clone(),
        contents: Contents::Snapshot(snapshot),
        audit_log: false,
    };
    let mut views: Vec<_> = tables.iter().zip(latest).map(view).collect();
    align(views.iter_mut().collect(), started).await?;
    Ok(views)
}

/// Moves the latest views of some tables, taken since `started`, to states that agree on every transaction.
///
/// Returns whether any moved. A transaction that one view shows was decided before all were taken, so a second look
/// at the other tables finds it.
pub async fn align(views: Vec<&mut TableView>, started: Instant) -> Result<bool> {
    let committed = |view: &TableView| match (view.table.scope(), &view.contents) {
        (Some(scope), _) => scope.movable_base(),
        (None, Contents::Snapshot(snapshot)) => Some(snapshot.clone()),
        (None, _) => None,
    };
    let (views, mut pins): (Vec<_>, Vec<_>) =
        views.into_iter().filter_map(|view| committed(view).map(|pin| (view, pin))).unzip();
    if views.len() < 2 {
        return Ok(false);
    }
    let tables: Vec<Table> = views.iter().map(|view| view.table.with_scope(None)).collect();
    // If no table has changed since before the statement, the first look was as good as a second.
    let newest = tables.iter().zip(&pins).filter_map(|(table, pin)| Some(first_seen(table, pin.as_ref()?))).max();
    if newest.is_none_or(|newest| newest < started) {
        return Ok(false);
    }
    let mut has_moved = false;
    loop {
        let looks = try_join_all(tables.iter().zip(&pins).map(|(table, pin)| look_again(table, pin))).await?;
        if looks.iter().all(|(_, has_parts)| !has_parts) {
            break;
        }
        (pins, has_moved) = (looks.into_iter().map(|(latest, _)| latest).collect(), true);
    }
    for (view, pin) in views.into_iter().zip(pins).filter(|_| has_moved) {
        view.contents = Contents::Snapshot(match view.table.scope() {
            Some(scope) => {
                scope.move_base(pin);
                scope.snapshot().await?
            }
            None => pin,
        });
    }
    Ok(has_moved)
}

/// A time by which this process knew that the snapshot was committed.
fn first_seen(table: &Table, snapshot: &Snapshot) -> Instant {
    let name = format!("{}\0seen", table.manifest_path(&snapshot.delta_manifest_list));
    let (cache, key) = (&table.storage().cache, CacheKey::File(name.as_str().into()));
    cache.get::<Instant>(&key).map(|seen| *seen).unwrap_or_else(|| {
        let now = Instant::now();
        cache.insert(key, Arc::new(now), name.len());
        now
    })
}

/// The latest snapshot, and whether a commit to several tables may have come since `pin`.
async fn look_again(table: &Table, pin: &Pin) -> Result<(Pin, bool)> {
    let latest = table.latest_snapshot().await?;
    for id in id_of(pin) + 1..=id_of(&latest) {
        if table.snapshot(id).await?.is_none_or(|snapshot| is_part(&snapshot)) {
            return Ok((latest, true));
        }
    }
    Ok((latest, false))
}

fn id_of(pin: &Pin) -> i64 {
    pin.as_ref().map_or(0, |snapshot| snapshot.id)
}

/// What REPEATABLE READ reads: each table as it was when the transaction first used any.
#[derive(Debug, Default)]
pub(super) struct Moment {
    time_millis: i64,
    /// By the folder of the table's snapshots.
    pins: HashMap<String, (Table, Pin)>,
}

impl Moment {
    /// Whether the moment has yet to be chosen.
    pub fn is_open(&self) -> bool {
        self.pins.is_empty()
    }

    pub async fn pin(&mut self, table: &Table) -> Result<Pin> {
        if let Some((first, pin)) = self.pins.get(table.metadata_dir()) {
            if first.schema().time_millis != table.schema().time_millis {
                check_same_table(first).await?;
            }
            return Ok(pin.clone());
        }
        let now = chrono::Utc::now().timestamp_millis();
        // An undecided transaction could yet get a time before the moment.
        let mut pin = table.settled_snapshot().await?;
        if self.is_open() {
            self.time_millis = now.max(pin.as_ref().map_or(now, |latest| latest.time_millis));
        }
        while let Some(id) = pin.as_ref().filter(|later| later.time_millis > self.time_millis).map(|later| later.id) {
            pin = table.snapshot(id - 1).await?;
            if pin.is_none() && id > 1 {
                return Err(out_of_reach(table, "its snapshot of that time has expired"));
            }
        }
        for (other, pin) in self.pins.values() {
            if self.was_backdated(other, pin).await? {
                return Err(out_of_reach(table, "the clocks of the servers disagree"));
            }
        }
        self.pins.insert(table.metadata_dir().to_owned(), (table.clone(), pin.clone()));
        Ok(pin)
    }

    /// Whether a commit to several tables came after `pin`, and yet has a time that would let it into other pins.
    async fn was_backdated(&self, table: &Table, pin: &Pin) -> Result<bool> {
        for id in id_of(pin) + 1..=id_of(&table.latest_snapshot().await?) {
            match table.snapshot(id).await? {
                Some(snapshot) if snapshot.time_millis > self.time_millis => break,
                Some(snapshot) if is_part(&snapshot) => return Ok(true),
                _ => {}
            }
        }
        Ok(false)
    }
}

fn out_of_reach(table: &Table, reason: &str) -> Error {
    Error::conflict(format!("table {} cannot be read as it was when the transaction began: {reason}", table.name()))
}
