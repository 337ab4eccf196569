//! The changes that may free something, each with its command, its cost, and its effect on a copy of the cluster.

use crate::api::intern::Shared;
use crate::api::prose::{count, shell_word};
use crate::api::taint::{Effect, OUT_OF_SERVICE, Taint};
use crate::api::toleration::Toleration;
use crate::api::{Amount, BudgetRule, Meta, PodSpec};
use crate::kube::autoscaler::with_copies;
use crate::state::{BudgetId, Cluster, FamilyId, Inventory, NodeId, PodId};

/// From the smallest to the largest.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Change {
    Uncordon(NodeId),
    Surge(NodeId),
    AllowUnready(BudgetId),
    HonourTaints(FamilyId),
    Tolerate(FamilyId, Taint),
    AddNodes(NodeId, u32),
    Untaint(NodeId, Taint),
    /// To this `maxUnavailable`.
    Relax(BudgetId, u32),
    /// Several relaxations.
    Together(Vec<Self>),
    DeleteBudget(BudgetId),
    OutOfService(NodeId),
    DropFinalizers(PodId),
}

fn out_of_service() -> Taint {
    Taint { value: "nodeshutdown".into(), ..Taint::valueless(OUT_OF_SERVICE, Effect::NoExecute) }
}

/// The flags that a drain of the node needs, each with what it gives up.
fn losses(cluster: &Cluster, node: NodeId) -> impl Iterator<Item = (&'static str, &'static str)> {
    let evicted = || {
        cluster.pods_on(node).iter().map(|&pod| &cluster[pod]).filter(|it| it.is_active() && it.own_node().is_none())
    };
    let local =
        evicted().any(|pod| pod.spec.has_empty_dir).then_some(("--delete-emptydir-data", "data in emptyDir volumes"));
    let bare = evicted().any(|pod| pod.owner.is_none()).then_some(("--force", "each pod without a controller"));
    local.into_iter().chain(bare)
}

fn kubectl(verb: &str, meta: &Meta) -> String {
    format!("kubectl {verb} {} -n {}", shell_word(&meta.name), shell_word(&meta.namespace))
}

