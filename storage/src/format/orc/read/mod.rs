//! Reading ORC. A stripe is a part, and its row index gives statistics and a way in for every row group.

mod bounds;
mod column;
mod layout;
mod open;
mod runs;
mod stored;
mod stream;

use std::ops::Range;
use std::sync::Arc;

use arrow::array::ArrayRef;

use self::column::Column;
use self::layout::Layout;
use self::open::Source;
use crate::format::{FileReader, Julian, PartReader, PlainFile, Zone};
use crate::io::InputFile;
use crate::spec::{DataField, Options};
use crate::{Result, Storage};

/// Seeking decompresses a chunk of every stream anew, which costs about as much as decoding this many rows.
const ROWS_WORTH_A_SEEK: usize = 30_000;
const SKIP_BATCH_ROWS: usize = 8192;

pub fn open(file: &InputFile, options: &Options) -> Result<Box<dyn FileReader>> {
    let shifted_instants = options.parse("orc.timestamp-ltz.legacy.type")?.unwrap_or(true);
    Ok(Box::new(OrcReader { layout: Arc::new(Layout::read(file)?), shifted_instants }))
}

pub fn open_plain(file: &InputFile) -> Result<PlainFile> {
    let layout = Arc::new(Layout::read(file)?);
    let (columns, julian) =
        (stored::fields(&layout, 0, 0)?, Julian { dates: layout.is_julian, timestamps: layout.is_julian });
    Ok(PlainFile { reader: Box::new(OrcReader { layout, shifted_instants: false }), columns, julian })
}

struct OrcReader {
    layout: Arc<Layout>,
    /// Whether the writer stored each instant less its zone's offset, as Java Paimon does by default.
    shifted_instants: bool,
}

impl FileReader for OrcReader {
    fn parts(&self) -> Vec<Range<usize>> {
        let ranges = self.layout.stripes.iter().scan(0, |end, stripe| {
            *end += stripe.rows;
            Some(*end - stripe.rows..*end)
        });
        ranges.collect()
    }

    fn seeks(&self) -> bool {
        self.layout.stride.is_some()
    }

    fn zones(&self, part: usize, field: &DataField) -> Vec<Zone> {
        bounds::zones(&self.layout, &self.layout.stripes[part], field).unwrap_or_default()
    }

    fn byte_ranges(&self, part: usize, field: &DataField, rows: Range<usize>) -> Vec<Range<u64>> {
        self.layout.byte_ranges(&self.layout.stripes[part], &field.name, rows)
    }

    fn open_part(
        &self,
        _: &Arc<Storage>,
        file: &InputFile,
        part: usize,
        fields: &[DataField],
    ) -> Result<Box<dyn PartReader>> {
        Ok(Box::new(StripeReader {
            source: Source::new(file.clone(), self.layout.clone(), part, self.shifted_instants),
            stride: self.layout.stride,
            columns: fields.iter().map(|field| (field.clone(), None)).collect(),
        }))
    }

    fn memory_size(&self) -> usize {
        self.layout.memory_size()
    }
}

struct StripeReader {
    source: Source,
    stride: Option<usize>,
    columns: Vec<(DataField, Option<Cursor>)>,
}

struct Cursor {
    column: Column,
    next_row: usize,
}

impl PartReader for StripeReader {
    fn read(&mut self, column: usize, rows: Range<usize>) -> Result<ArrayRef> {
        let (field, slot) = &mut self.columns[column];
        let (group, group_start) =
            self.stride.map_or((0, 0), |stride| (rows.start / stride, rows.start / stride * stride));
        let cursor = match slot {
            Some(cursor) if cursor.next_row <= rows.start && group_start < cursor.next_row + ROWS_WORTH_A_SEEK => {
                cursor
            }
            _ => slot.insert(Cursor { column: self.source.open_field(field, group)?, next_row: group_start }),
        };
        while cursor.next_row < rows.start {
            cursor.next_row += cursor.column.read(SKIP_BATCH_ROWS.min(rows.start - cursor.next_row), None)?.len();
        }
        cursor.next_row = rows.end;
        cursor.column.read(rows.len(), None)
    }
}
