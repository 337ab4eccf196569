//! Sees the pods of one node off, latecomers included.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::Duration;

use futures::future::LocalBoxFuture;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use taintctl_core::api::taint::{Effect, Taint, UNSCHEDULABLE};
use taintctl_core::api::time::Time;
use taintctl_core::api::{Kind, Phase, Pod, Uid};
use taintctl_core::ops::drain::{
    Answer, Drain, KeepsReturning, MOST_EVICTIONS, Objection, RETRY_LIMIT, Step, Treatment,
};
use tokio::time::{Instant, sleep, sleep_until};

use super::{Drainer, Report};
use crate::api::{DryRun, Query, path_of, retrying};
use crate::error::Error;
use crate::watch::{self, Event, Watch};

/// How long a controller and the scheduler get to put a pod back before the node counts as empty.
const TIME_TO_RETURN: Duration = Duration::from_millis(1500);
/// After a failure, how long pods that are on their way out may still be seen off.
const WIND_DOWN: Duration = Duration::from_secs(2);
const TRUST_CORDON: Duration = Duration::from_millis(500);
pub(super) const UNCORDONED: &str = "the node has been uncordoned meanwhile";

/// Pods sort by name, so that the output does too. The UID tells a pod from a later one of its name.
type Key = (String, Option<Uid>);

fn key_of(pod: &Pod) -> Key {
    (pod.meta.to_string(), pod.uid.clone())
}

pub(super) struct Run<'a> {
    drainer: &'a Drainer<'a>,
    pub(super) node: &'a str,
    /// Whether the node's conditions may say that a drain is under way.
    pub(super) has_begun: bool,
    watch: Watch<Pod>,
    machine: Drain<Key>,
    pods: BTreeMap<Key, Pod>,
    /// Every pod that has been through the filters. A late event must not bring one back.
    seen: HashSet<Key>,
    announced: HashSet<Key>,
    last_excuse: HashMap<Key, String>,
    daemon_sets: HashMap<String, bool>,
    requests: FuturesUnordered<LocalBoxFuture<'a, (Key, Option<Answer>)>>,
    failures: Vec<String>,
    expects_returns: bool,
    lost: Option<(Instant, Error)>,
    began: Instant,
}

impl<'a> Run<'a> {
    pub(super) fn new(drainer: &'a Drainer<'a>, node: &'a str) -> Self {
        Self {
            drainer,
            node,
            has_begun: false,
            watch: Watch::start(drainer.api, Query::pods_on(node), &drainer.interner),
            machine: Drain::new(if drainer.order.ignore_returning { 1 } else { MOST_EVICTIONS }),
            pods: BTreeMap::new(),
            seen: HashSet::new(),
            announced: HashSet::new(),
            last_excuse: HashMap::new(),
            daemon_sets: HashMap::new(),
            requests: FuturesUnordered::new(),
            failures: Vec::new(),
            expects_returns: drainer.order.expects_returns,
            lost: None,
            began: Instant::now(),
        }
    }

    /// Takes the first look. One pod that needs a flag means that none is touched.
    pub(super) async fn begin(&mut self) -> Result<(), String> {
        loop {
            let event = self.watch.next().await;
            let is_list = matches!(event, Event::Listed(_));
            self.observe(event).await?;
            if is_list {
                return self.failures.pop().map_or(Ok(()), Err);
            }
        }
    }

    pub(super) fn doomed(&self) -> impl Iterator<Item = &Pod> {
        self.pods.values()
    }

    /// Evicts until a fresh look at the node finds nothing more.
    pub(super) async fn finish(&mut self) -> Result<(), String> {
        loop {
            self.evict_all().await?;
            if !self.drainer.is_real() {
                return Ok(());
            } else if std::mem::take(&mut self.expects_returns) {
                sleep(TIME_TO_RETURN).await;
            }
            let (api, query) = (self.drainer.api, Query::pods_on(self.node));
            let look = retrying(Error::is_transient, async || watch::list(api, &query, &self.drainer.interner).await);
            let (looked, cordoned) = tokio::join!(look, self.ensure_cordoned());
            cordoned?;
            self.observe(Event::Listed(looked.map_err(|error| error.to_string())?.0)).await?;
            if self.machine.is_done() && self.failures.is_empty() {
                return Ok(());
            }
            // A list that waits in the old watch is older than this look, and would have a new pod count as gone.
            self.watch = Watch::start(api, query, &self.drainer.interner);
        }
    }

