//! Reading Parquet.

use crate::format::FileReader;
use crate::io::InputFile;
use crate::{Error, Result};

pub fn open(_file: &InputFile) -> Result<Box<dyn FileReader>> {
    Err(Error::unsupported("reading Parquet is not supported"))
}
