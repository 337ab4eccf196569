//! One thin module for each command.

pub(crate) mod check;
pub(crate) mod cordon;
pub(crate) mod drain;
pub(crate) mod explain;
pub(crate) mod fix;
mod forecast;
pub(crate) mod plan;
pub(crate) mod report;
pub(crate) mod roll;
pub(crate) mod servers;
pub(crate) mod snapshot;
pub(crate) mod survive;
pub(crate) mod taint;
mod verb;
mod waiting;
pub(crate) mod why;

use std::path::Path;

use anyhow::{Context, Result};

use crate::{Outcome, args, render};

pub(crate) fn completion(shell: clap_complete::Shell) -> Result<Outcome> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut args::command(), "taintctl", &mut script);
    render::to_stdout(|out| out.write_all(&script))?;
    Ok(Outcome::Fine)
}

pub(crate) fn man(folder: Option<&Path>) -> Result<Outcome> {
    // It would leave out the text of a flag that only the long help shows.
    let command = args::command().mut_args(|flag| flag.hide_short_help(false));
    match folder {
        None => render::to_stdout(|out| clap_mangen::Man::new(command).render(out))?,
        Some(folder) => std::fs::create_dir_all(folder)
            .and_then(|()| clap_mangen::generate_to(command, folder))
            .with_context(|| format!("cannot write to {}", folder.display()))?,
    }
    Ok(Outcome::Fine)
}
