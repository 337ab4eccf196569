//! The forecast for a drain: the drain machine, answered by the model's eviction API.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fmt;
use std::time::Duration;

use super::world::{Lingering, World};
use super::{Assumptions, Cause, Plan, Replacement};
use crate::api::prose::{list, span};
use crate::api::taint::{OUT_OF_SERVICE, Taint};
use crate::api::{Budget, BudgetStatus, Kind};
use crate::kube::disruption::Verdict;
use crate::ops::drain::{Answer, Drain, DrainOptions, MOST_EVICTIONS, Objection, Step, Surge, Treatment, surges};
use crate::state::{Cluster, NodeId, PodId, find};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Blocker {
    Objection(Objection),
    /// The budget's name, and why it never allows the eviction.
    Budget(String, String),
    OverlappingBudgets(Vec<String>),
    Finalizer(String),
    Unreachable,
}

impl Blocker {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Objection(Objection::DaemonSet) => "daemonset",
            Self::Objection(Objection::LocalStorage) => "local-storage",
            Self::Objection(Objection::NoController | Objection::Orphaned) => "no-controller",
            Self::Budget(..) => "budget",
            Self::OverlappingBudgets(_) => "overlapping-budgets",
            Self::Finalizer(_) => "finalizer",
            Self::Unreachable => "unreachable",
        }
    }
}

impl fmt::Display for Blocker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Objection(objection) => objection.fmt(f),
            Self::Budget(name, why) => write!(f, "budget {name} {why}"),
            Self::OverlappingBudgets(names) => {
                write!(f, "budgets {} overlap, which the eviction API refuses: leave the pod only one", list(names))
            }
            Self::Finalizer(name) => write!(f, "finalizer {name} holds it until its controller, or you, take that off"),
            Self::Unreachable => write!(
                f,
                "no kubelet is there to finish its deletion: once the machine is off, taint it {OUT_OF_SERVICE}, or \
                 pass --skip-wait-for-delete-timeout"
            ),
        }
    }
}

/// A pod that stops a drain, with everything that would have to change.
pub struct Blocked {
    pub pod: PodId,
    pub blockers: Vec<Blocker>,
    /// What would take its place once it could go.
    pub replacement: Option<Replacement>,
}

/// Goes on past every blocker as if it were lifted, so that one run shows them all.
pub fn drain<'a>(cluster: &'a Cluster, order: &[NodeId], options: &DrainOptions, assumptions: Assumptions) -> Plan<'a> {
    let targets = cluster.fleet.set_of(order.iter().copied());
    let fleet = cluster.fleet.changed(&targets, |_, node| node.set_unschedulable(true));
    let mut world = World::new(cluster, &fleet, targets.clone(), assumptions);
    world.grace_seconds = options.grace_seconds;
    world.queue_pending(|_| false);
    let mut surged = Vec::new();
    for Surge { deployment, pods, refusal } in surges(cluster, &targets, options, assumptions.now) {
        match refusal {
            Some(why) => world.caveats.add_about(format!("--surge refuses where {why}"), cluster[deployment].as_ref()),
            None => {
                world.tally.surge(pods[0]);
                pods.into_iter().for_each(|pod| world.make_seamless(pod));
                surged.push(cluster[deployment].as_ref());
            }
        }
    }
    let mut run = Run { world, options, assumptions, blockers: BTreeMap::new(), waited: BTreeSet::new() };
    run.all(order.iter().copied().collect());

    let Run { world, blockers, waited, .. } = run;
    let mut plan = world.conclude(targets);
    let lifted = plan.evictions.extract_if(.., |eviction| blockers.contains_key(&eviction.pod));
    let mut fates: BTreeMap<_, _> = lifted.map(|eviction| (eviction.pod, eviction.replacement)).collect();
    let blocking: BTreeSet<_> = (blockers.iter())
        .flat_map(|(&pod, all)| all.iter().map(move |blocker| (pod, blocker)))
        .filter_map(|(pod, blocker)| match blocker {
            Blocker::Budget(name, _) => Some((cluster[pod].meta.namespace.as_str(), name.as_str())),
            _ => None,
        })
        .collect();
    let budget = |&(namespace, name): &(&str, &str)| find(&cluster.objects().budgets, |it| &it.meta, namespace, name);
    plan.waits_for = waited.iter().filter(|key| !blocking.contains(*key)).filter_map(budget).collect();
    plan.blocked = blockers
        .into_iter()
        .map(|(pod, blockers)| Blocked { pod, blockers, replacement: fates.remove(&pod) })
        .collect();
    Plan { surged, ..plan }
}

struct Lane {
    node: NodeId,
    machine: Drain<PodId>,
    began: Duration,
}

struct Run<'a, 'f> {
    world: World<'a, 'f>,
    options: &'f DrainOptions,
    assumptions: Assumptions,
    blockers: BTreeMap<PodId, Vec<Blocker>>,
    waited: BTreeSet<(&'a str, &'a str)>,
}

