//! A pod's claims, joined to the devices that each request could have.

use std::cell::LazyCell;
use std::fmt;

use fixedbitset::FixedBitSet;

use super::eviction::stay_under;
use crate::Text;
use crate::api::intern::Shared;
use crate::api::node_choice::NodeChoice;
use crate::api::taint::Effect;
use crate::api::toleration::Stay;
use crate::api::{ClaimSource, ClaimSpec, DeviceRequest, Kind, PodSpec, Reach};
use crate::state::{Cluster, INCOMPLETE_POOL, find};

/// Before this version the scheduler does not copy a request's tolerations into the allocation, where eviction reads them.
const FIRST_TO_COPY_TOLERATIONS: u32 = 35;

pub(crate) struct WantedClaim<'a> {
    /// That of the claim, or of its template.
    pub(super) name: &'a str,
    pub(super) is_shared: bool,
    pub(super) spec: &'a ClaimSpec,
    /// Each with its alternatives.
    pub(crate) requests: Vec<Vec<Wanted<'a>>>,
}

pub(crate) struct Wanted<'a> {
    pub(crate) request: &'a DeviceRequest,
    pub(super) of_class: FixedBitSet,
    /// Those of them that pass its own selectors too.
    pub(crate) selected: FixedBitSet,
    /// Those of them whose taints it tolerates.
    pub(super) usable: FixedBitSet,
}

/// Why the devices that a pod would get cannot be worked out.
#[derive(Debug, PartialEq)]
pub(crate) enum Unknown {
    /// This object does not exist, so the pod gets no node.
    Missing(Kind, Text),
    NotInInput(Kind, Option<Text>),
    Unmodelled(&'static str),
    /// A device that it could get, with what is not modelled of it.
    UnmodelledDevice(String, &'static str),
    Selector(String),
    /// It tolerates a NoExecute taint well enough to get the device, and not well enough to stay.
    EvictedAgain(String),
}

/// Reads on from "may be kept from starting by".
impl fmt::Display for Unknown {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Missing(kind, name) => write!(f, "{kind} {name}, which is missing or being deleted"),
            Self::NotInInput(kind, Some(name)) => write!(f, "{kind} {name}, which is not in the input"),
            Self::NotInInput(kind, None) => write!(f, "resourceClaims, whose {kind}s are not in the input"),
            Self::Unmodelled(what) => write!(f, "resourceClaims with {what}, which is not modelled"),
            Self::UnmodelledDevice(device, what) => write!(f, "device {device}, as {what} is not modelled"),
            Self::Selector(source) => write!(f, "the device selector {source:?}, which cannot be evaluated"),
            Self::EvictedAgain(device) => {
                write!(f, "the taint on device {device}, which would let them in and then evict them")
            }
        }
    }
}

fn absent(cluster: &Cluster, kind: Kind, name: &Text) -> Unknown {
    if cluster.has_all(kind) {
        Unknown::Missing(kind, name.clone())
    } else {
        Unknown::NotInInput(kind, Some(name.clone()))
    }
}

pub(crate) fn wants_of<'a>(
    cluster: &'a Cluster,
    namespace: &str,
    pod: &'a PodSpec,
) -> Result<Vec<WantedClaim<'a>>, Unknown> {
    let objects = cluster.objects();
    let mut claims: Vec<WantedClaim<'_>> = Vec::new();
    for source in &pod.resource_claims {
        let (name, spec) = match source {
            ClaimSource::Named(name) if claims.iter().any(|claim| claim.is_shared && claim.name == name) => continue,
            ClaimSource::Named(name) => match find(&objects.resource_claims, |it| &it.meta, namespace, name) {
                Some(claim) if claim.is_deleted => return Err(Unknown::Missing(Kind::ResourceClaim, name.clone())),
                Some(claim) if claim.is_generated => {
                    return Err(Unknown::Unmodelled("a claim that goes with the pod that owns it"));
                }
                claim => (name, &claim.ok_or_else(|| absent(cluster, Kind::ResourceClaim, name))?.spec),
            },
            ClaimSource::Template(name) => {
                let template = find(&objects.resource_claim_templates, |it| &it.meta, namespace, name);
                (name, &template.ok_or_else(|| absent(cluster, Kind::ResourceClaimTemplate, name))?.spec)
            }
            ClaimSource::Unknown => return Err(Unknown::NotInInput(Kind::ResourceClaim, None)),
        };
        claims.push(WantedClaim {
            is_shared: matches!(source, ClaimSource::Named(_)),
            ..WantedClaim::new(cluster, name, spec, &pod.choice)?
        });
    }
    if cluster.lacks_resource_claims && !claims.is_empty() {
        return Err(Unknown::NotInInput(Kind::ResourceClaim, None));
    }
    Ok(claims)
}

