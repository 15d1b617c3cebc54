//! TOML, as the settings file and the users file hold it.

use toml::Table;

use crate::Fatal;

/// The error names the line but does not quote it, since it may hold a secret.
pub fn parse_toml(text: &str) -> Result<Table, Fatal> {
    text.parse().map_err(|error: toml::de::Error| {
        let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
        format!("line {}: {}", before.matches('\n').count() + 1, error.message()).into()
    })
}
