//! A drain as it happens: kubectl's lines on standard output, and on a terminal what each pod still waits for.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use indicatif::{ProgressBar, ProgressStyle};
use taintctl_cluster::DryRun;
use taintctl_cluster::drain::Report;
use taintctl_core::api::prose::{count, list};
use taintctl_core::ops::drain::DrainOptions;

use super::page::printable;
use super::{error, line, note};

const LIVE_LINES: usize = 12;

pub(crate) struct DrainLog {
    /// Draws nothing unless standard error is a terminal.
    live: ProgressBar,
    waiting: RefCell<BTreeMap<String, Vec<String>>>,
    deletes: bool,
    dry_run: DryRun,
    suffix: &'static str,
    skip_seconds: u64,
    /// With `-o`, standard output is for the nodes alone.
    is_quiet: bool,
}

impl DrainLog {
    pub(crate) fn new(options: &DrainOptions, dry_run: DryRun, suffix: &'static str, is_quiet: bool) -> Self {
        let style = ProgressStyle::with_template("{msg}").expect("the template is fixed");
        Self {
            live: ProgressBar::new_spinner().with_style(style),
            waiting: RefCell::default(),
            deletes: options.disable_eviction,
            skip_seconds: options.skip_wait_after.unwrap_or_default().as_secs(),
            dry_run,
            suffix,
            is_quiet,
        }
    }

    pub(crate) fn write(&self, report: Report<'_>) {
        if let Report::Waiting { node, on } = report {
            return self.show_waiting(node, on);
        }
        self.live.suspend(|| match report {
            Report::Ignoring([]) | Report::Unmanaged([]) | Report::Waiting { .. } => {}
            Report::Ignoring(pods) => {
                let owners =
                    pods.iter().filter_map(|pod| Some(format!("{}/{}", pod.meta.namespace, pod.owner.as_ref()?.name)));
                let owners = list(owners.collect::<BTreeSet<_>>());
                note(format_args!(
                    "Warning: ignoring DaemonSet-managed Pods: {} of {owners}",
                    count(pods.len(), "pod")
                ));
            }
            Report::Unmanaged(pods) => {
                let names: Vec<_> = pods.iter().map(|pod| pod.meta.to_string()).collect();
                note(format_args!("Warning: deleting Pods that declare no controller: {}", names.join(", ")));
            }
            Report::Evicting(_) if self.deletes && self.dry_run != DryRun::Client => {}
            Report::Evicting(pod) => self.out(format_args!("evicting pod {}{}", pod.meta, self.suffix)),
            Report::Retrying(pod, why) => {
                let (namespace, name) = pod.meta.key();
                note(format_args!("error when evicting pods/{name:?} -n {namespace:?} (will retry): {why}"));
            }
            Report::Gone(pod) => {
                self.out(format_args!("pod/{} {}", pod.meta.name, if self.deletes { "deleted" } else { "evicted" }))
            }
            Report::NoLongerAwaited(pod) => {
                self.out(format_args!(
                    "pod {:?} has DeletionTimestamp older than {} seconds, skipping",
                    pod.meta.name, self.skip_seconds
                ));
            }
            Report::Note(text) => note(text),
            Report::Warning(text) => note(format_args!("Warning: {text}")),
            Report::Drained(node) => self.out(format_args!("node/{node} drained{}", self.suffix)),
            Report::Failed { node, cause } => {
                error(format_args!("unable to drain node {node:?} due to error: {cause}"))
            }
        });
    }

    /// A drain that has begun goes on even if nobody can be told.
    fn out(&self, text: impl std::fmt::Display) {
        if self.is_quiet { note(text) } else { _ = line(text) }
    }

    fn show_waiting(&self, node: &str, on: Vec<String>) {
        if self.live.is_hidden() {
            return;
        }
        let mut waiting = self.waiting.borrow_mut();
        waiting.insert(node.to_owned(), on);
        waiting.retain(|_, on| !on.is_empty());
        let width = terminal_size::terminal_size_of(std::io::stderr()).map_or(80, |(width, _)| usize::from(width.0));
        let each = (LIVE_LINES / waiting.len().max(1)).saturating_sub(1);
        let lines = waiting.iter().take(LIVE_LINES).flat_map(|(node, on)| {
            std::iter::once(format!("{node}: {} to go", on.len()))
                .chain(on.iter().take(each).map(|what| format!("  {what}")))
        });
        let fitted = lines.map(|line| printable(&line).chars().take(width.saturating_sub(1)).collect::<String>());
        self.live.set_message(fitted.collect::<Vec<_>>().join("\n"));
    }
}

impl Drop for DrainLog {
    fn drop(&mut self) {
        self.live.finish_and_clear();
    }
}
