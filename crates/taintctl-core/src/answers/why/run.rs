//! Follows each symptom to its cause, and tries the changes that the chain suggests.

use std::collections::{BTreeMap, BTreeSet};

use super::change::Change;
use super::inquiry::Inquiry;
use super::links::step;
use super::step::{Step, Symptom};
use super::{failing, nodes, workloads};
use crate::answers::plan::Subject;
use crate::api::Unmodelled;
use crate::api::caveats::Caveats;
use crate::api::evidence::Evidence;
use crate::api::prose::count;
use crate::api::roll_marks::RollStage;
use crate::kube::Assumptions;
use crate::state::{Cluster, NodeId, PodId, WorkloadId};

/// Each change is tried on a copy of the cluster. All those copies together hold at most this many pods.
const MOST_PODS_COPIED: usize = 3_000_000;

#[derive(Clone, Copy)]
pub enum Focus<'a> {
    All {
        namespace: Option<&'a str>,
    },
    Nodes(&'a [NodeId]),
    Pod(PodId),
    /// The workload, and its pods.
    Workload(WorkloadId),
}

pub struct Link {
    pub subject: Subject,
    pub message: String,
    /// What like pods have in common, where their messages differ.
    pub cause: Option<String>,
}

pub struct Remedy {
    pub command: Option<String>,
    pub message: String,
}

pub struct Stuck {
    /// From the symptom to the cause.
    pub chain: Vec<Link>,
    /// Where the last link leads back to an earlier one, the place of that.
    pub circle: Option<usize>,
    /// The smallest first.
    pub remedies: Vec<Remedy>,
    symptom: Symptom,
    changes: BTreeSet<Change>,
}

pub struct Why {
    /// Nodes, then workloads, then pods.
    pub stuck: Vec<Stuck>,
    pub caveats: Caveats,
    assumptions: Assumptions,
}

/// The cluster is left as it was.
pub fn why(cluster: &mut Cluster, evidence: &Evidence, focus: Focus<'_>, assumptions: Assumptions) -> Why {
    let mut inquiry = Inquiry::new(cluster, evidence, assumptions);
    let mut steps = BTreeMap::new();
    let mut stuck = Vec::new();
    for symptom in suspects(inquiry.cluster, focus) {
        // A node is listed once, for the first of its symptoms.
        let is_listed = |last: &Stuck| last.symptom.name(inquiry.cluster) == symptom.name(inquiry.cluster);
        if !stuck.last().is_some_and(is_listed) && is_stuck(&mut inquiry, &symptom) {
            stuck.push(follow(&mut inquiry, symptom, &mut steps));
        }
    }
    let mut caveats = inquiry.cluster.caveats();
    if !stuck.is_empty() {
        caveats.merge(&inquiry.caveats);
    }
    note_rolls(inquiry.cluster, focus, &mut caveats);
    note_unseen(inquiry.cluster, focus, &stuck, &mut caveats);
    Why { stuck, caveats, assumptions }
}

/// The workloads that are short, and of which it cannot be told whether they are on their way.
fn note_unseen(cluster: &Cluster, focus: Focus<'_>, stuck: &[Stuck], caveats: &mut Caveats) {
    let listed = BTreeSet::from_iter(stuck.iter().map(|it| &it.symptom));
    for symptom in suspects(cluster, focus).into_iter().filter(|it| !listed.contains(it)) {
        let doubt = match symptom {
            Symptom::Rollout(id) if cluster.family_around(id).head != Some(id) => continue,
            Symptom::Rollout(id) if cluster[id].lacks_ready_pods && cluster.family_around(id).pods.is_empty() => {
                "these are short of ready pods, and their pods are not in the input"
            }
            Symptom::Rollout(id) if cluster[id].lacks_pods && cluster[id].is_scaling_down => {
                "their controller has yet to see the last change to these"
            }
            Symptom::Pod(id)
                if cluster[id].is_active() && cluster[id].spec.unmodelled.contains(&Unmodelled::SchedulingGates) =>
            {
                "these wait for a controller to lift their schedulingGates"
            }
            _ => continue,
        };
        caveats.add_about(doubt, symptom.name(cluster));
    }
}

