//! `taintctl report`.

use std::path::PathBuf;

use clap::{Args, Subcommand};

use super::{Change, Source};

#[derive(Args)]
pub(crate) struct ReportArgs {
    /// Write the page to this file, and not to standard output
    #[arg(long, value_name = "FILE", global = true)]
    pub(crate) out: Option<PathBuf>,
    #[command(flatten)]
    pub(crate) source: Source,
    #[command(subcommand)]
    pub(crate) also: Option<Reported>,
}

#[derive(Subcommand)]
pub(crate) enum Reported {
    /// Add the forecast of a change, with the arguments of `taintctl plan`
    #[command(subcommand)]
    Plan(Box<Change>),
}
