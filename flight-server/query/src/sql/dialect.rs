//! Spark's expression grammar, where it differs from sqlparser's.

use std::cell::Cell;

use datafusion::sql::sqlparser::ast::{
    BinaryOperator, CastKind, DataType, DateTimeField, Expr, Ident, Interval, ObjectName, TimezoneInfo, TypedString,
    Value,
};
use datafusion::sql::sqlparser::dialect::{Dialect, Precedence};
use datafusion::sql::sqlparser::keywords::Keyword as K;
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

use super::{Escapes, ddl, lexer, query, tokens};
use crate::{Error, Result};

type Parse<T> = Result<T, ParserError>;

#[derive(Debug)]
pub(super) struct SparkDialect {
    /// Steps left. sqlparser backtracks, which takes exponential time on some nested input.
    fuel: Cell<usize>,
}

/// Runs `parse` on a parser over `tokens`.
pub(super) fn with_parser<T>(tokens: Vec<TokenWithSpan>, parse: impl FnOnce(&mut Parser) -> Result<T>) -> Result<T> {
    let dialect = SparkDialect { fuel: Cell::new(10_000 + tokens.len() * 16) };
    parse(&mut Parser::new(&dialect).with_recursion_limit(tokens::MAX_NESTING * 3).with_tokens_with_locations(tokens))
}

/// The type of a CAST. The tree holds it by its Spark name, so that DDL and casts share one type grammar.
pub(crate) fn cast_type(data_type: &DataType) -> Result<paimon_storage::spec::DataType> {
    with_parser(lexer::tokenize(&data_type.to_string(), Escapes::Backslash)?.tokens, ddl::parse_type)
}

/// The schema of `from_json`: a type, or fields such as `id INT, name STRING`.
pub(crate) fn parse_schema(text: &str) -> Result<arrow::datatypes::DataType> {
    let mut tokens = lexer::tokenize(text, Escapes::Backslash)?.tokens;
    tokens.retain(|token| token.token != Token::EOF);
    if tokens.get(1).is_some_and(|second| second.token != Token::Lt) {
        tokens.splice(0..0, [Token::make_keyword("STRUCT"), Token::Lt].map(TokenWithSpan::wrap));
        tokens.push(TokenWithSpan::wrap(Token::Gt));
    }
    with_parser(tokens, |parser| {
        let schema = ddl::parse_type(parser)?;
        parser.expect_token(&Token::EOF)?;
        Ok(schema.to_arrow())
    })
}

macro_rules! enabled {
    ($($feature:ident),* $(,)?) => {
        $(fn $feature(&self) -> bool {
            true
        })*
    };
}

impl Dialect for SparkDialect {
    // Only sqlparser's tokenizer asks about characters, and it is not used.
    fn is_identifier_start(&self, c: char) -> bool {
        c.is_alphabetic()
    }

    fn is_identifier_part(&self, c: char) -> bool {
        c.is_alphanumeric()
    }

    enabled!(
        supports_bang_not_operator,
        supports_filter_during_aggregation,
        supports_lambda_functions,
        supports_order_by_all,
        supports_struct_literal,
        supports_table_versioning,
        supports_window_function_null_treatment_arg,
        allow_extract_custom,
        allow_extract_single_quotes,
    );

    fn get_next_precedence(&self, parser: &Parser) -> Option<Parse<u8>> {
        // Spark binds || like + and -.
        (parser.peek_token_ref().token == Token::StringConcat).then(|| Ok(self.prec_value(Precedence::PlusMinus)))
    }

    fn parse_prefix(&self, parser: &mut Parser) -> Option<Parse<Expr>> {
        let Some(fuel) = self.fuel.get().checked_sub(1) else { return Some(Err(ParserError::RecursionLimitExceeded)) };
        self.fuel.set(fuel);
        query::operand(parser, |level| self.prec_value(level)).transpose().or_else(|| prefix(parser).transpose())
    }

