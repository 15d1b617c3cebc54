//! How a worker comes by a statement's functions.
//!
//! They are closures, which cannot be sent. But binding is deterministic, so a worker binds the statement again over
//! empty tables of the same schemas, and a plan names each function by its place in the bound query.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Field, Schema, SchemaRef};
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::datasource::empty::EmptyTable;
use datafusion::logical_expr::{AggregateUDF, Expr, LogicalPlan, ScalarUDF, WindowFunctionDefinition, WindowUDF};
use itertools::Itertools;
use paimon_storage::portable::Blob;
use serde::{Deserialize, Serialize};

use crate::engine::bind::{Binder, Context, Parameters};
use crate::engine::source::{Expansion, Found, Source, Sources, View, ViewColumn};
use crate::engine::zone::Zone;
use crate::sql::{self, Location, Parsed, Text};
use crate::{Error, Result};

/// A batch, or with no rows a schema, in Arrow's stream format.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Ipc(Blob);

impl Ipc {
    pub fn new(batch: &RecordBatch) -> Result<Self> {
        let mut writer = StreamWriter::try_new(Vec::new(), batch.schema_ref())?;
        writer.write(batch)?;
        Ok(Self(Blob(writer.into_inner()?.into())))
    }

    pub fn of_schema(schema: &Schema) -> Result<Self> {
        Ok(Self(Blob(StreamWriter::try_new(Vec::new(), schema)?.into_inner()?.into())))
    }

    pub fn schema(&self) -> Result<SchemaRef> {
        Ok(StreamReader::try_new(&self.0.0[..], None)?.schema())
    }

    pub fn batch(&self) -> Result<RecordBatch> {
        let batch = StreamReader::try_new(&self.0.0[..], None)?.next();
        Ok(batch.ok_or_else(|| Error::internal("A batch arrived without rows"))??)
    }
}

