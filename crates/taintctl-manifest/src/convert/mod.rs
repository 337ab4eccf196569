//! From the wire structs that several kinds share to the model.

mod converter;
mod job;
mod on_host;
mod security;
mod spec;
mod values;

pub(crate) use converter::{Context, Converter, Result};
pub(crate) use job::{count_indexes, failure_rule};
pub(crate) use spec::{claims, containers, holds_entries};
pub use values::parse_time;
pub(crate) use values::{condition, has_reason, holds, non_empty, priority, reference, texts, version};