    fn parse_infix(&self, parser: &mut Parser, left: &Expr, precedence: u8) -> Option<Parse<Expr>> {
        if let Some(test) = query::in_test(parser, left).or_else(|| like_several(parser, left)) {
            return Some(test);
        }
        if parser.parse_keyword(K::DIV) {
            let op = BinaryOperator::MyIntegerDivide;
            let right = parser.parse_subexpr(precedence);
            return Some(right.map(|right| Expr::BinaryOp {
                left: Box::new(left.clone()),
                op,
                right: Box::new(right),
            }));
        }
        // sqlparser lets these swallow a following AND or OR.
        for (words, negated) in
            [(&[K::IS, K::DISTINCT, K::FROM][..], false), (&[K::IS, K::NOT, K::DISTINCT, K::FROM], true)]
        {
            if parser.parse_keywords(words) {
                let build = if negated { Expr::IsNotDistinctFrom } else { Expr::IsDistinctFrom };
                return Some(
                    parser.parse_subexpr(precedence).map(|right| build(Box::new(left.clone()), Box::new(right))),
                );
            }
        }
        parser.consume_token(&Token::DoubleColon).then(|| cast(parser, CastKind::Cast, left.clone()))
    }
}

/// `None` leaves the expression to sqlparser.
fn prefix(parser: &mut Parser) -> Parse<Option<Expr>> {
    let word = match &parser.peek_token_ref().token {
        Token::Number(..) | Token::Placeholder(_) | Token::HexStringLiteral(_) => {
            return Ok(Some(Expr::Value(parser.parse_value()?)));
        }
        Token::SingleQuotedString(_) | Token::DoubleQuotedString(_) => return string(parser).map(Some),
        Token::Word(word) => word,
        _ => return Ok(None),
    };
    let (keyword, is_ltz) =
        (word.keyword, word.quote_style.is_none() && word.value.eq_ignore_ascii_case("timestamp_ltz"));
    let next = &parser.peek_nth_token_ref(1).token;
    let before_string = matches!(next, Token::SingleQuotedString(_) | Token::DoubleQuotedString(_));
    let before_number = matches!(next, Token::Number(..) | Token::Minus | Token::Plus);
    let is_call = *next == Token::LParen;
    let is_field = parser.index() > 0 && parser.token_at(parser.index() - 1).token == Token::Period;
    let literal_type = match keyword {
        K::DATE => Some(DataType::Date),
        K::TIME => Some(DataType::Time(None, TimezoneInfo::None)),
        K::TIMESTAMP_NTZ => Some(DataType::TimestampNtz(None)),
        _ if is_ltz || keyword == K::TIMESTAMP => Some(DataType::Timestamp(None, TimezoneInfo::None)),
        _ => None,
    };
    if let Some(data_type) = literal_type.filter(|_| before_string) {
        parser.advance_token();
        return Ok(Some(Expr::TypedString(TypedString {
            data_type,
            value: parser.parse_value()?,
            uses_odbc_syntax: false,
        })));
    }
    Ok(Some(match keyword {
        _ if is_field && !is_call => Expr::Identifier(parser.parse_identifier()?),
        K::CAST | K::TRY_CAST if is_call => {
            parser.advance_token();
            parser.advance_token();
            let value = parser.parse_expr()?;
            parser.expect_keyword_is(K::AS)?;
            let cast = cast(parser, if keyword == K::CAST { CastKind::Cast } else { CastKind::TryCast }, value)?;
            parser.expect_token(&Token::RParen)?;
            cast
        }
        K::INTERVAL if before_string || before_number => interval(parser)?,
        K::TRUE | K::FALSE | K::NULL => Expr::Value(parser.parse_value()?),
        K::CASE | K::NOT => return Ok(None),
        K::STRUCT if is_call => structure(parser)?,
        K::TRIM if is_call && has_keyword_arguments(parser) => trim(parser)?,
        K::EXTRACT | K::OVERLAY | K::POSITION | K::SUBSTR | K::SUBSTRING
            if is_call && has_keyword_arguments(parser) =>
        {
            return Ok(None);
        }
        K::SELECT
        | K::FROM
        | K::WHERE
        | K::AND
        | K::OR
        | K::THEN
        | K::WHEN
        | K::ELSE
        | K::AS
        | K::UNION
        | K::HAVING => {
            return parser.expected_ref("an expression", parser.peek_token_ref());
        }
        _ if is_call => {
            let name = parser.parse_identifier()?;
            parser.parse_function(ObjectName::from(name))?
        }
        _ if parser.peek_nth_token_ref(1).token == Token::Arrow => return Ok(None),
        _ => Expr::Identifier(parser.parse_identifier()?),
    }))
}

