//! From the end state of a forecast to the plan.

use std::rc::Rc;

use super::{Ticket, World};
use crate::answers::plan::waiting::Waiting;
use crate::answers::plan::{Plan, Replacement};
use crate::api::Kind;
use crate::kube::admission::note_doubtful_operators;
use crate::kube::scheduler::{Candidate, Obstacle, Unschedulable, obstacles_at};
use crate::state::NodeSet;

impl<'a: 'f, 'f> World<'a, 'f> {
    /// Lets everything play out.
    pub(in crate::answers::plan) fn conclude(mut self, targets: NodeSet) -> Plan<'a> {
        while let Some(then) = self.next_event() {
            self.advance_to(then);
        }
        let waiting = std::mem::replace(&mut self.waiting, Waiting::new());
        for line in waiting.lines() {
            let Some(impasse) = &line.impasse else { continue };
            let why: Rc<str> = self.explain(&line.pod, impasse).into();
            for ticket in &line.tickets {
                match *ticket {
                    Ticket::Replaces(pod) => self.settle(pod, Replacement::Pending(Rc::clone(&why))),
                    Ticket::Competes => {}
                    Ticket::Joins(place) => self.arrivals[place as usize].why = Some(Rc::clone(&why)),
                }
            }
        }
        self.note_doubts(&targets);
        self.arrivals.sort_by_key(|arrival| arrival.workload);
        self.evictions.sort_unstable_by_key(|eviction| eviction.pod);
        Plan {
            cluster: self.cluster,
            targets,
            blocked: Vec::new(),
            violations: self.tally.violations(),
            gaps: Vec::new(),
            dips: if self.cluster.objects().is_partial { Vec::new() } else { self.tally.dips() },
            evictions: self.evictions,
            arrivals: self.arrivals,
            spared: Vec::new(),
            stranded: Vec::new(),
            surged: Vec::new(),
            waits_for: Vec::new(),
            lasts: self.now,
            caveats: self.caveats,
        }
    }

    fn explain(&mut self, pod: &Candidate<'_>, impasse: &Unschedulable) -> String {
        let Some(obstacle) = &impasse.obstacle else {
            let unmet = self.fleet.nodes().next().filter(|_| self.fleet.selected_by(pod.spec()).is_empty());
            return match unmet.and_then(|node| obstacles_at(node, pod.spec()).into_iter().find(Obstacle::is_selection))
            {
                Some(unmet) => format!("it selects no node: {unmet}"),
                None => {
                    "it fits nowhere: every node that it selects is cordoned or has an untolerated taint".to_owned()
                }
            };
        };
        let remedy = match impasse.full.is_empty() {
            true => "",
            false if self.could_preempt(pod, &impasse.full) => {
                "; only preempting pods of lower priority would make room"
            }
            false => "; only more nodes, as from an autoscaler, would make room",
        };
        format!("it fits nowhere: {obstacle}{remedy}")
    }

    fn could_preempt(&mut self, pod: &Candidate<'_>, nodes: &NodeSet) -> bool {
        let (cluster, spec) = (self.cluster, pod.spec());
        !spec.never_preempts
            && nodes.iter().any(|node| {
                let staying = cluster.pods_on(node).iter().filter(|id| !self.progress[id.index()].deleted);
                let lesser =
                    staying.map(|&id| &cluster[id]).filter(|it| it.is_active() && it.spec.priority < spec.priority);
                let victims: Vec<_> = lesser.map(|victim| &*victim.spec).collect();
                !victims.is_empty() && self.scheduler.fits_without(pod, node, &victims)
            })
    }

    fn note_doubts(&mut self, targets: &NodeSet) {
        let cluster = self.cluster;
        if cluster.objects().pods.is_empty() && !cluster.has_all(Kind::Pod) {
            self.caveats.add("the input has no pods, so none can be evicted");
        }
        for &pod in targets.iter().flat_map(|node| cluster.pods_on(node)) {
            note_doubtful_operators(&cluster[pod].spec.tolerations, cluster.family_name(pod), &mut self.caveats);
        }
        if !self.evictions.is_empty() || !self.arrivals.is_empty() {
            self.scheduler.note_unknown_sizes();
        }
        self.caveats.merge(&self.scheduler.caveats);
        self.caveats.merge(&self.tally.caveats);
    }
}
