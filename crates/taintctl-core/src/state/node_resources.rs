//! What is left of each node's resources and host ports. It follows every change to the cluster.

use std::sync::Arc;

use hashbrown::HashMap;

use super::column::Column;
use super::fleet::Fleet;
use super::ids::NodeId;
use super::node_set::NodeSet;
use crate::Text;
use crate::api::intern::ByAddress;
use crate::api::quantity::{CPU, MEMORY, PODS, Quantity};
use crate::api::{ContainerRole, HostPort, Node, PodResources, PodSpec};

/// What a pod asks for of one resource.
pub(crate) struct Request {
    column: usize,
    amount: i128,
    pub(crate) resource: Text,
    pub(crate) wanted: Quantity,
}

/// What some pods ask for together, by column.
#[derive(Default)]
pub(crate) struct Demand(Vec<i128>);

impl Demand {
    pub(crate) fn plus(&self, other: &Self) -> Self {
        let amount = |of: &Self, column: usize| of.0.get(column).copied().unwrap_or(0);
        Self((0..self.0.len().max(other.0.len())).map(|column| amount(self, column) + amount(other, column)).collect())
    }

    pub(crate) fn add(&mut self, requests: &[Request]) {
        for request in requests {
            self.0.resize(self.0.len().max(request.column + 1), 0);
            self.0[request.column] += request.amount;
        }
    }
}

/// What one node would have left beside one more pod.
pub(crate) struct Headroom {
    /// By column, for the resources that the pod asks for.
    spare: Vec<(usize, i128)>,
    ports: Box<[HostPort]>,
    port_clashes: i32,
}

impl Headroom {
    /// Counts another pod in, with `by` 1, or out, with -1.
    pub(crate) fn add(&mut self, requests: &[Request], ports: &[HostPort], by: i32) {
        for (column, spare) in &mut self.spare {
            *spare -= requests.iter().find(|it| it.column == *column).map_or(0, |it| it.amount * i128::from(by));
        }
        self.port_clashes +=
            by * ports.iter().filter(|it| self.ports.iter().any(|own| own.clashes_with(it))).count() as i32;
    }

    /// The share of the demand that would leave the pod no room here.
    pub(crate) fn share_of(&self, demand: &Demand) -> f64 {
        let share =
            |&(column, spare): &(usize, i128)| spare as f64 / demand.0.get(column).map_or(1, |&it| it.max(1)) as f64;
        self.spare.iter().map(share).fold(f64::INFINITY, f64::min)
    }

    pub(crate) fn is_enough(&self) -> bool {
        self.port_clashes == 0 && self.spare.iter().all(|&(_, spare)| spare >= 0)
    }
}

pub(crate) struct NodeResources {
    /// Each with the name of its resource.
    columns: Vec<(Text, Column)>,
    requests: HashMap<ByAddress<PodResources>, Arc<[Request]>>,
    ports: HashMap<NodeId, Vec<HostPort>>,
    /// For each node, the CPU and memory that scores count for containers which ask for none.
    unstated: HashMap<NodeId, [i128; 2]>,
}

impl NodeResources {
    pub(super) fn new(fleet: &Fleet) -> Self {
        let mut resources =
            Self { columns: Vec::new(), requests: HashMap::new(), ports: HashMap::new(), unstated: HashMap::new() };
        // `shares_taken` counts on these being the first two.
        resources.column(fleet, CPU);
        resources.column(fleet, MEMORY);
        resources
    }

    fn column(&mut self, fleet: &Fleet, resource: &str) -> usize {
        self.columns.iter().position(|(name, _)| name == resource).unwrap_or_else(|| {
            let mut column = Column::default();
            (0..fleet.capacity()).map(NodeId::at).for_each(|id| column.resize(id, size_of(&fleet[id], resource)));
            self.columns.push((resource.into(), column));
            self.columns.len() - 1
        })
    }

    /// Takes in a node that is new, or may have another size.
    pub(super) fn resize(&mut self, id: NodeId, node: &Node) {
        self.columns.iter_mut().for_each(|(resource, column)| column.resize(id, size_of(node, resource)));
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
            self.columns[request.column].1.take(node, request.amount * i128::from(by));
        }
        if let [cpu, memory] = unstated(spec)
            && cpu + memory > 0
        {
            let sums = self.unstated.entry(node).or_default();
            *sums = [sums[0] + cpu * i128::from(by), sums[1] + memory * i128::from(by)];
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
        self.columns[request.column].1.short_of(request.amount)
    }

    pub(crate) fn headroom(&mut self, fleet: &Fleet, node: NodeId, spec: &PodSpec) -> Headroom {
        let requests = self.requests(fleet, spec);
        let spare = requests.iter().map(|it| (it.column, self.columns[it.column].1.free(node) - it.amount)).collect();
        let mut headroom = Headroom { spare, ports: spec.host_ports.clone(), port_clashes: 0 };
        headroom.add(&[], self.ports.get(&node).map_or(&[], Vec::as_slice), 1);
        headroom
    }

    pub(crate) fn is_taken(&self, node: NodeId, port: &HostPort) -> bool {
        self.ports.get(&node).is_some_and(|taken| taken.iter().any(|other| other.clashes_with(port)))
    }

    /// For any node, the shares of its CPU and memory that would be requested with this pod too: first where a container
    /// that asks for nothing counts for something, and then as they are.
    pub(crate) fn shares_taken(&mut self, fleet: &Fleet, spec: &PodSpec) -> impl Fn(NodeId) -> [[f64; 2]; 2] + use<'_> {
        let (requests, own) = (self.requests(fleet, spec), unstated(spec));
        let asked = [0, 1].map(|place| requests.iter().find(|it| it.column == place).map_or(0, |it| it.amount));
        move |node| {
            let others = self.unstated.get(&node).copied().unwrap_or_default();
            let share = |place: usize, more: i128| {
                let column = &self.columns[place].1;
                let taken = column.size(node) - column.free(node) + asked[place] + more;
                (to_float(taken) / to_float(column.size(node).max(1))).min(1.0)
            };
            [[share(0, own[0] + others[0]), share(1, own[1] + others[1])], [share(0, 0), share(1, 0)]]
        }
    }
}

/// The processor converts 64 bits by itself, and 128 take a library's routine.
fn to_float(amount: i128) -> f64 {
    #[cold]
    #[inline(never)]
    fn of_wide(amount: i128) -> f64 {
        amount as f64
    }
    i64::try_from(amount).map_or_else(|_| of_wide(amount), |narrow| narrow as f64)
}

fn unstated(spec: &PodSpec) -> [i128; 2] {
    [(CPU, 100), (MEMORY, 200 << 20)].map(|(resource, amount)| {
        let running = spec.resources.containers.iter().filter(|it| it.role != ContainerRole::Init);
        running.filter(|it| it.requests.get(resource).is_none()).count() as i128 * amount
    })
}

/// `None` where the input does not say.
fn size_of(node: &Node, resource: &str) -> Option<i128> {
    match node.allocatable.as_ref()?.get(resource) {
        Some(amount) => Some(amount.scheduled(resource).into()),
        None => (resource != PODS).then_some(0),
    }
}
