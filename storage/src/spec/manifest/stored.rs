//! A manifest whose entries are decoded a partition at a time.
//!
//! Finding where each entry starts costs a fraction of building it, and a query on a large table wants few.

use std::sync::{Arc, LazyLock, OnceLock};

use bytes::Bytes;
use indexmap::IndexMap;

use super::{ManifestEntry, ManifestRecord};
use crate::avro::{Decoder, Encoder, Header, Shape, damaged};
use crate::cores::cores;
use crate::spec::BinaryRow;
use crate::{Error, Result};

/// Fewer blocks than this are not worth another thread.
const BLOCKS_PER_THREAD: usize = 16;

/// The entries of each partition keep their order in the file.
pub struct Manifest {
    shape: Arc<Shape>,
    blocks: Vec<Bytes>,
    partitions: IndexMap<BinaryRow, Group>,
}

#[derive(Default)]
struct Group {
    /// The block and offset of each entry.
    starts: Vec<(u32, u32)>,
    entries: OnceLock<Vec<Arc<ManifestEntry>>>,
}

/// A decompressed block, with the partition and offset of each entry.
type Block = (Bytes, Vec<(Bytes, u32)>);

impl Manifest {
    pub(crate) fn open(file: Bytes) -> Result<Self> {
        let mut input = Decoder::new(file);
        let header = Header::decode(&mut input)?;
        let shape = Shape::parse(&header.schema)?;
        let mut stored = Vec::new();
        while !input.is_done() {
            stored.push(header.stored_block(&mut input)?);
        }
        let locate_all = |stored: &[(i64, Bytes)]| -> Result<Vec<Block>> {
            stored.iter().map(|(count, block)| locate(header.decompress(block)?, *count, &shape)).collect()
        };
        let mut shares = stored.chunks(stored.len().div_ceil(cores()).max(BLOCKS_PER_THREAD));
        let located = std::thread::scope(|scope| {
            let first = shares.next().unwrap_or_default();
            let others: Vec<_> = shares.map(|share| scope.spawn(move || locate_all(share))).collect();
            let mut located = locate_all(first)?;
            for other in others {
                located.extend(other.join().map_err(|_| damaged())??);
            }
            Ok::<_, Error>(located)
        })?;
        Ok(Self::of_blocks(Arc::new(shape), located))
    }

    /// What opening a file of these entries would give, without a header to parse or a block to decompress.
    pub(crate) fn of(entries: &[&ManifestEntry]) -> Result<Self> {
        static SHAPE: LazyLock<Result<Arc<Shape>>> = LazyLock::new(|| {
            Shape::parse(&serde_json::from_str(ManifestEntry::SCHEMA).map_err(Error::internal)?).map(Arc::new)
        });
        let (shape, mut block) = (SHAPE.clone()?, Encoder::default());
        entries.iter().for_each(|entry| entry.encode(&mut block));
        let block = locate(block.into_bytes(), entries.len() as i64, &shape)?;
        Ok(Self::of_blocks(shape, vec![block]))
    }

    fn of_blocks(shape: Arc<Shape>, located: Vec<Block>) -> Self {
        let (mut blocks, mut partitions) = (Vec::new(), IndexMap::<BinaryRow, Group>::new());
        for (number, (block, entries)) in (0..).zip(located) {
            blocks.push(block);
            for (partition, offset) in entries {
                partitions.entry(BinaryRow::from_serialized(partition)).or_default().starts.push((number, offset));
            }
        }
        Self { shape, blocks, partitions }
    }

    /// A manifest that is in no file.
    pub(crate) fn of_entries(entries: &[Arc<ManifestEntry>]) -> Self {
        let mut partitions = IndexMap::<BinaryRow, Vec<_>>::new();
        entries.iter().for_each(|entry| partitions.entry(entry.partition.clone()).or_default().push(entry.clone()));
        let group = |(partition, entries)| (partition, Group { starts: Vec::new(), entries: OnceLock::from(entries) });
        Self {
            shape: Arc::new(Shape::Null),
            blocks: Vec::new(),
            partitions: partitions.into_iter().map(group).collect(),
        }
    }

    pub(crate) fn partitions(&self) -> impl Iterator<Item = &BinaryRow> {
        self.partitions.keys()
    }

    /// The entries of the partition at this place in [`Self::partitions`].
    pub(crate) fn decode(&self, partition: usize) -> Result<&[Arc<ManifestEntry>]> {
        let group = &self.partitions[partition];
        if let Some(entries) = group.entries.get() {
            return Ok(entries);
        }
        let decode = |&(block, offset): &(u32, u32)| {
            let mut input = Decoder::new(self.blocks[block as usize].slice(offset as usize..));
            ManifestEntry::decode(&mut input, &self.shape).map(Arc::new)
        };
        let entries = group.starts.iter().map(decode).collect::<Result<_>>()?;
        Ok(group.entries.get_or_init(|| entries))
    }

    pub(crate) fn decode_all(&self) -> Result<()> {
        (0..self.partitions.len()).try_for_each(|partition| self.decode(partition).map(drop))
    }

    /// All entries. A manifest is handed out only after [`Self::decode_all`].
    pub fn entries(&self) -> impl Iterator<Item = &Arc<ManifestEntry>> {
        self.partitions.values().filter_map(|group| group.entries.get()).flatten()
    }

    /// With every entry decoded, which takes about twice its stored bytes again, for names and null counts.
    pub(crate) fn memory_size(&self) -> usize {
        let entries: usize = self.partitions.values().map(|group| group.starts.len()).sum();
        3 * self.blocks.iter().map(Bytes::len).sum::<usize>() + entries * (size_of::<ManifestEntry>() + 32)
    }
}

fn locate(block: Bytes, count: i64, shape: &Shape) -> Result<Block> {
    let mut input = Decoder::new(block.clone());
    let mut entries = Vec::new();
    for _ in 0..input.checked_count(count)? {
        let offset = input.position() as u32;
        let partition = input.record(shape, |partition: &mut Option<Bytes>, name, input, shape| match name {
            "_PARTITION" => input.bytes(shape).map(|bytes| *partition = bytes),
            _ => input.skip(shape),
        })?;
        entries.push((partition.ok_or_else(damaged)?, offset));
    }
    if input.is_done() { Ok((block, entries)) } else { Err(damaged()) }
}
