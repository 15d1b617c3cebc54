//! A snapshot file. A tag file is a copy of one, with two more fields.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{Error, Result};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum CommitKind {
    #[default]
    Append,
    Compact,
    Overwrite,
    Analyze,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Snapshot {
    pub version: Option<i32>,
    pub id: i64,
    pub schema_id: i64,
    pub base_manifest_list: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub base_manifest_list_size: Option<i64>,
    pub delta_manifest_list: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub delta_manifest_list_size: Option<i64>,
    pub changelog_manifest_list: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub changelog_manifest_list_size: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub index_manifest: Option<String>,
    pub commit_user: String,
    pub commit_identifier: i64,
    pub commit_kind: CommitKind,
    pub time_millis: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub log_offsets: Option<Map<String, Value>>,
    pub total_record_count: Option<i64>,
    pub delta_record_count: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub changelog_record_count: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub watermark: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub statistics: Option<String>,
    /// The fields of tags and of later releases, as read.
    #[serde(flatten)]
    pub other: Map<String, Value>,
}

impl Snapshot {
    pub const VERSION: i32 = 3;

    pub fn from_json(json: &[u8]) -> Result<Self> {
        let snapshot: Self = serde_json::from_slice(json).map_err(Error::corrupt)?;
        match snapshot.version {
            Some(version) if version > Self::VERSION => {
                Err(Error::unsupported(format!("snapshot version {version} is not supported")))
            }
            _ => Ok(snapshot),
        }
    }

    /// Unlike its id, which is free again after a rollback, this is never another snapshot's.
    pub fn identity(&self) -> &str {
        &self.delta_manifest_list
    }

    pub fn to_json(&self) -> Result<Vec<u8>> {
        serde_json::to_vec_pretty(self).map_err(Error::internal)
    }
}
