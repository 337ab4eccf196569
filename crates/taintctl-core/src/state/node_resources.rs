//! What is left of each node's resources and host ports. It follows every change to the cluster.

use std::collections::BTreeMap;
use std::sync::Arc;

use hashbrown::HashMap;

use super::fleet::Fleet;
use super::ids::NodeId;
use super::node_set::NodeSet;
use crate::Text;
use crate::api::intern::ByAddress;
use crate::api::quantity::{CPU, MEMORY, PODS, Quantity};
use crate::api::{HostPort, Node, PodResources, PodSpec};

/// Stands in for a size that the input does not give.
const PLENTY: i128 = i128::MAX / 4;

/// One resource on every node.
struct Column {
    resource: Text,
    size: Vec<i128>,
    free: Vec<i128>,
    /// For each amount that a pod has asked about, the nodes that have less free.
    short_of: BTreeMap<i128, NodeSet>,
}

impl Column {
    fn set_free(&mut self, node: NodeId, free: i128) {
        let before = std::mem::replace(&mut self.free[node.index()], free);
        for (_, short) in self.short_of.range_mut(before.min(free) + 1..before.max(free) + 1) {
            short.set(node, free < before);
        }
    }

    fn resize(&mut self, id: NodeId, node: &Node) {
        if id.index() == self.size.len() {
            self.size.push(PLENTY);
            self.free.push(PLENTY);
        }
        let size = match node.allocatable.as_ref().map(|all| all.get(&self.resource)) {
            Some(Some(amount)) => amount.scheduled(&self.resource).into(),
            Some(None) if self.resource != PODS => 0,
            _ => PLENTY,
        };
        let growth = size - std::mem::replace(&mut self.size[id.index()], size);
        self.set_free(id, self.free[id.index()] + growth);
    }
}

/// What a pod asks for of one resource.
pub(crate) struct Request {
    column: usize,
    amount: i128,
    pub(crate) resource: Text,
    pub(crate) wanted: Quantity,
}

pub(crate) struct NodeResources {
    columns: Vec<Column>,
    requests: HashMap<ByAddress<PodResources>, Arc<[Request]>>,
    ports: HashMap<NodeId, Vec<HostPort>>,
}

impl NodeResources {
    pub(super) fn new(fleet: &Fleet) -> Self {
        let mut resources = Self { columns: Vec::new(), requests: HashMap::new(), ports: HashMap::new() };
        // `share_free` counts on these being the first two.
        resources.column(fleet, CPU);
        resources.column(fleet, MEMORY);
        resources
    }

    fn column(&mut self, fleet: &Fleet, resource: &str) -> usize {
        self.columns.iter().position(|column| column.resource == resource).unwrap_or_else(|| {
            let mut column =
                Column { resource: resource.into(), size: Vec::new(), free: Vec::new(), short_of: BTreeMap::new() };
            (0..fleet.capacity()).map(NodeId::at).for_each(|id| column.resize(id, &fleet[id]));
            self.columns.push(column);
            self.columns.len() - 1
        })
    }

    /// Takes in a node that is new, or may have another size.
    pub(super) fn resize(&mut self, id: NodeId, node: &Node) {
        self.columns.iter_mut().for_each(|column| column.resize(id, node));
    }

    /// What a pod takes up, its place among the node's pods included.
    pub(crate) fn requests(&mut self, fleet: &Fleet, spec: &PodSpec) -> Arc<[Request]> {
        if let Some(known) = self.requests.get(&spec.resources.by_address()) {
            return Arc::clone(known);
        }
        let total = spec.resources.total();
        let asked = total.iter().map(|(name, wanted)| (name.as_str(), wanted.scheduled(name), wanted));
        let mut requests = Vec::new();
        for (name, amount, wanted) in asked.filter(|&(_, amount, _)| amount > 0).chain([(PODS, 1, Quantity::ZERO)]) {
            let column = self.column(fleet, name);
            requests.push(Request { column, amount: amount.into(), resource: name.into(), wanted });
        }
        Arc::clone(self.requests.entry(spec.resources.by_address()).or_insert(requests.into()))
    }

    /// Counts a pod in, with `by` 1, or out again, with -1.
    pub(crate) fn add(&mut self, fleet: &Fleet, node: NodeId, spec: &PodSpec, by: i32) {
        for request in self.requests(fleet, spec).iter() {
            let column = &mut self.columns[request.column];
            column.set_free(node, column.free[node.index()] - request.amount * i128::from(by));
        }
        for port in &spec.host_ports {
            let taken = self.ports.entry(node).or_default();
            if by > 0 {
                taken.push(port.clone());
            } else if let Some(place) = taken.iter().position(|it| it == port) {
                taken.swap_remove(place);
            }
        }
    }

    /// The nodes that have too little for this request. Some may have been removed.
    pub(crate) fn short_of(&mut self, request: &Request) -> &NodeSet {
        let Column { free, short_of, .. } = &mut self.columns[request.column];
        short_of.entry(request.amount).or_insert_with(|| {
            let mut short = NodeSet::default();
            (0..free.len()).filter(|&index| free[index] < request.amount).for_each(|it| short.insert(NodeId::at(it)));
            short
        })
    }

    pub(crate) fn is_taken(&self, node: NodeId, port: &HostPort) -> bool {
        self.ports.get(&node).is_some_and(|taken| taken.iter().any(|other| other.clashes_with(port)))
    }

    /// The free thousandths of CPU and memory, added up: what the scheduler's default score prefers.
    pub(crate) fn share_free(&self, node: NodeId) -> i128 {
        let share = |column: &Column| column.free[node.index()] / (column.size[node.index()] / 1000).max(1);
        self.columns[..2].iter().map(share).sum()
    }
}
