//! Plans as bytes.
//!
//! The library's codec lets no other encode a function. So a stage is encoded here, and travels inside one node.

use std::sync::{Arc, LazyLock};

use datafusion::common::{Result, internal_datafusion_err, not_impl_datafusion_err, not_impl_err};
use datafusion::execution::{FunctionRegistry, SessionStateBuilder, TaskContext};
use datafusion::logical_expr::{AggregateUDF, ScalarUDF, WindowUDF};
use datafusion::physical_plan::{ExecutionPlan, displayable};
use datafusion_distributed::DistributedCodec;
use datafusion_proto::bytes::{
    physical_plan_from_bytes_with_proto_converter, physical_plan_to_bytes_with_proto_converter,
};
use datafusion_proto::physical_plan::{
    DeduplicatingProtoConverter, PhysicalExtensionCodec, PhysicalPlanDecodeContext, PhysicalProtoConverterExtension,
};
use datafusion_proto::protobuf::PhysicalExprNode;
use paimon_storage::portable::Blob;
use paimon_storage::read::RowFilter;
use prost::Message;
use serde::{Deserialize, Serialize};

use super::errand::{Errand, ErrandExec};
use super::statement::{Functions, Ipc, Statement};
use crate::engine::scan::ExprFilter;
use crate::{Error, ErrorKind};

/// Has DataFusion's own functions, as every worker's task does.
static BUILT_IN: LazyLock<Arc<TaskContext>> =
    LazyLock::new(|| SessionStateBuilder::new().with_default_features().build().task_ctx());

#[derive(Serialize, Deserialize)]
enum Node {
    Errand(Arc<Errand>, Vec<Filter>),
    Library(Blob),
}

#[derive(Serialize, Deserialize)]
struct Filter {
    expr: Blob,
    schema: Ipc,
    columns: Vec<usize>,
    dynamic: bool,
}

#[derive(Debug, Default)]
pub(super) struct Codec {
    statement: Option<Arc<Statement>>,
    functions: Functions,
}

impl Codec {
    pub fn new(statement: Statement, functions: Functions) -> Self {
        Self { statement: Some(Arc::new(statement)), functions }
    }

    /// One node that holds all of `stage`.
    pub fn seal(&self, stage: Arc<dyn ExecutionPlan>) -> Result<Arc<dyn ExecutionPlan>> {
        let function_names = self.functions.names();
        let statement = self.statement.clone().filter(|_| !function_names.is_empty());
        let errand = Errand::Stage { statement, function_names, plan: self.encode(stage)? };
        Ok(ErrandExec::plan(Arc::new(errand), Vec::new(), None)?)
    }

    /// Fails unless `plan` comes back from its bytes as it was. Its scans must be errands already.
    pub fn check(&self, plan: Arc<dyn ExecutionPlan>) -> Result<()> {
        let shown = |plan: &dyn ExecutionPlan| displayable(plan).set_show_schema(true).indent(true).to_string();
        let copy = self.decode(&self.encode(plan.clone())?, &BUILT_IN)?;
        match shown(&*plan).lines().zip(shown(&*copy).lines()).find(|(before, after)| before != after) {
            Some((before, after)) => not_impl_err!("`{}` would arrive as `{}`", before.trim(), after.trim()),
            None => Ok(()),
        }
    }

    fn encode(&self, plan: Arc<dyn ExecutionPlan>) -> Result<Blob> {
        physical_plan_to_bytes_with_proto_converter(plan, self, &DeduplicatingProtoConverter::default()).map(Blob)
    }

    fn decode(&self, plan: &Blob, task: &TaskContext) -> Result<Arc<dyn ExecutionPlan>> {
        physical_plan_from_bytes_with_proto_converter(&plan.0, task, self, &DeduplicatingProtoConverter::default())
    }
}

fn unseal(
    statement: Option<&Statement>,
    names: &str,
    plan: &Blob,
    task: &TaskContext,
) -> Result<Arc<dyn ExecutionPlan>> {
    let functions = statement.map(Statement::functions).transpose()?.unwrap_or_default();
    if functions.names() != names {
        return not_impl_err!("the statement has other functions here");
    }
    Codec { statement: None, functions }.decode(plan, task)
}

/// Writes the position of one of the statement's functions, and nothing for one that every worker knows by name.
fn encode_function(position: Option<usize>, is_built_in: bool, name: &str, bytes: &mut Vec<u8>) -> Result<()> {
    bytes.extend(position.into_iter().flat_map(|position| (position as u32).to_le_bytes()));
    if position.is_some() || is_built_in { Ok(()) } else { not_impl_err!("the function {name} cannot be sent") }
}

