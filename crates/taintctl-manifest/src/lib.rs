//! Reads Kubernetes YAML, JSON and protobuf, from files or the API, into taintctl's model.
//!
//! YAML becomes JSON with the same line numbers, as in kubectl (`yaml`). The JSON is cut into objects as it streams
//! past (`scan`). Each object is decoded into the few fields that matter, and those become the model (`kinds`). What
//! several kinds share is declared in `wire` and converted in `convert`.
//!
//! This crate is internal to the `taintctl` binary. Its interface changes without notice.

mod api;
mod broken;
pub mod chart;
mod convert;
mod decode;
mod difference;
mod documents;
pub mod edit;
pub mod encode;
mod evidence;
mod fault;
mod files;
mod folder;
mod foreign;
mod json;
mod kinds;
mod kustomize;
pub mod limits;
mod logs;
mod proposal;
pub mod protobuf;
mod reader;
mod release;
mod rendered;
mod salvage;
mod scan;
mod settings;
mod snapshot;
mod source;
mod tolerations;
mod tree;
mod variables;
mod wire;
mod written;
mod yaml;

pub use api::{Item, decode_item, decode_items, decode_object, decode_page, peek_next_page};
pub use convert::parse_time;
pub use difference::Difference;
pub use fault::Problem;
pub use files::shown;
pub use folder::Exclusions;
pub use kustomize::{Overlay, copy_kustomization};
pub use proposal::decode_proposal;
pub use reader::{Page, Reader, Render, STDIN};
pub use release::{ChartSource, Release, ValuesList};
pub use rendered::{Rendered, Sources};
pub use settings::read_settings;
pub use snapshot::Snapshot;
pub use source::decoded;
pub use written::ListPlace;
