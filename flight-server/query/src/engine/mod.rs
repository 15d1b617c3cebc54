//! Queries on DataFusion: `source` finds the tables, `bind` builds the plan, and `executor` runs it.

pub(crate) mod bind;
pub(crate) mod executor;
pub(crate) mod feed;
pub(crate) mod functions;
pub(crate) mod joins;
pub(crate) mod kernels;
mod memory;
mod rules;
pub(crate) mod scan;
pub(crate) mod sink;
pub(crate) mod source;
pub(crate) mod types;
pub(crate) mod zone;
