//! The fields of the metastore's records that we use, numbered as in `hive_metastore.thrift`.

use std::collections::BTreeMap;

use crate::catalog::hive::thrift::{Field, Record};

pub type Parameters = BTreeMap<String, String>;

macro_rules! record {
    ($record:ident { $($id:literal $name:ident: $type:ty),* $(,)? }) => {
        pub mod $record {
            use super::*;

            $(pub const $name: Field<$type> = Field::new($id);)*
        }
    };
}

record!(database { 1 NAME: String, 2 DESCRIPTION: String, 3 LOCATION: String, 4 PARAMETERS: Parameters, 6 OWNER: String });
record!(table {
    1 NAME: String,
    2 DATABASE: String,
    3 OWNER: String,
    4 CREATE_TIME: i32,
    5 ACCESS_TIME: i32,
    6 RETENTION: i32,
    7 STORAGE: Record,
    8 PARTITION_KEYS: Vec<Record>,
    9 PARAMETERS: Parameters,
    10 ORIGINAL_QUERY: String,
    11 EXPANDED_QUERY: String,
    12 TYPE: String,
    25 ID: i64,
});
record!(storage {
    1 COLUMNS: Vec<Record>,
    2 LOCATION: String,
    3 INPUT_FORMAT: String,
    4 OUTPUT_FORMAT: String,
    5 COMPRESSED: bool,
    6 BUCKETS: i32,
    7 SERDE: Record,
});
record!(serde { 2 LIBRARY: String, 3 PARAMETERS: Parameters });
record!(column { 1 NAME: String, 2 TYPE: String, 3 COMMENT: String });
record!(partition {
    1 VALUES: Vec<String>,
    2 DATABASE: String,
    3 TABLE: String,
    4 CREATE_TIME: i32,
    5 ACCESS_TIME: i32,
    6 STORAGE: Record,
    7 PARAMETERS: Parameters,
});
