//! Why nodes cannot give a pod its devices. Each list has the lack that comes closest to a fit last.

use std::fmt;

use fixedbitset::FixedBitSet;
use serde::{Deserialize, Serialize};

use super::allocator::{Search, split_by_allocation};
use super::wants::{Wanted, WantedClaim};
use crate::Text;
use crate::api::prose::count;
use crate::api::taint::{Effect, Taint};
use crate::state::{Cluster, DevicesInUse, NodeSet};

/// A `request` is named with its claim or template, and a `device` is one that comes closest.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum DeviceLack {
    /// With the sentence that names the object.
    Missing(String),
    OfClass {
        request: Text,
        wanted: usize,
        class: Text,
    },
    Selected {
        request: Text,
        wanted: usize,
        selectors: String,
        device: String,
    },
    Tainted {
        request: Text,
        taint: Taint,
        device: String,
    },
    /// Each request could be served by itself.
    Together(Text),
    AllocatedElsewhere(Text),
    InUse {
        request: Text,
        device: String,
    },
}

impl DeviceLack {
    /// Whether it ends when other pods go.
    pub(crate) fn is_about_room(&self) -> bool {
        matches!(self, Self::InUse { .. })
    }
}

impl fmt::Display for DeviceLack {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Missing(object) => write!(f, "it needs {object}"),
            Self::OfClass { request, wanted, class } => {
                write!(
                    f,
                    "request {request} needs {} of class {class}, and the node has too few",
                    count(*wanted, "device")
                )
            }
            Self::Selected { request, wanted, selectors, device } => write!(
                f,
                "request {request} needs {} with {selectors}, which does not hold for such as {device}",
                count(*wanted, "device")
            ),
            Self::Tainted { request, taint, device } => {
                write!(f, "request {request} does not tolerate {taint} on devices such as {device}")
            }
            Self::Together(claim) => {
                write!(f, "the node's devices cannot meet all requests and constraints of {claim} at once")
            }
            Self::AllocatedElsewhere(claim) => write!(f, "claim {claim} is in use with devices of other nodes"),
            Self::InUse { request, device } => {
                write!(f, "request {request} finds too few free devices, as those such as {device} are in use")
            }
        }
    }
}

type Lacks = Vec<(DeviceLack, NodeSet)>;

fn name_of(claim: &WantedClaim<'_>, wanted: &Wanted<'_>) -> Text {
    format!("{}/{}", claim.name, wanted.request.name).into()
}

