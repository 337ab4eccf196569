//! The arguments of `roll` and `plan roll`.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use clap::{Arg, ArgAction, ArgGroup, Args};
use taintctl_cluster::DryRun;
use taintctl_core::answers::plan::{Cloud, ManagedUpgrade};
use taintctl_core::api::Amount;
use taintctl_core::api::labels::Selector;
use taintctl_core::ops::roll::{Goal, Proof, RollOptions, Selection};

use super::host::HostArgs;
use super::steering::{SteeringArgs, TIMES};
use super::{DrainArgs, Format, Targets, values, verbs};
use crate::confirm::Confirm;

const USAGE: &str = "taintctl roll <NODE...|-l SELECTOR|--all> <--reboot|--exec COMMAND|--retire|--undo> [OPTIONS]
       taintctl roll [NODE...|-l SELECTOR] <--status|--pause|--resume>";
const COMMANDS: [&str; 3] = ["exec", "exec_on_host", "reboot"];
const OTHER_WORK: [&str; 5] = ["retire", "undo", "status", "pause", "resume"];
const WORK: &str = "The work";
const CARRYING_ON: &str = "Watching and carrying on";

#[derive(Args)]
// A roll always leaves DaemonSet pods, and has its own name for `--parallel`.
#[command(mut_arg("ignore_daemonsets", |flag| flag.hide(true)), mut_arg("parallel", |flag| flag.hide(true)))]
// With so many flags, the long form of the help would be too long to read.
#[command(disable_help_flag = true, mut_arg("selector", |flag| flag.display_order(1)))]
#[command(arg(Arg::new("help").short('h').long("help").action(ArgAction::HelpShort).help("Print help").display_order(200)))]
pub(crate) struct RollArgs {
    /// Every node
    #[arg(long, display_order = 0)]
    all: bool,
    /// Run this with `sh -c` once a node is empty, with its name in $NODE
    #[arg(long, value_name = "COMMAND", conflicts_with = "retire", display_order = 2)]
    pub(crate) exec: Option<String>,
    /// The most nodes out at once [default: 10%, and at least 1]
    #[arg(long, value_name = "N|N%", value_parser = values::nodes, display_order = 3)]
    max_unavailable: Option<Amount>,
    /// Only empty the nodes, and leave them cordoned
    #[arg(long, help_heading = WORK)]
    retire: bool,
    /// rebooted, replaced, version=VERSION or exited
    #[arg(long, value_name = "PROOF", default_value = "rebooted", value_parser = proof, conflicts_with = "retire", help_heading = WORK)]
    until: Proof,
    /// Kill any command after this long
    #[arg(long, value_name = "DURATION", default_value = "30m", value_parser = values::positive_duration, help_heading = WORK)]
    exec_timeout: Duration,
    /// For that proof, moved pods, and a stuck drain
    #[arg(long, value_name = "DURATION", default_value = "30m", value_parser = values::positive_duration, help_heading = WORK)]
    return_timeout: Duration,
    /// Let a pod with no room elsewhere wait for its node
    #[arg(long, conflicts_with = "retire", help_heading = WORK)]
    allow_pending: bool,
    /// If no node matches, exit with 0
    #[arg(long, help_heading = WORK)]
    pub(crate) ignore_not_found: bool,
    #[command(flatten)]
    pub(crate) host: HostArgs,
    #[command(flatten)]
    pub(crate) steering: SteeringArgs,
    /// How many nodes finish first; 0 for none
    #[arg(long, value_name = "N", default_value = "1", help_heading = TIMES)]
    canary: usize,
    /// Finish one value of this label before the next
    #[arg(long, value_name = "LABEL", value_parser = values::label_key, help_heading = TIMES)]
    by: Option<String>,
    /// Leave external load balancers this long before the drain
    #[arg(long, value_name = "TIME", value_parser = values::duration, help_heading = TIMES)]
    leave_load_balancers: Option<Duration>,
    /// From being empty to being back
    #[arg(long, value_name = "TIME", default_value = "5m", value_parser = values::duration, help_heading = TIMES)]
    assume_maintenance: Duration,
    /// Begin anew, and count nothing that an unfinished roll has done
    #[arg(long, help_heading = CARRYING_ON)]
    restart: bool,
    /// Take it that no command of an earlier run is still running
    #[arg(long, help_heading = CARRYING_ON)]
    assume_ended: bool,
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

    fn selection(&self) -> Result<Selection> {
        Ok(match self.targets()? {
            Targets::Selected(selector) => Selection::Selected(selector),
            Targets::Named(names) => Selection::named(names),
        })
    }

    /// For `--status`, `--pause` and `--resume`, which without nodes mean every roll.
    pub(crate) fn selection_or_all(&self) -> Result<Selection> {
        if self.drain.nodes.is_empty() { Ok(Selection::Selected(Selector::default())) } else { self.selection() }
    }

