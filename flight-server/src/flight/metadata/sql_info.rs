//! GetSqlInfo: what the server and its SQL can do.
//!
//! JDBC 18.3 fails on a standard key that is missing and on any key that is not standard, so this is exactly the
//! standard set. The union is built here because arrow-flight's names a map's parts in a way that Java cannot read.

use std::sync::Arc;

use arrow::array::{
    ArrayBuilder, ArrayRef, BooleanBuilder, Int32Builder, Int64Builder, ListBuilder, MapBuilder, MapFieldNames,
    RecordBatch, StringBuilder, UInt32Array, UnionArray,
};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef, UnionFields, UnionMode};
use arrow_flight::sql::SqlInfo::{self, *};
use arrow_flight::sql::SqlSupportsConvert::{self, *};
use arrow_flight::sql::{SqlNullOrdering, SqlSupportedCaseSensitivity};

use self::Value::{Bits, Conversions, Flag, Number, Text, Words};
use crate::error::Result;

#[derive(Clone, Copy)]
enum Value {
    Text(&'static str),
    Flag(bool),
    Number(i64),
    Bits(i32),
    /// A list, written with spaces between its items.
    Words(&'static str),
    Conversions,
}

const NO_LIMIT: Value = Number(0);

/// The specification makes this an int32, but ODBC reads it, like null ordering and isolation, as an int64.
const IGNORES_CASE: Value = Number(SqlSupportedCaseSensitivity::SqlCaseSensitivityCaseInsensitive as i64);

/// Those that SQL:2003 does not have.
const KEYWORDS: &str = "ANTI CATALOGS COLUMNS COMMENT DATABASE DATABASES DIV EXPLAIN EXTENDED ILIKE LIMIT NAMESPACE \
    OFFSET OVERWRITE PARTITIONED PARTITIONS RENAME REPLACE RESET RLIKE SEMI SHOW STRING STRUCT TABLES TBLPROPERTIES \
    TIMESTAMP_NTZ TINYINT TRUNCATE UNSET USE VERSION";

const INFO: &[(SqlInfo, Value)] = &[
    (FlightSqlServerName, Text("paimon-flight")),
    (FlightSqlServerVersion, Text(env!("CARGO_PKG_VERSION"))),
    (FlightSqlServerArrowVersion, Text(arrow::ARROW_VERSION)),
    (FlightSqlServerReadOnly, Flag(false)),
    (FlightSqlServerSql, Flag(true)),
    (FlightSqlServerSubstrait, Flag(false)),
    (FlightSqlServerSubstraitMinVersion, Text("")),
    (FlightSqlServerSubstraitMaxVersion, Text("")),
    (FlightSqlServerTransaction, Bits(2)), // With savepoints.
    (FlightSqlServerCancel, Flag(true)),
    (FlightSqlServerBulkIngestion, Flag(true)),
    (FlightSqlServerIngestTransactionsSupported, Flag(true)),
    (FlightSqlServerStatementTimeout, Bits(0)),
    (FlightSqlServerTransactionTimeout, Bits(0)),
    (SqlDdlCatalog, Flag(false)),
    (SqlDdlSchema, Flag(true)),
    (SqlDdlTable, Flag(true)),
    (SqlIdentifierCase, IGNORES_CASE),
    (SqlIdentifierQuoteChar, Text("`")),
    (SqlQuotedIdentifierCase, IGNORES_CASE),
    (SqlAllTablesAreSelectable, Flag(true)),
    (SqlInfo::SqlNullOrdering, Number(SqlNullOrdering::SqlNullsSortedLow as i64)),
    (SqlKeywords, Words(KEYWORDS)),
    (SqlNumericFunctions, Words("ABS CEIL COS EXP FLOOR LN LOG LOG10 PI POWER ROUND SIN SQRT TAN")),
    (
        SqlStringFunctions,
        Words(
            "ASCII CHAR_LENGTH CONCAT LEFT LENGTH LOWER LTRIM OCTET_LENGTH REPEAT REPLACE RIGHT RTRIM SUBSTRING UPPER",
        ),
    ),
    (SqlSystemFunctions, Words("COALESCE IFNULL NULLIF")),
    (
        SqlDatetimeFunctions,
        Words(
            "CURRENT_DATE CURRENT_TIMESTAMP DATE_PART DATE_TRUNC DAYOFMONTH HOUR MINUTE MONTH NOW QUARTER SECOND TO_DATE YEAR",
        ),
    ),
    (SqlSearchStringEscape, Text("\\")),
    (SqlExtraNameCharacters, Text("$")),
    (SqlSupportsColumnAliasing, Flag(true)),
    (SqlNullPlusNullIsNull, Flag(true)),
    (SqlInfo::SqlSupportsConvert, Conversions),
    (SqlSupportsTableCorrelationNames, Flag(true)),
    (SqlSupportsDifferentTableCorrelationNames, Flag(false)),
    (SqlSupportsExpressionsInOrderBy, Flag(true)),
    (SqlSupportsOrderByUnrelated, Flag(true)),
    (SqlSupportedGroupBy, Bits(0b11)), // Columns unrelated to the select list, and beyond it.
    (SqlSupportsLikeEscapeClause, Flag(true)),
    (SqlSupportsNonNullableColumns, Flag(true)),
    (SqlSupportedGrammar, Bits(0b1)),     // ODBC's minimum grammar.
    (SqlAnsi92SupportedLevel, Bits(0b1)), // Entry level.
    (SqlSupportsIntegrityEnhancementFacility, Flag(false)),
    (SqlOuterJoinsSupportLevel, Bits(0b110)), // Limited and full; JDBC reads this as a mask.
    (SqlSchemaTerm, Text("database")),
    (SqlProcedureTerm, Text("procedure")),
    (SqlCatalogTerm, Text("catalog")),
    (SqlCatalogAtStart, Flag(true)),
    (SqlSchemasSupportedActions, Bits(0b1)), // In procedure calls.
    (SqlCatalogsSupportedActions, Bits(0b1)),
    (SqlSupportedPositionedCommands, Bits(0)),
    (SqlSelectForUpdateSupported, Flag(false)),
    (SqlStoredProceduresSupported, Flag(false)),
    (SqlSupportedSubqueries, Bits(0b111)), // In comparisons, EXISTS and IN.
    (SqlCorrelatedSubqueriesSupported, Flag(true)),
    (SqlSupportedUnions, Bits(0b11)), // UNION and UNION ALL.
    (SqlMaxBinaryLiteralLength, NO_LIMIT),
    (SqlMaxCharLiteralLength, NO_LIMIT),
    (SqlMaxColumnNameLength, NO_LIMIT),
    (SqlMaxColumnsInGroupBy, NO_LIMIT),
    (SqlMaxColumnsInIndex, NO_LIMIT),
    (SqlMaxColumnsInOrderBy, NO_LIMIT),
    (SqlMaxColumnsInSelect, NO_LIMIT),
    (SqlMaxColumnsInTable, NO_LIMIT),
    (SqlMaxConnections, NO_LIMIT),
    (SqlMaxCursorNameLength, NO_LIMIT),
    (SqlMaxIndexLength, NO_LIMIT),
    (SqlDbSchemaNameLength, NO_LIMIT),
    (SqlMaxProcedureNameLength, NO_LIMIT),
    (SqlMaxCatalogNameLength, NO_LIMIT),
    (SqlMaxRowSize, NO_LIMIT),
    (SqlMaxRowSizeIncludesBlobs, Flag(true)),
    (SqlMaxStatementLength, NO_LIMIT),
    (SqlMaxStatements, NO_LIMIT),
    (SqlMaxTableNameLength, NO_LIMIT),
    (SqlMaxTablesInSelect, NO_LIMIT),
    (SqlMaxUsernameLength, NO_LIMIT),
    (SqlDefaultTransactionIsolation, Number(2)), // Read committed.
    (SqlTransactionsSupported, Flag(true)),
    (SqlSupportedTransactionsIsolationLevels, Bits(0b1100)), // Read committed and repeatable read.
    (SqlDataDefinitionCausesTransactionCommit, Flag(true)),
    (SqlDataDefinitionsInTransactionsIgnored, Flag(false)),
    (SqlSupportedResultSetTypes, Bits(0b10)), // Forward only.
    (SqlSupportedConcurrenciesForResultSetUnspecified, Bits(0)),
    (SqlSupportedConcurrenciesForResultSetForwardOnly, Bits(0b10)), // Read only.
    (SqlSupportedConcurrenciesForResultSetScrollSensitive, Bits(0)),
    (SqlSupportedConcurrenciesForResultSetScrollInsensitive, Bits(0)),
    (SqlBatchUpdatesSupported, Flag(true)),
    (SqlSavepointsSupported, Flag(true)),
    (SqlNamedParametersSupported, Flag(false)), // This is about callable statements, not `:name`.
    (SqlLocatorsUpdateCopy, Flag(false)),
    (SqlStoredFunctionsUsingCallSyntaxSupported, Flag(false)),
];

/// Within each family, every type can be cast to every other.
const CAST_FAMILIES: [&[SqlSupportsConvert]; 4] = [
    &[
        SqlConvertBit,
        SqlConvertTinyint,
        SqlConvertSmallint,
        SqlConvertInteger,
        SqlConvertBigint,
        SqlConvertReal,
        SqlConvertFloat,
        SqlConvertDecimal,
        SqlConvertNumeric,
    ],
    &[SqlConvertDate, SqlConvertTimestamp],
    &[SqlConvertTime],
    &[SqlConvertBinary, SqlConvertVarbinary],
];

/// These can be cast to and from every family.
const TEXT_TYPES: [SqlSupportsConvert; 2] = [SqlConvertChar, SqlConvertVarchar];

fn value_fields() -> UnionFields {
    let key = Field::new("key", DataType::Int32, false);
    let value = Field::new("value", DataType::new_list(DataType::Int32, true), true);
    UnionFields::from_fields([
        Field::new("string_value", DataType::Utf8, true),
        Field::new("bool_value", DataType::Boolean, true),
        Field::new("bigint_value", DataType::Int64, true),
        Field::new("int32_bitmask", DataType::Int32, true),
        Field::new("string_list", DataType::new_list(DataType::Utf8, true), true),
        Field::new_map("int32_to_int32_list_map", "entries", key, value, false, true),
    ])
}

pub fn schema() -> SchemaRef {
    Arc::new(Schema::new(vec![
        Field::new("info_name", DataType::UInt32, false),
        Field::new("value", DataType::Union(value_fields(), UnionMode::Dense), false),
    ]))
}

/// The values of `keys`, or all of them when `keys` is empty.
pub fn batch(keys: &[u32], session: &paimon_query::Session) -> Result<RecordBatch> {
    let read_only = session.is_read_only();
    let timeout_millis =
        session.transaction_timeout().map_or(0, |time| time.as_millis().try_into().unwrap_or(i32::MAX));
    let (mut texts, mut flags) = (StringBuilder::new(), BooleanBuilder::new());
    let (mut numbers, mut masks) = (Int64Builder::new(), Int32Builder::new());
    let mut lists = ListBuilder::new(StringBuilder::new());
    let parts = MapFieldNames { entry: "entries".to_owned(), key: "key".to_owned(), value: "value".to_owned() };
    let mut maps = MapBuilder::new(Some(parts), Int32Builder::new(), ListBuilder::new(Int32Builder::new()));
    let (mut names, mut type_ids, mut offsets) = (Vec::new(), Vec::new(), Vec::new());

    for &(key, value) in INFO.iter().filter(|(key, _)| keys.is_empty() || keys.contains(&(*key as u32))) {
        let (type_id, count) = match value {
            Text(text) => {
                texts.append_value(text);
                (0, texts.len())
            }
            Flag(flag) => {
                flags.append_value(if key == FlightSqlServerReadOnly { read_only } else { flag });
                (1, flags.len())
            }
            Number(number) => {
                numbers.append_value(number);
                (2, numbers.len())
            }
            Bits(mask) => {
                masks.append_value(if key == FlightSqlServerTransactionTimeout { timeout_millis } else { mask });
                (3, masks.len())
            }
            Words(words) => {
                lists.append_value(words.split_whitespace().map(Some));
                (4, lists.len())
            }
            Conversions => {
                for (from, targets) in conversions() {
                    maps.keys().append_value(from as i32);
                    maps.values().append_value(targets.into_iter().map(|to| Some(to as i32)));
                }
                maps.append(true)?;
                (5, maps.len())
            }
        };
        names.push(key as u32);
        type_ids.push(type_id);
        offsets.push(count as i32 - 1);
    }

    let children: [&mut dyn ArrayBuilder; 6] =
        [&mut texts, &mut flags, &mut numbers, &mut masks, &mut lists, &mut maps];
    let children = children.map(|builder| builder.finish()).to_vec();
    let values = UnionArray::try_new(value_fields(), type_ids.into(), Some(offsets.into()), children)?;
    Ok(RecordBatch::try_new(schema(), vec![Arc::new(UInt32Array::from(names)) as ArrayRef, Arc::new(values)])?)
}

fn conversions() -> impl Iterator<Item = (SqlSupportsConvert, Vec<SqlSupportsConvert>)> {
    let with_text = |types: &[SqlSupportsConvert]| [types, &TEXT_TYPES].concat();
    let within_families =
        CAST_FAMILIES.into_iter().flat_map(move |family| family.iter().map(move |from| (*from, with_text(family))));
    within_families.chain(TEXT_TYPES.map(|from| (from, with_text(&CAST_FAMILIES.concat()))))
}
