//! Drains cordoned nodes: the core's drain machine, driven by watches.

mod agents;
mod budgets;
mod evict;
mod replacements;
mod run;
mod surge;

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use budgets::Budgets;
use futures::{StreamExt, stream};
use run::Run;
pub use surge::SurgeOrder;
use taintctl_core::api::Pod;
use taintctl_core::api::intern::Interner;
use taintctl_core::api::prose::{sample, span};
use taintctl_core::ops::drain::DrainOptions;
use tokio::sync::{Mutex, OwnedMutexGuard, Semaphore, watch};

use crate::api::{Api, DryRun, retrying};
use crate::error::Error;
use crate::node::{DrainState, StoredNode};

/// Each request in flight takes a connection of its own.
const CONCURRENT_EVICTIONS: usize = 16;
/// After a failure or `--timeout`, a server that does not answer must not hold the command up.
const LAST_WORD: Duration = Duration::from_millis(800);

/// What happens, as it happens.
pub enum Report<'a> {
    /// DaemonSet pods that stay.
    Ignoring(&'a [&'a Pod]),
    /// Pods that go although no controller will recreate them.
    Unmanaged(&'a [&'a Pod]),
    /// Once for each pod, before the first request for it.
    Evicting(&'a Pod),
    Retrying(&'a Pod, &'a str),
    Gone(&'a Pod),
    NoLongerAwaited(&'a Pod),
    /// All that the node still waits for.
    Waiting {
        node: &'a str,
        on: Vec<String>,
    },
    Note(String),
    Warning(String),
    Drained(&'a str),
    Failed {
        node: &'a str,
        cause: &'a str,
    },
}

pub struct Order {
    pub options: DrainOptions,
    pub wait_ready: bool,
    /// Evict a pod that comes back only once, and then leave it.
    pub ignore_returning: bool,
    /// Whether the plan expects pods to come back.
    pub expects_returns: bool,
    pub surges: Vec<SurgeOrder>,
}

struct Drainer<'a> {
    api: &'a Api,
    order: &'a Order,
    report: &'a dyn Fn(Report<'_>),
    interner: Arc<Interner>,
    budgets: Budgets,
    in_flight: Semaphore,
    /// What each node was last waiting for, which a timeout names.
    waits: RefCell<HashMap<String, Vec<String>>>,
    /// The most ready pods counted for each controller, by namespace and name.
    ready_before: RefCell<HashMap<String, usize>>,
    turns: RefCell<HashMap<String, Arc<Mutex<()>>>>,
}

/// Returns the nodes that are not drained. Once `interrupted` turns true, it undoes what must not stay and returns.
pub async fn drain<'n>(
    api: &Api,
    nodes: &'n [StoredNode],
    order: &Order,
    report: &dyn Fn(Report<'_>),
    interrupted: watch::Receiver<bool>,
) -> Vec<&'n str> {
    let drainer = Drainer {
        api,
        order,
        report,
        interner: Arc::default(),
        budgets: Budgets::default(),
        in_flight: Semaphore::new(CONCURRENT_EVICTIONS),
        waits: RefCell::default(),
        ready_before: RefCell::default(),
        turns: RefCell::default(),
    };
    let one =
        async |stored: &'n StoredNode| (!drainer.node(stored, interrupted.clone()).await).then(|| stored.node.name());
    let all = stream::iter(nodes).map(one).buffer_unordered(order.options.extra_lanes + 1).collect::<Vec<_>>();
    tokio::select! {
        failed = all => failed.into_iter().flatten().collect(),
        never = drainer.budgets.follow(api, &drainer.interner) => match never {},
    }
}

impl Drainer<'_> {
    async fn node(&self, stored: &StoredNode, mut interrupted: watch::Receiver<bool>) -> bool {
        let (node, options) = (stored.node.name(), &self.order.options);
        if *interrupted.borrow() {
            return false;
        }
        let mut run = Run::new(self, node);
        let out_of_time = async {
            let Some(timeout) = options.timeout else { return std::future::pending().await };
            tokio::time::sleep(timeout).await;
            format!("global timeout reached: {}", span(timeout))
        };
        let mut surging = surge::Turn::default();
        let result = tokio::select! {
            result = self.empty(&mut run, &mut surging) => result,
            cause = out_of_time => Err(self.with_what_remains(node, cause)),
            Ok(_) = interrupted.wait_for(|&is| is) => Err(self.with_what_remains(node, "interrupted; run it again to go on".to_owned())),
        };
        let has_begun = run.has_begun;
        drop(run);
        self.waiting(node, Vec::new());

        let undone = if result.is_err() { self.unsurge(node, &mut surging).await } else { Ok(()) };
        let result = result.map_err(|cause| undone.err().map_or(cause.clone(), |more| format!("{cause}; {more}")));
        if self.is_real() && (has_begun || stored.has_drain_conditions) {
            let is_whole = result.is_ok() && options.pod_selector.is_empty();
            self.mark(node, if is_whole { DrainState::Drained } else { DrainState::Ended }).await;
        }
        (self.report)(result.as_ref().map_or_else(|cause| Report::Failed { node, cause }, |()| Report::Drained(node)));
        result.is_ok()
    }

    async fn empty(&self, run: &mut Run<'_>, surging: &mut surge::Turn) -> Result<(), String> {
        let node = run.node;
        run.begin().await?;
        if !self.is_real() {
            return run.finish().await;
        }
        let wanted = if self.order.wait_ready { self.count_ready(run.doomed()).await? } else { Vec::new() };
        run.has_begun = true;
        self.mark(node, DrainState::InProgress).await;
        let surged = self.surge(node, surging).await?;
        tokio::select! {
            result = run.finish() => result?,
            cause = self.surge_undone_by_others(node, &surged) => return Err(cause),
        }
        self.waiting(node, Vec::new());
        self.unsurge(node, surging).await?;
        self.await_replacements(node, wanted).await?;
        if self.order.options.evict_daemonsets {
            self.evict_agents(node).await?;
        }
        Ok(())
    }

    /// The conditions only inform, so a failure to write them fails no drain.
    async fn mark(&self, node: &str, state: DrainState) {
        let write = retrying(Error::is_transient, async || self.api.set_drain_state(node, state).await);
        let patience = if state == DrainState::Ended { LAST_WORD } else { LAST_WORD * 10 };
        if let Err(error) = self.api.within(patience, write).await {
            (self.report)(Report::Warning(format!("cannot update the drain conditions of node {node}: {error}")));
        }
    }

    fn waiting(&self, node: &str, on: Vec<String>) {
        self.waits.borrow_mut().insert(node.to_owned(), on.clone());
        (self.report)(Report::Waiting { node, on });
    }

    fn with_what_remains(&self, node: &str, cause: String) -> String {
        match self.waits.borrow().get(node).filter(|on| !on.is_empty()) {
            Some(on) => format!("{cause}; still waiting for {}", sample(on, 20)),
            None => cause,
        }
    }

    fn is_real(&self) -> bool {
        self.api.dry_run == DryRun::None
    }

    /// Waits until no other part of this drain is working on `subject`.
    async fn turn_at(&self, subject: String) -> OwnedMutexGuard<()> {
        let turn = Arc::clone(self.turns.borrow_mut().entry(subject).or_default());
        turn.lock_owned().await
    }
}
