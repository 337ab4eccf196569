//! What the nodes of one roll share.

use std::cell::{Cell, OnceCell, Ref, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use super::decision::RollNodeId;
use super::newcomers::Newcomers;
use super::options::RollOptions;
use super::reasons::Stop;
use super::report::RollReport;
use super::status::{NodePhase, RollStatus};
use crate::Text;
use crate::api::{Kind, Node};
use crate::ops::client::Client;
use crate::ops::drain::{self, Mode, NodeDrain};
use crate::ops::request::Query;
use crate::ops::runtime::{Reports, Runtime, Semaphore};
use crate::ops::watch::Watch;

pub(super) struct RollContext {
    pub(super) options: RollOptions,
    pub(super) mode: Mode,
    /// The roll's ID, once the nodes have been read.
    id: OnceCell<Text>,
    /// By which a rerun asks for this process's commands.
    pub(super) process: Text,
    /// Whether a node has ended, or asks for its command, since the chooser was last asked.
    pub(super) has_news: Cell<bool>,
    pub(super) client: Client,
    pub(super) nodes: Watch<Node, Newcomers>,
    pub(super) drains: Rc<drain::Context>,
    pub(super) draining: RefCell<BTreeMap<RollNodeId, Rc<NodeDrain>>>,
    /// The nodes that have been chosen and are not cordoned yet. No drain begins meanwhile, or its pods could land there.
    pub(super) cordoning: Semaphore,
    pub(super) status: RefCell<RollStatus>,
    reports: Reports<RollReport>,
}

impl RollContext {
    pub(super) fn new(
        client: Client,
        options: RollOptions,
        mode: Mode,
        process: Text,
        reports: Reports<RollReport>,
    ) -> Self {
        let sink = reports.clone();
        let on_drain_report = move |report| sink.push(RollReport::Drain(report));
        Self {
            drains: Rc::new(drain::Context::new(client.clone(), options.for_drains(), mode, on_drain_report)),
            nodes: Watch::start(&client, Query::all(Kind::Node)),
            options,
            mode,
            id: OnceCell::new(),
            process,
            has_news: Cell::new(true),
            client,
            draining: RefCell::default(),
            cordoning: Semaphore::default(),
            status: RefCell::default(),
            reports,
        }
    }

    pub(super) fn set_id(&self, id: Text) {
        self.drains.leaving.own_roll.replace(id.clone());
        self.id.set(id).expect("a run belongs to one roll");
    }

    pub(super) fn id(&self) -> &Text {
        self.id.get().expect("the ID is set before the nodes are gathered")
    }

    pub(super) fn runtime(&self) -> &Runtime {
        &self.client.runtime
    }

    pub(super) fn report(&self, report: RollReport) {
        self.reports.push(report);
    }

    /// The status, with what each drain waits for at this moment.
    pub(super) fn current_status(&self) -> Ref<'_, RollStatus> {
        for (id, drain) in self.draining.borrow().iter() {
            self.set_phase(*id, NodePhase::Draining(drain.waits()));
        }
        self.status.borrow_mut().evictions = self.drains.evictions.get();
        self.status.borrow()
    }

    /// A phase whose reasons alone change keeps its time.
    pub(super) fn set_phase(&self, id: RollNodeId, phase: NodePhase) {
        let node = &mut self.status.borrow_mut().nodes[id.0];
        if std::mem::discriminant(&node.phase) != std::mem::discriminant(&phase) {
            node.since = self.runtime().now();
        }
        node.phase = phase;
    }

    /// How long the next node is taken to need once it is empty.
    pub(super) fn expected_maintenance(&self) -> Duration {
        let assumed = self.options.proof().map_or(Duration::ZERO, |_| self.options.maintenance);
        self.status.borrow().slowest_maintenance.unwrap_or(assumed)
    }

    pub(super) fn would_outlast_window(&self, work: Duration) -> bool {
        self.options.window.is_some_and(|window| self.runtime().now() + work > self.status.borrow().began + window)
    }

    /// The end of the window gives way to any other cause, and an interrupt to none.
    pub(super) fn stop(&self, stop: Stop) {
        let current = &mut self.status.borrow_mut().stop;
        let is_news =
            current.as_ref().is_none_or(|old| *old != stop && (*old == Stop::Window || stop == Stop::Interrupt));
        if is_news {
            self.report(RollReport::Stopping(stop.clone()));
            *current = Some(stop);
        }
    }

    /// Whether no more nodes start.
    pub(super) fn is_stopping(&self) -> bool {
        self.status.borrow().stop.is_some()
    }

    /// Whether the nodes whose commands have not begun are also to be put back.
    pub(super) fn is_halted(&self) -> bool {
        self.status.borrow().stop.as_ref().is_some_and(|stop| *stop != Stop::Window)
    }
}
