//! The scheduler's queue: new pods wait here, highest priority first, until a node takes them.

use std::cmp::Reverse;
use std::collections::{BTreeMap, VecDeque};

use hashbrown::{HashMap, HashSet};

use crate::Text;
use crate::api::PodSpec;
use crate::api::intern::ByAddress;
use crate::api::labels::Labels;
use crate::kube::scheduler::{Candidate, Placement, Scheduler, Unschedulable};
use crate::state::{NodeId, NodeSet};

/// Pods that are the same to the scheduler. Once one fits nowhere, the others need not be tried.
pub(super) struct Line<'a, T> {
    pub(super) pod: Candidate<'a>,
    pub(super) tickets: VecDeque<T>,
    pub(super) impasse: Option<Unschedulable>,
}

type Shape<'a> = (ByAddress<PodSpec>, ByAddress<Labels>, &'a str, &'a [Text], Option<&'a str>);
type Turn = (Reverse<i32>, usize);

/// Each waiting pod is known by a ticket `T`.
pub(super) struct Waiting<'a, T> {
    lines: BTreeMap<Turn, Line<'a, T>>,
    turns: HashMap<Shape<'a>, Turn>,
    opened: usize,
    /// What has changed since the lines were last tried.
    freed_nodes: Vec<NodeId>,
    stirred_namespaces: HashSet<&'a str>,
}

fn shape_of<'a>(pod: &Candidate<'a>) -> Shape<'a> {
    (pod.admitted.spec.by_address(), pod.labels.by_address(), pod.namespace.as_str(), pod.claims, pod.target)
}

impl<'a, T> Waiting<'a, T> {
    pub(super) fn new() -> Self {
        let (lines, turns) = (BTreeMap::new(), HashMap::new());
        Self { lines, turns, opened: 0, freed_nodes: Vec::new(), stirred_namespaces: HashSet::new() }
    }

    pub(super) fn join(&mut self, pod: Candidate<'a>, ticket: T) {
        self.opened += 1;
        let turn = *self.turns.entry(shape_of(&pod)).or_insert((Reverse(pod.spec().priority), self.opened));
        let line = self.lines.entry(turn).or_insert_with(|| Line { pod, tickets: VecDeque::new(), impasse: None });
        line.tickets.push_back(ticket);
    }

    /// A pod of `namespace` has begun to leave `node`, or has left it.
    pub(super) fn stir(&mut self, node: NodeId, namespace: &'a str) {
        self.freed_nodes.push(node);
        self.stirred_namespaces.insert(namespace);
    }

    /// Places every pod that can be placed now.
    pub(super) fn place(&mut self, scheduler: &mut Scheduler<'_>, leaving: &NodeSet) -> Vec<(T, Placement)> {
        let mut placed = Vec::new();
        // One pod's arrival can let another follow, by affinity or by evening out a spread.
        loop {
            let freed = std::mem::take(&mut self.freed_nodes);
            let stirred = std::mem::take(&mut self.stirred_namespaces);
            for line in self.lines.values_mut().filter(|line| line.has_hope(&freed, &stirred)) {
                line.impasse = None;
                while !line.tickets.is_empty() && line.impasse.is_none() {
                    match scheduler.place(&line.pod, leaving) {
                        Ok(placement) => {
                            placed.extend(line.tickets.pop_front().map(|ticket| (ticket, placement)));
                            self.stirred_namespaces.insert(line.pod.namespace.as_str());
                        }
                        Err(impasse) => line.impasse = Some(impasse),
                    }
                }
            }
            for (_, done) in self.lines.extract_if(.., |_, line| line.tickets.is_empty()) {
                self.turns.remove(&shape_of(&done.pod));
            }
            if self.stirred_namespaces.is_empty() {
                return placed;
            }
        }
    }

    /// Has every line tried again at the next `place`, since anti-affinity can reach across namespaces.
    pub(super) fn stir_all(&mut self) {
        self.stirred_namespaces.extend(self.lines.values().map(|line| line.pod.namespace.as_str()));
    }

    pub(super) fn lines(&self) -> impl Iterator<Item = &Line<'a, T>> {
        self.lines.values()
    }
}

impl<T> Line<'_, T> {
    fn has_hope(&self, freed: &[NodeId], stirred: &HashSet<&str>) -> bool {
        self.impasse.as_ref().is_none_or(|impasse| {
            (impasse.depends_on_neighbours && stirred.contains(self.pod.namespace.as_str()))
                || freed.iter().any(|&node| impasse.full.contains(node))
        })
    }
}
