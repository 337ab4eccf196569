use std::hash::{BuildHasher, RandomState};
use std::num::NonZeroU32;

use anyhow::Result;
use futures::future::{Either, pending};
use serde_json::Value;
use taintctl_cluster::{DryRun, execute};
use taintctl_core::Text;
use taintctl_core::api::taint_edit::TaintEdit;
use taintctl_core::ops::lock::LOCK_LABEL;
use taintctl_core::ops::taint::{Caution, TaintError, TaintReport, taint};

use super::forecast::NodeChange;
use super::verb::Session;
use crate::args::{Global, TaintCommand};
use crate::{Outcome, render, signals};

pub(crate) async fn run(command: &TaintCommand, global: &Global) -> Result<Outcome> {
    let (targets, edit) = command.args.parse()?;
    let session = Session::open(global, &command.verb, &targets).await?;
    if session.nodes.is_empty() || (session.lacks_nodes && command.verb.safe) {
        return Ok(Outcome::trouble_if(session.lacks_nodes));
    }
    let change = NodeChange::Taint(&edit);
    let evicts = session.preview(change, |plan| Ok(!plan.evictions.is_empty())).await?;

    let needs_lock = command.verb.safe && evicts && session.api.dry_run == DryRun::None;
    let caution = match command.verb.safe {
        _ if needs_lock => Caution::Locked(NonZeroU32::MIN.saturating_add(RandomState::new().hash_one(()) as u32)),
        true => Caution::Judged,
        false => Caution::None,
    };
    // Only the lock needs tidying up.
    let interrupt = if needs_lock { Either::Left(signals::first(|| ())?) } else { Either::Right(pending()) };
    let mut log =
        Log { session: &session, verb: verb_of(&edit), unannounced: Vec::new(), has_failed: false, error: None };
    let show = |_: &_, reports: Vec<TaintReport>| reports.into_iter().for_each(|report| log.write(report));
    let procedure = taint(session.nodes.clone(), edit.clone(), caution);
    execute(&session.api, procedure, show, async |call| session.confirm(change, call).await, interrupt).await;

    for node in &log.unannounced {
        session.announce(node, log.verb).await?;
    }
    log.error.map_or(Ok(Outcome::trouble_if(log.has_failed || session.lacks_nodes)), Err)
}

/// kubectl's word for the edit.
fn verb_of(edit: &TaintEdit) -> &'static str {
    match (edit.add.is_empty(), edit.remove.is_empty()) {
        _ if edit.overwrite => "modified",
        (false, false) => "modified",
        (false, true) => "tainted",
        (true, _) => "untainted",
    }
}

struct Log<'a> {
    session: &'a Session<'a>,
    verb: &'static str,
    /// The nodes that are written, and whose answers were lost.
    unannounced: Vec<Text>,
    has_failed: bool,
    error: Option<anyhow::Error>,
}

impl Log<'_> {
    fn write(&mut self, report: TaintReport) {
        match report {
            TaintReport::Waiting(rival) => render::note(format_args!("waiting for {rival}")),
            TaintReport::Written { node, json: None } => self.unannounced.push(node),
            TaintReport::Written { node, json: Some(json) } => {
                // Writes that have begun go on even if nobody can be told.
                if let Err(error) = self.announce(&node, &json) {
                    self.error.get_or_insert(error);
                }
            }
            TaintReport::Failed(error) => {
                self.has_failed = true;
                render::failure(&match error {
                    TaintError::Refused(refusal) => refusal.into(),
                    TaintError::Api(failure) => failure.into(),
                });
            }
            TaintReport::Stopped(stop) => self.error = Some(stop.into()),
        }
    }

    fn announce(&self, node: &str, json: &str) -> Result<()> {
        let mut whole: Value = serde_json::from_str(json)?;
        // The lock is about to go.
        whole.pointer_mut("/metadata/labels").and_then(|labels| labels.as_object_mut()?.remove(LOCK_LABEL));
        self.session.announce_as(node, self.verb, whole)
    }
}