/// Whether the call that comes next separates its arguments with FROM or IN, as in `position(a IN b)`.
fn has_keyword_arguments(parser: &Parser) -> bool {
    let mut depth = 0;
    for index in parser.index() + 2.. {
        match (&parser.token_at(index).token, depth) {
            (Token::EOF, _) | (Token::RParen | Token::Comma, 0) => break,
            (Token::LParen, _) => depth += 1,
            (Token::RParen, _) => depth -= 1,
            (Token::Word(word), 0) if word.keyword == K::FROM => return true,
            (Token::Word(word), 0) if word.keyword == K::IN && parser.peek_keyword(K::POSITION) => return true,
            _ => {}
        }
    }
    false
}

/// `struct(a, b AS name, t.*)`
fn structure(parser: &mut Parser) -> Parse<Expr> {
    parser.advance_token();
    parser.advance_token();
    let field = |parser: &mut Parser| {
        let value = parser.parse_wildcard_expr()?;
        if !parser.parse_keyword(K::AS) && !matches!(parser.peek_token_ref().token, Token::Word(_)) {
            return Ok(value);
        }
        Ok(Expr::Named { expr: Box::new(value), name: parser.parse_identifier()? })
    };
    let values = parser.parse_comma_separated0(field, Token::RParen)?;
    parser.expect_token(&Token::RParen)?;
    Ok(Expr::Struct { values, fields: Vec::new() })
}

/// `trim([BOTH | LEADING | TRAILING] [characters] FROM text)`
fn trim(parser: &mut Parser) -> Parse<Expr> {
    parser.advance_token();
    parser.advance_token();
    let has_side = [K::BOTH, K::LEADING, K::TRAILING].into_iter().any(|side| parser.peek_keyword(side));
    let trim_where = has_side.then(|| parser.parse_trim_where()).transpose()?;
    let trim_what = (!parser.peek_keyword(K::FROM)).then(|| parser.parse_expr().map(Box::new)).transpose()?;
    parser.expect_keyword_is(K::FROM)?;
    let expr = Box::new(parser.parse_expr()?);
    parser.expect_token(&Token::RParen)?;
    Ok(Expr::Trim { trim_where, trim_what, expr, trim_characters: None })
}

/// `[NOT] {LIKE | ILIKE} {ANY | SOME | ALL} (patterns)`, as an operator between the value and a tuple.
fn like_several(parser: &mut Parser, left: &Expr) -> Option<Parse<Expr>> {
    let negated = parser.peek_keyword(K::NOT);
    let word = |offset: usize| tokens::keyword(&parser.peek_nth_token_ref(usize::from(negated) + offset).token);
    let (operator @ (K::LIKE | K::ILIKE), quantifier @ (K::ANY | K::SOME | K::ALL)) = (word(0), word(1)) else {
        return None;
    };
    (0..2 + usize::from(negated)).for_each(|_| parser.advance_token());
    let patterns = parser.expect_token(&Token::LParen).and_then(|_| parser.parse_comma_separated(Parser::parse_expr));
    Some(patterns.and_then(|patterns| {
        parser.expect_token(&Token::RParen)?;
        let name =
            format!("{}{}", if negated { "NOT " } else { "" }, if operator == K::LIKE { "LIKE" } else { "ILIKE" });
        let (left, compare_op, right) =
            (Box::new(left.clone()), BinaryOperator::Custom(name), Expr::Tuple(patterns).into());
        Ok(match quantifier {
            K::ALL => Expr::AllOp { left, compare_op, right },
            _ => Expr::AnyOp { left, compare_op, right, is_some: false },
        })
    }))
}