/// All that binding a statement's query depends on.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Statement {
    query: Query,
    /// Each comes after those that it reads.
    views: Vec<PortableView>,
    parameters: Ipc,
    /// The context's catalog, database, user and start.
    session: (String, String, Arc<str>, i64),
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct Query {
    text: Text,
    zone: String,
    /// By line and column.
    names: Vec<((u64, u64), Meaning)>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
enum Meaning {
    Table { name: Arc<[String]>, schema: Ipc, char_lengths: Vec<Option<u32>> },
    View(usize),
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct PortableView {
    name: Vec<String>,
    query: Query,
    /// The name of each column, the query's name for it, and any promised type as a schema of one field.
    columns: Vec<(String, Option<String>, Option<Ipc>)>,
}

#[derive(Default)]
struct Packer {
    views: Vec<PortableView>,
    packed: HashMap<*const Expansion, usize>,
}

impl Statement {
    pub fn new(parsed: &Parsed, context: &Context, sources: &Sources, parameters: &RecordBatch) -> Result<Self> {
        let mut packer = Packer::default();
        Ok(Self {
            query: packer.query(&parsed.text, context, sources)?,
            views: packer.views,
            parameters: Ipc::new(parameters)?,
            session: (context.catalog.clone(), context.database.clone(), context.user.clone(), context.start_micros),
        })
    }

    pub(super) fn functions(&self) -> Result<Functions> {
        let mut views = Vec::new();
        for PortableView { name, query, columns } in &self.views {
            let (context, sources) = self.unpack(query, &views)?;
            let mut view = View::parse(name.clone(), &query.text.sql, query.text.escapes, "", "")?;
            for (name, source, promised) in columns.iter().cloned() {
                let promised = promised.map(|schema| schema.schema()).transpose()?;
                let data_type = promised.and_then(|schema| Some(schema.fields().first()?.data_type().clone()));
                view.columns.push(ViewColumn { name, comment: None, source, data_type });
            }
            views.push(Arc::new(Expansion { view: Arc::new(view), context, sources }));
        }
        let ((context, sources), parameters) = (self.unpack(&self.query, &views)?, self.parameters.batch()?);
        let parsed = sql::parse(&self.query.text.sql, self.query.text.escapes)?;
        let query = parsed.statement.query().ok_or_else(|| Error::internal("The statement has no query"))?;
        Functions::of(&Binder::new(&context, &sources, Parameters::Row(&parameters, 0)).query(query)?.plan)
    }

    fn unpack(&self, query: &Query, views: &[Arc<Expansion>]) -> Result<(Context, Sources)> {
        let (catalog, database, user, start_micros) = self.session.clone();
        let found = query.names.iter().cloned().map(|((line, column), meaning)| {
            let found = match meaning {
                Meaning::Table { name, schema, char_lengths } => {
                    Found::Table(Source { name, provider: Arc::new(EmptyTable::new(schema.schema()?)), char_lengths })
                }
                Meaning::View(number) => {
                    Found::View(views.get(number).ok_or_else(|| Error::internal("A view is missing"))?.clone())
                }
            };
            Ok((Location::new(line, column), found))
        });
        let context = Context { zone: Zone::parse(&query.zone)?, catalog, database, user, start_micros };
        Ok((context, found.collect::<Result<_>>()?))
    }
}

impl Packer {
    fn query(&mut self, text: &Text, context: &Context, sources: &Sources) -> Result<Query> {
        let names = sources.iter().map(|(at, found)| Ok(((at.line, at.column), self.meaning(found)?)));
        Ok(Query { names: names.collect::<Result<_>>()?, text: text.clone(), zone: context.zone.name().to_owned() })
    }

    fn meaning(&mut self, found: &Found) -> Result<Meaning> {
        let expansion = match found {
            Found::Table(Source { name, provider, char_lengths }) => {
                let schema = Ipc::of_schema(&provider.schema())?;
                return Ok(Meaning::Table { name: name.clone(), schema, char_lengths: char_lengths.clone() });
            }
            Found::View(expansion) => expansion,
        };
        if let Some(&number) = self.packed.get(&Arc::as_ptr(expansion)) {
            return Ok(Meaning::View(number));
        }
        let Expansion { view, context, sources } = expansion.as_ref();
        let column = |column: &ViewColumn| {
            let promised =
                column.data_type.clone().map(|to| Ipc::of_schema(&Schema::new(vec![Field::new("", to, true)])));
            Ok((column.name.clone(), column.source.clone(), promised.transpose()?))
        };
        let columns = view.columns.iter().map(column).collect::<Result<_>>()?;
        let query = self.query(&view.text, context, sources)?;
        self.packed.insert(Arc::as_ptr(expansion), self.views.len());
        self.views.push(PortableView { name: view.name.to_vec(), query, columns });
        Ok(Meaning::View(self.views.len() - 1))
    }
}

/// The functions that a bound query calls, in the order of their calls.
#[derive(Debug, Default)]
pub(super) struct Functions {
    pub scalar: Vec<Arc<ScalarUDF>>,
    pub aggregate: Vec<Arc<AggregateUDF>>,
    pub window: Vec<Arc<WindowUDF>>,
}

impl Functions {
    pub fn of(plan: &LogicalPlan) -> Result<Self> {
        let mut all = Self::default();
        plan.apply_with_subqueries(|node| {
            node.apply_expressions(|expr| {
                expr.apply(|expr| {
                    match expr {
                        Expr::ScalarFunction(call) => all.scalar.push(call.func.clone()),
                        Expr::AggregateFunction(call) => all.aggregate.push(call.func.clone()),
                        Expr::WindowFunction(call) => match &call.fun {
                            WindowFunctionDefinition::AggregateUDF(function) => all.aggregate.push(function.clone()),
                            WindowFunctionDefinition::WindowUDF(function) => all.window.push(function.clone()),
                        },
                        _ => {}
                    }
                    Ok(TreeNodeRecursion::Continue)
                })
            })
        })?;
        Ok(all)
    }

    /// Equal for two bindings of one statement.
    pub fn names(&self) -> String {
        let scalar = self.scalar.iter().map(|function| function.name());
        let aggregate = self.aggregate.iter().map(|function| function.name());
        scalar.chain(aggregate).chain(self.window.iter().map(|function| function.name())).join(" ")
    }
}
