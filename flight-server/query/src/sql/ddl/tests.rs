use datafusion::sql::sqlparser::dialect::SparkSqlDialect;
use datafusion::sql::sqlparser::parser::Parser;
use paimon_storage::spec::{DataField, DataType, TypeKind};
use rand::prelude::*;

use super::tokens::Tokens;
use super::*;
use crate::ErrorKind;

fn parser(sql: &str) -> Result<Parser<'static>> {
    Ok(Parser::new(&SparkSqlDialect {}).try_with_sql(sql)?)
}

fn random_type(random: &mut StdRng, depth: usize) -> DataType {
    let inner = |random: &mut StdRng| Box::new(random_type(random, depth + 1));
    let (digits, length) = (random.random_range(0..=9), *[1, 20, TypeKind::MAX_LENGTH].choose(random).unwrap());
    let kind = match random.random_range(0..if depth < 5 { 16 } else { 9 }) {
        0 => [TypeKind::Boolean, TypeKind::TinyInt, TypeKind::BigInt, TypeKind::Double, TypeKind::Date]
            .choose(random)
            .unwrap()
            .clone(),
        1 => TypeKind::Decimal { precision: random.random_range(9..=38), scale: digits },
        2 => TypeKind::Char(length),
        3 => TypeKind::VarChar(length),
        4 => TypeKind::Binary(length),
        5 => TypeKind::VarBinary(length),
        6 => TypeKind::Time(digits),
        7 => TypeKind::Timestamp(digits),
        8 => TypeKind::TimestampLtz(digits),
        9 | 10 => TypeKind::Array(inner(random)),
        11 => TypeKind::Multiset(inner(random)),
        12 | 13 => TypeKind::Map(DataType::required(inner(random).kind).into(), inner(random)),
        _ => {
            let field = |random: &mut StdRng| {
                let name = *["a", "not", "comment", "two words", "a`b", "1st", "名", "x>>y"].choose(random).unwrap();
                let description = random.random_bool(0.3).then(|| "a > b, c".to_owned());
                DataField { description, ..DataField::new(0, name, *inner(random)) }
            };
            TypeKind::Row((0..random.random_range(1..4)).map(|_| field(random)).collect())
        }
    };
    DataType { kind, nullable: depth == 0 || random.random_bool(0.7) }
}

#[test]
fn every_type_parses_back_from_its_definition() {
    let mut random = StdRng::seed_from_u64(1);
    for _ in 0..3_000 {
        let data_type = random_type(&mut random, 0);
        let sql = type_definition(&data_type);
        let mut parser = parser(&sql).unwrap();
        assert_eq!(parse_type(&mut parser).unwrap(), data_type, "{sql}");
        assert!(parser.at_end(), "{sql}");
    }
}

#[test]
fn brackets_must_balance_and_nesting_is_bounded() {
    let deep = format!("{}INT{}", "ARRAY<".repeat(100_000), ">".repeat(100_000));
    for sql in
        ["ARRAY<INT>>", "ARRAY<ARRAY<INT>", "MAP<ARRAY<INT>>, INT>", "STRUCT<>", "DECIMAL(5,6)", "CHAR(0)", &deep]
    {
        assert_eq!(parse_type(&mut parser(sql).unwrap()).unwrap_err().kind(), ErrorKind::InvalidArgument);
    }
}

#[test]
fn mangled_statements_parse_or_blame_the_request() {
    let statements = [
        "CREATE OR REPLACE TABLE a . b ( id INT NOT NULL DEFAULT - 1 COMMENT 'x' , m MAP < STRING , ARRAY < DECIMAL ( 4 , 1 ) >> \
         , PRIMARY KEY ( id ) NOT ENFORCED ) USING paimon PARTITIONED BY ( d DATE ) TBLPROPERTIES ( 'k' = - 2 , a . b true )",
        "ALTER TABLE t ADD COLUMNS ( a . b STRUCT < x : TIMESTAMP ( 3 ) WITHOUT TIME ZONE > FIRST , c CHAR ( 2 ) AFTER d )",
        "ALTER TABLE t CHANGE COLUMN a a BIGINT COMMENT 'x' AFTER b",
        "ALTER TABLE t DROP IF EXISTS PARTITION ( a = 1 , b ) , PARTITION ( a = DATE '2024-01-01' )",
        "CREATE DATABASE IF NOT EXISTS d COMMENT 'x' WITH DBPROPERTIES ( 'a' = 'b' )",
        "DESCRIBE TABLE EXTENDED a . b c",
        "SHOW TBLPROPERTIES t ( 'k' )",
        "SHOW COLUMNS IN t FROM d",
    ];
    let words: Vec<&str> = statements.iter().flat_map(|statement| statement.split_whitespace()).collect();
    for statement in statements {
        let mut parser = parser(statement).unwrap();
        assert!(parse(&mut parser).unwrap().is_some() && parser.at_end(), "{statement}");
    }
    let mut random = StdRng::seed_from_u64(2);
    for _ in 0..20_000 {
        let mut tokens: Vec<&str> = statements.choose(&mut random).unwrap().split_whitespace().collect();
        for _ in 0..random.random_range(1..4) {
            let at = random.random_range(0..tokens.len());
            match random.random_range(0..4) {
                0 => tokens.truncate(at + 1),
                1 => tokens.insert(at, words.choose(&mut random).unwrap()),
                2 if tokens.len() > 1 => _ = tokens.remove(at),
                _ => tokens[at] = words.choose(&mut random).unwrap(),
            }
        }
        let sql = tokens.join(" ");
        let mut parser = parser(&sql).unwrap();
        match parse(&mut parser) {
            Ok(Some(_)) => {}
            Ok(None) => assert_eq!(parser.index(), 0, "{sql}"),
            Err(error) => {
                assert!(matches!(error.kind(), ErrorKind::InvalidArgument | ErrorKind::Unimplemented), "{sql}")
            }
        }
    }
}
