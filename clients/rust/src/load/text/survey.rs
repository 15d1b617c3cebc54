//! The first pass over a text file, which settles each column's kind and notation.
//!
//! `1,234` and `01/02/2024` can each be read in two ways. A column is read both ways, and a way is ruled out by any
//! value that it cannot read. If both remain, the file's other columns decide, or else the user must.

use arrow::datatypes::{DataType, Schema};
use indexmap::IndexMap;

use super::cell::{Cell, Cells, Column, Fault, excerpt};
use super::json::{MAX_KEYS, TOO_MANY_KEYS};
use super::moment::{DateStyle, Moment};
use super::{DecimalMark, Kind, Notation};
use crate::load::Args;
use crate::load::columns::{find, fold};

pub struct Plan {
    /// Decimal point and month first; decimal comma and day first. What a flag settles is the same in both.
    ways: [Notation; 2],
    table: Option<Schema>,
    /// Folded names of the columns to create as STRING.
    text: Vec<String>,
}

#[derive(Default)]
pub struct Survey {
    columns: IndexMap<String, Findings>,
    delimiter: Option<u8>,
    pub blank_rows: u64,
}

#[derive(Default)]
struct Findings {
    name: String,
    line: u64,
    readings: [Reading; 2],
    /// The first values that the two ways do not read alike.
    with_comma: Option<Example>,
    with_point: Option<Example>,
    with_day_or_month_first: Option<Example>,
}

type Example = (u64, String);

#[derive(Clone, Default)]
struct Reading {
    kind: Kind,
    /// The line at which the column became text.
    failed_at: Option<u64>,
}

#[derive(Clone, Copy, PartialEq)]
enum Question {
    DecimalMark,
    DateOrder,
}

impl Plan {
    pub fn new(args: &Args, default: &Notation, is_csv: bool, table: Option<Schema>) -> Self {
        let mut ways = [default.clone(), default.clone()];
        if is_csv && args.decimal.is_none() {
            ways[1].mark = DecimalMark::Comma;
        }
        if is_csv && args.date_format.is_none() {
            (ways[0].dates, ways[1].dates) = (DateStyle::MonthFirst, DateStyle::DayFirst);
        }
        Self { ways, table, text: args.text.iter().map(|name| fold(name)).collect() }
    }

    pub fn survey(&self, cells: &Cells<'_>) -> Result<Survey, Fault> {
        let mut columns = IndexMap::new();
        for (key, column) in &cells.columns {
            let line = cells.first_line_of(column);
            let is_text = match &self.table {
                None => self.text.contains(key),
                Some(table) => {
                    let data_type = find(table, &column.name).map_err(|cause| Fault::new(line, cause))?.data_type();
                    !data_type.is_numeric() && !matches!(data_type, DataType::Date32 | DataType::Timestamp(..))
                }
            };
            let mut findings = Findings { name: column.name.clone(), line, ..Findings::default() };
            if is_text {
                findings.readings[0].kind = Kind::Text;
            } else {
                self.examine(column, &cells.lines, &mut findings)?;
            }
            columns.insert(key.clone(), findings);
        }
        Ok(Survey { columns, delimiter: cells.delimiter, blank_rows: cells.blank_rows })
    }

    fn examine(&self, column: &Column<'_>, lines: &[u64], findings: &mut Findings) -> Result<(), Fault> {
        let [first, second] = &self.ways;
        let example = |test: &dyn Fn(&str) -> bool| {
            let mut texts = column.values.iter().zip(lines).filter_map(|(cell, &line)| Some((line, cell.trimmed()?)));
            texts.find(|(_, text)| test(text)).map(|(line, text)| (line, excerpt(text)))
        };
        if first.mark != second.mark {
            findings.with_comma = example(&|text| text.bytes().any(|byte| byte == b','));
            findings.with_point = example(&|text| text.bytes().any(|byte| byte == b'.'));
        }
        if first.dates != second.dates {
            findings.with_day_or_month_first = example(&|text| {
                text.bytes().take(3).any(|byte| byte == b'/' || byte == b'-')
                    && Moment::parse(text, &first.dates) != Moment::parse(text, &second.dates)
            });
        }
        let read = |notation| {
            let mut reading = Reading::default();
            for (cell, &line) in column.values.iter().zip(lines) {
                // The table's own type says that `007` is a number.
                let kind = Kind::of(cell, notation, self.table.is_none());
                reading.kind.merge(kind.map_err(|cause| Fault::in_column(line, &column.name, cause))?);
                if matches!(reading.kind, Kind::Text) {
                    reading.failed_at = Some(line);
                    break;
                }
            }
            Ok(reading)
        };
        let reading = read(first)?;
        let differ = findings.with_comma.is_some() || findings.with_point.is_some();
        let other = if differ || findings.with_day_or_month_first.is_some() { read(second)? } else { reading.clone() };
        findings.readings = [reading, other];
        Ok(())
    }

