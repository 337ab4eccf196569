use std::io::{BufWriter, Write};
use std::path::Path;

use anyhow::{Context, Result};
use taintctl_core::cluster::Cluster;
use taintctl_manifest::Snapshot;
use tempfile::NamedTempFile;

use crate::args::{Global, SnapshotArgs};
use crate::input::Input;
use crate::{Outcome, render};

pub(crate) fn run(args: &SnapshotArgs, global: &Global) -> Result<Outcome> {
    let mut input = Input::new(global);
    input.reader.snapshot = Some(Snapshot::default());
    let inventory = if args.paths.is_empty() { input.read_live()? } else { input.read_files(&args.paths)? };
    let snapshot = input.reader.snapshot.take().unwrap_or_default();
    match &args.out {
        None => render::to_stdout(|out| snapshot.write(&inventory, out))?,
        Some(path) => replace(path, |out| snapshot.write(&inventory, out))
            .with_context(|| format!("cannot write {}", path.display()))?,
    }
    Cluster::new(inventory).caveats().sentences(usize::MAX).iter().for_each(render::warning);
    Ok(Outcome::Fine)
}

/// An older snapshot at `path` stays whole until the new one is.
fn replace(path: &Path, write: impl FnOnce(&mut dyn Write) -> std::io::Result<()>) -> Result<()> {
    if path.metadata().is_ok_and(|target| !target.is_file()) {
        return Ok(write(&mut std::fs::File::create(path)?)?);
    }
    let mut file = BufWriter::new(NamedTempFile::new_in(path.parent().unwrap_or(path))?);
    write(&mut file)?;
    file.into_inner()?.persist(path)?;
    Ok(())
}
