//! How far each workload's ready replicas fall.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::time::Duration;

use hashbrown::HashMap;

use crate::api::time::Time;
use crate::kube::{Assumptions, StartTime};
use crate::ops::KeepUp;
use crate::sim::Trace;
use crate::state::{Cluster, FamilyId, PodId};

pub struct Dip {
    pub workload: FamilyId,
    pub before: u32,
    pub least: u32,
    /// How long it has no more than `least`, in all. `None` if it ends there.
    pub lasting: Option<Duration>,
    pub after: u32,
    pub start: StartTime,
    /// Each second at which the number changes, and the new number.
    pub steps: Vec<(u32, u32)>,
    /// Whether it falls so low because of the change, and not only through countdowns that were running.
    pub(in crate::answers) is_due_to_change: bool,
}

impl Dip {
    pub(in crate::answers) fn is_outage(&self, cluster: &Cluster, keep_up: KeepUp) -> bool {
        self.least == 0 && keep_up.covers(cluster, self.workload)
    }
}

struct Curve {
    dip: Dip,
    at_least_for: Duration,
    changed: Duration,
    /// Whether the change takes any of its pods.
    is_touched: bool,
}

/// Each workload's ready replicas and start time before any change. They are looked up once for many changes.
pub(super) struct Origins {
    assumptions: Assumptions,
    known: RefCell<HashMap<FamilyId, (u32, StartTime)>>,
}

impl Origins {
    pub(super) fn new(assumptions: Assumptions) -> Self {
        Self { assumptions, known: RefCell::default() }
    }

    fn of(&self, cluster: &Cluster, workload: FamilyId) -> (u32, StartTime) {
        *self.known.borrow_mut().entry(workload).or_insert_with(|| {
            let is_ready = |pod: &&PodId| cluster.has_pod(**pod) && cluster[**pod].is_healthy();
            let ready = cluster[workload].pods.iter().filter(is_ready).count() as u32;
            (ready, StartTime::of(cluster, workload, &self.assumptions))
        })
    }
}

impl Curve {
    fn new(workload: FamilyId, (ready, start): (u32, StartTime)) -> Self {
        let dip = Dip {
            workload,
            before: ready,
            least: ready,
            lasting: None,
            after: ready,
            start,
            steps: Vec::new(),
            is_due_to_change: false,
        };
        Self { dip, at_least_for: Duration::ZERO, changed: Duration::ZERO, is_touched: false }
    }

    fn shift(&mut self, now: Duration, is_gain: bool, is_by_change: bool) {
        let dip = &mut self.dip;
        if dip.after == dip.least {
            self.at_least_for += now - self.changed;
        }
        self.changed = now;
        dip.after = dip.after.saturating_add_signed(if is_gain { 1 } else { -1 });
        let second = now.as_secs().try_into().unwrap_or(u32::MAX);
        // A dip that ends within its second must still show.
        dip.steps.pop_if(|&mut (then, ready)| then == second && (!is_gain || ready > dip.least));
        dip.steps.push((second, dip.after));
        if dip.after < dip.least {
            dip.least = dip.after;
            dip.is_due_to_change = false;
            self.at_least_for = Duration::ZERO;
        }
        if !is_gain && is_by_change {
            self.is_touched = true;
            dip.is_due_to_change |= dip.after == dip.least;
        }
        dip.lasting = (dip.after > dip.least).then_some(self.at_least_for);
    }
}

fn curves(
    cluster: &Cluster,
    origins: &Origins,
    trace: &Trace,
    is_by_change: impl Fn(PodId, Time) -> bool,
) -> BTreeMap<FamilyId, Curve> {
    let mut curves = BTreeMap::new();
    for change in &trace.health {
        let curve = curves
            .entry(change.family)
            .or_insert_with(|| Curve::new(change.family, origins.of(cluster, change.family)));
        curve.shift(change.at.since(origins.assumptions.now), change.is_healthy, is_by_change(change.pod, change.at));
    }
    curves
}

/// The dips that the change makes or deepens. `cluster` is as it was before it.
pub(super) fn dips(
    cluster: &Cluster,
    origins: &Origins,
    [without, with]: [&Trace; 2],
    is_by_change: impl Fn(PodId, Time) -> bool,
) -> Vec<Dip> {
    let anyway = curves(cluster, origins, without, |_, _| false);
    let mut dips = Vec::new();
    for (workload, Curve { mut dip, is_touched, .. }) in curves(cluster, origins, with, is_by_change) {
        let (least, after) = anyway.get(&workload).map_or((dip.before, dip.before), |it| (it.dip.least, it.dip.after));
        dip.is_due_to_change |= dip.least < least || (dip.after == dip.least && dip.after < after);
        if dip.least < dip.before && (is_touched || dip.least < least || dip.after < after) {
            dips.push(dip);
        }
    }
    dips.sort_by_key(|dip| cluster.name_of(dip.workload));
    dips
}
