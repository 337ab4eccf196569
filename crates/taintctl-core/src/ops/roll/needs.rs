//! `--only-if`. It is asked before the forecast, so that a node which needs nothing can refuse no roll.

use std::collections::BTreeMap;

use super::membership::{Membership, check_names, id_of};
use super::newcomers::Newcomers;
use super::options::RollOptions;
use super::reasons::Refused;
use super::steering::Need;
use crate::Text;
use crate::api::{Kind, Node};
use crate::ops::client::Client;
use crate::ops::host::{Exit, HostCall};
use crate::ops::request::Query;
use crate::ops::runtime::{Procedure, Reports, Runtime, buffered};
use crate::ops::watch::Watch;

const CONCURRENT_QUESTIONS: usize = 16;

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
        Vec::from_iter(members.iter().map(|member| (Text::from(member.node.name()), member.is_untouched())))
    };
    let ask = async |(node, is_untouched): (Text, bool)| {
        if !is_untouched {
            return Ok((node, Need::NotAsked));
        }
        let need = match client.run_command(HostCall::AskNeed { node: node.clone() }).await.map_err(Refused::Api)? {
            Exit::Code(0) => Need::Yes,
            Exit::Code(1) => Need::No,
            exit => Need::Broken(exit),
        };
        Ok((node, need))
    };
    let mut answers = Vec::new();
    buffered(CONCURRENT_QUESTIONS, members.into_iter().map(ask), |answer| answers.push(answer)).await;
    answers.into_iter().collect()
}
