//! `--only-if` and its kin. They are asked before the forecast, so that a node which needs nothing can refuse no roll.

use std::cell::Cell;
use std::collections::BTreeMap;

use super::membership::{Member, Membership, check_names, id_of};
use super::newcomers::Newcomers;
use super::options::RollOptions;
use super::reasons::{Fault, Refused, Skip};
use super::status::NodePhase;
use super::steering::Need;
use super::turn::{NodeRoll, Setback};
use crate::Text;
use crate::api::{Kind, Node};
use crate::ops::client::Client;
use crate::ops::drain::Mode;
use crate::ops::failure::Failure;
use crate::ops::host::{Exit, HostCall, Question};
use crate::ops::request::Query;
use crate::ops::runtime::{Procedure, Reports, Runtime, buffered};
use crate::ops::watch::Watch;

const CONCURRENT_COMMANDS: usize = 16;
/// A pod spends its seconds on starting.
const CONCURRENT_PODS: usize = 48;

/// An answer for each of the roll's nodes.
pub type Needs = Result<BTreeMap<Text, Need>, Refused>;

/// It changes no node, though a question on the host takes a pod. It makes one report.
pub fn ask_needs(options: RollOptions) -> Procedure<Needs> {
    Procedure::of(async move |runtime: Runtime, reports: Reports<Needs>| {
        reports.push(ask_all(&Client::new(&runtime), &options).await);
    })
}

enum Asking {
    Nothing,
    All,
    /// It has asked for a reboot just after one. So it is not done, and must not be rebooted again.
    IfStillNeeded,
}

impl Asking {
    fn about(member: &Member<'_>, options: &RollOptions) -> Self {
        let is_still_needed = member.node.marks.roll.as_ref().is_some_and(|mark| mark.is_still_needed);
        match options.goes_by_reboot_signal() {
            true if is_still_needed && !options.restart => Self::IfStillNeeded,
            // Its signal was gone after its reboot, so one that it has now is new.
            true if member.phase == NodePhase::DoneBefore => Self::All,
            _ if member.is_untouched() => Self::All,
            _ => Self::Nothing,
        }
    }
}

async fn ask_all(client: &Client, options: &RollOptions) -> Needs {
    let nodes = Watch::<Node, Newcomers>::start(client, Query::all(Kind::Node));
    nodes.fresh().await.map_err(Refused::Api)?;
    nodes.stop();
    let members = {
        let store = nodes.store();
        let id = id_of(&store, options);
        check_names(&store, options, &id)?;
        let members = Membership::of(&store, options, &id, client.runtime.now()).members;
        Vec::from_iter(members.iter().map(|member| (member.node.clone(), Asking::about(member, options))))
    };
    let questions = &options.steering.questions;
    let has_failed = Cell::new(false);
    let answer = async |(node, asking): (Node, Asking)| {
        let need = match asking {
            Asking::Nothing => Need::NotAsked,
            Asking::All => ask(client, questions, &node).await.map_err(Refused::Api)?,
            Asking::IfStillNeeded => {
                match ask(client, &[Question::RebootRequired], &node).await.map_err(Refused::Api)? {
                    Need::No => Need::No,
                    _ => return Err(Refused::StillNeeded(node.name().into())),
                }
            }
        };
        Ok((Text::from(node.name()), need))
    };
    let at_once = if questions.contains(&Question::OnlyIf) { CONCURRENT_COMMANDS } else { CONCURRENT_PODS };
    let mut answers = Vec::new();
    let asked = members.into_iter().take_while(|_| !has_failed.get()).map(answer);
    buffered(at_once, asked, |answer| {
        has_failed.update(|before| before || answer.is_err());
        answers.push(answer);
    })
    .await;
    answers.into_iter().collect()
}

/// The first answer that is not yes.
async fn ask(client: &Client, questions: &[Question], node: &Node) -> Result<Need, Failure> {
    for &question in questions {
        match client.run_command(HostCall::AskNeed { question, node: node.name().into() }).await? {
            Exit::Code(0) => {}
            Exit::Code(1) if question != Question::HostTrial => return Ok(Need::No),
            exit => return Ok(Need::Broken(question, exit)),
        }
    }
    Ok(Need::Yes(node.marks.boot.clone()))
}

impl NodeRoll<'_> {
    /// Somebody else, such as kured, may have rebooted the node since it was asked.
    pub(super) async fn check_need(&self) -> Result<(), Setback> {
        let (cx, name) = (self.cx, self.writer.name());
        let Some(Need::Yes(boot)) = cx.options.steering.needs.as_ref().and_then(|needs| needs.get(&name)) else {
            return Ok(());
        };
        let is_due = cx.mode == Mode::Live && !self.is_in_maintenance.get();
        let Some(node) = cx.nodes.store().get(&name).filter(|node| is_due && node.marks.boot != *boot).cloned() else {
            return Ok(());
        };
        match ask(&cx.client, &cx.options.steering.questions, &node).await? {
            Need::Yes(_) | Need::NotAsked => Ok(()),
            Need::No => Err(Setback::NotNeeded),
            Need::Broken(question, exit) => Err(Skip::NeedUnknown(Some((question, exit))).into()),
        }
    }

    /// A signal that outlives its reboot would have the node rebooted every night.
    pub(super) async fn check_reboot_signal(&self) -> Result<(), Setback> {
        if !self.cx.options.goes_by_reboot_signal() || self.cx.mode == Mode::Forecast {
            return Ok(());
        }
        let node = self.writer.read().await?.ok_or(Setback::Gone)?;
        match ask(&self.cx.client, &[Question::RebootRequired], &node).await {
            Ok(Need::No) => Ok(()),
            Ok(Need::Broken(_, exit)) => Err(Fault::StillNeeded(Some(exit)).into()),
            Ok(Need::Yes(_) | Need::NotAsked) => Err(Fault::StillNeeded(None).into()),
            Err(failure) => Err(Fault::StillNeeded(Some(Exit::NotBegun(failure.to_string().into()))).into()),
        }
    }
}
