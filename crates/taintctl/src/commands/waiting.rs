//! Says why a drain has waited for long, as `why` would.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::time::{Duration, Instant};

use taintctl_cluster::ClusterView;
use taintctl_core::Text;
use taintctl_core::answers::plan::Assumptions;
use taintctl_core::answers::why::{Focus, why};
use taintctl_core::api::evidence::Evidence;
use taintctl_core::state::{Cluster, Inventory};

use crate::render::text;

const FIRST_LOOK: Duration = Duration::from_secs(15);
/// Each look simulates the whole cluster, so the pause doubles up to this.
const LONGEST_PAUSE: Duration = Duration::from_secs(4 * 60);

/// The nodes that are draining, and since when.
#[derive(Default)]
pub(super) struct Waiting(RefCell<BTreeMap<Text, Instant>>);

impl Waiting {
    pub(super) fn set(&self, nodes: Vec<Text>) {
        let before = self.0.take();
        let since = |node: &Text| before.get(node).copied().unwrap_or_else(Instant::now);
        self.0.replace(nodes.iter().map(|node| (node.clone(), since(node))).collect());
    }

    /// Shows each chain once. A cluster that cannot be read gets none, as the drain needs no such right.
    pub(super) async fn explain(&self, view: &ClusterView, show: impl Fn(&str)) -> Infallible {
        let (mut shown, mut pause) = (BTreeSet::new(), FIRST_LOOK);
        loop {
            tokio::time::sleep(Duration::from_secs(1)).await;
            let mut slow = self.0.borrow().clone();
            slow.retain(|_, since| since.elapsed() >= FIRST_LOOK);
            if slow.is_empty() {
                pause = FIRST_LOOK;
                continue;
            }
            if let Ok(objects) = view.read().await {
                let stuck = tokio::task::spawn_blocking(move || chains(objects, slow.into_keys())).await;
                for text in stuck.into_iter().flatten().filter(|text| shown.insert(text.clone())) {
                    text.lines().for_each(&show);
                }
            }
            tokio::time::sleep(pause).await;
            pause = (pause * 2).min(LONGEST_PAUSE);
        }
    }
}

fn chains(objects: Inventory, nodes: impl Iterator<Item = Text>) -> Vec<String> {
    let now = objects.taken_at.expect("a live cluster is read at some time");
    let mut cluster = Cluster::new(objects);
    let nodes: Vec<_> = nodes.filter_map(|name| cluster.fleet.find(&name)).collect();
    let assumptions = Assumptions::about(&cluster, now);
    why(&mut cluster, &Evidence::default(), Focus::Nodes(&nodes), assumptions)
        .stuck
        .iter()
        .map(text::chain_for_log)
        .collect()
}
