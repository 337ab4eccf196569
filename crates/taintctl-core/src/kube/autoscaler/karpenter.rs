//! The node that Karpenter would launch for a pod (`pkg/controllers/provisioning/scheduling`).

use std::collections::BTreeSet;
use std::time::Duration;

use hashbrown::HashSet;

use super::machines::{INSTANCE_TYPE, Machine, Wanted, describes_machine};
use super::offer::{Demand, Offer, UNNAMED};
use super::refusal::Reason;
use super::zones::{HOSTNAME, ZONE, Zones, is_place};
use crate::api::intern::Shared;
use crate::api::labels::{Labels, Requirement, Test};
use crate::api::node_choice::NodeChoice;
use crate::api::quantity::{Quantity, Resources};
use crate::api::{Meta, Node, NodePool};
use crate::kube::daemonset::Daemon;
use crate::state::{Cluster, NodeId, NodeSet};

const CAPACITY_TYPE: &str = "karpenter.sh/capacity-type";
const INITIALIZED: &str = "karpenter.sh/initialized";
const NODES: &str = "nodes";
/// What a node has unless a requirement says otherwise.
const USUAL_LABELS: [(&str, &str); 5] = [
    ("kubernetes.io/os", "linux"),
    ("kubernetes.io/arch", "amd64"),
    (CAPACITY_TYPE, "on-demand"),
    ("karpenter.sh/registered", "true"),
    (INITIALIZED, "true"),
];

pub(super) struct KarpenterPool {
    pool: NodePool,
    /// Why it adds no node for any pod.
    hindrance: Option<Reason>,
    /// The machines of its nodes, smallest first, each with one of those nodes.
    machines: Vec<(Machine, NodeId)>,
    /// The place labels of each zone that it may use. A cluster without zones has one, with none.
    zones: Vec<Labels>,
    /// What counts towards its limits.
    used: Resources,
    /// The labels that the cloud gives each of its nodes.
    provided: Labels,
    /// The emptied nodes that no longer count towards its limits.
    reclaimed: NodeSet,
}

impl KarpenterPool {
    pub(super) fn new(cluster: &Cluster, pool: &NodePool, zones: &Zones) -> Self {
        let mut used = Resources::default();
        let mut machines = Vec::new();
        let mut seen = HashSet::new();
        for id in cluster.fleet.passing(&Requirement::equals(pool.label(), &pool.meta.name)).iter() {
            used.add(&usage_of(&cluster.fleet[id]));
            machines.extend(Machine::of(&cluster.fleet[id]).filter(|it| seen.insert(it.clone())).map(|it| (it, id)));
        }
        machines.sort_by_key(|(machine, _)| machine.size());
        pool.status.iter().for_each(|status| used.raise_to(&status.resources));
        Self {
            hindrance: hindrance(cluster, pool),
            machines,
            zones: zones_of(pool, zones),
            used,
            provided: provided_labels(cluster, pool),
            reclaimed: NodeSet::default(),
            pool: pool.clone(),
        }
    }

    pub(super) fn count_in(&mut self, node: &Node) {
        self.used.add(&usage_of(node));
    }

    /// Karpenter removes an empty node, which then no longer counts towards the limits.
    pub(super) fn reclaim_empty_nodes(&mut self, cluster: &Cluster) {
        if !self.consolidates() {
            return;
        }
        for id in cluster.fleet.cordoned().clone().without(&self.reclaimed).iter() {
            let node = &cluster.fleet[id];
            let is_empty =
                cluster.pods_on(id).iter().all(|&pod| cluster[pod].own_node().is_some() || !cluster[pod].is_active());
            if self.pool.has(node) && is_empty && node.marks.do_not_disrupt != Some(true) {
                self.reclaimed.insert(id);
                for (resource, amount) in usage_of(node).iter() {
                    self.used.set(resource, (self.used.get(resource).unwrap_or_default() - amount).max(Quantity::ZERO));
                }
            }
        }
    }

    fn consolidates(&self) -> bool {
        const SOON: Duration = Duration::from_secs(60);
        self.pool.disruption.consolidate_after.is_some_and(|after| after <= SOON)
            && self.pool.disruption.allowed("Empty", 1) > 0
    }