    async fn evict_all(&mut self) -> Result<(), String> {
        let (mut budgets, mut give_up_at) = (self.drainer.budgets.changes(), None);
        let mut cordon_seen = Instant::now();
        loop {
            self.stop_waiting_for_overdue();
            let will_ask_again =
                |(_, step): (&Key, &Step)| matches!(step, Step::Due | Step::Held { .. } | Step::BackingOff { .. });
            if self.drainer.is_real()
                && cordon_seen.elapsed() > TRUST_CORDON
                && self.machine.remaining().any(will_ask_again)
            {
                self.ensure_cordoned().await?;
                cordon_seen = Instant::now();
            }
            // Like kubectl, it asks once for every pod that was there, whatever the answers for the others.
            if give_up_at.is_none() {
                self.send_due();
            }
            if !self.failures.is_empty() {
                let is_leaving = self.machine.remaining().any(|(_, step)| matches!(step, Step::Asked | Step::Leaving));
                let end = *give_up_at.get_or_insert(Instant::now() + WIND_DOWN);
                if !is_leaving || Instant::now() >= end {
                    return Err(self.failures.join("; "));
                }
            } else if self.machine.is_done() {
                // One whose pod has gone may still hold a budget's turn, for which other nodes wait.
                self.requests.clear();
                return Ok(());
            }
            self.drainer.waiting(self.node, self.remaining().collect());

            let retry = self.machine.next_retry().map(|retry| self.began + retry.since(Time::default()));
            let tick = Instant::now() + Duration::from_millis(250);
            tokio::select! {
                Some((key, answer)) = self.requests.next() => self.take_answer(&key, answer),
                event = self.watch.next() => self.observe(event).await?,
                _ = budgets.changed() => self.ease(),
                () = sleep_until(retry.filter(|_| give_up_at.is_none()).map_or(tick, |retry| retry.min(tick))) => {}
            }
        }
    }

    /// The machine only measures waits, so its clock starts with the run.
    fn now(&self) -> Time {
        Time::default() + self.began.elapsed()
    }

    fn send_due(&mut self) {
        let drainer = self.drainer;
        while let Some(key) = self.machine.next_eviction(self.now()) {
            let pod = self.pods[&key].clone();
            if self.announced.insert(key.clone()) {
                (drainer.report)(Report::Evicting(&pod));
            }
            self.expects_returns |= pod.spec.tolerations.tolerate(&Taint::valueless(UNSCHEDULABLE, Effect::NoSchedule));
            self.requests.push(async move { (key, drainer.evict(&pod).await) }.boxed_local());
        }
    }

    fn take_answer(&mut self, key: &Key, answer: Option<Answer>) {
        let Some(answer) =
            answer.filter(|answer| *answer != Answer::Accepted || self.drainer.api.dry_run == DryRun::None)
        else {
            self.machine.gone(key);
            self.pods.remove(key);
            return;
        };
        self.machine.answered(key, answer, self.now());
        match self.machine.remaining().find(|(known, _)| *known == key).map(|(_, step)| step) {
            Some(Step::Failed(why)) => {
                let (namespace, name) = self.pods[key].meta.key();
                self.failures.push(format!("error when evicting pods/{name:?} -n {namespace:?}: {why}"));
            }
            // A budget's numbers change with every eviction, and are not news each time.
            Some(step @ (Step::Held { why, .. } | Step::BackingOff { why, .. })) => {
                let excuse = if matches!(step, Step::Held { .. }) { "held" } else { why };
                if self.last_excuse.insert(key.clone(), excuse.to_owned()).is_none_or(|last| last != excuse) {
                    (self.drainer.report)(Report::Retrying(&self.pods[key], why));
                }
            }
            _ => {}
        }
    }

    fn ease(&mut self) {
        let budgets = &self.drainer.budgets;
        // Without a budget that covers it, something else is holding the pod, or its budget has just been deleted.
        self.machine.budget_eased(|key| !budgets.of(&self.pods[key]).is_empty() && budgets.allow(&self.pods[key]));
    }

    async fn observe(&mut self, event: Event<Pod>) -> Result<(), String> {
        match event {
            Event::Listed(all) => {
                self.lost = None;
                let present: HashSet<_> = all.iter().map(key_of).collect();
                let gone: Vec<_> = self.pods.keys().filter(|key| !present.contains(*key)).cloned().collect();
                gone.iter().for_each(|key| self.see_gone(key));
                self.see(all).await?;
            }
            Event::Changed(pod) => self.see(vec![pod]).await?,
            Event::Removed(pod) => self.see_gone(&key_of(&pod)),
            Event::Lost(error) => {
                let since = self.lost.take().map_or_else(Instant::now, |(since, _)| since);
                if !(error.is_transient() || error.status() == Some(410)) || since.elapsed() > RETRY_LIMIT {
                    return Err(error.to_string());
                }
                self.lost = Some((since, error));
            }
        }
        Ok(())
    }

    fn see_gone(&mut self, key: &Key) {
        // The watch can be quicker than the answer to the eviction.
        if let (Some(Step::Asked | Step::Leaving), Some(pod)) = (self.machine.gone(key), self.pods.remove(key)) {
            (self.drainer.report)(Report::Gone(&pod));
        }
    }