/// A node's mark does not tell whether its roll is alive, so such a node is named and not called stuck.
fn note_rolls(cluster: &Cluster, focus: Focus<'_>, caveats: &mut Caveats) {
    const DOUBT: &str = "a roll keeps these nodes cordoned; if it no longer runs, the same command carries on, and \
                         `taintctl roll NODE --undo` gives a node back";
    let nodes = match focus {
        Focus::All { .. } => cluster.fleet.cordoned().iter().collect(),
        Focus::Nodes(nodes) => nodes.to_vec(),
        Focus::Pod(_) | Focus::Workload(_) => Vec::new(),
    };
    for node in nodes.into_iter().map(|id| &cluster.fleet[id]).filter(|node| node.unschedulable) {
        if node.marks.roll.as_ref().is_some_and(|mark| mark.stage == RollStage::Draining || mark.stage.is_out()) {
            caveats.add_about(DOUBT, node.name());
        }
    }
}

fn suspects(cluster: &Cluster, focus: Focus<'_>) -> Vec<Symptom> {
    let of_node =
        |node| [Symptom::Cordoned, Symptom::Down, Symptom::OutOfService, Symptom::Drifted].map(|symptom| symptom(node));
    match focus {
        Focus::Pod(pod) => vec![Symptom::Pod(pod)],
        Focus::Nodes(nodes) => nodes.iter().copied().flat_map(of_node).collect(),
        Focus::Workload(id) => {
            let family = cluster.family_around(id);
            family.head.map(Symptom::Rollout).into_iter().chain(family.pods.iter().copied().map(Symptom::Pod)).collect()
        }
        Focus::All { namespace } => {
            let is_inside = |own: &str| namespace.is_none_or(|wanted| own == wanted);
            let has_own_pods =
                |&node: &NodeId| cluster.pods_on(node).iter().any(|&pod| is_inside(&cluster[pod].meta.namespace));
            let nodes = cluster
                .fleet
                .iter()
                .map(|(id, _)| id)
                .filter(|node| namespace.is_none() || has_own_pods(node))
                .flat_map(of_node);
            let workloads = cluster.workloads().filter(|(_, it)| is_inside(&it.meta.namespace));
            // A placeholder is meant to wait.
            let pods = cluster.pods().filter(|(_, it)| {
                is_inside(&it.meta.namespace) && !it.ready && !(it.is_expendable() && it.node.is_none())
            });
            let terminating = cluster.pods().filter(|(_, it)| is_inside(&it.meta.namespace) && it.is_terminating());
            let pods = BTreeSet::from_iter(pods.chain(terminating).map(|(id, _)| id));
            nodes
                .chain(workloads.map(|(id, _)| Symptom::Rollout(id)))
                .chain(pods.into_iter().map(Symptom::Pod))
                .collect()
        }
    }
}

fn is_stuck(inquiry: &mut Inquiry<'_>, symptom: &Symptom) -> bool {
    match *symptom {
        Symptom::Cordoned(node) => inquiry.blockage(node).is_some() || nodes::kept_by(inquiry.cluster, node).is_some(),
        Symptom::Down(node) => nodes::is_down(&inquiry.cluster.fleet[node], inquiry.assumptions.now),
        Symptom::OutOfService(node) => nodes::is_left_out_of_service(&inquiry.cluster.fleet[node]),
        Symptom::Drifted(node) => nodes::drift(inquiry, node).is_some(),
        Symptom::Rollout(workload) => workloads::stall(inquiry, workload).is_some(),
        Symptom::Pod(pod) => {
            inquiry.is_pending(pod) || inquiry.is_terminating(pod) || failing::is_failing(inquiry, pod)
        }
        Symptom::Replacement(..) | Symptom::Budget(..) | Symptom::Tainted(..) => false,
    }
}

