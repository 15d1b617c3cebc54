//! A catalog's settings for its stores, under Hadoop's names, from wherever Java Paimon would take them.

use std::path::PathBuf;
use std::time::Duration;

use crate::io::site;
use crate::spec::{Options, parse_duration};
use crate::{Error, Result};

const TIMEOUT_KEY: &str = "fs.timeout";
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(5);
/// Paimon's prefixes, and Hadoop's for the same settings.
const PREFIXES: [(&str, &str); 7] = [
    ("s3.", "fs.s3a."),
    ("s3a.", "fs.s3a."),
    ("fs.s3.", "fs.s3a."),
    ("oss.", "fs.oss."),
    ("gs.", "fs.gs."),
    ("gcs.", "fs.gs."),
    ("azure.", "fs.azure."),
];

/// It has no `Debug`, because it holds secrets.
#[derive(Clone)]
pub struct Settings {
    /// The later of two entries counts.
    entries: Vec<(String, String)>,
    /// How many of them come from the files in `conf_dir`.
    from_files: usize,
    pub conf_dir: Option<PathBuf>,
}

impl Settings {
    /// Hadoop's site files, then the `hadoop.` options, then the others.
    pub fn load(options: &Options) -> Result<Self> {
        let named = options.get("hadoop-conf-dir").map(PathBuf::from);
        if let Some(dir) = named.as_ref().filter(|dir| !dir.is_dir()) {
            return Err(Error::invalid(format!("'hadoop-conf-dir' is {}, which is not a folder", dir.display())));
        }
        let variable = |name| std::env::var_os(name).filter(|dir| !dir.is_empty()).map(PathBuf::from);
        let conf_dir =
            named.or_else(|| variable("HADOOP_CONF_DIR")).or_else(|| Some(variable("HADOOP_HOME")?.join("etc/hadoop")));
        let mut entries = Vec::new();
        for file in conf_dir.iter().flat_map(|dir| ["core-site.xml", "hdfs-site.xml"].map(|name| dir.join(name))) {
            if file.is_file() {
                entries.extend(site::read(&file.to_string_lossy())?);
            }
        }
        Ok(Self { from_files: entries.len(), entries, conf_dir }.with(options))
    }

    /// With one more site file, which overrides the others but no option.
    pub fn with_site(mut self, path: &str) -> Result<Self> {
        let given = self.entries.split_off(self.from_files);
        self.entries.extend(site::read(path)?);
        self.from_files = self.entries.len();
        self.entries.extend(given);
        Ok(self)
    }

    pub fn with(mut self, options: &Options) -> Self {
        let (hadoop, own): (Vec<_>, Vec<_>) = options.0.iter().partition(|(key, _)| key.starts_with("hadoop."));
        for (key, value) in hadoop {
            // The prefix may be Paimon's or part of Hadoop's own name, as in `hadoop.security.authentication`.
            self.entries.extend([key, &key["hadoop.".len()..]].map(|key| (key.to_owned(), value.clone())));
        }
        for (key, value) in own {
            let renamed =
                PREFIXES.iter().find_map(|(ours, theirs)| Some(format!("{theirs}{}", key.strip_prefix(ours)?)));
            self.entries.push((renamed.unwrap_or_else(|| key.clone()), value.clone()));
        }
        self
    }

    /// Letter case aside, and with `-` for `.`: Paimon writes `access-key` where Hadoop has `access.key`.
    pub fn get(&self, key: &str) -> Option<&str> {
        let plain = |byte: u8| if byte == b'-' { b'.' } else { byte.to_ascii_lowercase() };
        let found = self.entries.iter().rfind(|(other, _)| other.bytes().map(plain).eq(key.bytes().map(plain)));
        found.map(|(_, value)| value.trim()).filter(|value| !value.is_empty())
    }

    /// Those that are not from the site files.
    pub fn given(&self) -> &[(String, String)] {
        &self.entries[self.from_files..]
    }

    /// How long a request may make no progress.
    pub fn timeout(&self) -> Result<Duration> {
        let Some(text) = self.get(TIMEOUT_KEY) else { return Ok(DEFAULT_TIMEOUT) };
        let timeout = parse_duration(text).filter(|timeout| (1..86_400_000).contains(&timeout.as_millis()));
        timeout
            .ok_or_else(|| Error::invalid(format!("option '{TIMEOUT_KEY}' cannot be '{text}'; write it as in '30 s'")))
    }
}