/// Adjacent strings are one.
fn string(parser: &mut Parser) -> Parse<Expr> {
    let mut literal = parser.parse_value()?;
    while let Token::SingleQuotedString(more) | Token::DoubleQuotedString(more) = &parser.peek_token_ref().token {
        if let Value::SingleQuotedString(text) | Value::DoubleQuotedString(text) = &mut literal.value {
            text.push_str(more);
        }
        parser.advance_token();
    }
    Ok(Expr::Value(literal))
}

fn cast(parser: &mut Parser, kind: CastKind, value: Expr) -> Parse<Expr> {
    if parser.parse_keyword(K::INTERVAL) {
        let units = [K::YEAR, K::MONTH, K::DAY, K::HOUR, K::MINUTE, K::SECOND];
        let mut span: Vec<K> = parser.parse_one_of_keywords(&units).into_iter().collect();
        if !span.is_empty() && parser.parse_keyword(K::TO) {
            span.push(parser.expect_one_of_keywords(&units)?);
        }
        let span = span.iter().map(|unit| format!("{unit:?}")).collect();
        let data_type = DataType::Custom(ObjectName::from(Ident::new("INTERVAL")), span);
        return Ok(Expr::Cast { kind, expr: Box::new(value), data_type, array: false, format: None });
    }
    // BI tools that generate PostgreSQL cast to TEXT.
    let text = parser
        .parse_keyword(K::TEXT)
        .then(|| Ok(paimon_storage::spec::DataType::nullable(paimon_storage::spec::TypeKind::STRING)));
    let target = text.unwrap_or_else(|| ddl::parse_type(parser)).map_err(|error: Error| {
        ParserError::ParserError(error.to_string().trim_start_matches("Syntax error: ").to_owned())
    })?;
    let data_type = DataType::Custom(ObjectName::from(Ident::new(ddl::type_definition(&target))), Vec::new());
    Ok(Expr::Cast { kind, expr: Box::new(value), data_type, array: false, format: None })
}

/// Reads `INTERVAL 1 DAY '2' HOURS` or `INTERVAL '1 day 2 hours'` into the second form. `INTERVAL '1 02' DAY TO HOUR`
/// keeps its units as fields.
fn interval(parser: &mut Parser) -> Parse<Expr> {
    const UNITS: [&str; 9] = ["year", "month", "week", "day", "hour", "minute", "second", "millisecond", "microsecond"];
    let unit = |token: &Token| match token {
        Token::Word(word) => {
            UNITS.into_iter().find(|unit| word.value.trim_end_matches(['s', 'S']).eq_ignore_ascii_case(unit))
        }
        _ => None,
    };
    parser.advance_token();
    let mut parts = Vec::new();
    loop {
        let sign = &parser.peek_token_ref().token;
        let (negative, signed) = (*sign == Token::Minus, matches!(sign, Token::Minus | Token::Plus));
        let (Token::Number(amount, _) | Token::SingleQuotedString(amount) | Token::DoubleQuotedString(amount)) =
            &parser.peek_nth_token_ref(signed.into()).token
        else {
            break;
        };
        let Some(unit) = unit(&parser.peek_nth_token_ref(usize::from(signed) + 1).token) else { break };
        parts.push(format!("{}{amount} {unit}", if negative { "-" } else { "" }).replace("--", "").replace("-+", "-"));
        (0..2 + usize::from(signed)).for_each(|_| parser.advance_token());
    }
    let mut fields = [None, None];
    if let [only] = parts.as_mut_slice()
        && let Some((amount, first)) = only.rsplit_once(' ')
        && parser.parse_keyword(K::TO)
    {
        fields = [Ident::new(first), parser.parse_identifier()?].map(|unit| Some(DateTimeField::Custom(unit)));
        *only = amount.to_owned();
    }
    let [leading_field, last_field] = fields;
    let text = if parts.is_empty() { parser.parse_literal_string()? } else { parts.join(" ") };
    Ok(Expr::Interval(Interval {
        value: Box::new(Expr::value(Value::SingleQuotedString(text))),
        leading_field,
        leading_precision: None,
        last_field,
        fractional_seconds_precision: None,
    }))
}