fn follow(inquiry: &mut Inquiry<'_>, symptom: Symptom, steps: &mut BTreeMap<Symptom, Step>) -> Stuck {
    let mut stuck = Stuck { chain: Vec::new(), circle: None, remedies: Vec::new(), symptom, changes: BTreeSet::new() };
    let mut seen = Vec::new();
    let mut next = Some(stuck.symptom.clone());
    while let Some(link) = next {
        stuck.circle = seen.iter().position(|other| *other == link);
        if stuck.circle.is_some() {
            break;
        }
        let step = steps.entry(link.clone()).or_insert_with(|| step(inquiry, &link)).clone();
        stuck.chain.push(Link { subject: link.name(inquiry.cluster).into(), message: step.message, cause: step.cause });
        stuck.changes.extend(step.changes);
        seen.push(link);
        next = step.next;
    }
    if let Some(place) = stuck.circle {
        let back = format!("; that is a circle, back to {}", seen[place].name(inquiry.cluster));
        stuck.chain.last_mut().into_iter().for_each(|last| last.message += &back);
    }
    stuck
}

impl Why {
    /// Keeps the changes after which a simulation no longer finds the symptom.
    pub fn find_remedies(&mut self, cluster: &Cluster, evidence: &Evidence) {
        let changes = BTreeSet::from_iter(self.stuck.iter().flat_map(|it| it.changes.iter().cloned()));
        let most = MOST_PODS_COPIED / cluster.objects().pods.len().max(1);
        let mut cures: Vec<Vec<Change>> = vec![Vec::new(); self.stuck.len()];
        for change in changes.iter().take(most) {
            let is_wanted = |place: usize| {
                self.stuck[place].changes.contains(change) && !cures[place].iter().any(|done| is_more_of(change, done))
            };
            let places: Vec<_> = (0..self.stuck.len()).filter(|&place| is_wanted(place)).collect();
            if places.is_empty() {
                continue;
            }
            let mut changed = change.apply(cluster);
            let mut inquiry = Inquiry::new(&mut changed, evidence, self.assumptions);
            inquiry.drains.surge = matches!(change, Change::Surge(_));
            inquiry.is_hypothetical = true;
            for place in places {
                let symptom = same_in(inquiry.cluster, cluster, &self.stuck[place].symptom);
                if symptom.is_none_or(|symptom| is_cured(&mut inquiry, &symptom, change)) {
                    cures[place].push(change.clone());
                }
            }
        }
        if changes.len() > most {
            let left = count(changes.len() - most, "larger change");
            self.caveats.add(format!("{left} were not tried; ask about one object to have all of its own tried"));
        }
        for (stuck, mut cures) in self.stuck.iter_mut().zip(cures) {
            // That ends the wait by giving up what was wanted.
            let is_surrender =
                |change: &Change| matches!(*change, Change::Uncordon(node) if stuck.symptom == Symptom::Cordoned(node));
            cures.sort_by_key(is_surrender);
            let remedy =
                |change: &Change| Remedy { command: change.command(cluster), message: change.message(cluster) };
            stuck.remedies = cures.iter().map(remedy).collect();
        }
    }
}

fn is_cured(inquiry: &mut Inquiry<'_>, symptom: &Symptom, change: &Change) -> bool {
    if is_stuck(inquiry, symptom) {
        return false;
    }
    let cluster = &*inquiry.cluster;
    match (symptom, change) {
        (&Symptom::Rollout(workload), _) => !inquiry.left_short.contains(&cluster.family_id_around(workload)),
        // The budget would then be right to hold the drain.
        (&Symptom::Cordoned(node), _) => !change
            .relaxed()
            .into_iter()
            .flat_map(|budget| cluster.pods_under(budget))
            .any(|pod| inquiry.outages.contains(&(node, cluster.family_id(pod)))),
        _ => true,
    }
}

/// Whether `change` only goes further in the way of `done`.
fn is_more_of(change: &Change, done: &Change) -> bool {
    match (change, done) {
        (Change::AddNodes(..), Change::AddNodes(..)) | (Change::Together(_), Change::Together(_)) => true,
        (Change::Relax(budget, _), Change::Relax(other, _)) => budget == other,
        _ => false,
    }
}

/// Added nodes and their agents shift the ids.
fn same_in(changed: &Cluster, cluster: &Cluster, symptom: &Symptom) -> Option<Symptom> {
    match *symptom {
        Symptom::Cordoned(node) => changed.fleet.find(cluster.fleet[node].name()).map(Symptom::Cordoned),
        Symptom::Pod(pod) => changed.find_pod(&cluster[pod].meta.namespace, &cluster[pod].meta.name).map(Symptom::Pod),
        ref other => Some(other.clone()),
    }
}
