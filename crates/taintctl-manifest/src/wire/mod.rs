//! The fields that several kinds share, under Kubernetes' names for them, and the macros that declare fields.
//!
//! A snapshot is the wire structs written out again, so it holds all that an answer needs and nothing else.

mod action;
pub(crate) mod declare;
mod field;
mod job;
mod meta;
mod object;
mod schema;
mod security;
mod spec;
mod taint;

pub(crate) use declare::wire;
pub(crate) use field::{Int, Loose, Pairs, Place, Present, Str};
pub(crate) use job::{FailurePolicy, FailureRule};
pub(crate) use meta::{Annotations, Condition, Metadata, Reference, forget_messages};
pub(crate) use object::{WireObject, object};
pub(crate) use schema::{Encoded, Encoding, Field, Form};
pub(crate) use security::SecurityContext;
pub(crate) use spec::{
    Container, NodeSelector, NodeTerm, PodAffinity, PodSpec, PodTerm, Requirement, Resources, Selector, Spread,
    Template, Toleration, Volume,
};
pub(crate) use taint::Taint;
