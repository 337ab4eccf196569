//! One term as leader. It starts from nothing but what is stored in the cluster.

use std::cell::RefCell;
use std::collections::HashMap;
use std::convert::Infallible;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use taintctl_core::Text;
use taintctl_core::api::intern::Interner;
use taintctl_core::api::time::Time;
use taintctl_core::api::{Kind, Node, Pod};
use taintctl_core::ops::controller::{Enforcer, LastLook, Notice, Settings, View};
use taintctl_core::ops::{Failure, NodePatch, WatchEvent};
use taintctl_core::state::Inventory;
use tokio::sync::{Mutex, watch};
use tokio::time::{Instant, interval, sleep, sleep_until};
use tracing::{info, warn};

use super::events::Events;
use super::{Mandate, Metrics, Options, survival};
use crate::api::Api;
use crate::clock::{Clock, api_time};
use crate::event::{EVICTION, Event};
use crate::query::Query;
use crate::unreadable::Unreadables;
use crate::watch::Watch;

const CONCURRENT_EVICTIONS: usize = 32;
const CONCURRENT_WRITES: usize = 4;
const TICK: Duration = Duration::from_millis(500);
const TIDY_INTERVAL: Duration = Duration::from_secs(10);

pub(super) struct Term<'a> {
    pub(super) api: &'a Api,
    pub(super) metrics: &'a Metrics,
    pub(super) mandate: Mandate,
    pub(super) events: Events<'a>,
    pub(super) interner: Arc<Interner>,
    pub(super) unreadable: Unreadables,
    pub(super) enforcer: RefCell<Enforcer>,
    /// For each node. The evictions of its pods wait for one read.
    pub(super) last_looks: RefCell<HashMap<Text, Rc<Mutex<LastLook>>>>,
    /// Told when a node comes or goes, or its labels, taints or conditions change.
    pub(super) fleet_changes: watch::Sender<()>,
    /// The dedicated pools and the namespaces, where it manages pools.
    pub(super) policy: RefCell<Inventory>,
    enforces: bool,
    /// The clock never jumps within a term, so no countdown is cut short.
    clock: Clock,
}

pub(super) async fn serve(api: &Api, options: &Options, metrics: &Metrics, mandate: Mandate) -> Infallible {
    metrics.leader.set(1);
    let (time, clock_lag) = loop {
        match api.reference_time().await {
            Ok(reference) => break reference,
            Err(error) => warn!(%error, "cannot reach the cluster"),
        }
        sleep(TICK * 2).await;
    };
    let (events, queued) = Events::new(api, metrics);
    let term = Term {
        api,
        metrics,
        mandate,
        events,
        interner: Arc::default(),
        unreadable: Unreadables::default(),
        enforcer: RefCell::new(Enforcer::new(Settings { clock_lag, ..options.settings })),
        last_looks: RefCell::default(),
        fleet_changes: watch::Sender::new(()),
        policy: RefCell::default(),
        enforces: options.settings.enforces,
        clock: Clock::at(time),
    };
    tokio::select! {
        never = term.enforce() => never,
        never = term.events.send_all(queued) => never,
        never = term.report_gaps() => never,
        never = term.follow_conditions(&options.condition_rules) => never,
        never = term.manage_pools(), if options.manages_pools => never,
        never = term.report_rolls(options.rolls.as_deref().unwrap_or_default()), if options.rolls.is_some() => never,
        never = survival::report(api, options.survival_period.unwrap_or_default(), metrics),
            if options.survival_period.is_some() => never,
    }
}

