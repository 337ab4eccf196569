//! How answers are printed. Data goes to standard output, and everything else to standard error.

pub(crate) mod ci;
mod drain_log;
mod findings;
pub(crate) mod html;
pub(crate) mod json;
mod lines;
mod live;
mod node_format;
mod outline;
mod page;
pub(crate) mod patch;
pub(crate) mod roll_json;
mod roll_log;
mod roll_summary;
mod rule_help;
mod streams;
pub(crate) mod text;

use std::path::Path;

pub(crate) use drain_log::{DrainLog, cordon_verb};
pub(crate) use findings::{Findings, Listed};
pub(crate) use lines::{error, failure, line, note, warning};
pub(crate) use node_format::NodeFormat;
pub(crate) use page::Page;
pub(crate) use roll_log::RollLog;
pub(crate) use roll_summary::roll_summary;
pub(crate) use streams::to_stdout;
use taintctl_core::answers::plan::{Assumptions, Plan};

/// A plan with all that is said about it.
pub(crate) struct Forecast<'a> {
    /// Such as `Draining worker-1`.
    pub(crate) action: String,
    pub(crate) plan: Plan<'a>,
    pub(crate) assumptions: Assumptions,
    /// Whether it is a drain without `--safe`.
    pub(crate) could_be_paced: bool,
}

/// A file's path from the working directory, as `patch` and code scanners want it.
fn from_here(file: &str) -> String {
    let inside = std::env::current_dir().ok().and_then(|here| Path::new(file).strip_prefix(here).ok());
    inside.map_or_else(|| file.trim_start_matches("./").to_owned(), |path| path.display().to_string())
}
