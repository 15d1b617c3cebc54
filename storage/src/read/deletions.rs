//! Deletion vectors as bitmaps over their files.

use std::sync::Arc;

use arrow::array::BooleanBufferBuilder;
use arrow::buffer::BooleanBuffer;

use crate::cache::CacheKey;
use crate::scan::SplitFile;
use crate::spec::decode_deletion_vector;
use crate::{Error, Result, Table};

impl Table {
    /// A bit for each row of the file, set if its deletion vector hides it.
    pub async fn deleted_rows(&self, file: &SplitFile) -> Result<Option<BooleanBuffer>> {
        let Some(vector) = &file.deletions else { return Ok(None) };
        let path = self.index_path(&vector.index_file);
        let key = CacheKey::File(format!("{path}\0{}", vector.offset).into());
        if let Some(cached) = self.storage().cache.get::<BooleanBuffer>(&key) {
            return Ok(Some(BooleanBuffer::clone(&cached)));
        }
        let index = self.io().open(&path).await?;
        // The recorded length includes the length word and the checksum for one width of vector, not the other.
        let range = vector.offset..index.size().min(vector.offset + vector.length + 8);
        let fetched = index.prefetch([range.clone()]);
        fetched.arrived().await?;
        let bytes = index.read(range)?;
        let positions = decode_deletion_vector(&bytes).map_err(|error| error.in_file(&path))?;
        let rows = file.entry.file.row_count as usize;
        if positions.max().is_some_and(|last| last >= rows as u64) {
            return Err(Error::corrupt("a deletion vector points past the end of its file").in_file(&path));
        }
        let mut bits = BooleanBufferBuilder::new(rows);
        bits.append_n(rows, false);
        positions.iter().for_each(|row| bits.set_bit(row as usize, true));
        let bits = bits.finish();
        self.storage().cache.insert(key, Arc::new(bits.clone()), path.len() + rows / 8);
        Ok(Some(bits))
    }
}