impl Term<'_> {
    pub(super) fn now(&self) -> Time {
        self.clock.now()
    }

    /// When something that is seen now is taken to have happened: rounded up, like every start.
    fn seen_at(&self) -> Time {
        self.now() + Duration::from_millis(1)
    }

    async fn enforce(&self) -> Infallible {
        let mut nodes = Watch::<Node>::for_server(self.api, Query::all(Kind::Node), &self.interner, &self.unreadable);
        let mut pods = Watch::<Pod>::for_server(self.api, Query::all(Kind::Pod), &self.interner, &self.unreadable);
        let (mut evictions, mut writes) = (FuturesUnordered::new(), FuturesUnordered::new());
        let (mut tick, mut tidy) = (interval(TICK), interval(TIDY_INTERVAL));
        loop {
            let (now, has_room) = (self.now(), |evictions: usize| evictions < CONCURRENT_EVICTIONS);
            while has_room(evictions.len())
                && let Some(eviction) = self.enforcer.borrow_mut().next_eviction(now)
            {
                evictions.push(self.evict(eviction));
            }
            if writes.is_empty() {
                self.enforcer.borrow_mut().compare_clocks(self.api.now(), self.now());
            }
            while writes.len() < CONCURRENT_WRITES
                && let Some(write) = self.enforcer.borrow_mut().next_write()
            {
                writes.push(self.save(write));
            }
            while let Some(notice) = self.enforcer.borrow_mut().next_notice(now) {
                self.tell(notice);
            }
            self.events.gives_way.set(!evictions.is_empty());
            let wake = self.enforcer.borrow().next_wake(now).filter(|_| has_room(evictions.len()));

            // News first, so that a taint which was taken back stops the next request.
            tokio::select! {
                biased;
                seen = nodes.next() => self.see_node(seen),
                seen = pods.next() => self.see_pod(seen),
                Some(()) = evictions.next() => {}
                Some(()) = writes.next() => {}
                () = sleep_until(Instant::now() + wake.map_or(TICK, |wake| wake.since(now).min(TICK))) => {}
                _ = tick.tick() => {
                    self.measure();
                    self.report_unreadable();
                }
                _ = tidy.tick() => {
                    self.interner.sweep();
                    self.last_looks.borrow_mut().retain(|_, in_use| Rc::strong_count(in_use) > 1);
                }
            }
        }
    }

    fn see_node(&self, seen: WatchEvent<Node>) {
        let mut enforcer = self.enforcer.borrow_mut();
        let matters = !matches!(&seen, WatchEvent::Changed(new) if enforcer.node(new.name()).is_some_and(|old| {
            (&old.labels, &old.taints, &old.marks.conditions) == (&new.labels, &new.taints, &new.marks.conditions)
        }));
        match seen {
            WatchEvent::Listed(all) => {
                info!(nodes = all.len(), "listed");
                enforcer.nodes_listed(all, self.seen_at());
            }
            WatchEvent::Changed(node) => enforcer.node_changed(*node, self.seen_at()),
            WatchEvent::Removed(node) => enforcer.node_removed(node.name()),
            WatchEvent::LeftOut(node) => enforcer.node_removed(&node.name),
            WatchEvent::Lost(error) => lose(&mut enforcer, View::Nodes, &error),
        }
        if matters {
            self.fleet_changes.send_replace(());
        }
    }

    fn see_pod(&self, seen: WatchEvent<Pod>) {
        let mut enforcer = self.enforcer.borrow_mut();
        match seen {
            WatchEvent::Listed(all) => {
                info!(pods = all.len(), "listed");
                enforcer.pods_listed(all, self.seen_at());
            }
            WatchEvent::Changed(pod) => enforcer.pod_changed(&pod, self.seen_at()),
            WatchEvent::Removed(pod) => pod.uid.iter().for_each(|uid| enforcer.pod_removed(uid)),
            WatchEvent::LeftOut(pod) => pod.uid.iter().for_each(|uid| enforcer.pod_removed(uid)),
            WatchEvent::Lost(error) => lose(&mut enforcer, View::Pods, &error),
        }
    }

    async fn save(&self, write: NodePatch) {
        match self.api.patch_node(&write).await {
            Ok(_) => self.enforcer.borrow_mut().saved(&write),
            Err(error) if error.is_not_found() || error.status() == Some(409) => {}
            Err(error) => {
                warn!(node = %write.node, %error, "cannot save the node's clocks; a restart would begin its countdowns again");
                sleep(TICK * 4).await;
                self.enforcer.borrow_mut().not_saved(write);
            }
        }
    }

    fn tell(&self, notice: Notice) {
        match notice {
            Notice::Countdown(pod, deadline) => {
                let (at, taint) = (api_time(deadline.at + Duration::from_millis(999)), &deadline.reason.taint);
                info!(pod = %format_args!("{}/{}", pod.namespace, pod.name), %taint, deadline = at, "countdown");
                // Beside another evictor the time would be a guess, and an event a false promise.
                if self.enforces {
                    let message = format!("Will be evicted at {at}, unless the taint {taint} is removed from its node");
                    self.events.record(Event::on_pod(&pod, "TaintEvictionScheduled", message));
                }
            }
            Notice::Cancelled(pod) if self.enforces => {
                let message = format!("Cancelling deletion of Pod {}/{}", pod.namespace, pod.name);
                self.events.record(Event::on_pod(&pod, EVICTION, message));
            }
            Notice::Cancelled(_) => {}
            Notice::Rival(pod) => {
                if (self.metrics.rival_evictions.inc() + 1).is_power_of_two() {
                    let pod = format!("{}/{}", pod.namespace, pod.name);
                    warn!(
                        pod,
                        "something else is evicting for taints too; turn off taint-eviction-controller, or use --observe"
                    );
                }
            }
        }
    }

    fn measure(&self) {
        let enforcer = self.enforcer.borrow();
        let (countdowns, due) = enforcer.backlog(self.now());
        self.metrics.countdowns.set(countdowns as i64);
        self.metrics.due.set(due as i64);
        self.metrics.fresh.set(enforcer.is_fresh().into());
        self.metrics.enforcing.set((enforcer.is_fresh() && self.enforces).into());
    }
}

fn lose(enforcer: &mut Enforcer, view: View, error: &Failure) {
    warn!(?view, %error, "the view is stale, so evictions are held");
    if error.is_expired() { enforcer.expired(view) } else { enforcer.lost(view) }
}
