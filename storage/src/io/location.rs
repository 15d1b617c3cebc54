//! Locations: `/a/b` on local disk, and `scheme://authority/a/b` anywhere else. As in Hadoop, nothing is escaped.

use crate::{Error, Result};

/// Splits a location into `scheme://authority`, which is empty for local disk, and the path from its first slash.
pub fn split_root(location: &str) -> (&str, &str) {
    match location.split_once("://").filter(|_| !location.starts_with('/')) {
        Some((scheme, rest)) => location.split_at(scheme.len() + 3 + rest.find('/').unwrap_or(rest.len())),
        None => ("", location),
    }
}

/// The form of `location` that [`super::FileIo`] takes: absolute, without `file:`, and with no final slash.
///
/// Without a scheme it is on the file system of `base`, and if relative, under `base`. Without a `base` that is the
/// working directory.
pub fn resolve(location: &str, base: Option<&str>) -> Result<String> {
    let is_scheme = |text: &str| {
        text.starts_with(|c: char| c.is_ascii_alphabetic())
            && text.chars().all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c))
    };
    let uri = location.split_once(':').filter(|(scheme, rest)| is_scheme(scheme) && rest.starts_with('/'));
    let whole = match (uri, base) {
        (Some((scheme, rest)), _) => {
            let scheme = scheme.to_ascii_lowercase();
            let (authority, path) = match rest.strip_prefix("//") {
                Some(rest) => rest.split_at(rest.find('/').unwrap_or(rest.len())),
                None => ("", rest),
            };
            match (scheme.as_str(), base.map(|base| split_root(base).0)) {
                ("file", _) if authority.is_empty() || authority == "localhost" => path.to_owned(),
                ("file", _) => return resolve(&format!("{authority}{path}"), None),
                _ if authority.split_once('@').is_some_and(|(user, _)| user.contains(':'))
                    || authority.split_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_err())
                        && !authority.starts_with('[') =>
                {
                    return Err(Error::invalid(format!(
                        "a {scheme}:// location has a password or a bad port; credentials belong in catalog options"
                    )));
                }
                (_, Some(root)) if authority.is_empty() && root.starts_with(&format!("{scheme}://")) => {
                    format!("{root}{path}")
                }
                _ => format!("{scheme}://{authority}{path}"),
            }
        }
        (None, _) if location.starts_with("file:") => return resolve(&location["file:".len()..], None),
        (None, Some(base)) if location.starts_with('/') => format!("{}{location}", split_root(base).0),
        (None, Some(base)) => format!("{base}/{location}"),
        (None, None) => {
            let unusable = |cause: &dyn std::fmt::Display| Error::invalid(format!("cannot use '{location}': {cause}"));
            let path = std::path::absolute(location).map_err(|error| unusable(&error))?;
            path.into_os_string().into_string().map_err(|_| unusable(&"its path is not UTF-8"))?
        }
    };
    let (root, path) = split_root(&whole);
    let mut parts = Vec::new();
    for part in path.split('/') {
        match part {
            "" | "." => {}
            // On local disk a link may come before it.
            ".." if !root.is_empty() => drop(parts.pop()),
            part => parts.push(part),
        }
    }
    Ok(if parts.is_empty() && !root.is_empty() { root.to_owned() } else { format!("{root}/{}", parts.join("/")) })
}

/// A resolved location as Hadoop spells it, for other engines to read.
pub fn to_uri(location: &str) -> String {
    if location.starts_with('/') { format!("file:{location}") } else { location.to_owned() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn locations_resolve_as_in_hadoop() {
        let base = Some("hdfs://nn:8020/wh");
        for (given, expected) in [
            ("t", "hdfs://nn:8020/wh/t"),
            ("/x//t/", "hdfs://nn:8020/x/t"),
            ("hdfs:///x", "hdfs://nn:8020/x"),
            ("hdfs:/x/../y", "hdfs://nn:8020/y"),
            ("S3A://bucket/", "s3a://bucket"),
            ("abfss://files@account.dfs.core.windows.net/a", "abfss://files@account.dfs.core.windows.net/a"),
            ("file:/x/dt=a%2Fb", "/x/dt=a%2Fb"),
            ("file:///x", "/x"),
        ] {
            assert_eq!(resolve(given, base).unwrap(), expected);
        }
        assert_eq!(resolve("/x/s3://y", None).unwrap(), "/x/s3:/y");
    }

    #[test]
    fn a_password_in_a_location_is_refused_and_not_repeated() {
        for location in ["s3://key:hunter2@bucket/x", "s3://key:hunter2/more@bucket/x"] {
            assert!(!resolve(location, None).unwrap_err().to_string().contains("hunter2"));
        }
    }
}