    async fn see(&mut self, pods: Vec<Pod>) -> Result<(), String> {
        let (options, mut treated) = (&self.drainer.order.options, Vec::new());
        for pod in pods {
            let key = key_of(&pod);
            if let Some(known) = self.pods.get_mut(&key) {
                *known = pod;
            } else if self.seen.insert(key) {
                let owner_exists =
                    !(pod.is_daemon() && pod.phase != Phase::Finished) || self.daemon_set_exists(&pod).await?;
                treated.push((options.treat(&pod, owner_exists, self.drainer.api.now()), pod));
            }
        }
        let having = |wanted: Treatment| treated.iter().filter(move |it| it.0 == wanted).map(|(_, pod)| pod);
        if let Some(refusal) = objections(&treated) {
            self.failures.push(refusal);
            return Ok(());
        } else if having(Treatment::Evict).next().is_some() && self.drainer.is_real() {
            self.ensure_cordoned().await?;
        }
        let unmanaged = having(Treatment::Evict).filter(|pod| pod.owner.is_none() && pod.phase != Phase::Finished);
        (self.drainer.report)(Report::Ignoring(&Vec::from_iter(having(Treatment::LeaveDaemon))));
        (self.drainer.report)(Report::Unmanaged(&Vec::from_iter(unmanaged)));
        having(Treatment::Evict).for_each(|pod| self.take_on(pod));
        Ok(())
    }

    fn take_on(&mut self, pod: &Pod) {
        match self.machine.add(key_of(pod), pod) {
            Ok(()) => {
                self.expects_returns |= !self.announced.is_empty();
                self.pods.insert(key_of(pod), pod.clone());
            }
            Err(KeepsReturning) if self.drainer.order.ignore_returning => {
                (self.drainer.report)(Report::Warning(format!("pod {} came back to node {}, and stays", pod.meta, self.node)));
            }
            Err(KeepsReturning) => self.failures.push(format!(
                "pod {} keeps coming back after {MOST_EVICTIONS} evictions, as it tolerates the cordon or sets nodeName \
                 (use --ignore-returning to leave it)",
                pod.meta
            )),
        }
    }

    async fn daemon_set_exists(&mut self, pod: &Pod) -> Result<bool, String> {
        let path = path_of(Kind::DaemonSet, (&pod.meta.namespace, pod.owner.as_ref().map_or("", |owner| &owner.name)));
        if let Some(&exists) = self.daemon_sets.get(&path) {
            return Ok(exists);
        }
        let exists = match retrying(Error::is_transient, async || self.drainer.api.get(&path).await).await {
            Err(error) if error.status() != Some(404) => return Err(error.to_string()),
            found => found.is_ok(),
        };
        Ok(*self.daemon_sets.entry(path).or_insert(exists))
    }

    /// Someone who uncordons the node in mid-drain wants it back.
    async fn ensure_cordoned(&self) -> Result<(), String> {
        match retrying(Error::is_transient, async || self.drainer.api.node(self.node).await).await {
            Ok(stored) if !stored.node.unschedulable => Err(UNCORDONED.to_owned()),
            Err(error) if error.is_transient() => Err(error.to_string()),
            // The node may have been deleted, and kubectl's users need no right to get it.
            _ => Ok(()),
        }
    }

    fn stop_waiting_for_overdue(&mut self) {
        let (options, now) = (&self.drainer.order.options, self.drainer.api.now());
        for (key, pod) in self.pods.extract_if(.., |_, pod| options.gives_up_on(pod).is_some_and(|then| then < now)) {
            self.machine.gone(&key);
            (self.drainer.report)(Report::NoLongerAwaited(&pod));
        }
    }

    fn remaining(&self) -> impl Iterator<Item = String> {
        let waits_for = |(key, step): (&Key, &Step)| {
            let what = match (step, self.pods[key].extras().finalizers.first()) {
                (Step::Due | Step::Asked, _) => "the API server's answer",
                (Step::Held { why, .. } | Step::BackingOff { why, .. } | Step::Failed(why), _) => why,
                (Step::Leaving, Some(finalizer)) => &format!("stopping, with finalizer {finalizer}"),
                (Step::Leaving, None) => "stopping",
            };
            format!("{}: {what}", key.0)
        };
        self.lost.iter().map(|(_, error)| error.to_string()).chain(self.machine.remaining().map(waits_for))
    }
}

/// In kubectl's words, but with every objection at once.
fn objections(treated: &[(Treatment, Pod)]) -> Option<String> {
    let mut pods_by_objection: BTreeMap<Objection, Vec<String>> = BTreeMap::new();
    for (treatment, pod) in treated {
        let Treatment::Object(raised) = treatment else { continue };
        raised.iter().for_each(|&objection| pods_by_objection.entry(objection).or_default().push(pod.meta.to_string()));
    }
    let sentence = |(objection, pods): (Objection, Vec<String>)| {
        let (what, verb) = match objection {
            Objection::DaemonSet => ("DaemonSet-managed Pods", "ignore"),
            Objection::Orphaned => ("Pods whose DaemonSet no longer exists", "override"),
            Objection::LocalStorage => ("Pods with local storage", "override"),
            Objection::NoController => ("Pods that declare no controller", "override"),
        };
        format!("cannot delete {what} (use {} to {verb}): {}", objection.flag(), pods.join(", "))
    };
    pods_by_objection.into_iter().map(sentence).reduce(|all, next| format!("{all}; {next}"))
}
