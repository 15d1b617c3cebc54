//! `tag.automatic-creation`: a tag for each period that has ended, or for the last write of each day.

use arrow::array::timezone::Tz;
use chrono::format::{Parsed, StrftimeItems};
use chrono::{DateTime, Local, NaiveDateTime, TimeZone};

use crate::cache::CacheKey;
use crate::spec::{Options, Snapshot};
use crate::{Contents, Error, Result, Table, TableView};

const MODE: &str = "tag.automatic-creation";
const BATCH_PREFIX: &str = "batch-write-";
const MINUTE_MILLIS: i64 = 60_000;
const HOUR_MILLIS: i64 = 60 * MINUTE_MILLIS;

/// Times here are those of a wall clock, in milliseconds since 1970.
#[derive(Debug)]
struct Periods {
    length: i64,
    /// How a tag's name spells the start of its period.
    format: &'static str,
}

impl Periods {
    fn new(options: &Options) -> Result<Self> {
        if let Some(length) = millis(options, "tag.creation-period-duration")? {
            if length < MINUTE_MILLIS {
                return Err(Error::invalid("'tag.creation-period-duration' must be a minute or more"));
            }
            return Ok(Self { length, format: "%Y%m%d%H%M" });
        }
        let (period, style) = (options.parse::<String>("tag.creation-period")?, "tag.period-formatter");
        let (hours, format) = match (period.as_deref(), options.parse::<String>(style)?.as_deref()) {
            (Some("two-hours"), _) => (2, "%Y-%m-%d %H"),
            (Some("hourly"), Some("without_dashes")) => (1, "%Y%m%d %H"),
            (Some("hourly"), Some("without_dashes_and_spaces")) => (1, "%Y%m%d%H"),
            (Some("hourly"), _) => (1, "%Y-%m-%d %H"),
            (_, Some("without_dashes" | "without_dashes_and_spaces")) => (24, "%Y%m%d"),
            _ => (24, "%Y-%m-%d"),
        };
        Ok(Self { length: hours * HOUR_MILLIS, format })
    }

    fn name(&self, start: i64) -> Option<String> {
        Some(DateTime::from_timestamp_millis(start)?.format(self.format).to_string())
    }

    /// `None` unless the name is one that [`Self::name`] gives.
    fn start(&self, name: &str) -> Option<i64> {
        let mut parsed = Parsed::new();
        chrono::format::parse(&mut parsed, name, StrftimeItems::new(self.format)).ok()?;
        let hour = parsed.hour_div_12().unwrap_or(0) * 12 + parsed.hour_mod_12().unwrap_or(0);
        let start = parsed.to_naive_date().ok()?.and_hms_opt(hour, parsed.minute().unwrap_or(0), 0)?;
        Some(start.and_utc().timestamp_millis()).filter(|&start| self.name(start).as_deref() == Some(name))
    }

    /// The start of the last period that had ended by `time`.
    fn last_ended(&self, time: i64) -> i64 {
        (time - time.rem_euclid(self.length)).saturating_sub(self.length)
    }
}

fn millis(options: &Options, key: &str) -> Result<Option<i64>> {
    Ok(options.duration(key)?.map(|duration| duration.as_millis().try_into().unwrap_or(i64::MAX)))
}

fn wall_clock(millis: i64, zone: &impl TimeZone) -> Option<NaiveDateTime> {
    Some(DateTime::from_timestamp_millis(millis)?.with_timezone(zone).naive_local())
}

/// The zone of watermarks, if they and not commit times decide.
fn watermark_zone(options: &Options) -> Result<Option<Tz>> {
    if !options.is(MODE, "watermark") {
        return Ok(None);
    }
    let name = options.get("sink.watermark-time-zone").unwrap_or("UTC").trim();
    let offset = ["GMT", "UTC"].iter().find_map(|prefix| name.strip_prefix(prefix)).filter(|rest| !rest.is_empty());
    let unknown = |_| Error::invalid(format!("option 'sink.watermark-time-zone' cannot be '{name}'"));
    offset.unwrap_or(name).parse().map(Some).map_err(unknown)
}