fn decode_function<T>(all: &[Arc<T>], name: &str, bytes: &[u8]) -> Result<Arc<T>> {
    let function = bytes.try_into().ok().and_then(|bytes| all.get(u32::from_le_bytes(bytes) as usize));
    function.cloned().ok_or_else(|| not_impl_datafusion_err!("the function {name} is unknown here"))
}

impl PhysicalExtensionCodec for Codec {
    fn try_encode(
        &self,
        node: Arc<dyn ExecutionPlan>,
        bytes: &mut Vec<u8>,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> Result<()> {
        let filter = |filter: &Arc<ExprFilter>| {
            Ok(Filter {
                expr: Blob(converter.physical_expr_to_proto(&filter.expr, self)?.encode_to_vec().into()),
                schema: Ipc::of_schema(&filter.schema)?,
                columns: filter.columns().to_vec(),
                dynamic: filter.is_dynamic(),
            })
        };
        let node = match node.downcast_ref::<ErrandExec>() {
            Some(node) => Node::Errand(node.errand.clone(), node.filters.iter().map(filter).collect::<Result<_>>()?),
            None => {
                let mut encoded = Vec::new();
                DistributedCodec.try_encode(node, &mut encoded, converter)?;
                Node::Library(Blob(encoded.into()))
            }
        };
        serde_json::to_writer(bytes, &node).map_err(|error| internal_datafusion_err!("{error}"))
    }

    fn try_decode(
        &self,
        bytes: &[u8],
        inputs: &[Arc<dyn ExecutionPlan>],
        task: &TaskContext,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let (errand, filters) = match serde_json::from_slice(bytes).map_err(Error::internal)? {
            Node::Library(encoded) => return DistributedCodec.try_decode(&encoded.0, inputs, task, converter),
            Node::Errand(errand, filters) => (errand, filters),
        };
        if let Errand::Stage { statement, function_names, plan } = errand.as_ref() {
            // The kind tells the coordinator to run the query itself.
            let refused = |error| Error::new(ErrorKind::Unimplemented, Error::from(error)).into();
            return unseal(statement.as_deref(), function_names, plan, task).map_err(refused);
        }
        let filter = |Filter { expr, schema, columns, dynamic }| {
            let (expr, schema) = (PhysicalExprNode::decode(expr.0).map_err(Error::internal)?, schema.schema()?);
            let expr = converter.proto_to_physical_expr(&expr, &schema, &PhysicalPlanDecodeContext::new(task, self))?;
            ExprFilter::new(expr, &schema, &columns, dynamic)
        };
        Ok(ErrandExec::plan(errand, filters.into_iter().map(filter).collect::<Result<_>>()?, inputs.first().cloned())?)
    }

    fn try_encode_udf(&self, node: &ScalarUDF, bytes: &mut Vec<u8>) -> Result<()> {
        let position = self.functions.scalar.iter().position(|known| Arc::ptr_eq(known.inner(), node.inner()));
        encode_function(position, BUILT_IN.udf(node.name()).is_ok_and(|own| *own == *node), node.name(), bytes)
    }

    fn try_decode_udf(&self, name: &str, bytes: &[u8]) -> Result<Arc<ScalarUDF>> {
        decode_function(&self.functions.scalar, name, bytes)
    }

    fn try_encode_udaf(&self, node: &AggregateUDF, bytes: &mut Vec<u8>) -> Result<()> {
        let position = self.functions.aggregate.iter().position(|known| Arc::ptr_eq(known.inner(), node.inner()));
        encode_function(position, BUILT_IN.udaf(node.name()).is_ok_and(|own| *own == *node), node.name(), bytes)
    }

    fn try_decode_udaf(&self, name: &str, bytes: &[u8]) -> Result<Arc<AggregateUDF>> {
        decode_function(&self.functions.aggregate, name, bytes)
    }

    fn try_encode_udwf(&self, node: &WindowUDF, bytes: &mut Vec<u8>) -> Result<()> {
        let position = self.functions.window.iter().position(|known| Arc::ptr_eq(known.inner(), node.inner()));
        encode_function(position, BUILT_IN.udwf(node.name()).is_ok_and(|own| *own == *node), node.name(), bytes)
    }

    fn try_decode_udwf(&self, name: &str, bytes: &[u8]) -> Result<Arc<WindowUDF>> {
        decode_function(&self.functions.window, name, bytes)
    }
}
