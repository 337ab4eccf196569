//! Whether a node may be out of service now. It is asked before the cordon and again before the command, in a first run, a
//! rerun and a forecast alike.

use super::decision::{Departure, Progress};
use super::look::Look;
use super::obstacles::Obstacle;
use super::options::{Goal, Proof, has_newer_version, has_version, numbers_of};
use super::trial::Trial;
use crate::api::Node;
use crate::kube::dependencies::quorum_loss;
use crate::ops::drain::Mode;
use crate::state::{Cluster, NodeId};

pub(super) enum NotNow {
    /// As many of the roll's nodes are out as may be.
    NoSlot,
    Obstacles(Vec<Obstacle>),
}

/// `others_out` is how many nodes the roll itself has out besides. If the node may go, the trial has taken it out.
pub(super) fn may_be_out(
    cluster: &mut Cluster,
    look: &Look<'_>,
    trial: &mut Trial<'_>,
    (index, node): (usize, NodeId),
    others_out: usize,
) -> Result<Departure, NotNow> {
    let most = look.most_unavailable();
    // A node that is down already takes no slot of its own.
    if !look.down.contains(&index) && others_out + look.down.len() + look.state.missing >= most {
        if others_out > 0 {
            return Err(NotNow::NoSlot);
        }
        let deleted = std::iter::repeat_n(None, look.state.missing);
        let down = look.down.iter().map(|&other| Some(look.name(other))).chain(deleted).collect();
        return Err(NotNow::Obstacles(vec![Obstacle::NodesDown { down, most }]));
    }
    let stored = &cluster.fleet[node];
    let removal = (stored.is_being_removed() && look.options.goal != Goal::Retire).then_some(Obstacle::BeingRemoved);
    let is_stranded = look.options.own_pod.as_ref().is_some_and(|own| own.node == stored.name() && !own.can_carry_on());
    let first = removal.or(is_stranded.then_some(Obstacle::RunsRoll));
    match first.or_else(|| version_skew(cluster, look, stored)).or_else(|| control_plane_down(cluster, look, node)) {
        Some(obstacle) => Err(NotNow::Obstacles(vec![obstacle])),
        None => trial.try_node(cluster, node).map_err(NotNow::Obstacles),
    }
}

/// A kubelet must not be newer than the API server, and an upgrade takes none back.
fn version_skew(cluster: &Cluster, look: &Look<'_>, node: &Node) -> Option<Obstacle> {
    let Goal::Maintain(Proof::Version(version)) = &look.options.goal else { return None };
    if has_newer_version(node, version) {
        return Some(Obstacle::NodeNewer(node.marks.kubelet_version.clone()));
    } else if node.is_control_plane() {
        return None;
    }
    let control_plane =
        |progress| look.present(progress).map(|(_, id)| &cluster.fleet[id]).filter(|it| it.is_control_plane());
    let is_older = |other: &&Node| !has_version(other, version) && !has_newer_version(other, version);
    if let Some(skipped) = control_plane(&[Progress::Dropped]).find(is_older) {
        return Some(Obstacle::ControlPlaneOlder(skipped.name().into()));
    }
    // A forecast takes the command on a control-plane node to upgrade its API server too.
    let is_assumed = look.state.mode == Mode::Forecast && control_plane(&[Progress::Finished]).next().is_some();
    let server = cluster.objects().server_minor_version.filter(|_| !is_assumed)?;
    (numbers_of(version).nth(1)? > server).then_some(Obstacle::ServerOlder(server))
}

/// No budget guards etcd's quorum.
fn control_plane_down(cluster: &Cluster, look: &Look<'_>, id: NodeId) -> Option<Obstacle> {
    if !cluster.fleet[id].is_control_plane() {
        return None;
    } else if look.state.missing > 0 {
        return Some(Obstacle::ControlPlaneDown(None));
    }
    let has_lost_etcd = |node: NodeId| {
        let mut pods = cluster.pods_on(node).iter().map(|&pod| &cluster[pod]);
        pods.any(|pod| pod.mirror && pod.meta.name.starts_with("etcd") && !pod.ready)
    };
    let mut others = cluster.fleet.iter().filter(|&(other, node)| other != id && node.is_control_plane());
    if let Some((_, down)) = others.find(|&(other, _)| look.leaving.contains(other) || has_lost_etcd(other)) {
        return Some(Obstacle::ControlPlaneDown(Some(down.name().into())));
    }
    // The only node of a control plane is like a single replica that waits for its node.
    let may_stop = look.options.goal == Goal::Retire || look.options.drain.force;
    quorum_loss(cluster, &cluster.fleet.set_of([id]))
        .filter(|loss| !may_stop && !loss.is_of_only_node())
        .map(Obstacle::Quorum)
}
