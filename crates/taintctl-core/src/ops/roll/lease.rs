//! Keeps two rolls off the same nodes. A roll that is alive renews its Lease, and one that has died is seen not to.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::time::Duration;

use super::options::RollOptions;
use super::reasons::Refused;
use super::report::RollReport;
use crate::Text;
use crate::api::time::Time;
use crate::ops::backoff::RETRY_LIMIT;
use crate::ops::client::Client;
use crate::ops::failure::Failure;
use crate::ops::fence::Fence;
use crate::ops::keys::LeaseKey;
use crate::ops::lease::{Holder, Lease, LeaseTerms, RENEW_INTERVAL, RETRY_INTERVAL};
use crate::ops::request::StoredLease;
use crate::ops::runtime::Reports;

/// The first release takes a Lease over after this duration too, whatever the Lease says.
const TERMS: LeaseTerms = LeaseTerms {
    duration: Duration::from_secs(8),
    renew_deadline: Duration::from_secs(6),
    request_timeout: Duration::from_secs(6),
};

pub(super) struct RollLease {
    client: Client,
    identity: Text,
    own: Lease,
    reports: Reports<RollReport>,
    has_told_of_doubt: Cell<bool>,
    /// When a process was last alive that has left its Lease behind, and so perhaps a command too.
    pub(super) last_death: Cell<Option<Time>>,
}

impl RollOptions {
    /// That of a new roll.
    pub fn lease(&self) -> LeaseKey {
        key_of(&self.new_id())
    }
}

fn key_of(roll: &str) -> LeaseKey {
    LeaseKey { namespace: "kube-system".into(), name: format!("taintctl-roll-{roll}").into() }
}

fn lease_of(client: &Client, roll: &str, identity: &str) -> Lease {
    Lease::new(client, key_of(roll), identity, TERMS)
}

fn is_worth_retrying(failure: &Failure) -> bool {
    let is_deleted = failure.refusal().is_some_and(|it| it.resource == "leases" && it.is_not_found());
    failure.is_transient() || failure.is_conflict() || is_deleted
}

impl RollLease {
    /// `fence` opens while the Lease is held.
    pub(super) fn new(client: &Client, fence: Fence, roll: &str, identity: &str, reports: Reports<RollReport>) -> Self {
        let mut own = lease_of(client, roll, identity);
        own.fence = fence;
        Self {
            client: client.clone(),
            identity: identity.into(),
            own,
            reports,
            has_told_of_doubt: Cell::new(false),
            last_death: Cell::default(),
        }
    }

    /// First removes the Leases of `other_rolls`, once they are seen to be dead. One that was only paused then stops.
    pub(super) async fn acquire(&self, other_rolls: &BTreeSet<Text>) -> Result<(), Refused> {
        for roll in other_rolls {
            let lease = lease_of(&self.client, roll, &self.identity);
            let delete = async |stored: Option<StoredLease>| match stored {
                Some(stored) => lease.delete(stored).await,
                None => Ok(()),
            };
            self.once_free(&lease, delete).await?;
        }
        self.once_free(&self.own, async |stored| self.own.claim(stored.as_ref()).await).await
    }

    /// Makes the write once nobody else holds the Lease. It fails if somebody else is seen to renew it.
    async fn once_free(
        &self,
        lease: &Lease,
        write: impl AsyncFn(Option<StoredLease>) -> Result<(), Failure>,
    ) -> Result<(), Refused> {
        let mut first_seen = None;
        loop {
            let attempt = async || match lease.holder().await? {
                Holder::This(own) => write(Some(own)).await.map(|()| None),
                Holder::Nobody(stored) => {
                    let death = stored.as_ref().map(|left| left.renewed_at.unwrap_or(self.client.runtime.now()));
                    self.last_death.update(|last| last.max(death));
                    write(stored).await.map(|()| None)
                }
                Holder::Rival(record) => Ok(Some(record)),
            };
            let Some(rival) = self.client.retrying(is_worth_retrying, attempt).await.map_err(Refused::Lease)? else {
                return Ok(());
            };
            if *first_seen.get_or_insert_with(|| rival.clone()) != rival {
                return Err(Refused::Busy(rival.holder));
            }
            if !self.has_told_of_doubt.replace(true) {
                self.reports.push(RollReport::Doubting { holder: rival.holder, wait: TERMS.duration });
            }
            self.client.runtime.sleep(RETRY_INTERVAL).await;
        }
    }

    /// Renews the Lease until it is lost. An absent API server is put up with for `patience`.
    pub(super) async fn keep(&self, patience: Duration) -> Refused {
        let runtime = &self.client.runtime;
        loop {
            runtime.until(|| self.own.tenure().is_none_or(|it| runtime.has_reached(it.since + RENEW_INTERVAL))).await;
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
                Ok(Holder::This(own)) => self.own.claim(Some(&own)).await,
                Ok(Holder::Rival(record)) => return Err(Refused::TakenOver(Some(record.holder))),
                Ok(Holder::Nobody(_)) => return Err(Refused::TakenOver(None)),
                Err(failure) => Err(failure),
            };
            let Err(failure) = renewed else { return Ok(()) };
            // Even a refusal can pass: a server that has just started refuses everyone.
            if runtime.now().since(began) >= if failure.is_transient() { patience } else { RETRY_LIMIT } {
                return Err(Refused::Lease(failure));
            }
            if self.own.tenure().is_none() && !std::mem::replace(&mut has_told, true) {
                self.reports.push(RollReport::NotRenewed(failure));
            }
            runtime.sleep(RETRY_INTERVAL).await;
        }
    }

    /// A Lease that is left behind costs the next run only a short wait, so a failure is not reported.
    pub(super) async fn release(&self) {
        let attempt = async || {
            self.own.writes_answered().await;
            match self.own.holder().await? {
                Holder::This(own) => self.own.delete(own).await,
                Holder::Rival(_) | Holder::Nobody(_) => Ok(()),
            }
        };
        self.client.runtime.timeout(RETRY_LIMIT, self.client.retrying(is_worth_retrying, attempt)).await;
    }
}
