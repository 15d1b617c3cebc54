//! ALTER DATABASE and ALTER TABLE.

use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::Token;
use paimon_storage::spec::{ColumnChange, Position, SchemaChange};

use super::create::column_definition;
use super::tokens::{Tokens, comment, parse_partition_spec, properties, property_key};
use super::{Ddl, Name, parse_type};
use crate::error::{Error, Result};

const REFUSED_ACTIONS: &[&str] = &[
    "ADD PARTITION",
    "ADD IF NOT EXISTS PARTITION",
    "ADD CONSTRAINT",
    "ADD PRIMARY KEY",
    "REPLACE COLUMNS",
    "RECOVER PARTITIONS",
    "SET LOCATION",
    "SET SERDE",
    "SET SERDEPROPERTIES",
    "SET FILEFORMAT",
    "PARTITION",
];

pub(super) fn database(parser: &mut Parser) -> Result<Ddl> {
    let name = parser.dotted_name()?;
    if parser.eat_any(&["SET DBPROPERTIES", "SET PROPERTIES"]) {
        Ok(Ddl::AlterDatabase { name, set: properties(parser)?, unset: Vec::new() })
    } else if parser.eat_any(&["UNSET DBPROPERTIES", "UNSET PROPERTIES"]) {
        parser.eat("IF EXISTS");
        Ok(Ddl::AlterDatabase { name, set: Vec::new(), unset: parser.parenthesised(property_key)? })
    } else {
        parser.unexpected("SET DBPROPERTIES or UNSET DBPROPERTIES")
    }
}

pub(super) fn table(parser: &mut Parser) -> Result<Ddl> {
    let name = parser.dotted_name()?;
    if let Some(action) = REFUSED_ACTIONS.iter().find(|words| parser.at(words)) {
        return Err(Error::unsupported(format!("ALTER TABLE {action}")));
    }
    if let Some(change) = super::tag::parse(parser)? {
        return Ok(Ddl::AlterTag { name, change });
    }
    let changes = if parser.eat("RENAME TO") {
        return Ok(Ddl::RenameTable { name, to: parser.dotted_name()? });
    } else if parser.at("DROP PARTITION") || parser.at("DROP IF EXISTS PARTITION") {
        return drop_partitions(parser, name);
    } else if parser.eat("SET TBLPROPERTIES") {
        properties(parser)?.into_iter().map(|(key, value)| SchemaChange::SetOption { key, value }).collect()
    } else if parser.eat("UNSET TBLPROPERTIES") {
        let if_exists = parser.eat("IF EXISTS");
        parser.parenthesised(|parser| Ok(SchemaChange::RemoveOption { key: property_key(parser)?, if_exists }))?
    } else if parser.eat_any(&["ADD COLUMNS", "ADD COLUMN"]) {
        column_list(parser, add_column)?
    } else if parser.eat_any(&["DROP COLUMNS", "DROP COLUMN"]) {
        let if_exists = parser.eat("IF EXISTS");
        column_list(parser, |parser| Ok(SchemaChange::Column(parser.dotted_name()?, ColumnChange::Drop { if_exists })))?
    } else if parser.eat("RENAME COLUMN") {
        let path = parser.dotted_name()?;
        parser.require("TO")?;
        vec![SchemaChange::Column(path, ColumnChange::Rename(parser.name()?))]
    } else if parser.eat_any(&["ALTER COLUMN", "CHANGE COLUMN", "ALTER", "CHANGE"]) {
        return alter_column(parser, name);
    } else {
        return parser
            .unexpected("ADD COLUMN, ALTER COLUMN, DROP COLUMN, DROP PARTITION, RENAME, SET or UNSET TBLPROPERTIES");
    };
    Ok(Ddl::AlterTable { name, changes })
}

fn drop_partitions(parser: &mut Parser, name: Name) -> Result<Ddl> {
    parser.require("DROP")?;
    let if_exists = parser.eat("IF EXISTS");
    let partitions = parser.comma_list(|parser| {
        parser.require("PARTITION")?;
        parse_partition_spec(parser)
    })?;
    Ok(Ddl::DropPartitions { name, if_exists, partitions })
}

/// A list whose parentheses are optional.
fn column_list<'a>(
    parser: &mut Parser<'a>,
    item: impl FnMut(&mut Parser<'a>) -> Result<SchemaChange>,
) -> Result<Vec<SchemaChange>> {
    if parser.at_token(&Token::LParen) { parser.parenthesised(item) } else { parser.comma_list(item) }
}

fn add_column(parser: &mut Parser) -> Result<SchemaChange> {
    let path = parser.dotted_name()?;
    let mut column = column_definition(parser, path.join("."))?;
    if column.default.is_some() {
        return Err(Error::invalid(format!(
            "Column `{}` cannot be added with a DEFAULT, which the existing rows would not have. \
             Add it, then use ALTER COLUMN ... SET DEFAULT for new rows",
            column.name
        )));
    }
    let position = position(parser)?;
    if column.comment.is_none() {
        column.comment = comment(parser)?;
    }
    Ok(SchemaChange::Column(path, ColumnChange::Add { data_type: column.data_type, comment: column.comment, position }))
}

fn position(parser: &mut Parser) -> Result<Option<Position>> {
    if parser.eat("FIRST") {
        return Ok(Some(Position::First));
    }
    parser.eat("AFTER").then(|| parser.name().map(Position::After)).transpose()
}

fn alter_column(parser: &mut Parser, name: Name) -> Result<Ddl> {
    let path = parser.dotted_name()?;
    if parser.at("SET DEFAULT") || parser.at("DROP DEFAULT") {
        let [column] =
            <[String; 1]>::try_from(path).map_err(|_| Error::invalid("A nested field cannot have a DEFAULT"))?;
        let default = (!parser.eat("DROP DEFAULT") && parser.eat("SET DEFAULT")).then(|| parser.parse_expr());
        return Ok(Ddl::SetDefault { name, column, default: default.transpose()?.map(Box::new) });
    }
    let mut changes = Vec::new();
    // Hive's form repeats the column's name before its type.
    let repeats_name = |parser: &Parser| {
        matches!((&parser.peek_token_ref().token, path.last()), (Token::Word(word), Some(last)) if word.value.eq_ignore_ascii_case(last))
            && matches!(parser.peek_nth_token_ref(1).token, Token::Word(_))
            && !["AFTER", "SET", "DROP"].iter().any(|word| parser.at(word))
    };
    if parser.eat_any(&["TYPE", "SET DATA TYPE"]) || (repeats_name(parser) && parser.name().is_ok()) {
        changes.push(ColumnChange::SetType(parse_type(parser)?));
    }
    if parser.eat("DROP NOT NULL") {
        changes.push(ColumnChange::SetNullable(true));
    } else if parser.eat("SET NOT NULL") {
        changes.push(ColumnChange::SetNullable(false));
    }
    changes.extend(comment(parser)?.map(ColumnChange::SetComment));
    changes.extend(position(parser)?.map(ColumnChange::Move));
    if changes.is_empty() {
        return parser.unexpected("TYPE, COMMENT, FIRST, AFTER, SET or DROP NOT NULL, or SET or DROP DEFAULT");
    }
    Ok(Ddl::AlterTable {
        name,
        changes: changes.into_iter().map(|change| SchemaChange::Column(path.clone(), change)).collect(),
    })
}
