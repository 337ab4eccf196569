//! Keeps two rolls off the same nodes. A roll that is alive renews its Lease, and one that has died is seen not to.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::ops::ControlFlow;
use std::time::Duration;

use super::context::RollContext;
use super::membership::Overlaps;
use super::options::{Goal, RollOptions};
use super::reasons::Refused;
use super::report::RollReport;
use crate::Text;
use crate::api::roll_record::{OwedHook, Pause, RollRecord};
use crate::api::time::Time;
use crate::ops::backoff::RETRY_LIMIT;
use crate::ops::client::Client;
use crate::ops::failure::Failure;
use crate::ops::fence::Fence;
use crate::ops::keys::LeaseKey;
use crate::ops::lease::{Holder, Lease, LeaseTerms, RENEW_INTERVAL, RETRY_INTERVAL};
use crate::ops::request::{LeaseNotes, StoredLease};

/// The first release takes a Lease over after this duration too, whatever the Lease says.
const TERMS: LeaseTerms = LeaseTerms {
    duration: Duration::from_secs(8),
    renew_deadline: Duration::from_secs(6),
    request_timeout: Duration::from_secs(6),
};

pub(super) struct RollLease<'a> {
    cx: &'a RollContext,
    client: Client,
    own: Lease,
    has_told_of_doubt: Cell<bool>,
    /// A pause for a failure is set once, so that it can be lifted while the run winds down.
    has_paused: Cell<bool>,
    /// When a process was last alive that has left its Lease behind, and so perhaps a command too.
    pub(super) last_death: Cell<Option<Time>>,
}

impl RollOptions {
    /// That of a new roll.
    pub fn lease(&self) -> LeaseKey {
        key_of(&self.new_id())
    }
}

pub(super) fn key_of(roll: &str) -> LeaseKey {
    LeaseKey { namespace: "kube-system".into(), name: format!("taintctl-roll-{roll}").into() }
}

pub(super) fn lease_of(client: &Client, roll: &str, identity: &str) -> Lease {
    Lease::new(client, key_of(roll), identity, TERMS)
}

pub(super) fn is_worth_retrying(failure: &Failure) -> bool {
    let is_deleted = failure.refusal().is_some_and(|it| it.resource == "leases" && it.is_not_found());
    failure.is_transient() || failure.is_conflict() || is_deleted
}

/// The outer error is worth another try.
type Attempt = Result<Result<(), Refused>, Failure>;

impl<'a> RollLease<'a> {
    /// `client` is not fenced, and `fence` opens while the Lease is held.
    pub(super) fn new(cx: &'a RollContext, client: &Client, fence: Fence) -> Self {
        let mut own = lease_of(client, cx.id(), &cx.status.borrow().run_by);
        own.fence = fence;
        Self {
            cx,
            client: client.clone(),
            own,
            has_told_of_doubt: Cell::new(false),
            has_paused: Cell::new(false),
            last_death: Cell::default(),
        }
    }

    pub(super) async fn record(&self) -> Result<RollRecord, Refused> {
        let holder = self.client.retrying(is_worth_retrying, async || self.own.holder().await).await;
        Ok(holder.map_err(Refused::Lease)?.into_stored().map(|stored| *stored.roll).unwrap_or_default())
    }

    /// Also ends the other rolls, once they are seen to be dead. One whose machine was only asleep then stops.
    pub(super) async fn acquire(&self, overlaps: &Overlaps) -> Result<(), Refused> {
        let identity = self.cx.status.borrow().run_by.clone();
        let others = Vec::from_iter(overlaps.iter().map(|(id, nodes)| (lease_of(&self.client, id, &identity), nodes)));
        for (lease, nodes_elsewhere) in &others {
            self.once_free(lease, async |stored| self.take_over(lease, stored, nodes_elsewhere).await).await?;
        }
        self.once_free(&self.own, async |stored| self.claim_own(stored).await).await?;
        // Only now are their hooks safe in this roll's Lease.
        for (lease, nodes_elsewhere) in &others {
            self.once_free(lease, async |stored| cut_down(lease, stored, nodes_elsewhere).await.map(Ok)).await?;
        }
        Ok(())
    }