    /// For each zone, and each value that the pod is spread over, the first machine that takes it there: one that the pool has already, if possible.
    pub(super) fn offers(&self, demand: &Demand<'_>, largest: &Resources) -> Result<Vec<Offer>, Reason> {
        let alternatives = demand.pod.spec.choice.alternatives();
        let mut offers = Vec::new();
        let mut reasons = Vec::new();
        for demanded in &alternatives {
            let wanted = Wanted(demanded.iter().chain(&self.pool.requirements).collect());
            if let Err(reason) = self.check_pool(demand, demanded, &wanted) {
                reasons.push(reason);
                continue;
            }
            let unseen = wanted.machines(&demand.requests, largest);
            let like = self.machines.first().map(|&(_, node)| node);
            let own = self.machines.iter().filter(|(machine, _)| self.still_allows(machine));
            let machines: Vec<_> =
                own.map(|(it, node)| (it, Some(*node))).chain(unseen.iter().map(|it| (it, like))).collect();
            for zone in &self.places(demand, &wanted) {
                match self.first_offer(demand, &wanted, zone, &machines) {
                    Ok(offer) => offers.push(offer),
                    Err(reason) => reasons.push(reason),
                }
            }
        }
        if offers.is_empty() { Err(reasons.into_iter().min().unwrap_or(Reason::Selection)) } else { Ok(offers) }
    }

    /// Its zones, each with every value of the other labels that the pod is spread over and the pool may choose.
    fn places(&self, demand: &Demand<'_>, wanted: &Wanted<'_>) -> Vec<Labels> {
        let keys = demand
            .pod
            .spec
            .topology
            .spread
            .iter()
            .map(|it| it.key.as_str())
            .filter(|key| !is_place(key) && !describes_machine(key));
        keys.fold(self.zones.clone(), |places, key| match wanted.values_of(key).filter(|values| !values.is_empty()) {
            Some(values) => {
                places.iter().flat_map(|place| values.iter().map(move |&value| place.with([(key, value)]))).collect()
            }
            None => places,
        })
    }

    fn check_min_values(&self, wanted: &Wanted<'_>) -> Result<(), Reason> {
        // One instance type has only one family, one size and so on.
        let left = |key: &str| {
            [key]
                .into_iter()
                .chain(describes_machine(key).then_some(INSTANCE_TYPE))
                .filter_map(|key| Some(wanted.values_of(key)?.len()))
                .min()
        };
        match self.pool.min_values.iter().find(|(key, least)| left(key).is_some_and(|left| left < *least)) {
            Some((key, least)) => Err(Reason::MinValues { key: key.clone(), least: *least }),
            None => Ok(()),
        }
    }

    /// What holds whatever the machine and the zone.
    fn check_pool(&self, demand: &Demand<'_>, demanded: &[Requirement], wanted: &Wanted<'_>) -> Result<(), Reason> {
        let labels = self.labels(wanted, &Labels::default());
        if let Some(unmet) = demanded.iter().find(|test| !is_place(&test.key) && !test.matches(&labels)) {
            return Err(Reason::Requirement(unmet.clone()));
        }
        if let Some(taint) = demand.pod.spec.tolerations.repelled_by(&self.pool.taints).next() {
            return Err(Reason::Taint(taint.clone()));
        }
        self.hindrance.clone().map_or(Ok(()), Err)?;
        ignored_for(&demand.pod.spec.choice).map_or(Ok(()), |what| Err(Reason::Ignored(what)))?;
        self.check_min_values(wanted)?;
        self.check_limits(&demand.requests)
    }

