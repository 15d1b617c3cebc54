//! Writing staged files again, after another writer took their sequence numbers or placed their keys elsewhere.

use arrow::array::RecordBatch;
use tokio::task::spawn_blocking;

use super::sink::Sink;
use super::stage::{Base, Staged};
use crate::spec::DataField;
use crate::{Result, evolve};

const BATCH_ROWS: usize = 16_384;

/// Feeds the rows through a new sink, oldest first, so that they are routed and numbered against the latest snapshot.
pub(crate) async fn rewrite(staged: &Staged, base: Base) -> Result<Staged> {
    let layout = staged.layout();
    let (table, schema) = (&layout.table, layout.table.schema());
    let fields: Vec<DataField> = schema.fields.iter().cloned().chain([DataField::value_kind()]).collect();
    let mut sink = Sink::new(layout, base)?;
    if let Some(spool) = &staged.spool {
        spool.replay(layout, &mut sink).await?;
        return sink.finish().await;
    }
    staged.files().durable().await?;
    // A changelog has the rows as they came, from which both kinds of file follow again.
    for entry in if staged.changelog.is_empty() { &staged.entries } else { &staged.changelog } {
        // Folding is not associative once rows retract, so files that were apart stay apart.
        if layout.rules.folds() {
            sink.flush().await?;
        }
        let path = format!("{}/{}", table.bucket_dir(&entry.partition, entry.bucket)?, entry.file.file_name);
        let file = table.io().open(&path).await?;
        let reader = crate::format::FileFormat::of_file(&path)?.open(&file, &schema.options)?;
        for (part, rows) in reader.parts().into_iter().enumerate() {
            let _ahead = file.prefetch(fields.iter().flat_map(|field| reader.byte_ranges(part, field, 0..rows.len())));
            let mut columns = reader.open_part(table.storage(), &file, part, &fields)?;
            for start in (0..rows.len()).step_by(BATCH_ROWS) {
                let (range, fields) = (start..rows.len().min(start + BATCH_ROWS), fields.clone());
                let decode = move || {
                    let read = |(column, field): (usize, &DataField)| {
                        evolve::conform(columns.read(column, range.clone())?, &field.data_type)
                    };
                    fields.iter().enumerate().map(read).collect::<Result<Vec<_>>>().map(|arrays| (columns, arrays))
                };
                let arrays;
                (columns, arrays) = spawn_blocking(decode).await?.map_err(|error| error.in_file(&path))?;
                sink.push(RecordBatch::try_new(layout.row_schema.clone(), arrays)?).await?;
            }
        }
    }
    sink.finish().await
}
