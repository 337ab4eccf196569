//! The drain of several nodes: all are cordoned first, and then emptied in order, some at once.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, VecDeque};
use std::convert::Infallible;
use std::rc::Rc;

use super::context::Context;
use super::node::NodeDrain;
use super::options::{DrainOptions, Mode};
use super::report::{DrainError, Report, Wait};
use super::route::Route;
use super::surge_plan::Surge;
use crate::Text;
use crate::api::Node;
use crate::api::time::Time;
use crate::ops::client::Client;
use crate::ops::cordon::{self, Direction};
use crate::ops::host::Confirmation;
use crate::ops::operation::{Observation, Operation, Turn};
use crate::ops::runtime::{Procedure, Reports, Runtime, Tasks, alongside, or};

pub struct Drain {
    procedure: Procedure<Report>,
    lanes: Rc<Lanes>,
}

impl Drain {
    /// The surges that have a refusal are left out.
    pub fn new(nodes: Vec<Node>, options: DrainOptions, mode: Mode, surges: Vec<Surge>) -> Self {
        let (runtime, reports) = (Runtime::default(), Reports::new());
        let sink = reports.clone();
        let cx = Context::new(Client::new(&runtime), options, mode, move |report| sink.push(report));
        surges.into_iter().filter(|surge| surge.refusal.is_none()).for_each(|surge| cx.add_surge(surge));
        let lanes = Rc::new(Lanes {
            cx: Rc::new(cx),
            queue: RefCell::default(),
            under_way: RefCell::default(),
            is_plan_outdated: Cell::new(false),
        });
        let shared = Rc::clone(&lanes);
        Self { procedure: Procedure::new(runtime, reports, async move { shared.run(nodes).await }), lanes }
    }

    /// Has each node wait a moment for pods to come back, before it counts as empty.
    pub fn expect_returns(&mut self) {
        self.lanes.cx.expects_returns.set(true);
    }

    /// For nodes whose pods compete for room: has them move one at a time, in an order in which all fit.
    pub fn move_in_turn(&mut self, nodes: &[Node]) {
        self.lanes.cx.emptying.replace(nodes.iter().map(|node| node.name().into()).collect());
    }

    /// What each node that is under way waits for.
    pub fn waits(&self) -> Vec<(Text, Vec<Wait>)> {
        self.lanes.under_way.borrow().values().map(|drain| (drain.node().clone(), drain.waits())).collect()
    }

    pub fn nodes_under_way(&self) -> Vec<Text> {
        self.lanes.nodes_under_way()
    }
}

impl Operation for Drain {
    type Report = Report;

    fn observe(&mut self, observation: Observation) {
        self.procedure.observe(observation);
    }

    fn poll(&mut self, now: Time) -> Turn<Report> {
        self.procedure.poll(now)
    }
}

struct Lanes {
    cx: Rc<Context>,
    /// The cordoned nodes that have not begun, each with its number.
    queue: RefCell<VecDeque<(usize, Node)>>,
    under_way: RefCell<BTreeMap<usize, Rc<NodeDrain>>>,
    /// Set once a node has ended, until the rest has been judged again.
    is_plan_outdated: Cell<bool>,
}

impl Lanes {
    async fn run(&self, nodes: Vec<Node>) {
        let (cx, runtime) = (&self.cx, self.cx.runtime());
        let report = |cordoned| cx.report(Report::Cordoned(cordoned));
        let cordoned = cordon::write_all(&cx.client, nodes, Direction::Cordon, report).await;
        self.queue.replace(cordoned.into_iter().enumerate().collect());

        let drains = Tasks::new(runtime);
        let supervise = async {
            or(runtime.until(|| runtime.is_interrupted()), self.start_all(&drains)).await;
            self.queue.take();
            runtime.until(|| drains.is_empty()).await;
            Ok(())
        };
        let Ok(()) = alongside(drains.run_under(supervise), or(cx.upkeep(), self.get_past_stalls())).await;
    }

    async fn start_all<'a>(&'a self, drains: &Tasks<'a, usize, Infallible>) {
        let has_free_lane = || drains.len() <= self.cx.options.extra_lanes;
        loop {
            self.cx.runtime().until(has_free_lane).await;
            if self.queue.borrow().is_empty() {
                return;
            }
            if let Err(error) = self.confirm().await {
                return self.stop(error);
            }
            while let Some((number, node)) = self.queue.borrow_mut().pop_front_if(|_| has_free_lane()) {
                let route = Route { is_contested: !self.cx.emptying.borrow().is_empty(), ..Route::default() };
                let drain = Rc::new(NodeDrain::new(&self.cx, &node, &route));
                self.under_way.borrow_mut().insert(number, Rc::clone(&drain));
                drains.spawn(number, self.drain(number, drain));
            }
        }
    }

    async fn drain(&self, number: usize, drain: Rc<NodeDrain>) -> Result<(), Infallible> {
        let drained = drain.run(&|| self.cx.runtime().is_interrupted()).await;
        self.under_way.borrow_mut().remove(&number);
        self.is_plan_outdated.set(true);
        // The next node would take the replicas that are left.
        if drained.has_unready_replacements && self.cx.mode != Mode::Forecast {
            self.stop(DrainError::NotReady(drain.node().clone()));
        }
        Ok(())
    }

    /// Has the host judge the rest of a safe drain again, if a node has ended since it last did.
    async fn confirm(&self) -> Result<(), DrainError> {
        if !(self.is_plan_outdated.get() && self.cx.mode == Mode::Live && self.cx.options.is_safe()) {
            return Ok(());
        }
        let mut nodes = self.nodes_under_way();
        nodes.extend(self.queue.borrow().iter().map(|(_, node)| node.name().into()));
        let confirmation = self.cx.client.confirm(&nodes).await?;
        self.is_plan_outdated.set(false);
        match confirmation {
            Confirmation::Safe => Ok(()),
            Confirmation::Unsafe(hazards) => Err(DrainError::Unsafe(hazards)),
        }
    }

    fn nodes_under_way(&self) -> Vec<Text> {
        self.under_way.borrow().values().map(|drain| drain.node().clone()).collect()
    }

    fn stop(&self, error: DrainError) {
        if !self.queue.take().is_empty() {
            self.cx.report(Report::Stopped(error));
        }
    }

    /// A forecast lets the last ready replicas go, to show what that does, and otherwise gives up on what is left.
    async fn get_past_stalls(&self) {
        loop {
            self.cx.runtime().stalled().await;
            let under_way = self.under_way.borrow();
            if self.cx.mode == Mode::Forecast && under_way.values().filter(|drain| drain.lift_pacing()).count() == 0 {
                under_way.values().for_each(|drain| _ = drain.give_up());
            }
        }
    }
}