    fn first_offer(
        &self,
        demand: &Demand<'_>,
        wanted: &Wanted<'_>,
        zone: &Labels,
        machines: &[(&Machine, Option<NodeId>)],
    ) -> Result<Offer, Reason> {
        let mut nearest = None::<Reason>;
        for &(machine, like) in machines {
            let node = Node {
                meta: Meta::named("", UNNAMED),
                labels: Shared::new(self.labels(wanted, &machine.labels.with(zone.iter()))),
                taints: self.pool.taints.iter().cloned().map(Into::into).collect(),
                allocatable: Some(machine.allocatable.clone()),
                capacity: Some(machine.capacity.clone()),
                ..Node::default()
            };
            let check = |offer: Offer| {
                demand.check_room(
                    &offer.node,
                    &demand.agents.counted_by_karpenter(demand.cluster, &offer.node, &self.pool),
                )?;
                self.check_limits(&machine.capacity).map(|()| offer)
            };
            match demand.offer(node, like).and_then(check) {
                Ok(offer) => return Ok(offer),
                Err(reason) => nearest = nearest.into_iter().chain([reason]).min(),
            }
        }
        Err(nearest.unwrap_or(Reason::SizeUnknown))
    }

    /// A node may have drifted from requirements that have changed since.
    fn still_allows(&self, machine: &Machine) -> bool {
        let mut tests = self.pool.requirements.iter();
        tests.all(|test| machine.labels.get(&test.key).is_none_or(|value| test.accepts(Some(value))))
    }

    /// Whether one more node of this capacity stays within the limits.
    fn check_limits(&self, capacity: &Resources) -> Result<(), Reason> {
        let mut after = with_one_node(capacity);
        after.add(&self.used);
        match self.pool.limits.iter().find(|&(resource, limit)| after.get(resource) > Some(limit)) {
            Some((resource, limit)) => {
                Err(Reason::Limit { resource: resource.clone(), limit, may_pass: self.consolidates() })
            }
            None => Ok(()),
        }
    }

    /// The labels of a new node, of which `given` are settled. It has none that somebody put on the other nodes by hand.
    fn labels(&self, wanted: &Wanted<'_>, given: &Labels) -> Labels {
        let is_open = |key: &str| {
            key == CAPACITY_TYPE || describes_machine(key) || self.pool.requirements.iter().any(|it| it.key == key)
        };
        let keys: BTreeSet<_> = wanted.0.iter().map(|test| test.key.as_str()).filter(|key| is_open(key)).collect();
        let chosen: Vec<_> = keys.into_iter().filter_map(|key| Some((key, self.choose(wanted, key)?))).collect();
        let chosen = chosen.iter().map(|(key, value)| (*key, value.as_str()));
        let own = [(self.pool.label(), &*self.pool.meta.name), (HOSTNAME, UNNAMED)];
        USUAL_LABELS
            .into_iter()
            .chain(self.provided.iter())
            .chain(chosen)
            .chain(given.iter())
            .chain(self.pool.labels.iter())
            .chain(own)
            .collect()
    }

    /// A value that passes every test of the label, or else one that passes the pool's.
    fn choose(&self, wanted: &Wanted<'_>, key: &str) -> Option<String> {
        let all: Vec<_> = wanted.0.iter().copied().filter(|test| test.key == key).collect();
        let own: Vec<_> = self.pool.requirements.iter().filter(|test| test.key == key).collect();
        // Windows takes a node class of its own, so a pod cannot just ask for it.
        if own.is_empty() && key.ends_with("/os") {
            return Some("linux".to_owned());
        }
        [all, own].iter().find_map(|tests| value_passing(key, tests))?
    }
}

/// `Some(None)` where the label may as well be absent.
pub(super) fn value_passing(key: &str, tests: &[&Requirement]) -> Option<Option<String>> {
    let passes = |value: Option<&str>| tests.iter().all(|test| test.accepts(value));
    let usual = USUAL_LABELS.iter().find(|(known, _)| *known == key).map(|&(_, value)| value);
    if passes(usual) {
        return Some(usual.map(str::to_owned));
    }
    let listed = tests.iter().flat_map(|test| &test.values).map(|value| value.to_string());
    let bounds = tests.iter().filter_map(|test| test.bound());
    let next_to_bounds = bounds.flat_map(|it| [it.saturating_add(1), it.saturating_sub(1)]).map(|it| it.to_string());
    listed.chain(next_to_bounds).chain(["any".to_owned()]).find(|value| passes(Some(value))).map(Some)
}