    async fn take_over(&self, lease: &Lease, stored: Option<StoredLease>, nodes_elsewhere: &BTreeSet<Text>) -> Attempt {
        let Some(stored) = stored else { return Ok(Ok(())) };
        let is_undo = self.cx.options.goal == Goal::Undo;
        if !stored.roll.pauses.is_empty() && !is_undo {
            return Ok(Err(Refused::OtherIsPaused(stored.roll.pauses)));
        }
        let owed = stored.roll.hooks.iter().filter(|owed| !nodes_elsewhere.contains(&owed.node));
        if let Err(refusal) = self.inherit(owed, !is_undo) {
            return Ok(Err(refusal));
        }
        if stored.roll.hooks.is_empty() {
            cut_down(lease, Some(stored), nodes_elsewhere).await
        } else {
            lease.hand_back(&stored, LeaseNotes::default()).await
        }
        .map(Ok)
    }

    async fn claim_own(&self, stored: Option<StoredLease>) -> Attempt {
        let record = stored.as_ref().map(|stored| RollRecord::clone(&stored.roll)).unwrap_or_default();
        if let Err(refusal) = self.inherit(record.hooks.iter(), false) {
            return Ok(Err(refusal));
        }
        {
            let status = &mut *self.cx.status.borrow_mut();
            let (before, now) = (record.summary.map(|summary| summary.commands), status.commands.by_flag());
            let flags = BTreeSet::from_iter(before.iter().flatten().chain(&now).map(|(flag, _)| flag));
            let has_changed = |flag: &&Text| before.as_ref().is_some_and(|before| before.get(*flag) != now.get(*flag));
            status.changed_commands = flags.into_iter().filter(has_changed).cloned().collect();
        }
        self.claim(stored.as_ref()).await.map(Ok)
    }

