//! The arguments of kubectl's `taint`, `cordon`, `uncordon` and `drain`. The errors keep its wording.

use std::num::NonZeroUsize;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use clap::Args;
use taintctl_core::api::Kind;
use taintctl_core::api::labels::Selector;
use taintctl_core::api::taint_edit::TaintEdit;
use taintctl_core::ops::drain::DrainOptions;

use super::values;

pub(crate) enum Targets {
    /// In the order given, each once.
    Named(Vec<String>),
    Selected(Selector),
}

impl Targets {
    fn named<'a>(names: impl IntoIterator<Item = &'a str>) -> Self {
        let mut seen = std::collections::BTreeSet::new();
        Self::Named(names.into_iter().filter(|name| seen.insert(*name)).map(str::to_owned).collect())
    }
}

#[derive(Args)]
pub(crate) struct TaintArgs {
    /// `nodes`, their names, then KEY[=VALUE]:EFFECT to add a taint, and KEY:EFFECT- or KEY- to remove one
    #[arg(value_name = "nodes NAME... TAINT", required = true)]
    words: Vec<String>,
    /// The nodes with these labels
    #[arg(short = 'l', long, value_name = "SELECTOR")]
    selector: Option<Selector>,
    /// Every node
    #[arg(long)]
    all: bool,
    /// Replace a taint that has the same key and effect
    #[arg(long)]
    overwrite: bool,
}

impl TaintArgs {
    pub(crate) fn parse(&self) -> Result<(Targets, TaintEdit)> {
        let first_spec = self.words.iter().position(|word| TaintEdit::is_spec(word)).unwrap_or(self.words.len());
        let (resources, specs) = self.words.split_at(first_spec);
        if let Some(late) = specs.iter().find(|word| !TaintEdit::is_spec(word)) {
            bail!("all resources must be specified before taint changes: {late}");
        }
        let Some((kind, names)) = resources.split_first() else {
            bail!("one or more resources must be specified as <resource> <name>")
        };
        let edit = TaintEdit::parse(specs, self.overwrite)?;
        ensure!(Kind::spelled(kind) == Some(Kind::Node), "invalid resource type {kind}, only node types are supported");
        let targets = match (self.selector.clone().filter(|selector| !selector.is_empty()), self.all) {
            (Some(_), true) => bail!("setting 'all' parameter with a non empty selector is prohibited"),
            (Some(selector), false) => Targets::Selected(selector),
            (None, true) => Targets::Selected(Selector::default()),
            (None, false) if names.is_empty() => {
                bail!("at least one resource name must be specified since 'all' parameter is not set")
            }
            (None, false) => Targets::named(names.iter().map(String::as_str)),
        };
        // kubectl ignores the names here, and so taints far more nodes than the one that was named.
        ensure!(
            names.is_empty() || matches!(targets, Targets::Named(_)),
            "name nodes, or use --all or -l, but not both"
        );
        Ok((targets, edit))
    }
}

#[derive(Args)]
pub(crate) struct NodesArgs {
    /// The nodes' names
    #[arg(value_name = "NODE")]
    names: Vec<String>,
    /// The nodes with these labels
    #[arg(short = 'l', long, value_name = "SELECTOR")]
    selector: Option<Selector>,
}

impl NodesArgs {
    pub(super) fn is_empty(&self) -> bool {
        self.names.is_empty() && self.selector.as_ref().is_none_or(Selector::is_empty)
    }

    pub(crate) fn parse(&self) -> Result<Targets> {
        match (self.selector.clone().filter(|selector| !selector.is_empty()), self.names.is_empty()) {
            (Some(selector), true) => Ok(Targets::Selected(selector)),
            (Some(_), false) => bail!("cannot specify both a node name and a --selector option"),
            (None, true) => bail!("name a node, or select some with -l"),
            (None, false) => {
                Ok(Targets::named(self.names.iter().map(|name| node_name(name)).collect::<Result<Vec<_>>>()?))
            }
        }
    }
}