impl Table {
    /// The difference between an automatic tag and the one before it, or nothing if either is missing.
    pub async fn incremental_to_auto_tag(&self, name: &str) -> Result<TableView> {
        let periods = Periods::new(&self.schema().options)?;
        let Some(end) = periods.start(name) else {
            let example = periods.name(0).unwrap_or_default();
            return Err(Error::invalid(format!("'{name}' is not the name of an automatic tag, such as '{example}'")));
        };
        let names = self.tag_names().await?;
        let before = names.iter().rfind(|other| periods.start(other).is_some_and(|start| start < end));
        match before.filter(|_| names.iter().any(|other| other == name)) {
            Some(before) => self.incremental(before, name, None).await,
            None => Ok(self.changes(Contents::Deltas(Vec::new()))),
        }
    }

    /// Makes the tags that are due after a commit, and removes those beyond `tag.num-retained-max`.
    pub(crate) async fn create_automatic_tags(&self) -> Result<()> {
        let options = &self.schema().options;
        let is_batch = options.is(MODE, "batch");
        let is_periodic = options.is(MODE, "process-time") || options.is(MODE, "watermark");
        if !is_batch && (!is_periodic || options.is("write-only", "true")) {
            return Ok(());
        }
        let _turn = self.storage().cache.turn(CacheKey::File(self.tag_path("").into())).await;
        let Some(latest) = self.latest_snapshot().await? else { return Ok(()) };
        let oldest_first = if is_batch { self.tag_write(&latest).await? } else { self.tag_periods(&latest).await? };
        let most = options.parse::<usize>("tag.num-retained-max")?.unwrap_or(usize::MAX).max(1);
        let surplus: Vec<&str> = oldest_first.iter().rev().skip(most).map(String::as_str).collect();
        if surplus.is_empty() { Ok(()) } else { self.delete_tags(&surplus).await }
    }

    /// Returns the names of all such tags, oldest first.
    async fn tag_write(&self, latest: &Snapshot) -> Result<Vec<String>> {
        let options = &self.schema().options;
        let dated = || Some(format!("{BATCH_PREFIX}{}", wall_clock(latest.time_millis, &Local)?.date()));
        let Some(name) = options.get("tag.batch.customized-name").map(str::to_owned).or_else(dated) else {
            return Ok(Vec::new());
        };
        let (mut names, retained) = (self.tag_names().await?, options.duration("tag.default-time-retained")?);
        match names.contains(&name) {
            true => self.replace_tag(&name, Some(latest.id), retained).await?,
            false => self.create_tag(&name, Some(latest.id), retained).await?,
        }
        names.retain(|other| other.starts_with(BATCH_PREFIX) && *other != name);
        names.push(name);
        Ok(names)
    }

    /// Tags the first snapshot after the end of each period. Returns the names of all such tags, oldest first.
    async fn tag_periods(&self, latest: &Snapshot) -> Result<Vec<String>> {
        let options = &self.schema().options;
        let (periods, zone) = (Periods::new(options)?, watermark_zone(options)?);
        let delay = millis(options, "tag.creation-delay")?.unwrap_or(0);
        if delay >= periods.length {
            return Err(Error::invalid("'tag.creation-delay' must be shorter than the period of the tags"));
        }
        let time = |snapshot: &Snapshot| {
            let time = match &zone {
                Some(zone) => wall_clock(snapshot.watermark?, zone),
                None => wall_clock(snapshot.time_millis, &Local),
            };
            time.map(|time| time.and_utc().timestamp_millis())
        };
        let mut names = self.tag_names().await?;
        names.retain(|name| periods.start(name).is_some());
        loop {
            let next = names.last().and_then(|last| periods.start(last)).map(|s| s.saturating_add(periods.length));
            let due = Some(next.map_or(i64::MIN, |start| start.saturating_add(periods.length).saturating_add(delay)));
            if time(latest) < due {
                return Ok(names);
            }
            let tagged = match names.last() {
                Some(last) => self.existing_tag(last).await?.snapshot.id,
                None => 0,
            };
            let mut ids = self.snapshot_range().await?;
            ids.retain(|&id| id > tagged);
            let early = self.count_leading(&ids, |snapshot| time(snapshot) < due).await?;
            let Some(&id) = ids.get(early) else { return Ok(names) };
            let start = match next.filter(|_| options.is("tag.automatic-completion", "true")) {
                None => time(&*self.existing_snapshot(id).await?).map(|time| periods.last_ended(time)),
                next => next,
            };
            let name = start.and_then(|start| periods.name(start)).filter(|name| periods.start(name).is_some());
            let Some(name) = name.filter(|name| names.last() < Some(name)) else { return Ok(names) };
            self.create_tag(&name, Some(id), options.duration("tag.default-time-retained")?).await?;
            names.push(name);
        }
    }
}
