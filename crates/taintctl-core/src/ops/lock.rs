//! One process at a time judges and sets a NoExecute taint. A taint asks no budget, so two could each spend the same
//! allowance.
//!
//! The lock is a label on one of the holder's own nodes, which takes no right beyond those on nodes. A process labels
//! its node, and holds the lock if a later list shows no other claim. Of two claims, that on the later name gives way.

use std::cell::Cell;
use std::num::NonZeroU32;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::client::Client;
use super::failure::Failure;
use super::keys::ObjectKey;
use super::node_patch::{NodeChange, NodePatch};
use super::request::Query;
use crate::Text;
use crate::api::time::Time;
use crate::api::{Kind, Node};

/// Its value is `EXPIRY-HOLDER`: a Unix time in seconds, and a number. This is a stored format.
pub const LOCK_LABEL: &str = "taintctl.dev/tainting";
/// Long enough to read the largest cluster. A process that is killed holds the others up for this long.
pub(crate) const LIFETIME: Duration = Duration::from_secs(180);
/// A write begins only while the claim has at least this long to live.
const TIME_TO_WRITE: Duration = Duration::from_secs(30);
const POLL: Duration = Duration::from_millis(250);
/// A claim that cannot be removed runs out by itself.
const TIME_TO_RELEASE: Duration = Duration::from_secs(8);

#[derive(Clone, Copy)]
struct Claim {
    expiry: Time,
    holder: u32,
}

impl Claim {
    fn on(node: &Node) -> Option<Self> {
        let (expiry, holder) = node.labels.get(LOCK_LABEL)?.split_once('-')?;
        Some(Self { expiry: Time::from_seconds(expiry.parse::<u32>().ok()?.into()), holder: holder.parse().ok()? })
    }

    /// One far in the future was written by no clock that can be trusted.
    fn is_live(self, now: Time) -> bool {
        now < self.expiry && self.expiry < now + LIFETIME * 2
    }
}

/// The node on which another process has its claim.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rival(pub Text);

pub(super) struct Lock {
    /// The writes that the lock guards go through this too, so that it is not released under them.
    pub(super) client: Client,
    node: Text,
    holder: u32,
    may_be_claimed: Cell<bool>,
}

impl Lock {
    /// `holder` must differ between processes.
    pub(super) fn for_taint(client: &Client, node: &str, holder: NonZeroU32) -> Self {
        Self { holder: holder.get(), ..Self::for_drain(client, node) }
    }

    /// All drains of one node set the same taint, so they are one holder, and a rerun need not wait.
    pub(super) fn for_drain(client: &Client, node: &str) -> Self {
        Self { client: client.scoped(), node: node.into(), holder: 0, may_be_claimed: Cell::new(false) }
    }

    /// Returns until when a write may begin. Without the right to list nodes, it goes on unguarded.
    pub(super) async fn acquire(&self, mut on_rival: impl FnMut(&Rival)) -> Result<Time, Failure> {
        let runtime = &self.client.runtime;
        loop {
            let Some(nodes) = self.client.list_if_allowed(Query::labelled(Kind::Node, LOCK_LABEL)).await? else {
                return Ok(runtime.now() + LIFETIME);
            };
            let now = runtime.now();
            let (own, rival) = self.claims_on(&nodes, now);
            rival.iter().for_each(&mut on_rival);
            self.may_be_claimed.update(|before| before || own.is_some());
            match (own, rival) {
                (Some(own), None) if own.expiry.since(now) > LIFETIME - TIME_TO_WRITE => {
                    return Ok(now + own.expiry.since(now + TIME_TO_WRITE));
                }
                (_, None) => {
                    if !self.claim().await? {
                        runtime.sleep(POLL).await;
                    }
                }
                (Some(_), Some(Rival(node))) if node < self.node => self.withdraw().await?,
                (_, Some(_)) => runtime.sleep(POLL).await,
            }
        }
    }

    /// Its own live claim, and the first of the others.
    fn claims_on(&self, nodes: &[Node], now: Time) -> (Option<Claim>, Option<Rival>) {
        let claims = nodes.iter().filter_map(|node| Some((node.name(), Claim::on(node).filter(|it| it.is_live(now))?)));
        let (own, others): (Vec<_>, Vec<_>) =
            claims.partition(|&(node, claim)| node == self.node && claim.holder == self.holder);
        (own.first().map(|&(_, claim)| claim), others.iter().map(|&(node, _)| node).min().map(|it| Rival(it.into())))
    }

    pub(super) async fn release(&self) {
        if self.may_be_claimed.take() {
            let release = async {
                self.client.writes_answered().await;
                self.withdraw().await
            };
            self.client.runtime.timeout(TIME_TO_RELEASE, release).await;
        }
    }

    /// Returns whether the node was free for it.
    async fn claim(&self) -> Result<bool, Failure> {
        self.may_be_claimed.set(true);
        let now = self.client.runtime.now();
        let value = format!("{}-{}", (now + LIFETIME).millis() / 1000, self.holder);
        let is_free = |claim: Option<Claim>| claim.is_none_or(|it| it.holder == self.holder || !it.is_live(now));
        self.set_label_if(is_free, Some(value.into())).await
    }

    async fn withdraw(&self) -> Result<(), Failure> {
        self.set_label_if(|claim| claim.is_some_and(|it| it.holder == self.holder), None).await.map(drop)
    }

    /// Returns whether `may` has held for the node's claim.
    async fn set_label_if(&self, may: impl Fn(Option<Claim>) -> bool, value: Option<Text>) -> Result<bool, Failure> {
        let write = async |node: Node| {
            if !may(Claim::on(&node)) {
                return Ok(false);
            }
            self.client.patch_node(NodePatch::of(&node, vec![NodeChange::Label(LOCK_LABEL, value.clone())])).await?;
            Ok(true)
        };
        let written = self.client.update(&ObjectKey::node(&self.node), write).await?;
        written.ok_or_else(|| Failure::Other(format!("node {} has been deleted", self.node)))
    }
}