    /// Gives each column its kind and notation.
    pub fn conclude(&self, survey: Survey) -> Result<IndexMap<String, (String, Kind, Notation)>, Fault> {
        self.check_header(&survey)?;
        let mut columns = IndexMap::new();
        for (key, findings) in &survey.columns {
            let way = choose(findings, &survey)?;
            let column = (findings.name.clone(), findings.readings[way].kind.clone(), self.ways[way].clone());
            columns.insert(key.clone(), column);
        }
        Ok(columns)
    }

    /// A file without a header would lose its first row to the column names.
    fn check_header(&self, survey: &Survey) -> Result<(), Fault> {
        let Some(first) = survey.columns.values().next().filter(|_| survey.delimiter.is_some()) else { return Ok(()) };
        match Kind::of(&Cell::Field(first.name.as_str().into()), &self.ways[0], false) {
            Ok(Kind::Number(_) | Kind::Moment(_))
                if self.table.is_none() && !first.name.starts_with(char::is_alphabetic) =>
            {
                let cause = format!("{} looks like data; the first row must name the columns", excerpt(&first.name));
                Err(Fault::at_position(first.line, 1, cause))
            }
            _ => Ok(()),
        }
    }
}

fn choose(findings: &Findings, survey: &Survey) -> Result<usize, Fault> {
    let Some((question, (line, example))) = findings.question() else {
        // Where neither way reads every value, the one that gets further has the more useful complaint.
        let [first, second] = findings.readings.each_ref().map(|reading| reading.failed_at);
        return Ok(usize::from(first.is_some() && second > first));
    };
    let ask = |cause: String| Err(Fault::in_column(*line, &findings.name, cause));
    let mut votes =
        survey.columns.values().filter(|other| other.question().is_some_and(|(asked, _)| asked == question));
    let others = votes.clone().find_map(Findings::only_way);
    let others = others.filter(|&way| votes.all(|other| other.only_way().is_none_or(|vote| vote == way)));
    match (findings.only_way().or(others), question) {
        // Between commas, `1,5` may as well be a list.
        (Some(1), Question::DecimalMark) if survey.delimiter == Some(b',') => {
            ask(format!("{example} may have a decimal comma; pass --decimal comma if so, or else --decimal point"))
        }
        (Some(way), _) => Ok(way),
        // Semicolons are what spreadsheets use where `1.234` means a thousand and more.
        (None, Question::DecimalMark) if findings.with_comma.is_none() && survey.delimiter != Some(b';') => Ok(0),
        (None, Question::DecimalMark) => {
            ask(format!("{example} may have decimals or thousands; pass --decimal point or --decimal comma"))
        }
        (None, Question::DateOrder) => {
            let separator = if example.contains('/') { "/" } else { "-" };
            let [day, month] = ["%d/%m/%Y", "%m/%d/%Y"].map(|pattern| pattern.replace('/', separator));
            ask(format!("{example} may have the day or the month first; pass --date-format {day} or {month}"))
        }
    }
}

impl Findings {
    /// What is open about a column of numbers or dates, with a value that shows it.
    fn question(&self) -> Option<(Question, &Example)> {
        self.readings.iter().find_map(|reading| match reading.kind {
            Kind::Number(_) => Some((Question::DecimalMark, self.with_comma.as_ref().or(self.with_point.as_ref())?)),
            Kind::Moment(_) => Some((Question::DateOrder, self.with_day_or_month_first.as_ref()?)),
            _ => None,
        })
    }

    fn only_way(&self) -> Option<usize> {
        match self.readings.each_ref().map(|reading| reading.failed_at) {
            [None, Some(_)] => Some(0),
            // Points alone prove nothing: `192.168.100.200` is not a number.
            [Some(_), None] if self.with_comma.is_some() || self.with_day_or_month_first.is_some() => Some(1),
            _ => None,
        }
    }
}

impl Survey {
    /// Adds the chunk that follows.
    pub fn merge(&mut self, chunk: Self) -> Result<(), Fault> {
        self.delimiter = chunk.delimiter;
        self.blank_rows += chunk.blank_rows;
        for (key, later) in chunk.columns {
            let Findings { name, line, readings, with_comma, with_point, with_day_or_month_first } = later;
            if self.delimiter.is_none() && self.columns.len() > MAX_KEYS {
                return Err(Fault::new(line, TOO_MANY_KEYS));
            }
            let findings = self.columns.entry(key).or_insert(Findings { name, line, ..Findings::default() });
            for (reading, later) in findings.readings.iter_mut().zip(readings) {
                reading.kind.merge(later.kind);
                reading.kind.check_width().map_err(|cause| Fault::in_column(line, &findings.name, cause))?;
                if matches!(reading.kind, Kind::Text) {
                    reading.failed_at = reading.failed_at.or(later.failed_at).or(Some(line));
                }
            }
            findings.with_comma = findings.with_comma.take().or(with_comma);
            findings.with_point = findings.with_point.take().or(with_point);
            findings.with_day_or_month_first = findings.with_day_or_month_first.take().or(with_day_or_month_first);
        }
        Ok(())
    }
}
