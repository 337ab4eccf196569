//! Single lines for people.

use std::fmt::Display;

use anyhow::Result;

use super::page::{BAD, RISKY, printable};
use super::streams::{to_stderr, to_stdout};

pub(crate) fn error(message: impl Display) {
    to_stderr(format_args!("{BAD}error:{BAD:#} {}\n", printable(&message.to_string())));
}

/// An error as kubectl prints it, which is without a prefix if the server gave it.
pub(crate) fn failure(cause: &anyhow::Error) {
    match format!("{cause:#}") {
        message if message.starts_with("Error from server") => note(message),
        message => error(message),
    }
}

/// One line on standard output.
pub(crate) fn line(text: impl Display) -> Result<()> {
    to_stdout(|out| writeln!(out, "{}", printable(&text.to_string())))
}

/// One line on standard error.
pub(crate) fn note(text: impl Display) {
    to_stderr(format_args!("{}\n", printable(&text.to_string())));
}

pub(crate) fn warning(message: impl Display) {
    to_stderr(format_args!("{RISKY}warning:{RISKY:#} {}\n", printable(&message.to_string())));
}