impl Change {
    pub(super) fn command(&self, cluster: &Cluster) -> Option<String> {
        let node = |id: NodeId| shell_word(cluster.fleet[id].name());
        let patch = |verb, meta, patch: &str| format!("{} --type=merge -p '{patch}'", kubectl(verb, meta));
        Some(match *self {
            Self::Uncordon(id) => format!("taintctl uncordon {}", node(id)),
            Self::Surge(id) => {
                let flags = String::from_iter(losses(cluster, id).map(|(flag, _)| format!(" {flag}")));
                format!("taintctl drain {} --ignore-daemonsets --surge{flags}", node(id))
            }
            Self::AllowUnready(id) => {
                patch("patch pdb", &cluster[id].meta, r#"{"spec":{"unhealthyPodEvictionPolicy":"AlwaysAllow"}}"#)
            }
            Self::Untaint(id, ref taint) => {
                format!("taintctl taint nodes {} {}", node(id), shell_word(&format!("{}:{}-", taint.key, taint.effect)))
            }
            Self::Relax(id, most) => patch(
                "patch pdb",
                &cluster[id].meta,
                &format!(r#"{{"spec":{{"minAvailable":null,"maxUnavailable":{most}}}}}"#),
            ),
            Self::Together(ref all) => {
                all.iter().map(|it| it.command(cluster)).collect::<Option<Vec<_>>>()?.join(" && ")
            }
            Self::DeleteBudget(id) => kubectl("delete pdb", &cluster[id].meta),
            Self::OutOfService(id) => format!("taintctl taint nodes {} {}", node(id), out_of_service()),
            Self::DropFinalizers(id) => patch("patch pod", &cluster[id].meta, r#"{"metadata":{"finalizers":null}}"#),
            Self::HonourTaints(_) | Self::Tolerate(..) | Self::AddNodes(..) => return None,
        })
    }

    /// What it is, and what it costs.
    pub(super) fn message(&self, cluster: &Cluster) -> String {
        let node = |id: NodeId| cluster.fleet[id].name();
        match *self {
            Self::Uncordon(id) => {
                format!("uncordon {}: it takes new pods again, and a drain of it is given up", node(id))
            }
            Self::Surge(id) => {
                let lost = String::from_iter(losses(cluster, id).map(|(_, what)| format!(", and {what} is lost")));
                format!("drain {} with a surge: its Deployments run one more replica meanwhile{lost}", node(id))
            }
            Self::AllowUnready(id) => {
                format!(
                    "let PDB {} give up pods that are not ready: one that is about to recover goes too",
                    cluster[id].meta
                )
            }
            Self::HonourTaints(id) => format!(
                "set nodeTaintsPolicy: Honor in the spread constraints of {}: its pods are then spread less evenly",
                cluster.name_of(id)
            ),
            Self::Untaint(id, ref taint) => format!("take {taint} off {}: any pod may then land there", node(id)),
            Self::Tolerate(id, ref taint) => format!(
                "give {} the toleration {}: its pods are replaced, and may land on any node with that taint",
                cluster.name_of(id),
                Toleration::exactly(taint)
            ),
            Self::AddNodes(id, nodes) => format!("add {} like {}", count(nodes as usize, "node"), node(id)),
            Self::Relax(id, most) => format!(
                "relax PDB {} to maxUnavailable: {most}: so many of its pods may then be down at once",
                cluster[id].meta
            ),
            Self::Together(ref all) => Vec::from_iter(all.iter().map(|it| it.message(cluster))).join("; and "),
            Self::DeleteBudget(id) => {
                format!("delete PDB {}: only the others then guard its pods", cluster[id].meta)
            }
            Self::OutOfService(id) => format!(
                "only if the machine of {} is off, declare it out of service: all its pods are deleted and their \
                 volumes detached, which can corrupt data if it still runs",
                node(id)
            ),
            Self::DropFinalizers(id) => {
                format!("take the finalizers off pod {}: what their controllers would clean up stays", cluster[id].meta)
            }
        }
    }

    /// The budgets that it relaxes.
    pub(super) fn relaxed(&self) -> Vec<BudgetId> {
        match self {
            Self::Relax(budget, _) => vec![*budget],
            Self::Together(all) => all.iter().flat_map(Self::relaxed).collect(),
            _ => Vec::new(),
        }
    }

    pub(super) fn apply(&self, cluster: &Cluster) -> Cluster {
        if let Self::AddNodes(like, count) = *self {
            return with_copies(cluster, &[(like, count)]);
        }
        if let Self::Together(all) = self {
            return all.iter().fold(Cluster::new(cluster.to_inventory()), |so_far, change| change.apply(&so_far));
        }
        // The copy has its objects in the order of their ids.
        let mut objects = cluster.to_inventory();
        match *self {
            Self::Uncordon(id) => objects.nodes[id.index()].set_unschedulable(false),
            Self::Surge(_) | Self::AddNodes(..) | Self::Together(_) => {}
            Self::AllowUnready(id) => objects.budgets[id.index()].always_allows_unready = true,
            Self::HonourTaints(id) => edit_specs(cluster, &mut objects, id, |spec| {
                spec.topology.spread.iter_mut().for_each(|spread| spread.honours_taints = true);
            }),
            Self::Untaint(id, ref taint) => objects.nodes[id.index()].taints.retain(|it| it.taint != *taint),
            Self::Tolerate(id, ref taint) => edit_specs(cluster, &mut objects, id, |spec| {
                spec.tolerations = Shared::new(spec.tolerations.with_each([Toleration::exactly(taint)]));
            }),
            Self::Relax(id, most) => {
                let budget = &mut objects.budgets[id.index()];
                (budget.rule, budget.status) = (BudgetRule::MaxUnavailable(Amount::Pods(most)), None);
            }
            Self::DeleteBudget(id) => _ = objects.budgets.remove(id.index()),
            Self::OutOfService(id) => objects.nodes[id.index()].add_taint(out_of_service()),
            Self::DropFinalizers(id) => objects.pods[id.index()].extras_mut().finalizers = Vec::new(),
        }
        Cluster::new(objects)
    }
}

/// Of the family's templates, and of its pods that have no node.
fn edit_specs(cluster: &Cluster, objects: &mut Inventory, family: FamilyId, edit: impl Fn(&mut PodSpec)) {
    let edited = |spec: &Shared<PodSpec>| {
        let mut spec = PodSpec::clone(spec);
        edit(&mut spec);
        Shared::new(spec)
    };
    for (id, workload) in cluster.workloads().filter(|&(id, _)| cluster.family_id_around(id) == family) {
        objects.workloads[id.index()].template.spec = edited(&workload.template.spec);
    }
    for &pod in cluster[family].pods.iter().filter(|&&pod| cluster[pod].node.is_none()) {
        objects.pods[pod.index()].spec = edited(&cluster[pod].spec);
    }
}
