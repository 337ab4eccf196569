//! The command line. Its names are a contract: add to them, and never take one away.

mod connection;
mod nodes;
mod plan;
mod servers;
mod values;
mod verbs;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, CommandFactory, Parser, Subcommand, ValueEnum};
use connection::Connection;
pub(crate) use nodes::{DrainArgs, NodesArgs, TaintArgs, Targets};
pub(crate) use plan::Change;
pub(crate) use servers::{ControllerArgs, WebhookArgs};
use taintctl_core::time::Time;
use taintctl_core::typical_pools::TypicalPool;
pub(crate) use verbs::{CordonCommand, DrainCommand, TaintCommand, Verb};

/// See what Kubernetes taints will do before they do it.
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
    /// Find what is wrong with taints, tolerations and budgets, or about to be
    #[command(
        after_help = "Examples:\n  taintctl check\n  helm template . | taintctl check -f - --assume-pool aks-spot --fail-on warning"
    )]
    Check(CheckArgs),
    /// Say where a workload or pod can run and why not elsewhere, or what may run on a node
    #[command(
        after_help = "Examples:\n  taintctl explain daemonset/log-agent -n logging\n  taintctl explain node/spot-1 -f cluster.yaml"
    )]
    Explain(ExplainArgs),
    /// Forecast a change pod by pod, without making it
    #[command(subcommand)]
    Plan(Change),
    /// Add or remove taints as kubectl does, after saying what that will evict
    #[command(
        after_help = "Examples:\n  taintctl taint nodes worker-1 repair=disk:NoExecute --safe\n  taintctl taint nodes worker-1 repair-"
    )]
    Taint(TaintCommand),
    /// Mark nodes unschedulable
    #[command(after_help = "Example:\n  taintctl cordon worker-1")]
    Cordon(CordonCommand),
    /// Mark nodes schedulable, and clear what a drain left on them
    #[command(after_help = "Example:\n  taintctl uncordon worker-1")]
    Uncordon(CordonCommand),
    /// Cordon nodes and evict their pods as kubectl does, after saying what will come of it
    #[command(
        after_help = "Example:\n  taintctl drain -l pool=general --ignore-daemonsets --safe --parallel 3 --wait-ready"
    )]
    Drain(DrainCommand),
    /// Evict for NoExecute taints in place of Kubernetes, and report DaemonSet gaps
    #[command(
        after_help = "Examples:\n  taintctl controller --observe --metrics-addr :8080\n  taintctl controller --respect-pdb --max-evictions-per-second 50"
    )]
    Controller(ControllerArgs),
    /// Guard dedicated pools at admission, and warn of toleration mistakes as they are applied
    #[command(after_help = "Example:\n  taintctl webhook --listen :8443 --tls-cert tls.crt --tls-key tls.key")]
    Webhook(WebhookArgs),
    /// Save what taintctl needs of a cluster, without env values, commands or other annotations
    #[command(after_help = "Example:\n  taintctl snapshot > cluster.json && taintctl check -f cluster.json")]
    Snapshot(SnapshotArgs),
    /// Print a shell's completion script
    #[command(after_help = "Example:\n  source <(taintctl completion bash)")]
    Completion { shell: clap_complete::Shell },
}

/// Flags that may stand before the command too, as in kubectl.
#[derive(Args)]
pub(crate) struct Global {
    /// Answer for this namespace only, and put objects that name none in it
    #[arg(short, long, global = true, display_order = 100)]
    pub(crate) namespace: Option<String>,
    #[command(flatten)]
    pub(crate) connection: Connection,
}

#[derive(Args)]
pub(crate) struct Files {
    /// Read this file, this folder or - for standard input, and not the cluster; repeatable
    #[arg(short = 'f', long = "filename", value_name = "PATH")]
    pub(crate) paths: Vec<PathBuf>,
    /// Read the live cluster too, and lay the files over it
    #[arg(long)]
    pub(crate) live: bool,
    /// Folders are always read recursively; accepted for kubectl's sake
    #[arg(short = 'R', long, hide = true)]
    recursive: bool,
}

/// What `check`, `explain` and `plan` all take.
#[derive(Args)]
pub(crate) struct Question {
    #[command(flatten)]
    pub(crate) files: Files,
    /// Add a typical node of this pool; repeatable
    #[arg(long, value_name = "POOL", value_delimiter = ',', value_parser = values::typical_pool())]
    pub(crate) assume_pool: Vec<&'static TypicalPool>,
    /// Measure countdowns and ages from this time [default: the present, or when the snapshot was taken]
    #[arg(long, value_name = "RFC3339", value_parser = taintctl_manifest::parse_time)]
    pub(crate) now: Option<Time>,
    /// The output's format
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    pub(crate) output: Format,
    /// Leave nothing out of the text, however long it gets
    #[arg(long)]
    pub(crate) full: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(crate) enum Format {
    Text,
    Json,
}

#[derive(Args)]
pub(crate) struct CheckArgs {
    /// Exit with 1 if a finding is at least this severe
    #[arg(long, value_name = "SEVERITY", default_value = "error")]
    pub(crate) fail_on: FailOn,
    #[command(flatten)]
    pub(crate) question: Question,
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum FailOn {
    Error,
    Warning,
    Never,
}

#[derive(Args)]
pub(crate) struct ExplainArgs {
    /// KIND/NAME, or KIND and NAME, in any spelling that kubectl takes
    #[arg(value_name = "KIND/NAME", required = true, num_args = 1..=2)]
    pub(crate) object: Vec<String>,
    #[command(flatten)]
    pub(crate) question: Question,
}

#[derive(Args)]
pub(crate) struct SnapshotArgs {
    /// Write to this file, all at once, and not to standard output
    #[arg(long, value_name = "FILE")]
    pub(crate) out: Option<PathBuf>,
    /// Make it from this file, this folder or - for standard input, and not from the cluster; repeatable
    #[arg(short = 'f', long = "filename", value_name = "PATH")]
    pub(crate) paths: Vec<PathBuf>,
    /// A snapshot is always JSON
    #[arg(short, long, hide = true, value_parser = ["json"])]
    output: Option<String>,
}

/// On failure, the message has been printed and the exit code is returned.
pub(crate) fn parse(words: impl Iterator<Item = OsString>) -> Result<Cli, ExitCode> {
    let words = values::with_plain_switches(&Cli::command(), words);
    Cli::try_parse_from(&words).map_err(|error| {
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

    #[test]
    fn every_command_has_an_example() {
        fn check(command: &clap::Command) {
            let has_example = command.get_after_help().is_some_and(|help| help.to_string().contains("taintctl "));
            assert!(has_example || command.has_subcommands(), "{}", command.get_name());
            command.get_subcommands().for_each(check);
        }
        check(&Cli::command());
    }
}
