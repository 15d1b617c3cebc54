//! ORC data files.

use crate::format::{FileReader, FileWriter};
use crate::io::{InputFile, OutputFile};
use crate::spec::{DataField, Options};
use crate::{Error, Result};

pub(super) fn open(_file: &InputFile, _options: &Options) -> Result<Box<dyn FileReader>> {
    Err(Error::unsupported("reading ORC is not supported"))
}
pub fn create(
    _file: OutputFile,
    _fields: &[DataField],
    _compression: &str,
    _options: &Options,
) -> Result<Box<dyn FileWriter>> {
    Err(Error::unsupported("writing ORC is not supported"))
}
