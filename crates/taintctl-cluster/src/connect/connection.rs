//! Sends requests with credentials that are renewed when they expire or are refused.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use http::header::AUTHORIZATION;
use http::{Request, Response, StatusCode};
use jiff::Timestamp;
use kube::client::Body;
use kube::{Client, Config};
use tokio::sync::watch;

use super::credentials::Credentials;
use super::source::Source;
use super::transport;
use crate::error::Error;

/// After Ctrl-C, tidying up may still need a plugin that works.
const GRACE: Duration = Duration::from_secs(2);

/// Every request that needs credentials waits for the same one, so a plugin never runs twice at once.
type Attempt = Shared<BoxFuture<'static, Result<Arc<Login>, Error>>>;

pub(crate) struct Connection {
    pub(crate) config: Arc<Config>,
    source: Arc<Source>,
    attempt: Mutex<Option<Attempt>>,
    phase: watch::Sender<Phase>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Patient,
    Interrupted,
    /// A plugin has outlasted its grace, and is not run again.
    GivenUp,
}

pub(crate) struct Login {
    credentials: Credentials,
    client: Client,
    is_refused: AtomicBool,
}

impl Connection {
    pub(super) fn new(config: Config, source: Source) -> Self {
        let phase = watch::Sender::new(Phase::Patient);
        Self { config: Arc::new(config), source: Arc::new(source), attempt: Mutex::default(), phase }
    }

    /// The outer error is about the credentials. A 401 means that nothing was done, so the request can be repeated.
    pub(crate) async fn send(&self, request: &Request<Vec<u8>>) -> Result<kube::Result<Response<Body>>, Error> {
        let login = self.login().await?;
        let outcome = login.send(request).await;
        if !outcome.as_ref().is_ok_and(|response| response.status() == StatusCode::UNAUTHORIZED) {
            return Ok(outcome);
        }
        login.is_refused.store(true, Ordering::Relaxed);
        let renewed = self.login().await?;
        let (old, new) = (&login.credentials, &renewed.credentials);
        let is_same = old.authorization == new.authorization && old.identity == new.identity;
        Ok(if is_same { outcome } else { renewed.send(request).await })
    }

    pub(crate) fn login(&self) -> Attempt {
        let mut current = self.attempt();
        let last = match current.as_ref().map(|attempt| (attempt, attempt.peek())) {
            Some((_, Some(Ok(login)))) if login.is_stale() => Some(Arc::clone(login)),
            Some((_, Some(Err(_)))) if *self.phase.borrow() != Phase::GivenUp => None,
            Some((attempt, _)) => return attempt.clone(),
            None => None,
        };
        let renewal = renew(Arc::clone(&self.config), Arc::clone(&self.source), last);
        let phase = self.phase.clone();
        let attempt = async move {
            tokio::select! {
                login = renewal => login.map(Arc::new),
                error = give_up(phase) => Err(error),
            }
        };
        current.insert(attempt.boxed().shared()).clone()
    }

    pub(crate) fn is_logging_in(&self) -> bool {
        self.attempt().as_ref().is_some_and(|attempt| attempt.peek().is_none())
    }

    pub(crate) fn interrupt(&self) {
        self.phase.send_replace(Phase::Interrupted);
    }

    fn attempt(&self) -> MutexGuard<'_, Option<Attempt>> {
        self.attempt.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

async fn renew(config: Arc<Config>, source: Arc<Source>, last: Option<Arc<Login>>) -> Result<Login, Error> {
    let credentials = source.fetch(last.as_ref().map(|last| &last.credentials)).await?;
    // Open connections keep the certificate with which they began.
    let client = match last.filter(|last| last.credentials.identity == credentials.identity) {
        Some(last) => last.client.clone(),
        None => transport::client(&config, credentials.identity.as_ref())?,
    };
    Ok(Login { credentials, client, is_refused: AtomicBool::new(false) })
}

async fn give_up(phase: watch::Sender<Phase>) -> Error {
    _ = phase.subscribe().wait_for(|phase| *phase != Phase::Patient).await;
    tokio::time::sleep(GRACE).await;
    phase.send_replace(Phase::GivenUp);
    Error::Credentials("interrupted while waiting for the credential plugin".into())
}

impl Login {
    fn is_stale(&self) -> bool {
        self.is_refused.load(Ordering::Relaxed) || self.credentials.expiry.is_some_and(|then| then <= Timestamp::now())
    }

    async fn send(&self, request: &Request<Vec<u8>>) -> kube::Result<Response<Body>> {
        let mut request = request.clone().map(Body::from);
        request.headers_mut().extend(self.credentials.authorization.clone().map(|value| (AUTHORIZATION, value)));
        self.client.send(request).await
    }
}
