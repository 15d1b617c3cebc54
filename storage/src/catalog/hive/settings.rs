//! Hive's settings: `hive-site.xml`, then those given for Hadoop, then the catalog's own options.

use std::path::Path;
use std::time::Duration;

use reqwest::Url;

use super::thrift::{Kerberos, Protection};
use crate::io::{Settings, resolve};
use crate::spec::{Options, parse_duration};
use crate::{Error, Result};

/// The metastore refuses to change a column's type or position while this is true.
pub(super) const TYPE_CHECK: &str = "hive.metastore.disallow.incompatible.col.type.changes";
const SITE_FILE: &str = "hive-site.xml";
const DEFAULT_PORT: u16 = 9083;

/// The options of a Hive catalog. A final `*` stands for any text.
pub(crate) const OPTIONS: &[&str] = &[
    "uri",
    "hive-conf-dir",
    "hive.*",
    "metastore.client.class",
    "table.type",
    "location-in-properties",
    "sync-all-properties",
];

/// Settings that would change how we must talk, with the one value that we implement.
const FIXED: &[(&str, &str)] = &[
    ("hive.metastore.use.SSL", "false"),
    ("hive.metastore.thrift.compact.protocol.enabled", "false"),
    ("hive.metastore.client.transport.mode", "binary"),
    ("hive.metastore.client.auth.mode", "kerberos"),
    ("hive.metastore.service.discovery.mode", ""),
    ("metastore.catalog.default", "hive"),
    ("metastore.client.class", "org.apache.hadoop.hive.metastore.HiveMetaStoreClient"),
    ("lock.type", "hive"),
];

/// How to reach a metastore.
#[derive(Debug, Clone)]
pub(super) struct Access {
    pub addresses: Vec<(String, u16)>,
    pub framed: bool,
    pub kerberos: Option<Kerberos>,
    /// The owner of new entries, and without Kerberos the user that the metastore acts as.
    pub user: String,
    pub sends_user: bool,
    /// The value of [`TYPE_CHECK`] to ask for.
    pub type_check: Option<String>,
    pub connect_timeout: Duration,
    pub call_timeout: Duration,
}

pub(super) struct HiveSettings(Settings);

impl HiveSettings {
    pub fn load(options: &Options) -> Result<Self> {
        let settings = Settings::load(options)?;
        let given = options.get("hive-conf-dir").map(|dir| resolve(dir, None)).transpose()?;
        let variables = [("HIVE_CONF_DIR", ""), ("SPARK_CONF_DIR", ""), ("SPARK_HOME", "conf")].into_iter();
        let usual = variables.filter_map(|(name, below)| Some(Path::new(&std::env::var_os(name)?).join(below)));
        let found = usual.chain(settings.conf_dir.clone()).map(|dir| dir.join(SITE_FILE)).find(|file| file.is_file());
        Ok(Self(match given.map(|dir| Path::new(&dir).join(SITE_FILE)).or(found) {
            Some(file) => settings.with_site(&file.to_string_lossy())?,
            None => settings,
        }))
    }

