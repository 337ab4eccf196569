//! The command line. Its names are a contract: add to them, and never take one away.

mod answers;
mod connection;
mod examples;
mod host;
mod nodes;
mod plan;
mod report;
mod repository;
mod roll;
mod servers;
mod steering;
mod survive;
mod values;
mod verbs;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

pub(crate) use answers::{
    CheckArgs, CheckFormat, ConfigArg, ExplainArgs, FailOn, FixArgs, Format, Question, SnapshotArgs, Source, WhyArgs,
};
use clap::{Args, CommandFactory, FromArgMatches, Parser, Subcommand};
use connection::Connection;
pub(crate) use nodes::{DrainArgs, NodesArgs, TaintArgs, Targets};
pub(crate) use plan::{Assumed, Change};
pub(crate) use report::{ReportArgs, Reported};
pub(crate) use roll::{Like, RollArgs, RollCommand};
pub(crate) use servers::{ControllerArgs, WebhookArgs};
pub(crate) use steering::{GateArg, SteeringArgs};
pub(crate) use survive::SurviveArgs;
pub(crate) use verbs::{CordonCommand, DrainCommand, TaintCommand, Verb};

/// Know whether a drain or an upgrade will finish, and what it will hurt. Then run it.
#[derive(Parser)]
#[command(name = "taintctl", version, max_term_width = 100, args_override_self = true)]
pub(crate) struct Cli {
    #[command(subcommand)]
    pub(crate) command: Command,
    #[command(flatten)]
    pub(crate) global: Global,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Find what is wrong with taints, tolerations and PDBs, or about to be
    Check(CheckArgs),
    /// Say where a workload or pod can run and why not elsewhere, what may run on a node, or what a PDB holds
    Explain(ExplainArgs),
    /// Forecast a change pod by pod, without making it
    #[command(subcommand)]
    Plan(Change),
    /// Say whether the cluster survives the loss of any one node, zone or pool, and what would make it
    Survive(SurviveArgs),
    /// Say what is stuck, through which chain of causes, and the smallest change that would free it
    Why(WhyArgs),
    /// Fix the tolerations in manifests, or print the kubectl commands that fix live objects
    Fix(FixArgs),
    /// Write one HTML page of workloads against pools, findings and, if asked, a plan
    Report(ReportArgs),
    /// Add or remove taints as kubectl does, after saying what that will evict
    Taint(TaintCommand),
    /// Mark nodes unschedulable
    Cordon(CordonCommand),
    /// Mark nodes schedulable, and clear what a drain left on them
    Uncordon(CordonCommand),
    /// Cordon nodes and evict their pods as kubectl does, after saying what will come of it
    Drain(DrainCommand),
    /// Take nodes through maintenance, as many at once as is safe; run it again to carry on
    Roll(Box<RollCommand>),
    /// Evict for NoExecute taints in place of Kubernetes, and report DaemonSet gaps
    Controller(ControllerArgs),
    /// Guard dedicated pools at admission, and warn of toleration mistakes as they are applied
    Webhook(WebhookArgs),
    /// Save what taintctl needs of a cluster, without env values, commands or other annotations
    Snapshot(SnapshotArgs),
    /// Print a shell's completion script
    Completion { shell: clap_complete::Shell },
    /// Write a man page for each command
    Man {
        /// The folder for them; without it, the main page goes to standard output
        #[arg(long, value_name = "FOLDER")]
        out: Option<PathBuf>,
    },
}

/// Flags that may stand before the command too, as in kubectl.
#[derive(Args)]
pub(crate) struct Global {
    /// The namespace to answer for, and of objects that name none. For `controller`, that of its Lease
    #[arg(short, long, global = true, display_order = 100)]
    pub(crate) namespace: Option<String>,
    #[command(flatten)]
    pub(crate) connection: Connection,
}

pub(crate) fn command() -> clap::Command {
    examples::with_examples(Cli::command(), "")
}

/// On failure, the message has been printed and the exit code is returned.
pub(crate) fn parse(words: impl Iterator<Item = OsString>) -> Result<Cli, ExitCode> {
    let words = values::with_plain_switches(&Cli::command(), words);
    let is_plugin =
        words.first().and_then(|path| Path::new(path).file_stem()).is_some_and(|it| it == "kubectl-taintctl");
    let command = if is_plugin { command().bin_name("kubectl taintctl") } else { command() };
    let mut parsed = command.try_get_matches_from(&words).and_then(|matches| Cli::from_arg_matches(&matches));
    if let Ok(cli) = &mut parsed {
        cli.global.namespace.take_if(|name| name.is_empty());
    }
    parsed.map_err(|error| {
        // There is nowhere left to report a failure to print.
        let _ = error.print();
        let command =
            words.iter().skip(1).find_map(|word| Some(Cli::command().find_subcommand(word)?.get_name().to_owned()));
        match command.as_deref() {
            _ if !error.use_stderr() => ExitCode::SUCCESS,
            Some("taint" | "cordon" | "uncordon" | "drain") => ExitCode::FAILURE,
            _ => ExitCode::from(crate::UNUSABLE),
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_definition_is_sound() {
        Cli::command().debug_assert();
    }
}
