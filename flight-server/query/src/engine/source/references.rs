//! The places where a query names a table, each with the hints that apply to it.

use std::ops::ControlFlow;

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
    let mut finder = Finder { hints, used: vec![false; hints.len()], selects: Vec::new(), references: Vec::new() };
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
    references: Vec<Reference>,
}

impl Visitor for Finder<'_> {
    type Break = ();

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
