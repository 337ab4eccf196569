//! The structured allocator (`staging/src/k8s.io/dynamic-resource-allocation/structured`): the first devices that do,
//! with backtracking over all of a pod's claims.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;

use super::wants::{Wanted, WantedClaim, wants_of};
use crate::api::intern::Shared;
use crate::api::labels::{Requirement, Test};
use crate::api::node_choice::{NodeChoice, Term};
use crate::api::{AllocatedDevice, Allocation, Node, Reach};
use crate::state::{Cluster, Devices, DevicesInUse, NodeId, PodId};

const MOST_DEVICES_IN_CLAIM: usize = 32;
/// Kubernetes too gives up on a node, after 10 s.
const MOST_TRIES: usize = 20_000;

struct Pick<'a> {
    claim: usize,
    wanted: &'a Wanted<'a>,
    device: usize,
}

pub(super) struct Search<'a> {
    devices: &'a Devices,
    /// `None` takes every device for free.
    in_use: Option<&'a DevicesInUse>,
    claims: &'a [&'a WantedClaim<'a>],
    within_reach: Vec<usize>,
    picks: Vec<Pick<'a>>,
    tries: usize,
    /// The scheduler takes a node's ResourceSlices in no set order. Any draw but 0 shuffles them.
    draw: u64,
}

impl<'a> Search<'a> {
    pub(super) fn new(
        devices: &'a Devices,
        in_use: Option<&'a DevicesInUse>,
        claims: &'a [&'a WantedClaim<'a>],
    ) -> Self {
        Self { devices, in_use, claims, within_reach: Vec::new(), picks: Vec::new(), tries: 0, draw: 0 }
    }

    pub(super) fn succeeds_on(&mut self, node: &Node) -> bool {
        self.within_reach.clear();
        self.within_reach.extend(self.devices.within_reach(node));
        if self.draw > 0 {
            let lot = |slice: usize| BuildHasherDefault::<DefaultHasher>::new().hash_one((self.draw, slice));
            self.within_reach.sort_by_cached_key(|&device| lot(self.devices.slices[device]));
        }
        self.picks.clear();
        self.tries = 0;
        self.serve(0, 0)
    }

    /// Serves this request and all that follow it.
    fn serve(&mut self, claim: usize, request: usize) -> bool {
        let Some(wanted_claim) = self.claims.get(claim) else { return true };
        let Some(alternatives) = wanted_claim.requests.get(request) else { return self.serve(claim + 1, 0) };
        alternatives.iter().any(|wanted| {
            let matching = || self.within_reach.iter().filter(|&&device| wanted.selected.contains(device)).count();
            let count = wanted.request.count.unwrap_or_else(|| matching().max(1));
            let so_far = self.picks.iter().filter(|pick| pick.claim == claim).count();
            so_far + count <= MOST_DEVICES_IN_CLAIM && self.pick((claim, request), wanted, count, 0)
        })
    }

    /// Picks `count` more devices, from this place in the node's list on.
    fn pick(&mut self, (claim, request): (usize, usize), wanted: &'a Wanted<'a>, count: usize, from: usize) -> bool {
        if count == 0 {
            return self.serve(claim, request + 1);
        }
        let mut left = self.within_reach[from..].iter().filter(|&&device| self.may_take(claim, wanted, device)).count();
        for place in from..self.within_reach.len() {
            let device = self.within_reach[place];
            if left < count || self.tries >= MOST_TRIES {
                break;
            } else if self.may_take(claim, wanted, device) {
                (left, self.tries) = (left - 1, self.tries + 1);
                self.picks.push(Pick { claim, wanted, device });
                if self.pick((claim, request), wanted, count - 1, place + 1) {
                    return true;
                }
                self.picks.pop();
            }
        }
        false
    }

