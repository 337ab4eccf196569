//! A drain as it happens: kubectl's lines on standard output, and on a terminal what each pod still waits for.

use std::collections::{BTreeSet, HashSet};
use std::time::{Duration, Instant};

use taintctl_cluster::DryRun;
use taintctl_core::api::Pod;
use taintctl_core::api::prose::{count, list, shell_word, span};
use taintctl_core::api::taint::Taint;
use taintctl_core::ops::PodKey;
use taintctl_core::ops::cordon::{Cordoned, Direction};
use taintctl_core::ops::drain::{Drain, DrainOptions, Report};

use super::live::Live;
use super::{error, line, note};

/// For all the nodes together.
const LIVE_WAITS: usize = 10;

/// kubectl's word for what was done to the node. `None` after a failure, which this reports.
pub(crate) fn cordon_verb(cordoned: &Cordoned, direction: Direction, suffix: &str) -> Option<String> {
    let word = if direction == Direction::Cordon { "cordon" } else { "uncordon" };
    match &cordoned.outcome {
        Ok(is_change) => Some(format!("{}{word}ed{suffix}", if *is_change { "" } else { "already " })),
        Err(failure) => {
            error(format_args!("unable to {word} node {:?}: {failure}", cordoned.node));
            None
        }
    }
}

pub(crate) struct DrainLog {
    live: Live,
    began: Instant,
    /// `None` if the plan says that the drain does not end.
    forecast: Option<Duration>,
    /// The nodes that this drain has cordoned.
    cordoned: Vec<String>,
    gone: usize,
    said: HashSet<String>,
    deletes: bool,
    dry_run: DryRun,
    suffix: &'static str,
    skip_seconds: u64,
    /// With `-o`, standard output is for the nodes alone.
    is_quiet: bool,
}

impl DrainLog {
    pub(crate) fn new(
        options: &DrainOptions,
        forecast: Option<Duration>,
        dry_run: DryRun,
        suffix: &'static str,
        is_quiet: bool,
    ) -> Self {
        Self {
            live: Live::new(forecast),
            began: Instant::now(),
            forecast,
            cordoned: Vec::new(),
            gone: 0,
            said: HashSet::new(),
            deletes: options.disable_eviction,
            skip_seconds: options.skip_wait_after.unwrap_or_default().as_secs(),
            dry_run,
            suffix,
            is_quiet,
        }
    }

    pub(crate) fn write(&mut self, report: &Report) {
        match report {
            Report::Cordoned(Cordoned { node, outcome: Ok(true) }) => self.cordoned.push(node.to_string()),
            Report::Gone(_) => self.gone += 1,
            _ => {}
        }
        // Each node, and each new list of its pods, would repeat the same warnings.
        let mut said = std::mem::take(&mut self.said);
        self.print(report, |text| {
            if said.insert(text.to_string()) {
                note(text);
            }
        });
        self.said = said;
    }

