//! `--only-if` and its kin. They are asked before the forecast, so that a node which needs nothing can refuse no roll.

use std::cell::Cell;
use std::collections::BTreeMap;

use super::membership::{Membership, check_names, id_of};
use super::newcomers::Newcomers;
use super::options::RollOptions;
use super::reasons::Refused;
use super::steering::Need;
use crate::Text;
use crate::api::{Kind, Node};
use crate::ops::client::Client;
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

/// It writes nothing, and makes one report.
pub fn ask_needs(options: RollOptions) -> Procedure<Needs> {
    Procedure::of(async move |runtime: Runtime, reports: Reports<Needs>| {
        reports.push(ask_all(&Client::new(&runtime), &options).await);
    })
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
        // A rerun must not take a node for done that still asks for its reboot, nor reboot it again.
        let is_in_doubt = |node: &Node| {
            let asks = options.steering.questions.contains(&Question::RebootRequired) && !options.restart;
            asks && node.marks.roll.as_ref().is_some_and(|mark| mark.is_still_needed)
        };
        Vec::from_iter(members.iter().map(|it| (Text::from(it.node.name()), it.is_untouched(), is_in_doubt(it.node))))
    };
    let questions = &options.steering.questions;
    let has_failed = Cell::new(false);
    let answer = async |(node, is_untouched, is_in_doubt): (Text, bool, bool)| {
        if is_in_doubt && ask(client, &[Question::RebootRequired], &node).await.map_err(Refused::Api)? != Need::No {
            return Err(Refused::StillNeeded(node));
        }
        let need =
            if is_untouched { ask(client, questions, &node).await.map_err(Refused::Api)? } else { Need::NotAsked };
        Ok((node, need))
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
pub(super) async fn ask(client: &Client, questions: &[Question], node: &Text) -> Result<Need, Failure> {
    for &question in questions {
        match client.run_command(HostCall::AskNeed { question, node: node.clone() }).await? {
            Exit::Code(0) => {}
            Exit::Code(1) if question != Question::HostTrial => return Ok(Need::No),
            exit => return Ok(Need::Broken(question, exit)),
        }
    }
    Ok(Need::Yes)
}
