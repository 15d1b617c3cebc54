//! Results for people to read.

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use comfy_table::{CellAlignment, ColumnConstraint, Table, Width};
use futures::{Stream, TryStreamExt};

use super::Written;
use crate::error::Result;
use crate::terminal::printable;

/// Column widths depend on every row, so a long result is printed as several tables.
const PAGE_ROWS: usize = 1000;
/// On a terminal a longer value ends in `…`.
const MAX_CHARACTERS: usize = 2000;
/// Text wraps, but not into a column narrower than this.
const MIN_TEXT_WIDTH: usize = 12;
const BORDERS: &str = "││──├─┼┤│    ┬┴┌┐└┘";
const VALUES: FormatOptions<'static> = FormatOptions::new()
    .with_null("NULL")
    .with_timestamp_format(Some("%Y-%m-%d %H:%M:%S%.f"))
    .with_timestamp_tz_format(Some("%Y-%m-%d %H:%M:%S%.f%:z"));

#[derive(Clone, Copy)]
pub struct Layout {
    /// That of the terminal, if there is one.
    pub width: Option<usize>,
    pub vertical: bool,
}

/// Stops reading, and so stops the query, once it knows that there are more than `max_rows`.
pub async fn write(
    schema: &Schema,
    mut batches: impl Stream<Item = Result<RecordBatch>> + Unpin,
    layout: Layout,
    max_rows: usize,
    mut print: impl FnMut(&str) -> Result<()>,
) -> Result<Written> {
    let (mut page, mut printed, mut cut_short) = (Vec::new(), 0, false);
    while !cut_short && let Some(batch) = batches.try_next().await? {
        let columns = batch.columns().iter().map(|array| ArrayFormatter::try_new(array, &VALUES));
        let columns = columns.collect::<Result<Vec<_>, _>>()?;
        let room = max_rows - printed - page.len();
        cut_short = batch.num_rows() > room;
        for row in 0..batch.num_rows().min(room) {
            if page.len() == PAGE_ROWS {
                print(&layout.render(schema, &page, printed))?;
                printed += page.drain(..).len();
            }
            let values = columns.iter().map(|column| Ok(layout.cell(column.value(row).try_to_string()?)));
            page.push(values.collect::<Result<_>>()?);
        }
    }
    print(&layout.render(schema, &page, printed))?;
    Ok(Written { rows: (printed + page.len()) as u64, cut_short })
}

/// Prints each batch as it arrives.
pub async fn follow(
    schema: &Schema,
    mut batches: impl Stream<Item = Result<RecordBatch>> + Unpin,
    layout: Layout,
    mut print: impl FnMut(&str) -> Result<()>,
) -> Result<Written> {
    let mut rows = 0;
    while let Some(batch) = batches.try_next().await? {
        rows += write(schema, futures::stream::iter([Ok(batch)]), layout, usize::MAX, &mut print).await?.rows;
    }
    Ok(Written { rows, cut_short: false })
}

impl Layout {
    fn cell(self, mut text: String) -> String {
        if let (Some(_), Some((end, _))) = (self.width, text.char_indices().nth(MAX_CHARACTERS)) {
            text.replace_range(end.., "…");
        }
        printable(&text).into_owned()
    }

    fn render(self, schema: &Schema, rows: &[Vec<String>], preceding: usize) -> String {
        let names: Vec<_> = schema.fields().iter().map(|field| self.cell(field.name().clone())).collect();
        if !self.vertical
            && let Some(table) = self.horizontal(schema, &names, rows)
        {
            return format!("{table}\n");
        }
        let mut table = new_table();
        if rows.is_empty() {
            table.add_rows(names.iter().map(|name| [name.as_str(), ""]));
        }
        for (index, row) in rows.iter().enumerate() {
            table.add_row([format!("── row {}", preceding + index + 1), String::new()]);
            table.add_rows(names.iter().zip(row).map(|(name, value)| [name, value]));
        }
        self.fit(&mut table, &[1, 1]);
        format!("{table}\n")
    }

    /// `None` if the columns cannot stand side by side without breaking a number or a date.
    fn horizontal(self, schema: &Schema, names: &[String], rows: &[Vec<String>]) -> Option<Table> {
        let mut table = new_table();
        table.add_rows(rows);
        let value_widths = table.column_max_content_widths();
        table.set_header(names);
        let mut minimums = Vec::new();
        for (index, (field, column)) in schema.fields().iter().zip(table.column_iter_mut()).enumerate() {
            if field.data_type().is_numeric() {
                column.set_cell_alignment(CellAlignment::Right);
            }
            let unbreakable = value_widths.get(index).filter(|_| field.data_type().is_primitive());
            minimums.push(unbreakable.map_or(0, |&width| width.into()).max(MIN_TEXT_WIDTH));
        }
        self.fit(&mut table, &minimums).then_some(table)
    }

    /// Narrows the widest columns until the table fits the terminal, and tells whether it does.
    fn fit(self, table: &mut Table, minimums: &[usize]) -> bool {
        let Some(width) = self.width else { return true };
        let natural = table.column_max_content_widths();
        let widths = |cap: usize| natural.iter().zip(minimums).map(move |(&n, &min)| cap.max(min).min(n.into()));
        // Each column has a space on both sides and a border on its left.
        let fits = |&cap: &usize| widths(cap).map(|width| width + 3).sum::<usize>() < width;
        let Some(cap) = (1..=width).rev().find(fits) else { return false };
        table.set_constraints(widths(cap).map(|width| ColumnConstraint::Absolute(Width::Fixed(width as u16 + 2))));
        true
    }
}

fn new_table() -> Table {
    let mut table = Table::new();
    table.load_preset(BORDERS).force_no_tty();
    table
}

#[cfg(test)]
mod tests {
    use arrow::datatypes::{DataType, Field};

    use super::*;

    fn render(width: usize, numbers: usize) -> String {
        let mut fields: Vec<_> = (0..numbers).map(|n| Field::new(format!("n{n}"), DataType::Int64, true)).collect();
        fields.push(Field::new("note", DataType::Utf8, true));
        let mut row = vec!["1234567890123456".to_owned(); numbers];
        row.push("many words ".repeat(20));
        let text = Layout { width: Some(width), vertical: false }.render(&Schema::new(fields), &[row], 0);
        assert!(text.lines().all(|line| line.chars().count() <= width), "{text}");
        assert_eq!(text.matches("1234567890123456").count(), numbers, "{text}");
        assert_eq!(text.matches("words").count(), 20, "{text}");
        text
    }

    #[test]
    fn text_wraps_and_numbers_stay_whole() {
        assert!(!render(60, 2).contains("row 1"));
    }

    #[test]
    fn too_many_columns_turn_vertical() {
        assert!(render(60, 5).contains("row 1"));
    }
}