/// The devices that each request of a pod could have, and how many it takes. No name goes into it.
pub(crate) fn demands_of(cluster: &Cluster, namespace: &str, pod: &PodSpec) -> Vec<(FixedBitSet, Option<usize>)> {
    let claims = wants_of(cluster, namespace, pod).unwrap_or_default();
    claims.into_iter().flat_map(|claim| claim.requests).flatten().map(|it| (it.usable, it.request.count)).collect()
}

impl<'a> WantedClaim<'a> {
    /// `nodes` are those that its pod may choose from.
    pub(crate) fn new(
        cluster: &'a Cluster,
        name: &'a str,
        spec: &'a ClaimSpec,
        nodes: &Shared<NodeChoice>,
    ) -> Result<Self, Unknown> {
        if let Some(what) = spec.unmodelled {
            return Err(Unknown::Unmodelled(what));
        }
        let each = |alternatives: &'a [DeviceRequest]| {
            alternatives.iter().map(|request| Wanted::new(cluster, request)).collect()
        };
        let requests = spec.requests.iter().map(|alternatives| each(alternatives)).collect::<Result<_, _>>()?;
        if cluster.devices.all.is_empty() && !cluster.has_all(Kind::ResourceSlice) {
            return Err(Unknown::NotInInput(Kind::ResourceSlice, None));
        }
        let claim = Self { name, is_shared: false, spec, requests };
        claim.unmodelled_device(cluster, nodes).map_or(Ok(claim), Err)
    }

    fn unmodelled_device(&self, cluster: &Cluster, nodes: &Shared<NodeChoice>) -> Option<Unknown> {
        let (fleet, devices) = (&cluster.fleet, &cluster.devices);
        let nodes = LazyCell::new(|| fleet.chosen_by(nodes));
        let is_within_reach = |device: usize| match &devices.all[device].reach {
            Reach::Node(name) => fleet.find(name).is_some_and(|node| nodes.contains(node)),
            Reach::Selected(reach) => fleet.chosen_by(reach).iter().any(|node| nodes.contains(node)),
        };
        // With `All`, the scheduler gives up on a node that has any incomplete pool.
        let matters = |device: usize, what: &str| {
            let mut requests = self.requests.iter().flatten();
            requests.any(|it| it.selected.contains(device) || (it.request.count.is_none() && what == INCOMPLETE_POOL))
        };
        let &(device, what) =
            devices.unmodelled.iter().find(|&&(device, what)| matters(device, what) && is_within_reach(device))?;
        Some(Unknown::UnmodelledDevice(devices.all[device].name.to_string(), what))
    }

    /// A device that a new pod could get, and from which it would be evicted.
    pub(crate) fn trap(&self, cluster: &Cluster) -> Option<Unknown> {
        let is_copied = cluster.minor_version() >= FIRST_TO_COPY_TOLERATIONS;
        let mut evicting = cluster.devices.taints.iter().filter(|(_, it)| it.taint.effect == Effect::NoExecute);
        let (device, _) = evicting.find(|(device, carried)| {
            let mut takers = self.requests.iter().flatten().filter(|wanted| wanted.usable.contains(*device));
            takers.any(|wanted| !is_copied || stay_under(&wanted.request.tolerations, &carried.taint) != Stay::ForEver)
        })?;
        Some(Unknown::EvictedAgain(cluster.devices.all[*device].name.to_string()))
    }
}

impl<'a> Wanted<'a> {
    fn new(cluster: &Cluster, request: &'a DeviceRequest) -> Result<Self, Unknown> {
        let devices = &cluster.devices;
        let class = devices.class(&request.class).ok_or_else(|| absent(cluster, Kind::DeviceClass, &request.class))?;
        let narrowed =
            |mut set: FixedBitSet, selectors: &[_]| match selectors.iter().find(|it| !devices.narrow(&mut set, it)) {
                Some(failed) => Err(Unknown::Selector(failed.source().to_owned())),
                None => Ok(set),
            };
        let of_class = narrowed(devices.every_one(), &class.selectors)?;
        let selected = narrowed(of_class.clone(), &request.selectors)?;
        let mut usable = selected.clone();
        for (device, carried) in &devices.taints {
            if usable.contains(*device) && !request.tolerations.tolerate(&carried.taint) {
                usable.remove(*device);
            }
        }
        Ok(Self { request, of_class, selected, usable })
    }
}
