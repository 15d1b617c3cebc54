//! One SELECT, up to its WINDOW clause.

use datafusion::sql::sqlparser::ast::helpers::attached_token::AttachedToken;
use datafusion::sql::sqlparser::keywords::Keyword as K;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::Token;

use super::{Parse, after_parentheses, ahead, from, list, names, opens_query, optional_name, refuse};
use crate::sql::ast::{self, Expr, GroupByWithModifier, SelectItem};
use crate::sql::ddl::tokens::Tokens;
use crate::sql::tokens::keyword;

/// `SELECT *` without a FROM clause.
fn empty() -> Box<ast::Select> {
    Box::new(ast::Select {
        select_token: AttachedToken::empty(),
        optimizer_hints: Vec::new(),
        distinct: None,
        select_modifiers: None,
        top: None,
        top_before_distinct: false,
        projection: vec![SelectItem::Wildcard(Default::default())],
        exclude: None,
        into: None,
        from: Vec::new(),
        lateral_views: Vec::new(),
        prewhere: None,
        selection: None,
        connect_by: Vec::new(),
        group_by: ast::GroupByExpr::Expressions(Vec::new(), Vec::new()),
        cluster_by: Vec::new(),
        distribute_by: Vec::new(),
        sort_by: Vec::new(),
        having: None,
        named_window: Vec::new(),
        qualify: None,
        window_before_qualify: false,
        value_table_mode: None,
        flavor: ast::SelectFlavor::Standard,
    })
}

pub(super) fn all_of(relation: ast::TableFactor) -> Box<ast::Select> {
    let mut select = empty();
    select.from = vec![ast::TableWithJoins { relation, joins: Vec::new() }];
    select
}

/// FROM may also come before SELECT, as in Hive.
pub(super) fn select(parser: &mut Parser) -> Parse<Box<ast::Select>> {
    let mut select = empty();
    from_clause(parser, &mut select)?;
    refuse(parser, "INSERT", "FROM before INSERT")?;
    select.select_token = parser.expect_keyword(K::SELECT)?.into();
    if matches!(ahead(parser, 1), Token::Number(..)) {
        refuse(parser, "TOP", "TOP")?;
    }
    refuse(parser, "DISTINCT ON", "DISTINCT ON")?;
    if parser.eat("DISTINCT") {
        select.distinct = Some(ast::Distinct::Distinct);
    } else if !matches!(ahead(parser, 1), Token::Comma | Token::Period) && !parser.at("ALL FROM") {
        parser.eat("ALL");
    }
    select.projection = parser.parse_comma_separated(item)?;
    refuse(parser, "INTO", "SELECT INTO")?;
    refuse(parser, "USING", "SELECT TRANSFORM")?;
    from_clause(parser, &mut select)?;
    select.selection = parser.eat("WHERE").then(|| parser.parse_expr()).transpose()?;
    if parser.eat("GROUP BY") {
        select.group_by = group_by(parser)?;
    }
    select.having = parser.eat("HAVING").then(|| parser.parse_expr()).transpose()?;
    select.named_window = windows(parser)?;
    refuse(parser, "QUALIFY", "QUALIFY")?;
    Ok(select)
}

fn from_clause(parser: &mut Parser, select: &mut ast::Select) -> Parse<()> {
    if select.from.is_empty() && parser.eat("FROM") {
        select.from.push(from::relations(parser)?);
    }
    while parser.eat("LATERAL VIEW") {
        select.lateral_views.push(lateral_view(parser)?);
    }
    Ok(())
}

/// `[OUTER] generator(arguments) [name] [[AS] column, ...]`
fn lateral_view(parser: &mut Parser) -> Parse<ast::LateralView> {
    let outer = parser.eat("OUTER");
    let function = parser.parse_object_name(false)?;
    let lateral_view = parser.parse_function(function)?;
    let name = if parser.at("AS") { None } else { optional_name(parser)? };
    let mut columns = Vec::from_iter(optional_name(parser)?);
    while !columns.is_empty() && parser.consume_token(&Token::Comma) {
        columns.push(parser.parse_identifier()?);
    }
    Ok(ast::LateralView {
        lateral_view,
        lateral_view_name: Vec::from_iter(name).into(),
        lateral_col_alias: columns,
        outer,
    })
}