    fn may_take(&self, claim: usize, wanted: &Wanted<'_>, device: usize) -> bool {
        let is_admin = wanted.request.is_admin;
        let clashes = |pick: &Pick<'_>| {
            pick.device == device && (pick.claim == claim || !(is_admin || pick.wanted.request.is_admin))
        };
        let is_free = is_admin || self.in_use.is_none_or(|in_use| in_use.is_free(device));
        wanted.usable.contains(device)
            && is_free
            && !self.picks.iter().any(clashes)
            && self.meets_constraints(claim, wanted, device)
    }

    fn meets_constraints(&self, claim: usize, wanted: &Wanted<'_>, device: usize) -> bool {
        self.claims[claim].spec.constraints.iter().filter(|it| it.covers(wanted.request)).all(|constraint| {
            let value_of = |device: usize| self.devices.all[device].attribute(&constraint.attribute);
            let first = self.picks.iter().find(|pick| pick.claim == claim && constraint.covers(pick.wanted.request));
            value_of(device).is_some() && first.is_none_or(|first| value_of(first.device) == value_of(device))
        })
    }

    fn allocation(&self, claim: usize, node: &Node) -> Allocation {
        let picks = || self.picks.iter().filter(|pick| pick.claim == claim);
        let mut reaches = picks().map(|pick| &self.devices.all[pick.device].reach);
        let nodes = match reaches.next() {
            None => Shared::default(),
            Some(first @ Reach::Selected(nodes)) if reaches.all(|other| other == first) => nodes.clone(),
            Some(_) => {
                let names =
                    [Requirement { key: "metadata.name".into(), test: Test::In, values: [node.name().into()].into() }];
                let required = Some([Term { names: names.into(), ..Term::default() }].into());
                Shared::new(NodeChoice { required, ..NodeChoice::default() })
            }
        };
        let device = |pick: &Pick<'_>| AllocatedDevice {
            name: self.devices.all[pick.device].name.clone(),
            is_admin: pick.wanted.request.is_admin,
            tolerations: pick.wanted.request.tolerations.clone(),
        };
        let name = if self.claims[claim].is_shared { self.claims[claim].name } else { "" };
        Allocation { claim: name.into(), devices: picks().map(device).collect(), nodes }
    }
}

/// The shared claims that are allocated already, and the others.
pub(super) fn split_by_allocation<'a, 'c>(
    in_use: &'a DevicesInUse,
    namespace: &str,
    claims: &'a [WantedClaim<'c>],
) -> (Vec<&'a Arc<Allocation>>, Vec<&'a WantedClaim<'c>>) {
    let allocation = |claim: &WantedClaim<'_>| in_use.allocation_of(namespace, claim.name).filter(|_| claim.is_shared);
    (
        claims.iter().filter_map(allocation).collect(),
        claims.iter().filter(|claim| allocation(claim).is_none()).collect(),
    )
}

/// Binds a waiting pod, with the devices that it gets on the node.
pub(crate) fn bind_with_devices(cluster: &mut Cluster, id: PodId, node: NodeId, draw: u64) {
    let (pod, namespace) = (&cluster[id], &cluster[id].meta.namespace);
    let allocations = match &wants_of(cluster, namespace, &pod.spec) {
        Ok(claims) if !claims.is_empty() => {
            allocate(&cluster.occupancy().devices, namespace, claims, &cluster.fleet[node], draw)
        }
        _ => Vec::new(),
    };
    if !allocations.is_empty() {
        let mut holder = pod.clone();
        holder.extras_mut().allocations = allocations;
        cluster.update_pod(id, holder);
    }
    cluster.bind_pod(id, node);
}

fn allocate(
    in_use: &DevicesInUse,
    namespace: &str,
    claims: &[WantedClaim<'_>],
    node: &Node,
    draw: u64,
) -> Vec<Arc<Allocation>> {
    let (allocated, open) = split_by_allocation(in_use, namespace, claims);
    let mut search = Search { draw, ..Search::new(&in_use.devices, Some(in_use), &open) };
    let served = if search.succeeds_on(node) { open.len() } else { 0 };
    allocated.into_iter().cloned().chain((0..served).map(|claim| Arc::new(search.allocation(claim, node)))).collect()
}
