//! Spark's statements that define, change and describe databases and tables.

mod alter;
mod create;
mod show;
mod spelling;
mod tag;
pub(super) mod tokens;
mod types;

#[cfg(test)]
mod tests;

use datafusion::sql::sqlparser::ast::Expr;
use datafusion::sql::sqlparser::parser::Parser;
use paimon_storage::catalog::CreateMode;
use paimon_storage::spec::{DataType, SchemaChange};

pub(crate) use self::show::eat_describe_query;
pub(crate) use self::spelling::{default_literal, quote_name, quote_string, type_definition, type_name};
pub(crate) use self::tag::{TagChange, TagMode};
use self::tokens::Tokens;
pub(crate) use self::tokens::parse_partition_spec;
pub(crate) use self::types::parse_type;
use crate::error::{Error, Result};

/// The parts of a dotted name.
pub(crate) type Name = Vec<String>;
pub(crate) type Properties = Vec<(String, String)>;
/// The columns named after `PARTITION`, each with its value if it has one.
pub(crate) type PartitionSpec = Vec<(String, Option<Expr>)>;

#[derive(Debug, Clone)]
pub(crate) enum Ddl {
    CreateDatabase {
        name: Name,
        if_not_exists: bool,
        properties: Properties,
    },
    AlterDatabase {
        name: Name,
        set: Properties,
        unset: Vec<String>,
    },
    DropDatabase {
        name: Name,
        if_exists: bool,
        cascade: bool,
    },
    CreateTable(Box<CreateTable>),
    AlterTable {
        name: Name,
        changes: Vec<SchemaChange>,
    },
    /// `None` drops the default.
    SetDefault {
        name: Name,
        column: String,
        default: Option<Box<Expr>>,
    },
    AlterTag {
        name: Name,
        change: TagChange,
    },
    RenameTable {
        name: Name,
        to: Name,
    },
    DropPartitions {
        name: Name,
        if_exists: bool,
        partitions: Vec<PartitionSpec>,
    },
    DropTable {
        name: Name,
        if_exists: bool,
    },
    RefreshTable {
        name: Name,
    },
    /// `None` is all columns.
    Analyze {
        name: Name,
        columns: Option<Vec<String>>,
    },
    Show(Show),
}

/// The statements that return rows.
#[derive(Debug, Clone)]
pub(crate) enum Show {
    Catalogs {
        pattern: Option<String>,
    },
    CurrentDatabase,
    /// There are none of `user` definition.
    Functions {
        user: bool,
        pattern: Option<String>,
    },
    DescribeFunction {
        name: String,
    },
    Databases {
        catalog: Option<String>,
        pattern: Option<String>,
    },
    /// An empty name is the current database.
    Tables {
        database: Name,
        pattern: Option<String>,
    },
    TablesExtended {
        database: Name,
        pattern: Option<String>,
    },
    Views {
        database: Name,
        pattern: Option<String>,
    },
    Columns {
        table: Name,
    },
    Tags {
        table: Name,
    },
    Partitions {
        table: Name,
        partition: PartitionSpec,
    },
    Properties {
        table: Name,
        key: Option<String>,
    },
    CreateTable {
        table: Name,
    },
    DescribeDatabase {
        name: Name,
        extended: bool,
    },
    DescribeTable {
        table: Name,
        extended: bool,
    },
    DescribeColumn {
        table: Name,
        column: String,
    },
}

#[derive(Debug, Clone, Default)]
pub(crate) struct CreateTable {
    pub name: Name,
    pub mode: CreateMode,
    /// Partition columns that were given with a type come last.
    pub columns: Vec<Column>,
    pub primary_keys: Vec<String>,
    pub partition_keys: Vec<String>,
    pub properties: Properties,
    pub comment: Option<String>,
    /// The table whose definition is copied.
    pub like: Option<Name>,
    /// Whether a query follows, which the caller parses.
    pub as_query: bool,
}

#[derive(Debug, Clone)]
pub(crate) struct Column {
    pub name: String,
    pub data_type: DataType,
    pub comment: Option<String>,
    pub default: Option<Expr>,
}

const DATABASE: &[&str] = &["DATABASE", "SCHEMA", "NAMESPACE"];

/// Parses a statement if it is one of these, and otherwise consumes nothing.
pub(crate) fn parse(parser: &mut Parser) -> Result<Option<Ddl>> {
    let on_database =
        |parser: &mut Parser, verb: &str| DATABASE.iter().any(|noun| parser.eat(&format!("{verb} {noun}")));
    let ddl = if on_database(parser, "CREATE") {
        create::database(parser)?
    } else if on_database(parser, "ALTER") {
        alter::database(parser)?
    } else if on_database(parser, "COMMENT ON") {
        let name = parser.dotted_name()?;
        match comment_text(parser)? {
            Some(text) => Ddl::AlterDatabase { name, set: vec![("comment".into(), text)], unset: Vec::new() },
            None => Ddl::AlterDatabase { name, set: Vec::new(), unset: vec!["comment".into()] },
        }
    } else if on_database(parser, "DROP") {
        let if_exists = parser.eat("IF EXISTS");
        let name = parser.dotted_name()?;
        let cascade = !parser.eat("RESTRICT") && parser.eat("CASCADE");
        Ddl::DropDatabase { name, if_exists, cascade }
    } else if parser.eat("ALTER TABLE") {
        alter::table(parser)?
    } else if parser.eat("COMMENT ON TABLE") {
        Ddl::AlterTable { name: parser.dotted_name()?, changes: vec![SchemaChange::SetComment(comment_text(parser)?)] }
    } else if parser.eat("DROP TABLE") {
        let if_exists = parser.eat("IF EXISTS");
        let name = parser.dotted_name()?;
        // There is no trash to bypass: every DROP purges.
        parser.eat("PURGE");
        Ddl::DropTable { name, if_exists }
    } else if parser.eat("ANALYZE TABLE") {
        analyze(parser)?
    } else if parser.eat("REFRESH TABLE") {
        Ddl::RefreshTable { name: parser.dotted_name()? }
    } else if let Some(table) = create::table(parser)? {
        Ddl::CreateTable(Box::new(table))
    } else {
        return Ok(show::parse(parser)?.map(Ddl::Show));
    };
    Ok(Some(ddl))
}

fn analyze(parser: &mut Parser) -> Result<Ddl> {
    let name = parser.dotted_name()?;
    if parser.at("PARTITION") {
        return Err(Error::invalid("Paimon keeps statistics of whole tables, so ANALYZE takes no PARTITION"));
    }
    parser.require("COMPUTE STATISTICS")?;
    let columns = match () {
        () if parser.at("NOSCAN") => return Err(Error::invalid("ANALYZE must count rows, so it takes no NOSCAN")),
        () if parser.eat("FOR ALL COLUMNS") => None,
        () if parser.eat("FOR COLUMNS") => Some(parser.comma_list(Tokens::name)?),
        () => Some(Vec::new()),
    };
    Ok(Ddl::Analyze { name, columns })
}

fn comment_text(parser: &mut Parser) -> Result<Option<String>> {
    parser.require("IS")?;
    if parser.eat("NULL") { Ok(None) } else { parser.string().map(Some) }
}
