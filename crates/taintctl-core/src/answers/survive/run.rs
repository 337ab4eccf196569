//! Tries each loss by itself.

use super::headroom::Room;
use super::more_nodes::{self, Shortages};
use super::replicas;
use super::scenario::Scenario;
use super::unit::Unit;
use super::weakness::{Judgement, is_shown, judge};
use crate::answers::plan::{Assumptions, Losses};
use crate::api::Kind;
use crate::api::caveats::Caveats;
use crate::kube::scheduler::note_unknown_sizes;
use crate::state::Cluster;

pub struct Survival {
    /// By unit, as they were asked for, and then by name.
    pub scenarios: Vec<Scenario>,
    pub caveats: Caveats,
    shortages: Vec<Shortages>,
    namespace: Option<String>,
    assumptions: Assumptions,
}

/// With a namespace, only what is in it can fail a scenario. The cluster is left as it was.
pub fn survive(cluster: &mut Cluster, units: &[Unit], namespace: Option<&str>, assumptions: Assumptions) -> Survival {
    let mut survival = Survival {
        scenarios: Vec::new(),
        caveats: doubts(cluster, namespace),
        shortages: Vec::new(),
        namespace: namespace.map(str::to_owned),
        assumptions,
    };
    let (losses, room) = (Losses::of(cluster, assumptions), Room::of(cluster));
    for unit in units {
        for (value, nodes) in unit.all_in(&cluster.fleet) {
            let (aftermath, headroom) = losses.play(cluster, &nodes, |after| room.least_left(after, &nodes));
            let Judgement { weaknesses, shortages } = judge(cluster, &aftermath, namespace);
            survival.caveats.merge(&aftermath.caveats);
            if let Some((node, loss)) = aftermath.quorum.filter(|(_, loss)| loss.is_of_only_node()) {
                survival.caveats.add_about(
                    format!("{loss}, and nothing is replaced, with the loss of"),
                    cluster.fleet[node].name(),
                );
            }
            for pool in &aftermath.pools {
                survival.caveats.add_about("some pods wait for an autoscaler, and --rely-on=none does without", pool);
            }
            let mut workloads = aftermath.dips;
            workloads.retain(|dip| {
                is_shown(cluster, dip) && namespace.is_none_or(|it| cluster.name_of(dip.workload).namespace == it)
            });
            workloads.shrink_to_fit();
            let (unit, remedies) = (unit.clone(), Vec::new());
            survival.scenarios.push(Scenario { unit, value, nodes, workloads, weaknesses, remedies, headroom });
            survival.shortages.push(shortages);
        }
    }
    survival
}

impl Survival {
    /// Each takes further simulations of the loss.
    pub fn find_remedies(&mut self, cluster: &mut Cluster) {
        let namespace = self.namespace.as_deref();
        more_nodes::add_remedies(cluster, &mut self.scenarios, &self.shortages, namespace, self.assumptions);
        replicas::add_remedies(cluster, &mut self.scenarios, namespace, self.assumptions);
    }
}

fn doubts(cluster: &Cluster, namespace: Option<&str>) -> Caveats {
    let mut caveats = cluster.caveats();
    note_unknown_sizes(cluster, &mut caveats);
    if cluster.objects().pods.is_empty() && !cluster.has_all(Kind::Pod) {
        caveats.add("the input has no pods, so none can be lost");
    }
    if let Some(namespace) = namespace {
        caveats.add(format!("only namespace {namespace} is judged"));
    }
    caveats
}