    pub(crate) fn options(&self) -> Result<RollOptions> {
        let (selection, steering) = (self.selection()?, self.steering.steering(self.exec.as_deref(), &self.host)?);
        ensure!(
            !self.host.reboot || self.until != Proof::Exited,
            "a reboot's command proves nothing, so --reboot needs another --until"
        );
        ensure!(self.canary > 0 || steering.soak.is_zero(), "--soak watches the canaries, and --canary is 0");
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
            return_timeout: self.return_timeout,
            maintenance: self.assume_maintenance,
            leave_balancers: self.leave_load_balancers,
            allows_pending: self.allow_pending,
            ignores_missing: self.ignore_not_found,
            steering,
            host: self.host.work(self.exec.is_some()),
            own_pod: None,
            forecast: BTreeMap::new(),
        })
    }
}

#[derive(Args)]
#[command(next_help_heading = "A cloud's upgrade")]
pub(crate) struct Like {
    /// Forecast this cloud's own upgrade instead: eks, gke or aks
    #[arg(long, value_name = "CLOUD", value_parser = values::cloud())]
    #[arg(conflicts_with_all = ["exec", "retire", "by", "window", "surge", "no_downtime", "timeout", "canary", "restart"])]
    #[arg(conflicts_with_all = ["SteeringArgs", "HostArgs", "allow_pending", "ignore_not_found"])]
    like: Option<Cloud>,
    /// The most nodes that the cloud adds to a pool meanwhile [default: 1 on GKE, a tenth on AKS, two a zone on EKS]
    #[arg(long, value_name = "N|N%", value_parser = values::nodes, requires = "like")]
    max_surge: Option<Amount>,
}

impl Like {
    pub(crate) fn upgrade(&self, args: &RollArgs) -> Option<ManagedUpgrade> {
        Some(ManagedUpgrade { cloud: self.like?, max_surge: self.max_surge, max_unavailable: args.max_unavailable })
    }
}

#[derive(Args)]
#[command(override_usage = USAGE)]
#[command(group(ArgGroup::new("work").required(true).multiple(true).args(COMMANDS).args(OTHER_WORK)))]
#[command(group(ArgGroup::new("other_work").args(OTHER_WORK).conflicts_with_all(COMMANDS)))]
pub(crate) struct RollCommand {
    #[command(flatten)]
    pub(crate) args: RollArgs,
    /// Say where unfinished rolls stand
    #[arg(long, help_heading = CARRYING_ON)]
    pub(crate) status: bool,
    /// Let the nodes that are out finish, and start no other
    #[arg(long, help_heading = CARRYING_ON)]
    pub(crate) pause: bool,
    /// Lift your own pauses; with --force, everybody's
    #[arg(long, help_heading = CARRYING_ON)]
    pub(crate) resume: bool,
    /// Why you pause; with --resume, whose pause to lift
    #[arg(long, value_name = "TEXT", conflicts_with_all = ["exec", "exec_on_host", "reboot", "retire", "undo", "status"], value_parser = reason, help_heading = CARRYING_ON)]
    pub(crate) reason: Option<String>,
    /// Take back what an unfinished roll has set, and only that
    #[arg(long, help_heading = CARRYING_ON)]
    pub(crate) undo: bool,
    /// Run as this CronJob: after a failure, wait for somebody to look
    #[arg(long, value_name = "NAME", value_parser = values::dns_label, conflicts_with_all = ["undo", "status", "pause", "resume", "confirm"], help_heading = CARRYING_ON)]
    pub(crate) scheduled: Option<String>,
    /// How to print the result: text or json
    #[arg(short, long, value_name = "FORMAT", default_value = "text", hide_possible_values = true, help_heading = CARRYING_ON)]
    pub(crate) output: Format,
    /// Start nothing unless every node can be done without a hazard
    #[arg(long, display_order = 4)]
    pub(crate) safe: bool,
    #[command(flatten, next_help_heading = "Before it begins")]
    pub(crate) confirm: Confirm,
    /// With `none`, what needs an autoscaler or an operator is a hazard
    #[arg(long = "rely-on", value_name = "all|none", default_value = "all", hide_possible_values = true, value_parser = values::rely_on())]
    #[arg(action = ArgAction::Set)]
    pub(crate) relies_on_others: bool,
    /// Print the plan, and change nothing
    #[arg(
        long,
        value_name = "MODE",
        default_value = "none",
        hide_default_value = true,
        conflicts_with_all = ["undo", "status", "pause", "resume"]
    )]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "client", value_parser = verbs::dry_run)]
    pub(crate) dry_run: DryRun,
    /// The name under which the server records the changes
    #[arg(long, value_name = "NAME", default_value = "taintctl", hide_short_help = true)]
    pub(crate) field_manager: String,
}

impl RollCommand {
    pub(crate) fn is_forced(&self) -> bool {
        self.args.drain.options(false).force
    }
}

fn reason(text: &str) -> Result<String, &'static str> {
    const LONGEST: usize = 500;
    Some(text.to_owned()).filter(|text| text.len() <= LONGEST).ok_or("it may have at most 500 bytes")
}

fn proof(text: &str) -> Result<Proof, &'static str> {
    Proof::parse(text).ok_or("expected rebooted, replaced, exited, or a kubelet's version such as version=v1.34.3")
}
