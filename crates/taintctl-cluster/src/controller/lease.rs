//! Reads and writes the Lease for the core's election.

use std::time::Duration;

use serde_json::{Value, json};
use taintctl_core::api::time::Time;
use taintctl_core::ops::controller::{
    Candidacy, ENFORCER_LEASE, LEASE_DURATION, LeaseRecord, RENEW_DEADLINE, RENEW_INTERVAL,
};
use tokio::sync::watch;
use tokio::time::{Instant, sleep};
use tracing::warn;

use super::Metrics;
use crate::api::Api;
use crate::error::Error;
use crate::query::escaped;

pub(super) struct Lease<'a> {
    api: &'a Api,
    collection: String,
    name: &'static str,
    candidacy: Candidacy,
    /// The candidacy's times count from here.
    epoch: Instant,
}

impl<'a> Lease<'a> {
    pub(super) fn new(api: &'a Api, namespace: &str, enforces: bool) -> Self {
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "taintctl".to_owned());
        Self {
            api,
            collection: format!("/apis/coordination.k8s.io/v1/namespaces/{}/leases", escaped(namespace)),
            // An observer must never keep an enforcer waiting.
            name: if enforces { ENFORCER_LEASE } else { "taintctl-observer" },
            candidacy: Candidacy::new(format!("{host}_{:016x}", fastrand::u64(..))),
            epoch: Instant::now(),
        }
    }

    /// Never returns.
    pub(super) async fn campaign(&mut self, granted: &watch::Sender<Option<Instant>>, metrics: &Metrics) {
        loop {
            let api = self.api;
            let round = api.within(RENEW_DEADLINE / 2, self.round()).await;
            // Losing a race for the Lease is part of the game.
            let failure = round.err().filter(|error| error.status() != Some(409));
            failure.iter().for_each(|error| warn!(%error, "cannot read or write the Lease"));
            metrics.set_standby_ready(failure.is_none());
            let until = self.candidacy.leads_until().map(|until| self.epoch + until.since(Time::default()));
            granted.send_replace(until);
            sleep(if until.is_some() && failure.is_none() { RENEW_INTERVAL } else { RENEW_INTERVAL / 4 }).await;
        }
    }

    fn path(&self) -> String {
        format!("{}/{}", self.collection, self.name)
    }

    async fn round(&mut self) -> Result<(), Error> {
        let stored: Value = match self.api.get(&self.path()).await {
            Err(error) if error.is_not_found() => Value::Null,
            found => found?.json()?,
        };
        let (spec, now) = (&stored["spec"], Time::default() + self.epoch.elapsed());
        let lease = LeaseRecord {
            holder: spec["holderIdentity"].as_str().unwrap_or_default().to_owned(),
            renewal: spec["renewTime"].to_string(),
            duration: spec["leaseDurationSeconds"].as_u64().map_or(LEASE_DURATION, Duration::from_secs),
        };
        let is_renewal = lease.holder == self.candidacy.identity();
        if !self.candidacy.may_claim(lease, now) {
            return Ok(());
        }
        let stamp = format!("{:.6}", jiff::Timestamp::now());
        let mut claim = json!({"holderIdentity": self.candidacy.identity(), "leaseDurationSeconds": LEASE_DURATION.as_secs(), "renewTime": stamp});
        if !is_renewal {
            claim["acquireTime"] = json!(stamp);
            claim["leaseTransitions"] =
                json!(spec["leaseTransitions"].as_u64().map_or(0, |transitions| transitions + 1));
        }
        match stored["metadata"]["resourceVersion"].as_str() {
            Some(version) => {
                self.api.patch(&self.path(), &json!({"metadata": {"resourceVersion": version}, "spec": claim})).await?
            }
            None => self.api.post(&self.collection, &json!({"metadata": {"name": self.name}, "spec": claim})).await?,
        };
        self.candidacy.claimed(now);
        Ok(())
    }

    /// Lets a standby take over at once. If this fails, the Lease runs out by itself.
    pub(super) async fn hand_back(self) {
        let release = async {
            let stored: Value = self.api.get(&self.path()).await?.json()?;
            if stored["spec"]["holderIdentity"] == self.candidacy.identity() {
                let metadata = json!({"resourceVersion": stored["metadata"]["resourceVersion"]});
                self.api.patch(&self.path(), &json!({"metadata": metadata, "spec": {"holderIdentity": ""}})).await?;
            }
            Ok(())
        };
        if let Err(error) = self.api.within(RENEW_INTERVAL, release).await {
            warn!(%error, "cannot hand the Lease back");
        }
    }
}
