//! What the nodes of one roll share.

use std::cell::{Cell, OnceCell, Ref, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::time::Duration;

use super::decision::RollNodeId;
use super::newcomers::Newcomers;
use super::obstacles::{ClosedGate, Hold};
use super::options::RollOptions;
use super::reasons::Stop;
use super::report::RollReport;
use super::status::{NodePhase, RollStatus};
use crate::Text;
use crate::api::names::short_hash;
use crate::api::roll_record::Summary;
use crate::api::time::Time;
use crate::api::{Kind, Node};
use crate::ops::client::Client;
use crate::ops::drain::{self, Mode, NodeDrain};
use crate::ops::request::Query;
use crate::ops::runtime::{Reports, Runtime, Semaphore};
use crate::ops::watch::Watch;

pub(super) type Summarize = fn(&RollStatus, Time) -> Summary;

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
    /// Held by the one node that asks the gates, and with why they are closed for it.
    pub(super) at_gates: Semaphore,
    pub(super) closed_gate: RefCell<Option<ClosedGate>>,
    /// The nodes that have passed the gates, and whose turns are not over.
    pub(super) past_gates: Semaphore,
    /// The nodes whose `--after` must end before another starts.
    pub(super) awaited_hooks: RefCell<BTreeSet<Text>>,
    /// How often a renewal of the Lease has been asked for, and how many of those requests the last one has met.
    pub(super) renewals_asked: Cell<u64>,
    pub(super) renewals_met: Cell<u64>,
    pub(super) may_write_conditions: Cell<bool>,
    pub(super) summarize: Cell<Option<Summarize>>,
    window_end: Cell<Option<Time>>,
    pub(super) status: RefCell<RollStatus>,
    reports: Reports<RollReport>,
}

impl RollContext {
    pub(super) fn new(
        client: Client,
        options: RollOptions,
        mode: Mode,
        identity: &str,
        reports: Reports<RollReport>,
    ) -> Self {
        let sink = reports.clone();
        let on_drain_report = move |report| sink.push(RollReport::Drain(report));
        let status = RollStatus {
            goal: options.goal.clone(),
            selection: options.selection.to_string(),
            name: options.steering.scheduled.clone(),
            run_by: identity.into(),
            commands: options.steering.commands.clone(),
            soak_ahead: options.steering.soak,
            ..RollStatus::default()
        };
        Self {
            drains: Rc::new(drain::Context::new(client.clone(), options.for_drains(), mode, on_drain_report)),
            nodes: Watch::start(&client, Query::all(Kind::Node)),
            options,
            mode,
            id: OnceCell::new(),
            process: short_hash(identity).into(),
            has_news: Cell::new(true),
            client,
            draining: RefCell::default(),
            cordoning: Semaphore::default(),
            at_gates: Semaphore::default(),
            closed_gate: RefCell::default(),
            past_gates: Semaphore::default(),
            awaited_hooks: RefCell::default(),
            renewals_asked: Cell::new(0),
            renewals_met: Cell::new(0),
            may_write_conditions: Cell::new(mode == Mode::Live),
            summarize: Cell::default(),
            window_end: Cell::default(),
            status: RefCell::new(status),
            reports,
        }
    }

    pub(super) fn begin(&self, id: Text) {
        let now = self.runtime().now();
        self.status.borrow_mut().began = now;
        self.status.borrow_mut().id = id.clone();
        self.window_end.set(self.options.steering.window_end(now));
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

    /// For use in a predicate too. The wall clock goes on while the machine sleeps.
    pub(super) fn would_outlast_window(&self, work: Duration) -> bool {
        let runtime = self.runtime();
        let is_too_late =
            |end: Time| runtime.has_reached(end - work - runtime.time_asleep() + Duration::from_millis(1));
        self.window_end.get().is_some_and(is_too_late)
    }

    /// By the slowest node so far, or before any has ended by what maintenance is taken to need.
    pub(super) fn next_would_outlast_window(&self) -> bool {
        let assumed = self.expected_maintenance() + self.options.leave_balancers.unwrap_or_default();
        let slowest = self.status.borrow().slowest_turn;
        self.would_outlast_window(slowest.unwrap_or(assumed))
    }

    pub(super) fn stop(&self, stop: Stop) {
        let current = &mut self.status.borrow_mut().stop;
        if current.as_ref().is_none_or(|old| old.gravity() < stop.gravity()) {
            self.report(RollReport::Stopping(stop.clone()));
            *current = Some(stop);
            drop(self.record());
        }
    }

    /// Whether no more nodes start.
    pub(super) fn is_stopping(&self) -> bool {
        self.status.borrow().stop.is_some()
    }

    /// Whether the nodes whose commands have not begun are also to be put back.
    pub(super) fn is_halted(&self) -> bool {
        self.status.borrow().stop.as_ref().is_some_and(Stop::halts)
    }

    pub(super) fn is_paused(&self) -> bool {
        !self.status.borrow().pauses.is_empty()
    }

    /// What keeps any node from being chosen, whatever the cluster could spare.
    pub(super) fn bar_to_starts(&self) -> Option<Hold> {
        let pause = self.is_paused().then(|| Hold::Paused(self.status.borrow().pauses.clone()));
        pause.or_else(|| self.awaited_hooks.borrow().first().cloned().map(Hold::AfterHook))
    }

    /// `of_chooser` is shown unless a pause, a hook or a gate holds the roll.
    pub(super) fn set_hold(&self, of_chooser: Option<Hold>) {
        let hold = self.bar_to_starts().or_else(|| self.closed_gate.borrow().clone().map(Hold::Gate)).or(of_chooser);
        let status = &mut *self.status.borrow_mut();
        if matches!(hold, Some(Hold::Soak { .. })) {
            status.soak_ahead = Duration::ZERO;
        }
        if status.hold.as_ref().map(|(hold, _)| hold) != hold.as_ref() {
            status.set_hold(hold.clone(), self.runtime().now());
            self.report(RollReport::Held(hold));
        }
    }

    /// Has the Lease renewed at once. When the future is ready, the Lease has the status as it is now, and the status has
    /// every pause that was set before.
    pub(super) fn record(&self) -> impl Future<Output = ()> {
        let request = self.renewals_asked.get() + 1;
        self.renewals_asked.set(request);
        self.runtime().note_progress();
        self.runtime().until(move || self.mode == Mode::Forecast || self.renewals_met.get() >= request)
    }
}
