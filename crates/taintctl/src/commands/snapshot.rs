use anyhow::Result;
use taintctl_core::state::Cluster;
use taintctl_manifest::Snapshot;

use crate::args::{Global, SnapshotArgs};
use crate::input::Input;
use crate::{Outcome, atomic, render};

pub(crate) fn run(args: &SnapshotArgs, global: &Global) -> Result<Outcome> {
    let mut input = Input::new(global);
    input.reader.snapshot = Some(Snapshot::default());
    let inventory = if args.paths.is_empty() { input.read_live()? } else { input.read_files(&args.paths)? };
    let snapshot = input.reader.snapshot.take().unwrap_or_default();
    atomic::refuse_input(args.out.as_deref(), &inventory.files)?;
    match &args.out {
        None => render::to_stdout(|out| snapshot.write(&inventory, out))?,
        Some(path) => atomic::write(path, |out| snapshot.write(&inventory, out))?,
    }
    Cluster::new(inventory).caveats().sentences(usize::MAX).iter().for_each(render::warning);
    Ok(Outcome::Fine)
}