fn node_name(word: &str) -> Result<&str> {
    match word.split_once('/') {
        None => Ok(word),
        Some((kind, name)) if Kind::spelled(kind) == Some(Kind::Node) => Ok(name),
        Some((kind, _)) => bail!("expected resource of type node, got {kind:?}"),
    }
}

#[derive(Args)]
pub(crate) struct DrainArgs {
    #[command(flatten)]
    pub(crate) nodes: NodesArgs,
    /// Go on although DaemonSet pods are there; they stay
    #[arg(long, help_heading = "Drain")]
    ignore_daemonsets: bool,
    /// Evict pods with emptyDir volumes, whose data is then lost
    #[arg(long, help_heading = "Drain")]
    delete_emptydir_data: bool,
    /// Evict pods that nothing will recreate
    #[arg(long, help_heading = "Drain")]
    force: bool,
    /// Only the pods with these labels
    #[arg(long, value_name = "SELECTOR", help_heading = "Drain")]
    pod_selector: Option<Selector>,
    /// Delete pods without asking their PodDisruptionBudgets
    #[arg(long, help_heading = "Drain")]
    disable_eviction: bool,
    /// Give each pod this many seconds to stop; a negative number keeps its own grace period
    #[arg(long, value_name = "SECONDS", default_value_t = -1, allow_negative_numbers = true, help_heading = "Drain")]
    grace_period: i64,
    /// Give up on a node after this long; 0 never does
    #[arg(long, value_name = "DURATION", default_value = "0", value_parser = values::duration, help_heading = "Drain")]
    timeout: Duration,
    /// Stop waiting for a pod whose deletion is this many seconds overdue; 0 never does
    #[arg(long, value_name = "SECONDS", default_value_t = 0, allow_negative_numbers = true, help_heading = "Drain")]
    skip_wait_for_delete_timeout: i64,
    /// Drain this many nodes at once [default: 1]
    #[arg(long, value_name = "N", help_heading = "Drain")]
    pub(super) parallel: Option<NonZeroUsize>,
    /// Also wait until the replacements are ready
    #[arg(long, help_heading = "Drain")]
    wait_ready: bool,
    /// Where a Deployment's PDB can never allow an eviction, add a replica until the node is drained
    #[arg(long, help_heading = "Drain")]
    surge: bool,
    /// As --safe and --surge, and also start a second replica before a single one goes
    #[arg(long, help_heading = "Drain")]
    no_downtime: bool,
    /// Evict a pod that comes back to the node only once, then leave it with a warning
    #[arg(long, help_heading = "Drain")]
    ignore_returning: bool,
    /// Last of all, evict DaemonSet pods with the taint taintctl.dev/drained:NoExecute
    #[arg(long, help_heading = "Drain")]
    evict_daemonsets: bool,
    /// Lists are always paged; accepted for kubectl's sake
    #[arg(long, hide = true)]
    chunk_size: Option<u64>,
}

impl DrainArgs {
    pub(crate) fn options(&self, safe: bool) -> DrainOptions {
        let unless_zero = |wait: Duration| (!wait.is_zero()).then_some(wait);
        DrainOptions {
            force: self.force,
            ignore_daemonsets: self.ignore_daemonsets,
            ignore_other_daemonsets: false,
            delete_emptydir_data: self.delete_emptydir_data,
            disable_eviction: self.disable_eviction,
            pod_selector: self.pod_selector.clone().unwrap_or_default(),
            grace_seconds: self.grace_period.min(u32::MAX.into()).try_into().ok(),
            skip_wait_after: self
                .skip_wait_for_delete_timeout
                .try_into()
                .ok()
                .map(Duration::from_secs)
                .and_then(unless_zero),
            timeout: unless_zero(self.timeout),
            wait_ready: self.wait_ready,
            ignore_returning: self.ignore_returning,
            safe,
            no_downtime: self.no_downtime,
            surge: self.surge,
            evict_daemonsets: self.evict_daemonsets,
            extra_lanes: self.parallel.map_or(0, |lanes| lanes.get() - 1),
            ..DrainOptions::default()
        }
    }
}
