//! Surges that an earlier run has left.

use std::cell::OnceCell;

use crate::Text;
use crate::api::surge_marks::{SURGED_FOR, SurgeMark};
use crate::api::{Kind, Workload};
use crate::ops::client::Client;
use crate::ops::failure::Failure;
use crate::ops::keys::ObjectKey;
use crate::ops::request::Query;
use crate::ops::runtime::Semaphore;

/// What became of one.
#[derive(Debug)]
pub enum Leftover {
    TakenBack { deployment: ObjectKey, replicas: u32 },
    Kept { deployment: ObjectKey, replicas: u32, budget: Text },
    NotUndone { node: Text, failure: Failure },
}

pub(super) async fn list_surged(client: &Client) -> Result<Vec<Workload>, Failure> {
    client.list(Query::labelled(Kind::Deployment, SURGED_FOR)).await
}

/// One list of the marked Deployments, for all of a command's nodes.
#[derive(Default)]
pub(in crate::ops) struct Leftovers {
    listing: Semaphore,
    /// `None` where they cannot be listed.
    marks: OnceCell<Option<Vec<SurgeMark>>>,
}

impl Leftovers {
    /// Whether some surge is for this node. `None` if that cannot be told.
    pub(in crate::ops) async fn any_for(&self, client: &Client, node: &str) -> Option<bool> {
        let _listing = client.runtime.wait_for(|| self.listing.try_lock()).await;
        if self.marks.get().is_none() {
            let surged = list_surged(client).await.ok();
            self.marks.get_or_init(|| surged.map(|all| all.into_iter().filter_map(|it| Some(*it.surge?)).collect()));
        }
        Some(self.marks.get()?.as_ref()?.iter().any(|mark| mark.is_for(node)))
    }
}