/// Those of `nodes` on which the search fails.
fn failing(cluster: &Cluster, in_use: Option<&DevicesInUse>, claims: &[&WantedClaim<'_>], nodes: &NodeSet) -> NodeSet {
    let mut search = Search::new(&cluster.devices, in_use, claims);
    cluster.fleet.set_of(Vec::from_iter(nodes.iter().filter(|&node| !search.succeeds_on(&cluster.fleet[node]))))
}

/// The first device within reach of these nodes that passes the test.
fn example(cluster: &Cluster, nodes: &NodeSet, test: impl Fn(usize) -> bool) -> Option<usize> {
    nodes.iter().flat_map(|node| cluster.devices.within_reach(&cluster.fleet[node])).find(|&device| test(device))
}

/// The nodes that could not serve the claims even if all their devices were free.
pub(crate) fn lasting_lacks(cluster: &Cluster, claims: &[WantedClaim<'_>]) -> Lacks {
    let (fleet, devices) = (&cluster.fleet, &cluster.devices);
    let mut left = failing(cluster, None, &Vec::from_iter(claims), &fleet.all());
    let mut lacks = Lacks::new();
    for (claim, alternatives) in claims.iter().flat_map(|claim| claim.requests.iter().map(move |it| (claim, it))) {
        // The last alternative is the least that the request would take.
        let Some(last) = alternatives.last() else { continue };
        let (request, wanted) = (name_of(claim, last), last.request.count.unwrap_or(1));
        let mut take_short = |set_of: for<'w> fn(&'w Wanted<'_>) -> &'w FixedBitSet, of_all: bool| {
            let is_short = |&node: &_| {
                let count_in =
                    |set: &FixedBitSet| devices.within_reach(&fleet[node]).filter(|&it| set.contains(it)).count();
                let least = |it: &Wanted<'_>| {
                    it.request.count.unwrap_or_else(|| if of_all { count_in(&it.selected) } else { 1 })
                };
                alternatives.iter().all(|it| count_in(set_of(it)) < least(it))
            };
            let short = fleet.set_of(left.iter().filter(is_short));
            left.remove_all(&short);
            short
        };
        let class = last.request.class.clone();
        lacks.push((
            DeviceLack::OfClass { request: request.clone(), wanted, class },
            take_short(|it| &it.of_class, false),
        ));

        let nodes = take_short(|it| &it.selected, false);
        if let Some(device) = example(cluster, &nodes, |it| last.of_class.contains(it) && !last.selected.contains(it)) {
            let selectors = Vec::from_iter(last.request.selectors.iter().map(|it| format!("{:?}", it.source().trim())))
                .join(" and ");
            let device = devices.all[device].name.to_string();
            lacks.push((DeviceLack::Selected { request: request.clone(), wanted, selectors, device }, nodes));
        } else {
            lacks.push((DeviceLack::Together(claim.name.into()), nodes));
        }

        let nodes = take_short(|it| &it.usable, true);
        let tainted = example(cluster, &nodes, |it| last.selected.contains(it) && !last.usable.contains(it));
        let mut taints = devices.taints.iter().filter(|(device, _)| Some(*device) == tainted);
        let lack = match taints.find(|(_, it)| !last.request.tolerations.tolerate(&it.taint)) {
            Some((device, it)) => {
                DeviceLack::Tainted { request, taint: it.taint.clone(), device: devices.all[*device].name.to_string() }
            }
            None => DeviceLack::Together(claim.name.into()),
        };
        lacks.push((lack, nodes));
    }
    lacks.extend(claims.first().map(|claim| (DeviceLack::Together(claim.name.into()), left)));
    lacks.retain(|(_, nodes)| !nodes.is_empty());
    lacks
}

/// Those of `nodes` that cannot serve the claims for what other pods hold.
pub(crate) fn passing_lacks(
    cluster: &Cluster,
    in_use: &DevicesInUse,
    namespace: &str,
    claims: &[WantedClaim<'_>],
    nodes: &NodeSet,
) -> Lacks {
    let (allocated, open) = split_by_allocation(in_use, namespace, claims);
    let mut lacks = Lacks::new();
    for allocation in allocated {
        // A pod cannot join a claim that a taint is emptying.
        let is_emptied = allocation.devices.iter().any(|held| {
            let mut taints = cluster.devices.taints_of(&held.name);
            taints.any(|it| it.taint.effect == Effect::NoExecute && !held.tolerations.tolerate(&it.taint))
        });
        let usable_on = if is_emptied { cluster.fleet.none() } else { cluster.fleet.chosen_by(&allocation.nodes) };
        lacks.push((DeviceLack::AllocatedElsewhere(allocation.claim.clone()), nodes.clone().without(&usable_on)));
    }
    let mut full = failing(cluster, Some(in_use), &open, nodes);
    if !full.is_empty() {
        full.remove_all(&failing(cluster, None, &open, &full));
    }
    let mut requests = open.iter().flat_map(|claim| claim.requests.iter().flatten().map(move |wanted| (claim, wanted)));
    let taken = requests.find_map(|(claim, wanted)| {
        let device = example(cluster, &full, |it| wanted.usable.contains(it) && !in_use.is_free(it))?;
        Some(DeviceLack::InUse {
            request: name_of(claim, wanted),
            device: cluster.devices.all[device].name.to_string(),
        })
    });
    lacks.extend(taken.map(|lack| (lack, full)));
    lacks
}
