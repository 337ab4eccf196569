//! Leader election among the controller's replicas.

use std::time::Duration;

use crate::Text;
use crate::api::time::Time;
use crate::ops::client::Client;
use crate::ops::failure::Failure;
use crate::ops::keys::LeaseKey;
use crate::ops::lease::{Holder, Lease, LeaseTerms, RENEW_INTERVAL, RETRY_INTERVAL};
use crate::ops::request::LeaseNotes;
use crate::ops::runtime::{Procedure, Reports, Runtime, or};

const TERMS: LeaseTerms = LeaseTerms {
    duration: Duration::from_secs(15),
    renew_deadline: Duration::from_secs(10),
    request_timeout: Duration::from_secs(5),
};

/// The name of the Lease of a controller that evicts.
pub const ENFORCER_LEASE: &str = "taintctl";
/// An observer must never keep an enforcer waiting.
const OBSERVER_LEASE: &str = "taintctl-observer";
/// Generous, as an onlooker can only compare the holder's clock with the server's.
const ABANDONED_AFTER: Duration = Duration::from_secs(300);

/// For a forecast, which reads the Lease once and only wants to know whether a controller runs.
pub fn looks_held(holder: &str, renewed: Time, now: Time) -> bool {
    !holder.is_empty() && now.since(renewed) < ABANDONED_AFTER
}

pub enum ElectionReport {
    /// One try to take or renew the Lease is over.
    Round { leads_until: Option<Time>, failure: Option<Failure> },
    /// The Lease then runs out by itself.
    NotHandedBack(Failure),
}

/// Campaigns until it is interrupted, and then hands the Lease back.
pub fn election(namespace: &str, enforces: bool, identity: Text) -> Procedure<ElectionReport> {
    let name = if enforces { ENFORCER_LEASE } else { OBSERVER_LEASE };
    let key = LeaseKey { namespace: namespace.into(), name: name.into() };
    Procedure::of(async move |runtime: Runtime, reports: Reports<ElectionReport>| {
        let lease = Lease::new(&Client::new(&runtime), key, &identity, TERMS);
        or(runtime.until(|| runtime.is_interrupted()), campaign(&runtime, &lease, &reports)).await;
        let handed_back = runtime.timeout(RENEW_INTERVAL, hand_back(&lease)).await;
        if let Err(failure) = handed_back.unwrap_or_else(|| Err(Failure::no_answer_within(RENEW_INTERVAL))) {
            reports.push(ElectionReport::NotHandedBack(failure));
        }
    })
}

async fn campaign(runtime: &Runtime, lease: &Lease, reports: &Reports<ElectionReport>) {
    loop {
        // Losing a race for the Lease is part of the game.
        let failure = claim_if_free(lease).await.err().filter(|failure| !failure.is_conflict());
        let leads_until = lease.tenure().map(|tenure| tenure.until);
        let pause = if leads_until.is_some() && failure.is_none() { RENEW_INTERVAL } else { RETRY_INTERVAL };
        reports.push(ElectionReport::Round { leads_until, failure });
        runtime.sleep(pause).await;
    }
}

async fn claim_if_free(lease: &Lease) -> Result<(), Failure> {
    match lease.holder().await? {
        Holder::This(own) => lease.claim(Some(&own), LeaseNotes::default()).await,
        Holder::Nobody(stored) => lease.claim(stored.as_ref(), LeaseNotes::default()).await,
        Holder::Rival(_) => Ok(()),
    }
}

async fn hand_back(lease: &Lease) -> Result<(), Failure> {
    match lease.holder().await? {
        Holder::This(own) => lease.hand_back(&own, LeaseNotes::default()).await,
        Holder::Rival(_) | Holder::Nobody(_) => Ok(()),
    }
}
