//! Spark's type names, and a few more for the Paimon types that Spark cannot spell.

use std::ops::RangeInclusive;

use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::Token;
use paimon_storage::names::did_you_mean;
use paimon_storage::spec::{DataField, DataType, MAX_TYPE_DEPTH, TypeKind};

use super::tokens::{Tokens, comment};
use crate::error::{Error, Result};

const SUGGESTED_TYPES: &str = "BOOLEAN TINYINT SMALLINT INT BIGINT FLOAT DOUBLE DECIMAL STRING VARCHAR CHAR BINARY DATE TIME TIMESTAMP \
     TIMESTAMP_NTZ ARRAY MAP STRUCT";

/// Parses a type, which is nullable. The fields of its structs have no ids yet.
pub(crate) fn parse_type(parser: &mut Parser) -> Result<DataType> {
    let mut types = TypeParser { parser, closed_early: false };
    let kind = types.kind(0)?;
    if types.closed_early {
        return Err(Error::invalid("Syntax error: a type has one `>` too many"));
    }
    Ok(DataType::nullable(kind))
}

struct TypeParser<'a, 'b> {
    parser: &'a mut Parser<'b>,
    /// `>>` is one token, so closing a type can close the one around it too.
    closed_early: bool,
}

impl TypeParser<'_, '_> {
    fn kind(&mut self, depth: usize) -> Result<TypeKind> {
        if depth > MAX_TYPE_DEPTH {
            return Err(Error::invalid(format!("A type cannot be nested more than {MAX_TYPE_DEPTH} deep")));
        }
        let name = match &self.parser.peek_token_ref().token {
            Token::Word(word) => word.value.to_ascii_uppercase(),
            _ => return self.parser.unexpected("a type"),
        };
        self.parser.advance_token();
        Ok(match name.as_str() {
            "BOOLEAN" => TypeKind::Boolean,
            "TINYINT" | "BYTE" => TypeKind::TinyInt,
            "SMALLINT" | "SHORT" => TypeKind::SmallInt,
            "INT" | "INTEGER" => TypeKind::Int,
            "BIGINT" | "LONG" => TypeKind::BigInt,
            "FLOAT" | "REAL" => TypeKind::Float,
            "DOUBLE" => {
                self.parser.eat("PRECISION");
                TypeKind::Double
            }
            "DECIMAL" | "DEC" | "NUMERIC" => self.decimal()?,
            "STRING" => TypeKind::STRING,
            "VARCHAR" => self.length(&name)?.map_or(TypeKind::STRING, TypeKind::VarChar),
            "CHAR" | "CHARACTER" => TypeKind::Char(
                self.length(&name)?.ok_or_else(|| Error::invalid("CHAR needs a length, as in CHAR(10)"))?,
            ),
            "BYTES" => TypeKind::BYTES,
            "BINARY" => self.length(&name)?.map_or(TypeKind::BYTES, TypeKind::Binary),
            "VARBINARY" => self.length(&name)?.map_or(TypeKind::BYTES, TypeKind::VarBinary),
            "DATE" => TypeKind::Date,
            "TIME" => TypeKind::Time(self.precision(&name, 3)?),
            "TIMESTAMP_NTZ" => TypeKind::Timestamp(self.precision(&name, 6)?),
            "TIMESTAMP_LTZ" => TypeKind::TimestampLtz(self.precision(&name, 6)?),
            "TIMESTAMP" => {
                let precision = self.precision(&name, 6)?;
                if self.parser.eat("WITHOUT TIME ZONE") {
                    return Ok(TypeKind::Timestamp(precision));
                }
                self.parser.eat_any(&["WITH LOCAL TIME ZONE", "WITH TIME ZONE"]);
                TypeKind::TimestampLtz(precision)
            }
            "ARRAY" | "MULTISET" | "MAP" | "STRUCT" | "ROW" => self.nested(&name, depth + 1)?,
            "VARIANT" | "BLOB" | "VECTOR" | "GEOMETRY" | "GEOGRAPHY" | "INTERVAL" | "VOID" => {
                return Err(Error::unsupported(format!("The type {name}")));
            }
            _ => {
                let hint = match name.as_str() {
                    "TEXT" => " Did you mean `STRING`?".to_owned(),
                    "DATETIME" => " Did you mean `TIMESTAMP_NTZ`?".to_owned(),
                    _ => did_you_mean(&name, SUGGESTED_TYPES.split_whitespace()),
                };
                return Err(Error::invalid(format!("There is no type `{name}`.{hint}")));
            }
        })
    }