impl<'a: 'f, 'f> Run<'a, 'f> {
    fn all(&mut self, mut queue: VecDeque<NodeId>) {
        let mut lanes: Vec<Lane> = Vec::new();
        while !(queue.is_empty() && lanes.is_empty()) {
            while let Some(node) = queue.pop_front_if(|_| lanes.len() <= self.options.extra_lanes) {
                lanes.push(self.begin(node));
            }
            lanes.iter_mut().for_each(|lane| self.evict_due(&mut lane.machine));
            if lanes.extract_if(.., |lane| lane.machine.is_done()).map(|lane| self.end(&lane)).count() > 0 {
                continue;
            }
            let Some(then) = self.world.next_event() else {
                // Nothing will ever change, so what is left is blocked.
                lanes.drain(..).for_each(|lane| self.give_up(&lane.machine));
                continue;
            };
            let moment = self.world.advance_to(then);
            for lane in &mut lanes {
                moment.gone.iter().for_each(|pod| _ = lane.machine.gone(pod));
                lane.machine.budget_eased(|_| moment.budgets_eased);
            }
        }
    }

    fn begin(&mut self, node: NodeId) -> Lane {
        let cluster = self.world.cluster;
        let mut machine = Drain::new(MOST_EVICTIONS);
        for &pod in cluster.pods_on(node).iter().filter(|&&pod| !self.world.is_gone(pod)) {
            let owner_exists = cluster.maker(pod).is_some() || !cluster.has_all(Kind::DaemonSet);
            let goes = match self.options.treat(&cluster[pod], owner_exists, self.assumptions.now + self.world.now) {
                Treatment::Leave | Treatment::LeaveDaemon => false,
                Treatment::Evict => true,
                Treatment::Object(objections) => {
                    self.blockers.insert(pod, objections.iter().copied().map(Blocker::Objection).collect());
                    objections != [Objection::DaemonSet]
                }
            };
            if goes {
                machine.add(pod, &cluster[pod]).expect("no pod has been evicted yet, so none has come back");
            }
        }
        Lane { node, machine, began: self.world.now }
    }

    fn evict_due(&mut self, machine: &mut Drain<PodId>) {
        let now = self.assumptions.now + self.world.now;
        while let Some(pod) = machine.next_eviction(now) {
            let verdict = if self.options.disable_eviction { Verdict::Allowed } else { self.world.tally.judge(pod) };
            let answer = match verdict {
                Verdict::Allowed => Answer::Accepted,
                Verdict::Refused => Answer::NotYet { why: String::new(), retry_in: None },
                Verdict::Overlapping => Answer::Never(String::new()),
            };
            machine.answered(&pod, answer, now);
            if verdict == Verdict::Allowed {
                self.world.delete(pod, self.world.now, Cause::Drain);
                if self.options.skip_wait_after.is_some() && self.world.lingering(pod).is_some() {
                    machine.gone(&pod);
                }
            } else if verdict == Verdict::Refused {
                self.waited.extend(self.world.tally.budgets_of(pod).iter().map(|(budget, _)| budget.meta.key()));
            }
        }
    }

    fn end(&mut self, lane: &Lane) {
        let cluster = self.world.cluster;
        let agents =
            cluster.pods_on(lane.node).iter().filter(|&&pod| cluster[pod].is_daemon() && self.options.evict_daemonsets);
        agents.for_each(|&pod| self.world.shut_out(pod, Taint::drained()));
        if let Some(timeout) = self.options.timeout.filter(|&timeout| self.world.now - lane.began > timeout) {
            let doubt =
                format!("with the assumed times, --timeout={} runs out before these nodes are empty", span(timeout));
            self.world.caveats.add_about(doubt, self.world.cluster.fleet[lane.node].name());
        }
    }

    fn give_up(&mut self, machine: &Drain<PodId>) {
        for (&pod, step) in machine.remaining() {
            let budgets = self.world.tally.budgets_of(pod);
            let by_budget = match (step, &budgets[..]) {
                (Step::Leaving, _) | (_, []) => None,
                (_, [(budget, status)]) => {
                    Some(Blocker::Budget(budget.meta.name.to_string(), refusal(budget, *status)))
                }
                _ => {
                    Some(Blocker::OverlappingBudgets(budgets.iter().map(|(it, _)| it.meta.name.to_string()).collect()))
                }
            };
            let by_deletion = self.world.lingering(pod).map(|why| match why {
                Lingering::Finalizer(name) => Blocker::Finalizer(name.to_owned()),
                Lingering::Unreachable => Blocker::Unreachable,
            });
            let by_deletion = by_deletion.filter(|_| self.options.skip_wait_after.is_none());
            self.blockers.entry(pod).or_default().extend(by_budget.into_iter().chain(by_deletion));
        }
    }
}

fn refusal(budget: &Budget, status: BudgetStatus) -> String {
    let BudgetStatus { expected, desired, healthy, sync_failed } = status;
    let rule = budget.rule;
    if sync_failed {
        format!("({rule}) allows nothing, as its pods' owner has no scale: give it a whole number for minAvailable")
    } else if expected == 0 || desired >= expected {
        format!("({rule}) allows nothing even with every pod ready: add replicas or relax it")
    } else {
        format!(
            "({rule}) keeps {desired} ready and can count on only {healthy}: get its other pods ready, make room for \
             replacements, or relax it"
        )
    }
}
