//! The node lifecycle controller: when nodes that stop reporting get their NoExecute taint.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::api::{Node, Readiness};
use crate::state::{Fleet, NodeId, NodeSet};

const NORMAL_INTERVAL: Duration = Duration::from_secs(10);
const SLOW_INTERVAL: Duration = Duration::from_secs(100);
const UNHEALTHY_PERCENT: usize = 55;
const FEWEST_UNHEALTHY: usize = 3;
const LARGEST_SMALL_ZONE: usize = 50;

/// How fast the controller taints the failed nodes of one zone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Pace {
    Normal,
    /// Most of a large zone is down.
    Slow,
    /// Most of a small zone is down.
    Stopped,
    /// No node anywhere is ready, so the controller suspects itself.
    Blackout,
}

pub(crate) struct Zone {
    pub(crate) name: String,
    pub(crate) pace: Pace,
    /// Each node that gets the taint, and how long after the grace period.
    pub(crate) tainted: Vec<(NodeId, Duration)>,
}

#[derive(Default)]
struct Health {
    ready: usize,
    down: usize,
    failing: Vec<NodeId>,
}

/// What happens in each zone that has some of the `failing` nodes.
pub(crate) fn zones_after(fleet: &Fleet, failing: &NodeSet) -> Vec<Zone> {
    let mut zones: BTreeMap<_, Health> = BTreeMap::new();
    for (id, node) in fleet.iter() {
        let health = zones.entry(zone_of(node)).or_default();
        health.failing.extend(failing.contains(id).then_some(id));
        if node.labels.get("node.kubernetes.io/exclude-disruption").is_none() {
            let is_ready = node.readiness == Readiness::Ready && !failing.contains(id);
            *(if is_ready { &mut health.ready } else { &mut health.down }) += 1;
        }
    }
    let blackout = zones.values().all(|zone| zone.ready == 0) && zones.values().any(|zone| zone.down > 0);
    let outcome = |((region, zone), health): ((&str, &str), Health)| {
        let pace = if blackout { Pace::Blackout } else { pace_of(&health) };
        let interval = match pace {
            Pace::Normal => Some(NORMAL_INTERVAL),
            Pace::Slow => Some(SLOW_INTERVAL),
            Pace::Stopped | Pace::Blackout => None,
        };
        let tainted =
            health.failing.iter().zip(0..).filter_map(|(&node, turn)| Some((node, interval? * turn))).collect();
        let name =
            [zone, region, "(unlabelled)"].into_iter().find(|name| !name.is_empty()).unwrap_or_default().to_owned();
        Zone { name, pace, tainted }
    };
    zones.into_iter().filter(|(_, health)| !health.failing.is_empty()).map(outcome).collect()
}

fn pace_of(zone: &Health) -> Pace {
    let size = zone.ready + zone.down;
    let partly_down = zone.ready > 0 && zone.down >= FEWEST_UNHEALTHY && zone.down * 100 >= size * UNHEALTHY_PERCENT;
    match (partly_down, size > LARGEST_SMALL_ZONE) {
        (false, _) => Pace::Normal,
        (true, true) => Pace::Slow,
        (true, false) => Pace::Stopped,
    }
}

fn zone_of(node: &Node) -> (&str, &str) {
    let label = |old, new| node.labels.get(old).or(node.labels.get(new)).unwrap_or("");
    (
        label("failure-domain.beta.kubernetes.io/region", "topology.kubernetes.io/region"),
        label("failure-domain.beta.kubernetes.io/zone", "topology.kubernetes.io/zone"),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_zone_slows_down_only_when_it_is_mostly_but_not_wholly_down() {
        let pace = |ready, down| pace_of(&Health { ready, down, failing: Vec::new() });
        assert_eq!(pace(1, 2), Pace::Normal);
        assert_eq!(pace(10, 10), Pace::Normal);
        assert_eq!(pace(9, 11), Pace::Stopped);
        assert_eq!(pace(20, 30), Pace::Stopped);
        assert_eq!(pace(20, 31), Pace::Slow);
        assert_eq!(pace(0, 31), Pace::Normal);
    }
}
