//! Tries each loss by itself.

use super::headroom::Room;
use super::more_nodes;
use super::replicas;
use super::scenario::Scenario;
use super::threads::run_on_duplicates;
use super::unit::Unit;
use super::weakness::Shortages;
use super::weakness::{Judgement, is_shown, judge};
use crate::Text;
use crate::answers::plan::Aftermath;
use crate::answers::plan::{Assumptions, Losses};
use crate::api::Kind;
use crate::api::caveats::Caveats;
use crate::kube::scheduler::note_unknown_sizes;
use crate::state::Cluster;
use crate::state::NodeSet;

pub struct Survival {
    /// By unit, as they were asked for, and then by name.
    pub scenarios: Vec<Scenario>,
    pub caveats: Caveats,
    shortages: Vec<Shortages>,
    namespace: Option<String>,
    assumptions: Assumptions,
    threads: usize,
}

/// With a namespace, only what is in it can fail a scenario. The cluster is left as it was. Each thread but the first
/// takes a copy of it, and their number changes no answer.
pub fn survive(
    cluster: &mut Cluster,
    units: &[Unit],
    namespace: Option<&str>,
    assumptions: Assumptions,
    threads: usize,
) -> Survival {
    let all =
        Vec::from_iter(units.iter().flat_map(|unit| unit.all_in(&cluster.fleet).into_iter().map(move |it| (unit, it))));
    let room = Room::of(cluster);
    let play = |cluster: &mut Cluster, losses: &Losses, (unit, (value, nodes)): &(&Unit, (Text, NodeSet))| {
        let (aftermath, headroom) = losses.play(cluster, nodes, |after| room.least_left(after, nodes));
        let Judgement { weaknesses, shortages } = judge(cluster, &aftermath, namespace);
        let caveats = doubts_about(cluster, &aftermath);
        let mut workloads = aftermath.dips;
        workloads.retain(|dip| {
            is_shown(cluster, dip) && namespace.is_none_or(|it| cluster.name_of(dip.workload).namespace == it)
        });
        workloads.shrink_to_fit();
        let (unit, value, nodes, remedies) = (Unit::clone(unit), value.clone(), nodes.clone(), Vec::new());
        (Scenario { unit, value, nodes, workloads, weaknesses, remedies, headroom }, shortages, caveats)
    };
    let played = run_on_duplicates(cluster, threads, &all, |cluster| Losses::of(cluster, assumptions), play);
    let (scenarios, shortages, own_doubts): (_, _, Vec<_>) = played.into_iter().collect();
    let mut caveats = doubts(cluster, namespace);
    own_doubts.iter().for_each(|own| caveats.merge(own));
    Survival { scenarios, caveats, shortages, namespace: namespace.map(str::to_owned), assumptions, threads }
}

impl Survival {
    /// Each takes further simulations of the loss.
    pub fn find_remedies(&mut self, cluster: &mut Cluster) {
        let (namespace, assumptions, threads) = (self.namespace.as_deref(), self.assumptions, self.threads);
        more_nodes::add_remedies(cluster, &mut self.scenarios, &self.shortages, namespace, assumptions, threads);
        replicas::add_remedies(cluster, &mut self.scenarios, namespace, assumptions, threads);
    }
}

fn doubts_about(cluster: &Cluster, aftermath: &Aftermath) -> Caveats {
    let mut caveats = aftermath.caveats.clone();
    if let Some((node, loss)) = aftermath.quorum.filter(|(_, loss)| loss.is_of_only_node()) {
        caveats.add_about(format!("{loss}, and nothing is replaced, with the loss of"), cluster.fleet[node].name());
    }
    for pool in &aftermath.pools {
        caveats.add_about("some pods wait for an autoscaler, and --rely-on=none does without", pool);
    }
    caveats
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
