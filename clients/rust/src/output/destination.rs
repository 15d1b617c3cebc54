use std::fs::{self, File};
use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use crate::error::{Error, Result};

pub enum Destination {
    Stdout {
        terminal: bool,
    },
    /// Written beside `path` and renamed at the end, so that half an export never passes for a whole one.
    File {
        temporary: NamedTempFile,
        path: PathBuf,
    },
    /// A pipe or a device.
    Stream(File),
}

impl Destination {
    pub fn open(path: Option<PathBuf>) -> Result<Self> {
        match path {
            None => Ok(Self::Stdout { terminal: io::stdout().is_terminal() }),
            Some(path) => Self::create(&path).map_err(|error| Error::in_file(&path, error)),
        }
    }

    fn create(path: &Path) -> io::Result<Self> {
        let existing = fs::metadata(path).ok();
        if existing.as_ref().is_some_and(|metadata| !metadata.is_file()) {
            return File::create(path).map(Self::Stream);
        }
        let path = if existing.is_some() { path.canonicalize()? } else { std::path::absolute(path)? };
        let directory = path.parent().unwrap_or(&path);
        let temporary = tempfile::Builder::new().make_in(directory, |path| File::create_new(path))?;
        if let Some(existing) = existing {
            temporary.as_file().set_permissions(existing.permissions())?;
        }
        Ok(Self::File { temporary, path })
    }

    pub fn is_terminal(&self) -> bool {
        match self {
            Self::Stdout { terminal } => *terminal,
            Self::File { .. } => false,
            Self::Stream(file) => file.is_terminal(),
        }
    }

    /// The terminal's width at this moment.
    pub fn width(&self) -> Option<usize> {
        self.is_terminal().then(|| terminal_size::terminal_size().map_or(80, |(width, _)| width.0.into()))
    }

    pub fn commit(self) -> Result<()> {
        if let Self::File { temporary, path } = self {
            temporary.persist(&path).map_err(|error| Error::in_file(&path, error))?;
        }
        Ok(())
    }
}

impl Write for Destination {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match self {
            Self::Stdout { .. } => io::stdout().write(bytes),
            Self::File { temporary, .. } => temporary.write(bytes),
            Self::Stream(file) => file.write(bytes),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        match self {
            Self::Stdout { .. } => io::stdout().flush(),
            Self::File { .. } | Self::Stream(_) => Ok(()),
        }
    }
}