    fn print(&self, report: &Report, mut note: impl FnMut(std::fmt::Arguments<'_>)) {
        self.live.above(|| match report {
            Report::Cordoned(cordoned) => {
                if let Some(verb) = cordon_verb(cordoned, Direction::Cordon, self.suffix).filter(|_| !self.is_quiet) {
                    self.out(format_args!("node/{} {verb}", cordoned.node));
                }
            }
            Report::Ignoring(pods) => {
                let owner = |pod: &Pod| Some(format!("{}/{}", pod.meta.namespace, pod.owner.as_ref()?.name));
                let owners = list(pods.iter().filter_map(owner).collect::<BTreeSet<_>>());
                note(format_args!(
                    "Warning: ignoring DaemonSet-managed Pods: {} of {owners}",
                    count(pods.len(), "pod")
                ));
            }
            Report::Unmanaged(pods) => {
                let names: Vec<_> = pods.iter().map(PodKey::to_string).collect();
                note(format_args!("Warning: deleting Pods that declare no controller: {}", names.join(", ")));
            }
            Report::Evicting(_) if self.deletes && self.dry_run != DryRun::Client => {}
            Report::Evicting(pod) => self.out(format_args!("evicting pod {pod}{}", self.suffix)),
            Report::Retrying { pod, reason } => {
                note(format_args!(
                    "error when evicting pods/{:?} -n {:?} (will retry): {reason}",
                    pod.name, pod.namespace
                ));
            }
            Report::Pacing(pod) => note(format_args!(
                "pod {pod} keeps to the pace of its workload, and goes once another replica is available"
            )),
            Report::Gone(pod) => {
                self.out(format_args!("pod/{} {}", pod.name, if self.deletes { "deleted" } else { "evicted" }))
            }
            Report::NoLongerAwaited(pod) => {
                self.out(format_args!(
                    "pod {:?} has DeletionTimestamp older than {} seconds, skipping",
                    pod.name, self.skip_seconds
                ));
            }
            Report::CameBack { pod, node } => {
                note(format_args!("Warning: pod {pod} came back to node {node}, and stays"))
            }
            Report::Surged { deployment, replicas, node } => {
                note(format_args!("{deployment} has {replicas} replicas until node {node} is drained"));
            }
            Report::Leftover(leftover) => note(format_args!("{leftover}")),
            Report::NotReplaced(wait) => {
                note(format_args!("Warning: no longer waiting for {wait}, as it makes no new pod"))
            }
            Report::AgentsTainted { node } => {
                let taint = Taint::drained();
                note(format_args!(
                    "node {node} now has the taint {taint}; it takes `taintctl uncordon {}` to remove it",
                    shell_word(node)
                ));
            }
            Report::ConditionsNotWritten { node, failure } => {
                note(format_args!("Warning: cannot update the drain conditions of node {node}: {failure}"));
            }
            Report::NodeEnded { node, errors, .. } if errors.is_empty() => {
                self.out(format_args!("node/{node} drained{}", self.suffix));
            }
            Report::NodeEnded { node, errors, .. } => {
                let causes: Vec<_> = errors.iter().map(ToString::to_string).collect();
                error(format_args!("unable to drain node {node:?} due to error: {}", causes.join("; ")));
            }
            Report::Stopped(cause) => error(format_args!("no more nodes are drained, and they stay cordoned: {cause}")),
            Report::Objected { .. } | Report::Stuck(_) => {}
        });
    }

    /// Prints a line above what the terminal shows.
    pub(crate) fn aside(&self) -> impl Fn(&str) + use<> {
        self.live.aside()
    }

    /// A drain that has begun goes on even if nobody can be told.
    fn out(&self, text: impl std::fmt::Display) {
        if self.is_quiet { note(text) } else { _ = line(text) }
    }

    pub(crate) fn show_waits(&self, drain: &Drain) {
        if self.live.is_hidden() {
            return;
        }
        let waiting: Vec<_> = drain.waits().into_iter().filter(|(_, on)| !on.is_empty()).collect();
        let each = (LIVE_WAITS / waiting.len().max(1)).max(1);
        let entries = waiting.iter().flat_map(|(node, on)| {
            let waits = on.iter().take(each).map(|what| format!("  {what}"));
            std::iter::once(format!("{node}: {} to go", on.len())).chain(waits)
        });
        self.live.show(&Vec::from_iter(entries));
    }

    pub(crate) fn clear(&self) {
        self.live.clear();
    }

    /// `connection` has the flags that lead to the same cluster.
    pub(crate) fn summarise(&self, drained: usize, nodes: usize, connection: &[String]) {
        if self.dry_run != DryRun::None {
            return;
        }
        let took = span(Duration::from_secs(self.began.elapsed().as_secs()));
        let forecast = self.forecast.map(|it| format!(" (forecast: {})", span(it))).unwrap_or_default();
        let gone = count(self.gone, if self.deletes { "deletion" } else { "eviction" });
        note(format_args!("{drained} of {} drained in {took}{forecast}, with {gone}.", count(nodes, "node")));
        if !self.cordoned.is_empty() {
            let words = Vec::from_iter(self.cordoned.iter().chain(connection).map(|word| shell_word(word)));
            note(format_args!("To undo the cordon: taintctl uncordon {}", words.join(" ")));
        }
    }
}
