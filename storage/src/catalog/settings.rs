//! The options of a catalog: which exist, and which may be shown.

use crate::names::did_you_mean;
use crate::spec::{Options, check_option};
use crate::{Error, Result};

/// The option that names the database which `USE catalog` starts in.
pub const DEFAULT_DATABASE_OPTION: &str = "defaultDatabase";
const TABLE_DEFAULT: &str = "table-default.";
const HIDDEN: &str = "******";

/// In these lists, a final `*` stands for any text.
const COMMON_OPTIONS: &[&str] = &["warehouse", "metastore", DEFAULT_DATABASE_OPTION, "table-default.*", "lock*"];
/// Java's caches and pools. Ours are never stale, and are sized for the whole process.
const IDLE_OPTIONS: &[&str] = &["cache*", "client-pool-*", "file-io.*"];
const STORE_OPTIONS: &[&str] =
    &["fs.*", "s3.*", "s3a.*", "oss.*", "gs.*", "gcs.*", "azure.*", "dfs.*", "hadoop*", "security.kerberos.login.*"];
/// Any other value may be a secret, whatever its key is called.
const PUBLIC_OPTIONS: &[&str] = &["uri", "prefix", "token.provider", "data-token.enabled"];

fn listed(key: &str, lists: &[&[&str]]) -> bool {
    let matches = |known: &&str| known.strip_suffix('*').map_or(key == *known, |start| key.starts_with(start));
    lists.iter().copied().flatten().any(matches)
}

/// Refuses the options that neither all catalogs nor this kind (`own`) have, and respells the others.
pub(super) fn checked(options: Options, own: &[&str]) -> Result<Options> {
    let lists = [COMMON_OPTIONS, IDLE_OPTIONS, STORE_OPTIONS, own];
    let known = || lists.iter().copied().flatten().copied();
    let mut checked = Options::default();
    for (key, value) in options.0 {
        let key = known().find(|known| known.eq_ignore_ascii_case(&key)).map_or(key, str::to_owned);
        if !listed(&key, &lists) {
            let hint = did_you_mean(&key, known());
            return Err(Error::unsupported(format!("the option '{key}' is not supported.{hint}")));
        }
        if matches!(key.as_str(), "warehouse" | "uri") && has_password(&value) {
            return Err(Error::invalid(format!("'{key}' must not hold a password, since messages quote it")));
        }
        if let Some(option) = key.strip_prefix(TABLE_DEFAULT) {
            check_table_default(option, &value).map_err(|error| error.context(format!("'{key}'")))?;
        }
        checked.0.insert(key, value);
    }
    Ok(checked)
}

fn has_password(uris: &str) -> bool {
    let authorities = uris.split("://").skip(1);
    authorities.filter_map(|rest| rest.rsplit_once('@')).any(|(user, _)| {
        user.split_once(':').is_some_and(|(name, after)| {
            // `host:8020/a@b` is a port and a path.
            !name.contains('/') && after.split_once('/').is_none_or(|(port, _)| port.parse::<u16>().is_err())
        })
    })
}

fn sounds_secret(key: &str) -> bool {
    let key = key.to_lowercase();
    !key.contains("fields.") && ["secret", "password"].iter().any(|word| key.contains(word))
}

/// Whether it says how to reach a store, and so may be a credential.
pub(crate) fn is_store_option(key: &str) -> bool {
    listed(key, &[STORE_OPTIONS]) || sounds_secret(key)
}

fn check_table_default(key: &str, value: &str) -> Result<()> {
    if is_store_option(key) {
        return Err(Error::invalid("every reader sees a table's options, so give this one to the catalog itself"));
    }
    check_option(key, value).map(drop)
}

/// The options with every value hidden that is not known to be harmless.
pub(super) fn public(options: &Options) -> Options {
    let own = options.0.iter().filter(|(key, _)| !key.starts_with("hadoop."));
    let shown = |key: &str| listed(key, &[COMMON_OPTIONS, IDLE_OPTIONS, PUBLIC_OPTIONS]) && !sounds_secret(key);
    Options(own.map(|(key, value)| (key.clone(), if shown(key) { value.clone() } else { HIDDEN.to_owned() })).collect())
}

/// Gives a new table the catalog's `table-default.*` options, where it has none of its own.
pub(super) fn add_table_defaults(catalog: &Options, table: &mut Options) {
    for (key, value) in &catalog.0 {
        if let Some(key) = key.strip_prefix(TABLE_DEFAULT) {
            table.0.entry(key.to_owned()).or_insert_with(|| value.clone());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn passwords_are_told_from_ports_and_containers() {
        for uri in ["s3a://id:se/cret@bucket/w", "http://me:pw@host:80", "thrift://a:1,thrift://me:pw@b:2"] {
            assert!(has_password(uri), "{uri}");
        }
        for uri in ["abfs://box@account.example/w", "hdfs://host:8020/a@b", "/data/a:b@c", "file:///a:b@c"] {
            assert!(!has_password(uri), "{uri}");
        }
    }
}
