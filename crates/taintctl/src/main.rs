//! The `taintctl` command: arguments in, rendering and an exit code out. The rules are in `taintctl-core`.

mod args;
mod atomic;
mod commands;
mod config;
mod confirm;
mod input;
mod maintenance;
mod outcome;
mod progress;
mod render;
mod signals;
mod suggestion;
mod target;

use std::process::ExitCode;

use args::{Cli, Command};
use input::Unreadable;
use outcome::{Outcome, UNFINISHED, UNUSABLE};
use taintctl_core::ops::cordon::Direction;
use target::Failed;

fn main() -> ExitCode {
    if let Some(code) = maintenance::run_if_asked() {
        return code;
    }
    let Cli { command, global } = match args::parse(std::env::args_os()) {
        Ok(cli) => cli,
        Err(code) => return code,
    };
    let result = match command {
        Command::Check(args) => commands::check::run(&args, &global),
        Command::Explain(args) => commands::explain::run(&args, &global),
        Command::Plan(change) => commands::plan::run(&change, &global),
        Command::Survive(args) => commands::survive::run(&args, &global),
        Command::Why(args) => commands::why::run(&args, &global),
        Command::Fix(args) => commands::fix::run(&args, &global),
        Command::Report(args) => commands::report::run(&args, &global),
        Command::Taint(it) => like_kubectl(commands::taint::run(&it, &global)),
        Command::Cordon(it) => like_kubectl(commands::cordon::run(&it, Direction::Cordon, &global)),
        Command::Uncordon(it) => like_kubectl(commands::cordon::run(&it, Direction::Uncordon, &global)),
        Command::Drain(it) => like_kubectl(commands::drain::run(&it, &global)),
        Command::Roll(it) => commands::roll::run(&it, &global),
        Command::Controller(args) => commands::servers::controller(&args, &global),
        Command::Webhook(args) => commands::servers::webhook(args, &global),
        Command::Snapshot(args) => commands::snapshot::run(&args, &global),
        Command::Completion { shell } => commands::completion(shell),
        Command::Man { out } => commands::man(out.as_deref()),
    };
    match result {
        Ok(Outcome::Fine) => ExitCode::SUCCESS,
        Ok(Outcome::Trouble) => ExitCode::FAILURE,
        Ok(Outcome::Unfinished) => ExitCode::from(UNFINISHED),
        Err(error) => {
            explain_failure(&error);
            ExitCode::from(UNUSABLE)
        }
    }
}

fn explain_failure(error: &anyhow::Error) {
    if let Some(Unreadable { problems, is_from_folder }) = error.downcast_ref() {
        problems.iter().for_each(render::error);
        if *is_from_folder {
            render::note("To leave a path out of a folder, give it to --exclude.");
        }
    } else if let Some(Failed { command, message }) = error.downcast_ref() {
        render::error(format_args!("`{command}` failed:"));
        message.lines().for_each(render::note);
    } else {
        render::error(format_args!("{error:#}"));
    }
}

/// kubectl exits with 1 whatever went wrong.
fn like_kubectl(command: impl Future<Output = anyhow::Result<Outcome>>) -> anyhow::Result<Outcome> {
    Ok(input::runtime()?.block_on(command).unwrap_or_else(|error| {
        render::failure(&error);
        Outcome::Trouble
    }))
}