fn with_one_node(capacity: &Resources) -> Resources {
    let mut usage = capacity.clone();
    usage.set(NODES, Quantity::units(1));
    usage
}

fn usage_of(node: &Node) -> Resources {
    with_one_node(node.capacity.as_deref().or(node.allocatable.as_deref()).unwrap_or(&Resources::default()))
}

/// What makes Karpenter pass over a pod (`Validate` in `provisioner.go`).
fn ignored_for(choice: &NodeChoice) -> Option<&'static str> {
    let tests = choice.alternatives().concat();
    let heaviest = choice.preferred.iter().rev().max_by_key(|(weight, _)| weight);
    let is_against = |test: &Requirement| test.key == NodePool::LABEL && test.test == Test::DoesNotExist;
    let signs = [
        (tests.iter().any(|test| test.key == HOSTNAME), "a selector or an affinity on kubernetes.io/hostname"),
        (tests.iter().any(|test| test.key == INITIALIZED), "a selector or an affinity on karpenter.sh/initialized"),
        (choice.required.iter().flatten().any(|term| !term.names.is_empty()), "matchFields"),
        (heaviest.is_some_and(|(_, term)| term.labels.0.iter().any(is_against)), "a preference against its nodes"),
    ];
    signs.into_iter().find(|&(holds, _)| holds).map(|(_, what)| what)
}

/// Those of the node class, and those in the cloud's own domains that one of the pool's nodes shows.
fn provided_labels(cluster: &Cluster, pool: &NodePool) -> Labels {
    const BY_GROUP: [(&str, (&str, &str)); 2] = [
        ("eks.amazonaws.com/", ("eks.amazonaws.com/compute-type", "auto")),
        ("karpenter.azure.com/", ("kubernetes.azure.com/mode", "user")),
    ];
    let class = pool.node_class.as_ref().map(|(label, name)| (label.as_str(), name.as_str()));
    let implied = BY_GROUP.into_iter().filter(|(group, _)| class.is_some_and(|(label, _)| label.starts_with(group)));
    let is_providers = |key: &str| {
        ["eks.amazonaws.com/", "kubernetes.azure.com/"].iter().any(|it| key.starts_with(it))
            || key.ends_with("nodeclass")
    };
    let shown = cluster.fleet.nodes().find(|node| pool.has(node)).into_iter().flat_map(|node| node.labels.iter());
    implied
        .map(|(_, label)| label)
        .chain(shown.filter(|(key, _)| is_providers(key) && !describes_machine(key)))
        .chain(class)
        .collect()
}

fn hindrance(cluster: &Cluster, pool: &NodePool) -> Option<Reason> {
    if pool.is_static {
        return Some(Reason::Static);
    }
    if pool.status.as_ref().is_some_and(|status| !status.is_ready) {
        return Some(Reason::NotReady);
    }
    if pool.status.as_ref().is_some_and(|status| !status.do_nodes_register) {
        return Some(Reason::NodesDoNotRegister);
    }
    cluster.daemon_sets().find_map(|(_, agent)| {
        let taint = Daemon::new(&agent.template.spec).never_clears(&agent.meta, pool).pop()?;
        Some(Reason::StartupTaintStays { taint: taint.clone(), agent: agent.as_ref().to_string() })
    })
}

/// The zones that the pool names or that have a node, as far as it allows them.
fn zones_of(pool: &NodePool, zones: &Zones) -> Vec<Labels> {
    let tests: Vec<_> = pool.requirements.iter().filter(|test| is_place(&test.key)).collect();
    let listed = tests.iter().filter(|test| test.key == ZONE).flat_map(|test| &test.values).map(|it| it.as_str());
    let names: BTreeSet<_> = match pool.labels.get(ZONE) {
        Some(only) => BTreeSet::from([only]),
        None => listed.chain(zones.names()).collect(),
    };
    if names.is_empty() {
        return vec![Labels::default()];
    }
    let is_allowed = |zone: &Labels| tests.iter().all(|it| zone.get(&it.key).is_none() || it.matches(zone));
    names.into_iter().map(|name| zones.labels_of(name)).filter(is_allowed).collect()
}
