//! The arguments of `roll` and `plan roll`.

use std::time::Duration;

use anyhow::{Result, bail, ensure};
use clap::{ArgGroup, Args};
use taintctl_cluster::DryRun;
use taintctl_core::answers::plan::{Cloud, ManagedUpgrade};
use taintctl_core::api::Amount;
use taintctl_core::api::labels::Selector;
use taintctl_core::ops::roll::{Goal, Proof, RollOptions, Selection};

use super::{DrainArgs, Targets, values, verbs};
use crate::confirm::Confirm;

#[derive(Args)]
// A roll always leaves DaemonSet pods, and has its own name for `--parallel`.
#[command(mut_arg("ignore_daemonsets", |flag| flag.hide(true)), mut_arg("parallel", |flag| flag.hide(true)))]
pub(crate) struct RollArgs {
    /// Every node
    #[arg(long)]
    all: bool,
    /// The most nodes that are out at once; PDBs and room may allow fewer [default: 10%, and at least 1]
    #[arg(long, value_name = "N|N%", value_parser = values::nodes, help_heading = "Roll")]
    max_unavailable: Option<Amount>,
    /// How many nodes must be back and healthy before any other starts; 0 for none
    #[arg(long, value_name = "N", default_value = "1", help_heading = "Roll")]
    canary: usize,
    /// Run this with `sh -c` once a node is empty; the node's name is in $NODE
    #[arg(long, value_name = "COMMAND", conflicts_with = "retire", help_heading = "Roll")]
    pub(crate) exec: Option<String>,
    /// Kill the command, and stop the roll, after this long
    #[arg(long, value_name = "DURATION", default_value = "30m", value_parser = values::positive_duration, help_heading = "Roll")]
    exec_timeout: Duration,
    /// What shows that a node is back: rebooted, replaced, version=VERSION or exited
    #[arg(long, value_name = "PROOF", default_value = "rebooted", value_parser = proof, conflicts_with = "retire", help_heading = "Roll")]
    until: Proof,
    /// How long to wait for that proof, for moved pods to be available, and for a drain that is stuck
    #[arg(long, value_name = "DURATION", default_value = "30m", value_parser = values::positive_duration, help_heading = "Roll")]
    return_timeout: Duration,
    /// Begin anew, and count nothing that an unfinished roll has done
    #[arg(long, help_heading = "Roll")]
    restart: bool,
    /// Take it that no command of an earlier run is still running
    #[arg(long, help_heading = "Roll")]
    assume_ended: bool,
    /// Only empty the nodes, and leave them cordoned
    #[arg(long, help_heading = "Roll")]
    retire: bool,
    /// Finish the nodes with one value of this label before the next
    #[arg(long, value_name = "LABEL", value_parser = values::label_key, help_heading = "Roll")]
    by: Option<String>,
    /// Start no node that would not be back this long after the roll began
    #[arg(long, value_name = "DURATION", value_parser = values::positive_duration, help_heading = "Roll")]
    window: Option<Duration>,
    /// Take each node out of external load balancers this long before its drain
    #[arg(long, value_name = "DURATION", value_parser = values::duration, help_heading = "Roll")]
    leave_load_balancers: Option<Duration>,
    /// Assume that a node is back this long after it is empty
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = values::duration, help_heading = "Roll")]
    assume_maintenance: Duration,
    #[command(flatten)]
    drain: DrainArgs,
}

impl RollArgs {
    pub(crate) fn targets(&self) -> Result<Targets> {
        match (self.all, self.drain.nodes.is_empty()) {
            (true, true) => Ok(Targets::Selected(Selector::default())),
            (true, false) => bail!("name nodes, or use --all or -l, but only one of these"),
            (false, true) => bail!("name a node, select some with -l, or pass --all"),
            (false, false) => self.drain.nodes.parse(),
        }
    }

    pub(crate) fn options(&self, targets: &Targets) -> Result<RollOptions> {
        let selection = match targets {
            Targets::Selected(selector) => Selection::Selected(selector.clone()),
            Targets::Named(names) => Selection::named(names),
        };
        let lanes = self.drain.parallel.map(|lanes| Amount::Pods(lanes.get().try_into().unwrap_or(u32::MAX)));
        ensure!(
            lanes.is_none() || self.max_unavailable.is_none(),
            "in a roll --parallel means --max-unavailable; give one"
        );
        let max_unavailable = self.max_unavailable.or(lanes).unwrap_or(Amount::Percent(10));
        ensure!(
            !matches!(max_unavailable, Amount::Pods(0) | Amount::Percent(0)),
            "--max-unavailable must be more than 0"
        );
        Ok(RollOptions {
            selection,
            goal: if self.retire { Goal::Retire } else { Goal::Maintain(self.until.clone()) },
            drain: self.drain.options(true),
            max_unavailable,
            canary: self.canary,
            restart: self.restart,
            assumes_ended: self.assume_ended,
            exec_timeout: self.exec_timeout,
            by: self.by.as_deref().map(Into::into),
            window: self.window,
            return_timeout: self.return_timeout,
            maintenance: self.assume_maintenance,
            leave_balancers: self.leave_load_balancers,
        })
    }
}

#[derive(Args)]
#[command(next_help_heading = "Roll")]
pub(crate) struct Like {
    /// Forecast this cloud's own upgrade instead: eks, gke or aks
    #[arg(long, value_name = "CLOUD", value_parser = values::cloud())]
    #[arg(conflicts_with_all = ["exec", "retire", "by", "window", "surge", "no_downtime", "timeout", "canary", "restart"])]
    like: Option<Cloud>,
    /// The most nodes that the cloud adds to a pool meanwhile [default: 1; on EKS, two for each zone]
    #[arg(long, value_name = "N|N%", value_parser = values::nodes, requires = "like")]
    max_surge: Option<Amount>,
}

impl Like {
    pub(crate) fn upgrade(&self, args: &RollArgs) -> Option<ManagedUpgrade> {
        Some(ManagedUpgrade { cloud: self.like?, max_surge: self.max_surge, max_unavailable: args.max_unavailable })
    }
}

#[derive(Args)]
#[command(group(ArgGroup::new("work").required(true).args(["exec", "retire", "undo"])))]
pub(crate) struct RollCommand {
    #[command(flatten)]
    pub(crate) args: RollArgs,
    /// Take back what an unfinished roll has left on these nodes, and only that
    #[arg(long, help_heading = "Roll")]
    pub(crate) undo: bool,
    /// Start nothing unless every node can be done, and the plan has no hazard
    #[arg(long)]
    pub(crate) safe: bool,
    #[command(flatten)]
    pub(crate) confirm: Confirm,
    /// Whether to count on autoscalers, operators and other schedulers; with `none`, what needs them is a hazard
    #[arg(long = "rely-on", value_name = "WHOM", default_value = "all", value_parser = values::rely_on())]
    #[arg(action = clap::ArgAction::Set)]
    pub(crate) relies_on_others: bool,
    /// Print the plan, and change nothing
    #[arg(
        long,
        value_name = "none|client|server",
        default_value = "none",
        hide_default_value = true,
        conflicts_with = "undo"
    )]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "client", value_parser = verbs::dry_run)]
    pub(crate) dry_run: DryRun,
    /// The name under which the server records the changes
    #[arg(long, value_name = "NAME", default_value = "taintctl", hide_short_help = true)]
    pub(crate) field_manager: String,
}

fn proof(text: &str) -> Result<Proof, &'static str> {
    Proof::parse(text).ok_or("expected rebooted, replaced, exited, or a kubelet's version such as version=v1.34.3")
}
