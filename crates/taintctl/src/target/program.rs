//! Runs Kustomize or Helm, with no shell.

use std::collections::BTreeMap;
use std::fmt;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use taintctl_core::api::prose::shell_word;
use tempfile::TempDir;

/// The new bytes of some files, by their canonical paths.
pub(crate) type Edited = BTreeMap<PathBuf, Vec<u8>>;

/// A program that ran, and did not succeed.
#[derive(Debug)]
pub(crate) struct Failed {
    pub(crate) command: String,
    /// What it wrote to standard error.
    pub(crate) message: String,
}

impl fmt::Display for Failed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}` failed: {}", self.command, self.message)
    }
}

impl std::error::Error for Failed {}

/// What it prints, or `None` if it is not on the PATH.
pub(super) fn output_of(command: &mut Command) -> Result<Option<Vec<u8>>> {
    let words = [command.get_program()].into_iter().chain(command.get_args());
    // A long list of kinds would bury the rest of a message.
    let words = words.filter(|word| !word.to_string_lossy().starts_with("--api-versions="));
    let shown = Vec::from_iter(words.map(|word| shell_word(&word.to_string_lossy()))).join(" ");
    let output = match command.stdin(Stdio::null()).output() {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        started => started.with_context(|| format!("cannot run `{shown}`"))?,
    };
    if output.status.success() {
        return Ok(Some(output.stdout));
    }
    let message = match String::from_utf8_lossy(&output.stderr).trim() {
        "" => output.status.to_string(),
        said => said.to_owned(),
    };
    Err(Failed { command: shown, message }.into())
}

/// A path that no program takes for a flag or a URL.
pub(super) fn as_argument(path: &Path) -> PathBuf {
    if path.starts_with(".") || path.starts_with("..") { path.to_owned() } else { Path::new(".").join(path) }
}

/// A folder for copies, which may hold secrets.
pub(super) fn scratch() -> Result<TempDir> {
    let mut builder = tempfile::Builder::new();
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
    builder.prefix("taintctl-").tempdir().context("cannot make a temporary folder")
}