    /// Another roll's `--after` may undo other things than this one's, so there the command `must_be_same`.
    fn inherit<'h>(&self, hooks: impl Iterator<Item = &'h OwedHook>, must_be_same: bool) -> Result<(), Refused> {
        let after = self.cx.options.steering.commands.after.as_ref();
        let (met, unmet): (Vec<_>, Vec<_>) =
            hooks.partition(|owed| after.is_some_and(|after| !must_be_same || *after == owed.fingerprint));
        if !unmet.is_empty() {
            return Err(Refused::HooksOwed(unmet.into_iter().map(|owed| owed.node.clone()).collect()));
        }
        let known = &mut self.cx.status.borrow_mut().owed_hooks;
        known.retain(|known| met.iter().all(|owed| owed.node != known.node));
        known.extend(met.into_iter().cloned());
        Ok(())
    }

    /// Writes the status to the Lease.
    async fn claim(&self, stored: Option<&StoredLease>) -> Result<(), Failure> {
        let (asked, notes) = (self.cx.renewals_asked.get(), self.notes_for(stored));
        let pauses = notes.pauses.is_some();
        self.own.claim(stored, notes).await?;
        self.has_paused.update(|before| before || pauses);
        self.cx.renewals_met.set(asked);
        Ok(())
    }

    /// Also takes the Lease's pauses in. A run that has not got as far as its nodes leaves the last one's summary standing.
    fn notes_for(&self, stored: Option<&StoredLease>) -> LeaseNotes {
        let (cx, now) = (self.cx, self.client.runtime.now());
        let mut pauses = stored.map(|stored| stored.roll.pauses.clone()).unwrap_or_default();
        let must_pause =
            cx.options.steering.scheduled.is_some() && !self.has_paused.get() && cx.status.borrow().needs_a_look();
        if must_pause && !pauses.iter().any(Pause::is_for_failure) {
            pauses.push(Pause::for_failure(now));
        }
        if cx.status.borrow().pauses != pauses {
            cx.status.borrow_mut().pauses = pauses.clone();
            cx.has_news.set(true);
        }
        let status = cx.current_status();
        let summarize = cx.summarize.get().filter(|_| !status.nodes.is_empty());
        let summary = summarize.map(|summarize| Box::new(summarize(&status, now)));
        LeaseNotes { hooks: Some(status.owed_hooks.clone()), summary, pauses: must_pause.then_some(pauses) }
    }

    /// Makes the write once nobody else holds the Lease. It fails if somebody else is seen to renew it.
    async fn once_free(
        &self,
        lease: &Lease,
        write: impl AsyncFn(Option<StoredLease>) -> Attempt,
    ) -> Result<(), Refused> {
        let mut first_seen = None;
        loop {
            let attempt = async || match lease.holder().await? {
                Holder::This(own) => write(Some(own)).await.map(ControlFlow::Break),
                Holder::Nobody(stored) => {
                    let left = stored.as_ref().filter(|left| !left.record.holder.is_empty());
                    let death = left.map(|left| left.renewed_at.unwrap_or(self.client.runtime.now()));
                    self.last_death.update(|last| last.max(death));
                    write(stored).await.map(ControlFlow::Break)
                }
                Holder::Rival(stored) => Ok(ControlFlow::Continue(stored.record)),
            };
            let rival = match self.client.retrying(is_worth_retrying, attempt).await.map_err(Refused::Lease)? {
                ControlFlow::Break(outcome) => return outcome,
                ControlFlow::Continue(rival) => rival,
            };
            if *first_seen.get_or_insert_with(|| rival.clone()) != rival {
                return Err(Refused::Busy(rival.holder));
            }
            if !self.has_told_of_doubt.replace(true) {
                self.cx.report(RollReport::Doubting { holder: rival.holder, wait: TERMS.duration });
            }
            self.client.runtime.sleep(RETRY_INTERVAL).await;
        }
    }

    /// Renews the Lease until it is lost. An absent API server is put up with for `patience`.
    pub(super) async fn keep(&self, patience: Duration) -> Refused {
        let runtime = &self.client.runtime;
        loop {
            let is_due = || self.own.tenure().is_none_or(|it| runtime.has_reached(it.since + RENEW_INTERVAL));
            runtime.until(|| is_due() || self.cx.renewals_asked.get() > self.cx.renewals_met.get()).await;
            if let Err(lost) = self.renew(patience).await {
                return lost;
            }
        }
    }

    async fn renew(&self, patience: Duration) -> Result<(), Refused> {
        let runtime = &self.client.runtime;
        let began = runtime.now();
        let mut has_told = false;
        loop {
            let renewed = match self.own.holder().await {
                Ok(Holder::This(own)) => self.claim(Some(&own)).await,
                Ok(Holder::Rival(rival)) => return Err(Refused::TakenOver(Some(rival.record.holder))),
                Ok(Holder::Nobody(_)) => return Err(Refused::TakenOver(None)),
                Err(failure) => Err(failure),
            };
            let Err(failure) = renewed else { return Ok(()) };
            // Even a refusal can pass: a server that has just started refuses everyone.
            if runtime.now().since(began) >= if failure.is_transient() { patience } else { RETRY_LIMIT } {
                return Err(Refused::Lease(failure));
            }
            if self.own.tenure().is_none() && !std::mem::replace(&mut has_told, true) {
                self.cx.report(RollReport::NotRenewed(failure));
            }
            runtime.sleep(RETRY_INTERVAL).await;
        }
    }

    /// While the roll `is_open` the Lease stays, with its record. One that is left held costs the next run only a short
    /// wait, so a failure is not reported.
    pub(super) async fn release(&self, is_open: bool) {
        let attempt = async || {
            self.own.writes_answered().await;
            match self.own.holder().await? {
                Holder::This(own) if is_open => self.own.hand_back(&own, self.notes_for(Some(&own))).await,
                Holder::This(own) => self.own.delete(own).await,
                Holder::Rival(_) | Holder::Nobody(_) => Ok(()),
            }
        };
        self.client.runtime.timeout(RETRY_LIMIT, self.client.retrying(is_worth_retrying, attempt)).await;
    }
}

/// Leaves another roll's Lease only the pauses and hooks of the nodes that this roll does not take from it.
async fn cut_down(lease: &Lease, stored: Option<StoredLease>, nodes_elsewhere: &BTreeSet<Text>) -> Result<(), Failure> {
    let Some(stored) = stored else { return Ok(()) };
    let hooks = Vec::from_iter(stored.roll.hooks.iter().filter(|owed| nodes_elsewhere.contains(&owed.node)).cloned());
    if nodes_elsewhere.is_empty() || (hooks.is_empty() && stored.roll.pauses.is_empty()) {
        return lease.delete(stored).await;
    }
    lease.hand_back(&stored, LeaseNotes { hooks: Some(hooks), ..LeaseNotes::default() }).await
}