pub(super) fn windows(parser: &mut Parser) -> Parse<Vec<ast::NamedWindowDefinition>> {
    if !parser.eat("WINDOW") {
        return Ok(Vec::new());
    }
    parser.parse_comma_separated(|parser| {
        let name = parser.parse_identifier()?;
        parser.expect_keyword_is(K::AS)?;
        let window = match parser.consume_token(&Token::LParen) {
            true => ast::NamedWindowExpr::WindowSpec(parser.parse_window_spec()?),
            false => ast::NamedWindowExpr::NamedWindow(parser.parse_identifier()?),
        };
        Ok(ast::NamedWindowDefinition(name, window))
    })
}

fn item(parser: &mut Parser) -> Parse<SelectItem> {
    let expr = match parser.parse_wildcard_expr()? {
        Expr::Wildcard(_) => return Ok(SelectItem::Wildcard(Default::default())),
        Expr::QualifiedWildcard(name, _) => {
            let name = ast::SelectItemQualifiedWildcardKind::ObjectName(name);
            return Ok(SelectItem::QualifiedWildcard(name, Default::default()));
        }
        expr => expr,
    };
    if *ahead(parser, 1) == Token::LParen && parser.eat("AS") {
        return Ok(SelectItem::ExprWithAliases { expr, aliases: names(parser)? });
    }
    // A word that could start a clause is an alias if the item ends right after it.
    let ends_after_word = matches!(ahead(parser, 0), Token::Word(word) if !matches!(word.keyword, K::AS | K::FROM))
        && (*ahead(parser, 1) == Token::Comma || keyword(ahead(parser, 1)) == K::FROM);
    Ok(match if ends_after_word { Some(parser.parse_identifier()?) } else { optional_name(parser)? } {
        Some(alias) => SelectItem::ExprWithAlias { expr, alias },
        None => SelectItem::UnnamedExpr(expr),
    })
}

fn group_by(parser: &mut Parser) -> Parse<ast::GroupByExpr> {
    let keys =
        parser.parse_comma_separated(|parser| analytics(parser, true)?.map_or_else(|| parser.parse_expr(), Ok))?;
    let modifier = if parser.eat("WITH ROLLUP") {
        Some(GroupByWithModifier::Rollup)
    } else if parser.eat("WITH CUBE") {
        Some(GroupByWithModifier::Cube)
    } else if parser.at("GROUPING SETS") {
        analytics(parser, true)?.map(GroupByWithModifier::GroupingSets)
    } else {
        None
    };
    Ok(ast::GroupByExpr::Expressions(keys, Vec::from_iter(modifier)))
}

/// ROLLUP, CUBE or GROUPING SETS, if one comes next. Only the last can hold more of them, each as a set of one.
fn analytics(parser: &mut Parser, allowed: bool) -> Parse<Option<Expr>> {
    let is_call = allowed && *ahead(parser, 1) == Token::LParen;
    Ok(if is_call && parser.eat("ROLLUP") {
        Some(Expr::Rollup(list(parser, |parser| grouping_set(parser, false))?))
    } else if is_call && parser.eat("CUBE") {
        Some(Expr::Cube(list(parser, |parser| grouping_set(parser, false))?))
    } else if allowed && parser.eat("GROUPING SETS") {
        Some(Expr::GroupingSets(list(parser, |parser| grouping_set(parser, true))?))
    } else {
        None
    })
}

fn grouping_set(parser: &mut Parser, nests: bool) -> Parse<Vec<Expr>> {
    if let Some(nested) = analytics(parser, nests)? {
        return Ok(vec![nested]);
    }
    if parser.consume_tokens(&[Token::LParen, Token::RParen]) {
        return Ok(Vec::new());
    }
    let is_list = parser.at_token(&Token::LParen)
        && !opens_query(parser, 0)
        && matches!(ahead(parser, after_parentheses(parser, 0)), Token::Comma | Token::RParen);
    if is_list { list(parser, Parser::parse_expr) } else { Ok(vec![parser.parse_expr()?]) }
}