    /// A setting that is not blank. Hive 3 gave most a second name, without `hive.`.
    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key).or_else(|| self.0.get(key.strip_prefix("hive.")?))
    }

    pub fn flag(&self, key: &str) -> Result<Option<bool>> {
        self.parsed(key, |value| value.to_ascii_lowercase().parse().ok())
    }

    fn parsed<T>(&self, key: &str, parse: impl Fn(&str) -> Option<T>) -> Result<Option<T>> {
        let invalid = |value| Error::invalid(format!("'{key}' cannot be '{value}'"));
        self.get(key).map(|value| parse(value).ok_or_else(|| invalid(value))).transpose()
    }

    /// A bare number is in seconds, and 0 is no limit.
    pub fn timeout(&self, key: &str, default_seconds: u64) -> Result<Duration> {
        const LONGEST: Duration = Duration::from_secs(86_400);
        let given =
            self.parsed(key, |value| value.parse().ok().map(Duration::from_secs).or_else(|| parse_duration(value)))?;
        let timeout = given.unwrap_or(Duration::from_secs(default_seconds));
        Ok(if timeout.is_zero() { LONGEST } else { timeout.min(LONGEST) })
    }

    /// `None` if no metastore is named.
    pub fn access(&self) -> Result<Option<Access>> {
        let keys = ["uri", "hive.metastore.uris", "metastore.thrift.uris"];
        let Some(uris) = keys.into_iter().find_map(|key| self.get(key)) else { return Ok(None) };
        for (key, implemented) in FIXED {
            if let Some(value) = self.get(key).filter(|value| !value.eq_ignore_ascii_case(implemented)) {
                return Err(Error::unsupported(format!("'{key}' = '{value}' is not supported")));
            }
        }
        let addresses = uris.split(',').map(str::trim).filter(|uri| !uri.is_empty()).map(address);
        let addresses = addresses.collect::<Result<Vec<_>>>()?;
        if addresses.is_empty() {
            return Ok(None);
        }
        let kerberos = self.kerberos()?;
        let principal = kerberos.as_ref().and_then(|kerberos| kerberos.login.as_ref());
        let user = principal.and_then(|(name, _)| name.split(['/', '@']).next()).map(str::to_owned);
        let user = user.or_else(|| std::env::var("HADOOP_USER_NAME").ok()).or_else(|| whoami::username().ok());
        Ok(Some(Access {
            addresses,
            framed: self.flag("hive.metastore.thrift.framed.transport.enabled")?.unwrap_or(false),
            kerberos,
            user: user.unwrap_or_else(|| "paimon".into()),
            sends_user: self.flag("hive.metastore.execute.setugi")?.unwrap_or(true),
            type_check: self.flag(TYPE_CHECK)?.map(|value| value.to_string()),
            connect_timeout: self.timeout("hive.metastore.client.connection.timeout", 3)?,
            call_timeout: self.timeout("hive.metastore.client.socket.timeout", 600)?,
        }))
    }

    fn kerberos(&self) -> Result<Option<Kerberos>> {
        if self.flag("hive.metastore.sasl.enabled")? != Some(true) {
            return Ok(None);
        }
        let service =
            self.get("hive.metastore.client.kerberos.principal").or(self.get("hive.metastore.kerberos.principal"));
        let service = service.ok_or_else(|| Error::invalid("Kerberos needs 'hive.metastore.kerberos.principal'"))?;
        let login = match (self.get("security.kerberos.login.principal"), self.get("security.kerberos.login.keytab")) {
            (Some(principal), Some(keytab)) => Some((principal.to_owned(), keytab.to_owned())),
            (None, None) => None,
            _ => return Err(Error::invalid("'security.kerberos.login.principal' and '.keytab' go together")),
        };
        let protection = |name: &str| match name.trim().to_ascii_lowercase().as_str() {
            "authentication" => Some(Protection::Authentication),
            "integrity" => Some(Protection::Integrity),
            "privacy" => Some(Protection::Privacy),
            _ => None,
        };
        let least = self.parsed("hadoop.rpc.protection", |list| list.split(',').map(protection).min()?)?;
        Ok(Some(Kerberos {
            service: service.to_owned(),
            login,
            least_protection: least.unwrap_or(Protection::Authentication),
        }))
    }
}

fn address(uri: &str) -> Result<(String, u16)> {
    let url = Url::parse(uri).ok().filter(|url| url.scheme() == "thrift" && url.password().is_none());
    let address = url.and_then(|url| {
        Some((url.host_str()?.trim_matches(['[', ']']).to_owned(), url.port().unwrap_or(DEFAULT_PORT)))
    });
    address
        .ok_or_else(|| Error::invalid("a metastore's URI must be like thrift://host:9083, with commas between several"))
}
