//! What any machine can do about a roll that it does not run: look at it, pause it, and lift a pause.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::lease::{is_worth_retrying, key_of, lease_of};
use super::options::Selection;
use crate::Text;
use crate::api::roll_marks::RollMark;
use crate::api::roll_record::{Pause, RollRecord};
use crate::api::{Kind, Node};
use crate::ops::client::Client;
use crate::ops::failure::Failure;
use crate::ops::keys::LeaseKey;
use crate::ops::lease::{Holder, Lease, RETRY_INTERVAL};
use crate::ops::request::{Query, Request, StoredLease};
use crate::ops::runtime::{Procedure, Reports, Runtime, buffered};

const CONCURRENT_ROLLS: usize = 16;
/// A run whose summary is this old by the API server's clock is not watched for a sign of life.
const SURELY_DEAD: Duration = Duration::from_secs(60);
/// No process has it, so every holder is a rival.
const ONLOOKER: &str = " ";

#[derive(Clone, Debug)]
pub enum Remote {
    Look,
    Pause { by: Text, reason: String },
    Resume(Lift),
}

/// Which pauses are lifted.
#[derive(Clone, Debug)]
pub enum Lift {
    By(Text),
    ForReason(String),
    All,
}

/// A roll that has marks on some nodes.
#[derive(Debug)]
pub struct OpenRoll {
    pub id: Text,
    /// By name.
    pub marks: Vec<(Text, RollMark)>,
    pub record: RollRecord,
    /// Who has been seen to renew its Lease.
    pub holder: Option<Text>,
    pub lifted: Vec<Pause>,
}

pub type OpenRolls = Result<Vec<OpenRoll>, Failure>;

/// For each roll that has a mark on a selected node. It makes one report.
pub fn steer(selection: Selection, remote: Remote) -> Procedure<OpenRolls> {
    Procedure::of(async move |runtime: Runtime, reports: Reports<OpenRolls>| {
        reports.push(steer_all(&Client::new(&runtime), &selection, &remote).await);
    })
}

impl OpenRoll {
    pub fn lease_of(id: &str) -> LeaseKey {
        key_of(id)
    }

    /// The marks of each roll that has one on a selected node.
    pub fn marks_by_roll<'a>(
        nodes: impl Iterator<Item = &'a Node>,
        selection: &Selection,
    ) -> BTreeMap<Text, Vec<(Text, RollMark)>> {
        let (mut rolls, mut selected) = (BTreeMap::<_, Vec<_>>::new(), BTreeSet::new());
        for (node, mark) in nodes.filter_map(|node| Some((node, node.marks.roll.as_deref()?))) {
            rolls.entry(mark.roll.clone()).or_default().push((Text::from(node.name()), mark.clone()));
            selected.extend(selection.includes(node).then_some(&mark.roll));
        }
        rolls.retain(|id, _| selected.contains(id));
        rolls.values_mut().for_each(|marks| marks.sort_by(|a, b| a.0.cmp(&b.0)));
        rolls
    }
}

async fn steer_all(client: &Client, selection: &Selection, remote: &Remote) -> OpenRolls {
    let nodes: Vec<Node> = client.list(Query::all(Kind::Node)).await?;
    let steer_one = async |(id, marks): (Text, _)| {
        let lease = lease_of(client, &id, ONLOOKER);
        let lifted =
            client.retrying(is_worth_retrying, async || change_pauses(client, &lease, &id, remote).await).await?;
        let (record, holder) = observe(client, &lease).await?;
        Ok(OpenRoll { id, marks, record, holder, lifted })
    };
    let mut rolls = Vec::new();
    let found = OpenRoll::marks_by_roll(nodes.iter(), selection);
    buffered(CONCURRENT_ROLLS, found.into_iter().map(steer_one), |roll| rolls.push(roll)).await;
    rolls.into_iter().collect()
}

/// Returns the pauses that it has lifted.
async fn change_pauses(client: &Client, lease: &Lease, id: &str, remote: &Remote) -> Result<Vec<Pause>, Failure> {
    let stored = match remote {
        Remote::Look => return Ok(Vec::new()),
        _ => lease.holder().await?.into_stored(),
    };
    let before = stored.as_ref().map(|stored| stored.roll.pauses.clone()).unwrap_or_default();
    let (lifted, mut pauses): (Vec<_>, Vec<_>) = before.iter().cloned().partition(|pause| match remote {
        Remote::Resume(Lift::By(party)) => pause.by == *party,
        Remote::Resume(Lift::ForReason(reason)) => pause.reason == *reason,
        Remote::Resume(Lift::All) => true,
        Remote::Look | Remote::Pause { .. } => false,
    });
    if let Remote::Pause { by, reason } = remote
        && !pauses.iter().any(|pause| pause.by == *by && pause.reason == *reason)
    {
        pauses.push(Pause { by: by.clone(), reason: reason.clone(), at: Some(client.runtime.now()) });
    }
    if pauses != before {
        client
            .send(Request::SetPauses { key: key_of(id), version: stored.map(|stored| stored.version), pauses })
            .await?;
    }
    Ok(lifted)
}

/// Watches the Lease until it is renewed, or has run out. So a run that was killed a moment ago is not taken for alive.
async fn observe(client: &Client, lease: &Lease) -> Result<(RollRecord, Option<Text>), Failure> {
    let mut first_seen = None;
    loop {
        let rival = match client.retrying(is_worth_retrying, async || lease.holder().await).await? {
            Holder::Rival(stored) => stored,
            other => return Ok((other.into_stored().map(|stored| *stored.roll).unwrap_or_default(), None)),
        };
        let StoredLease { record, roll, .. } = rival;
        let is_renewed = *first_seen.get_or_insert_with(|| record.clone()) != record;
        let is_silent = roll.summary.as_ref().is_some_and(|it| client.runtime.now().since(it.updated) > SURELY_DEAD);
        let is_its_own = roll.summary.as_ref().is_some_and(|it| it.run_by == record.holder);
        if is_renewed || (is_silent && is_its_own) {
            return Ok((*roll, is_renewed.then_some(record.holder)));
        }
        client.runtime.sleep(RETRY_INTERVAL).await;
    }
}