    fn nested(&mut self, name: &str, depth: usize) -> Result<TypeKind> {
        self.parser.expect_token(&Token::Lt)?;
        let kind = match name {
            "ARRAY" => TypeKind::Array(self.inner(depth)?.into()),
            "MULTISET" => TypeKind::Multiset(self.inner(depth)?.into()),
            "MAP" => {
                let key = DataType::required(self.inner(depth)?.kind);
                if !self.comma() {
                    return Err(Error::invalid("MAP needs two types, as in MAP<STRING, INT>"));
                }
                TypeKind::Map(key.into(), self.inner(depth)?.into())
            }
            _ => {
                let mut fields = vec![self.field(depth)?];
                while self.comma() {
                    fields.push(self.field(depth)?);
                }
                TypeKind::Row(fields)
            }
        };
        if !std::mem::take(&mut self.closed_early) {
            self.closed_early = self.parser.consume_token(&Token::ShiftRight);
            if !self.closed_early {
                self.parser.expect_token(&Token::Gt)?;
            }
        }
        Ok(kind)
    }

    fn comma(&mut self) -> bool {
        !self.closed_early && self.parser.consume_token(&Token::Comma)
    }

    fn inner(&mut self, depth: usize) -> Result<DataType> {
        let kind = self.kind(depth)?;
        Ok(DataType { kind, nullable: self.closed_early || !self.parser.eat("NOT NULL") })
    }

    fn field(&mut self, depth: usize) -> Result<DataField> {
        let name = self.parser.name()?;
        let _optional = self.parser.consume_token(&Token::Colon);
        let mut field = DataField::new(0, name, self.inner(depth)?);
        if !self.closed_early {
            field.description = comment(self.parser)?;
        }
        Ok(field)
    }

    fn decimal(&mut self) -> Result<TypeKind> {
        let (mut precision, mut scale) = (10, 0);
        if self.parser.consume_token(&Token::LParen) {
            precision = self.number("The precision of DECIMAL", 1..=38)?;
            if self.parser.consume_token(&Token::Comma) {
                scale = self.number("The scale of this DECIMAL", 0..=precision)?;
            }
            self.parser.expect_token(&Token::RParen)?;
        }
        Ok(TypeKind::Decimal { precision: precision as u8, scale: scale as u8 })
    }

    fn length(&mut self, name: &str) -> Result<Option<u32>> {
        self.argument(&format!("The length of {name}"), 1..=TypeKind::MAX_LENGTH)
    }

    fn precision(&mut self, name: &str, default: u8) -> Result<u8> {
        Ok(self.argument(&format!("The precision of {name}"), 0..=9)?.map_or(default, |digits| digits as u8))
    }

    fn argument(&mut self, what: &str, range: RangeInclusive<u32>) -> Result<Option<u32>> {
        if !self.parser.consume_token(&Token::LParen) {
            return Ok(None);
        }
        let number = self.number(what, range)?;
        self.parser.expect_token(&Token::RParen)?;
        Ok(Some(number))
    }

    fn number(&mut self, what: &str, range: RangeInclusive<u32>) -> Result<u32> {
        let token = self.parser.next_token().token;
        let number = if let Token::Number(digits, false) = &token { digits.parse().ok() } else { None };
        number.filter(|number| range.contains(number)).ok_or_else(|| {
            Error::invalid(format!("{what} must be from {} to {}, not {token}", range.start(), range.end()))
        })
    }
}
