//! How answers are printed. Data goes to standard output, and everything else to standard error.

pub(crate) mod json;
mod page;
pub(crate) mod text;

use std::fmt::Display;
use std::io::{self, BufWriter, ErrorKind, Write};

use anyhow::{Context, Result};
pub(crate) use page::Page;
use page::{BAD, RISKY, printable};
use taintctl_core::plan::{Assumptions, Plan};

/// A plan with all that is said about it.
pub(crate) struct Forecast<'a> {
    /// Such as `Draining worker-1`.
    pub(crate) action: String,
    pub(crate) plan: Plan<'a>,
    /// Why `--safe` would refuse it.
    pub(crate) hazards: Vec<String>,
    pub(crate) assumptions: Assumptions,
}

pub(crate) fn to_stdout(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    unless_closed(write(&mut out).and_then(|()| out.flush()))
}

/// A reader that has seen enough, such as `head`, is no error and does not change the exit code.
fn unless_closed(written: io::Result<()>) -> Result<()> {
    match written {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        other => other.context("cannot write to standard output"),
    }
}

pub(crate) fn error(message: impl Display) {
    to_stderr(format_args!("{BAD}error:{BAD:#} {}\n", printable(&message.to_string())));
}

pub(crate) fn warning(message: impl Display) {
    to_stderr(format_args!("{RISKY}warning:{RISKY:#} {}\n", printable(&message.to_string())));
}

fn to_stderr(text: impl Display) {
    // There is nowhere left to report a failure to report.
    let _ = anstream::stderr().write_all(text.to_string().as_bytes());
}
