//! Hadoop's configuration files, such as `core-site.xml` and `hive-site.xml`.

use std::fmt::Display;

use crate::{Error, Result};

/// The names and values of the properties in the local file `path`.
pub fn read(path: &str) -> Result<Vec<(String, String)>> {
    let unreadable = |error: &dyn Display| Error::invalid(format!("cannot read {path}: {error}"));
    let text = std::fs::read_to_string(path).map_err(|error| unreadable(&error))?;
    let options = roxmltree::ParsingOptions { allow_dtd: true, ..Default::default() };
    let document = roxmltree::Document::parse_with_options(&text, options).map_err(|error| unreadable(&error))?;
    let property = |node: roxmltree::Node| {
        let part = |tag| node.children().find(|child| child.has_tag_name(tag)).and_then(|child| child.text());
        Some((part("name")?.trim().to_owned(), part("value")?.trim().to_owned()))
    };
    Ok(document.descendants().filter(|node| node.has_tag_name("property")).filter_map(property).collect())
}
