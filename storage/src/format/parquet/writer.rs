//! Writing Parquet.

use crate::format::FileWriter;
use crate::io::OutputFile;
use crate::spec::{DataField, Options};
use crate::{Error, Result};

pub fn create(
    _file: OutputFile,
    _fields: &[DataField],
    _compression: &str,
    _options: &Options,
) -> Result<Box<dyn FileWriter>> {
    Err(Error::unsupported("writing Parquet is not supported"))
}
