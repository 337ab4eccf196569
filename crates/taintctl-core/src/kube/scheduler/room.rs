//! What is left of each node's resources and host ports.

use std::rc::Rc;

use hashbrown::HashMap;

use super::Obstacle;
use crate::Text;
use crate::api::intern::ByAddress;
use crate::api::quantity::{CPU, MEMORY, PODS, Quantity};
use crate::api::{HostPort, Node, PodResources, PodSpec};
use crate::state::{Fleet, NodeId};

/// Stands in for a size that the input does not give.
const PLENTY: i128 = i128::MAX / 4;

/// One resource on every node.
struct Column {
    resource: Text,
    size: Vec<i128>,
    free: Vec<i128>,
}

pub(super) struct Need {
    column: usize,
    amount: i128,
    wanted: Quantity,
}

pub(super) struct Room<'a> {
    fleet: &'a Fleet,
    columns: Vec<Column>,
    needs: HashMap<ByAddress<PodResources>, Rc<[Need]>>,
    ports: Vec<Vec<HostPort>>,
}

impl<'a> Room<'a> {
    pub(super) fn new(fleet: &'a Fleet) -> Self {
        let mut room = Self { fleet, columns: Vec::new(), needs: HashMap::new(), ports: vec![Vec::new(); fleet.len()] };
        // `share_free` counts on these being the first two.
        room.column(CPU);
        room.column(MEMORY);
        room
    }

    fn column(&mut self, resource: &str) -> usize {
        self.columns.iter().position(|column| column.resource == resource).unwrap_or_else(|| {
            let size_on = |node: &Node| match node.allocatable.as_ref().map(|all| all.get(resource)) {
                Some(Some(amount)) => amount.scheduled(resource).into(),
                Some(None) if resource != PODS => 0,
                _ => PLENTY,
            };
            let size: Vec<_> = self.fleet.nodes().map(size_on).collect();
            self.columns.push(Column { resource: resource.into(), free: size.clone(), size });
            self.columns.len() - 1
        })
    }

    /// What a pod takes up, its place among the node's pods included.
    pub(super) fn needs(&mut self, spec: &PodSpec) -> Rc<[Need]> {
        if let Some(known) = self.needs.get(&spec.resources.by_address()) {
            return Rc::clone(known);
        }
        let total = spec.resources.total();
        let requested = total.iter().map(|(name, wanted)| (name.as_str(), wanted.scheduled(name), wanted));
        let needs: Rc<[Need]> = (requested.filter(|&(_, amount, _)| amount > 0).chain([(PODS, 1, Quantity::ZERO)]))
            .map(|(name, amount, wanted)| Need { column: self.column(name), amount: amount.into(), wanted })
            .collect();
        self.needs.insert(spec.resources.by_address(), Rc::clone(&needs));
        needs
    }

    pub(super) fn take(&mut self, node: NodeId, spec: &PodSpec) {
        self.needs(spec).iter().for_each(|need| self.columns[need.column].free[node.index()] -= need.amount);
        self.ports[node.index()].extend_from_slice(&spec.host_ports);
    }

    pub(super) fn release(&mut self, node: NodeId, spec: &PodSpec) {
        self.needs(spec).iter().for_each(|need| self.columns[need.column].free[node.index()] += need.amount);
        let taken = &mut self.ports[node.index()];
        for port in &spec.host_ports {
            taken.iter().position(|it| it == port).map(|place| taken.swap_remove(place));
        }
    }

    pub(super) fn fits(&self, node: NodeId, needs: &[Need], ports: &[HostPort]) -> bool {
        !needs.iter().any(|need| self.lacks(node, need)) && !ports.iter().any(|port| self.is_taken(node, port))
    }

    pub(super) fn obstacles(&self, node: NodeId, needs: &[Need], ports: &[HostPort]) -> Vec<Obstacle> {
        let taken = ports.iter().filter(|port| self.is_taken(node, port)).cloned().map(Obstacle::PortTaken);
        let insufficient = |need: &Need| Obstacle::Insufficient {
            resource: self.columns[need.column].resource.clone(),
            wanted: need.wanted,
        };
        taken.chain(needs.iter().filter(|need| self.lacks(node, need)).map(insufficient)).collect()
    }

    /// The free thousandths of CPU and memory, added up: what the scheduler's default score prefers.
    pub(super) fn share_free(&self, node: NodeId) -> i128 {
        let share = |column: &Column| column.free[node.index()] / (column.size[node.index()] / 1000).max(1);
        self.columns[..2].iter().map(share).sum()
    }

    fn lacks(&self, node: NodeId, need: &Need) -> bool {
        need.amount > self.columns[need.column].free[node.index()]
    }

    fn is_taken(&self, node: NodeId, port: &HostPort) -> bool {
        self.ports[node.index()].iter().any(|taken| taken.clashes_with(port))
    }
}
