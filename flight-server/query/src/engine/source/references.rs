//! The places where a query names a table, each with the hints that apply to it.

use std::ops::ControlFlow;

use paimon_storage::names::same_name;

use crate::sql::ast::{self, Visit, Visitor};
use crate::sql::{Hint, Location};
use crate::{Error, Result};

const MAX_REFERENCES: usize = 5_000;

pub(super) struct Reference {
    pub name: ast::ObjectName,
    pub arguments: Option<ast::TableFunctionArgs>,
    pub version: Option<ast::TableVersion>,
    pub options: Vec<(String, String)>,
}

pub(super) fn location(name: &ast::ObjectName) -> Location {
    name.0.last().and_then(ast::ObjectNamePart::as_ident).map_or(Location::empty(), |last| last.span.start)
}

/// A hint after a table's name or alias is that table's. One after SELECT is for each table of that FROM clause.
pub(super) fn find(query: &impl Visit, hints: &[Hint]) -> Result<Vec<Reference>> {
    let mut finder = Finder {
        hints,
        used: vec![false; hints.len()],
        selects: Vec::new(),
        withs: Vec::new(),
        references: Vec::new(),
    };
    if query.visit(&mut finder).is_break() {
        return Err(Error::invalid(format!("The statement names more than {MAX_REFERENCES} tables")));
    }
    if finder.used.contains(&false) {
        return Err(Error::invalid(
            "An OPTIONS hint must follow the name of a table that is read, or the SELECT that reads it",
        ));
    }
    Ok(finder.references)
}

struct Finder<'a> {
    hints: &'a [Hint],
    used: Vec<bool>,
    selects: Vec<Location>,
    /// One for each query that is being visited.
    withs: Vec<With>,
    references: Vec<Reference>,
}

struct With {
    names: Vec<String>,
    /// How many of them have been visited, and so hide a table.
    defined: usize,
}

impl Finder<'_> {
    /// Looking for a table that is not there costs a remote catalog several requests.
    fn is_cte(&self, name: &ast::ObjectName) -> bool {
        let [ast::ObjectNamePart::Identifier(name)] = &name.0[..] else { return false };
        self.withs.iter().any(|with| with.names.iter().take(with.defined).any(|cte| same_name(cte, &name.value)))
    }
}

impl Visitor for Finder<'_> {
    type Break = ();

    fn pre_visit_query(&mut self, query: &ast::Query) -> ControlFlow<()> {
        let names = query.with.iter().flat_map(|with| &with.cte_tables).map(|cte| cte.alias.name.value.clone());
        self.withs.push(With { names: names.collect(), defined: 0 });
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &ast::Query) -> ControlFlow<()> {
        self.withs.pop();
        // The first queries inside a query are those of its CTEs.
        if let Some(outer) = self.withs.last_mut() {
            outer.defined += 1;
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &ast::Select) -> ControlFlow<()> {
        self.selects.push(select.select_token.0.span.start);
        ControlFlow::Continue(())
    }

    fn post_visit_select(&mut self, _: &ast::Select) -> ControlFlow<()> {
        self.selects.pop();
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, factor: &ast::TableFactor) -> ControlFlow<()> {
        if let ast::TableFactor::Table { name, alias, args, version, .. } = factor {
            let places =
                [self.selects.last().copied(), Some(location(name)), alias.as_ref().map(|alias| alias.name.span.start)];
            let mut options = Vec::new();
            for (hint, used) in
                self.hints.iter().zip(&mut self.used).filter(|(hint, _)| places.contains(&Some(hint.after)))
            {
                options.extend(hint.options.iter().cloned());
                *used = true;
            }
            if options.is_empty() && args.is_none() && version.is_none() && self.is_cte(name) {
                return ControlFlow::Continue(());
            }
            self.references.push(Reference {
                name: name.clone(),
                arguments: args.clone(),
                version: version.clone(),
                options,
            });
        }
        if self.references.len() > MAX_REFERENCES { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }
}

pub(crate) fn plain_arguments(arguments: &ast::TableFunctionArgs) -> Result<Vec<&ast::Expr>> {
    let plain = arguments.args.iter().map(|argument| match argument {
        ast::FunctionArg::Unnamed(ast::FunctionArgExpr::Expr(value)) => Ok(value),
        _ => Err(Error::invalid("The arguments of a table function are values, given by position")),
    });
    plain.collect()
}

pub(super) fn has_parameter(expression: &ast::Expr) -> bool {
    let found = ast::visit_expressions(expression, |node| match node {
        ast::Expr::Value(ast::ValueWithSpan { value: ast::Value::Placeholder(_), .. }) => ControlFlow::Break(()),
        _ => ControlFlow::Continue(()),
    });
    found.is_break()
}
