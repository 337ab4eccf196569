//! The `taintctl` command: arguments in, rendering and an exit code out. The rules are in `taintctl-core`.

mod args;
mod commands;
mod input;
mod progress;
mod render;

use std::process::ExitCode;

use args::{Cli, Command};
use input::Unreadable;

/// How a command ended, for those that got as far as an answer.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Outcome {
    Fine,
    /// Findings, a blocked plan or a failed action.
    Trouble,
}

impl Outcome {
    fn trouble_if(trouble: bool) -> Self {
        if trouble { Self::Trouble } else { Self::Fine }
    }
}

const UNUSABLE: u8 = 2;

fn main() -> ExitCode {
    let Cli { command, global } = match args::parse(std::env::args_os()) {
        Ok(cli) => cli,
        Err(code) => return code,
    };
    let result = match command {
        Command::Check(args) => commands::check::run(&args, &global),
        Command::Explain(args) => commands::explain::run(&args, &global),
        Command::Plan(change) => commands::plan::run(&change, &global),
        Command::Snapshot(args) => commands::snapshot::run(&args, &global),
        Command::Completion { shell } => commands::completion(shell),
    };
    match result {
        Ok(Outcome::Fine) => ExitCode::SUCCESS,
        Ok(Outcome::Trouble) => ExitCode::FAILURE,
        Err(error) => {
            match error.downcast_ref() {
                Some(Unreadable(problems)) => problems.iter().for_each(render::error),
                None => render::error(format_args!("{error:#}")),
            }
            ExitCode::from(UNUSABLE)
        }
    }
}
