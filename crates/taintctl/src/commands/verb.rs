//! What `taint`, `cordon`, `uncordon` and `drain` share: the nodes, the plan before the first write, and the output.

use std::time::Duration;

use anyhow::{Result, bail};
use serde_json::Value;
use taintctl_cluster::{Api, ClusterView, DryRun, Error, no_host, read_around, read_cluster};
use taintctl_core::Text;
use taintctl_core::answers::plan::{Assumptions, Plan};
use taintctl_core::api::Node;
use taintctl_core::api::prose::span;
use taintctl_core::api::taint::Effect;
use taintctl_core::api::time::Time;
use taintctl_core::ops::{HostAnswer, HostCall, MoveQuestion};
use taintctl_core::state::{Cluster, Inventory};
use taintctl_manifest::Reader;

use super::forecast::NodeChange;
use crate::args::{Global, Targets, Verb};
use crate::render::{self, Forecast, NodeFormat, Page, text};

/// Without `--safe`, how long the rest of the cluster may take to read before the command goes on without it.
const TIME_FOR_ROOM: Duration = Duration::from_secs(2);

pub(super) struct Session<'a> {
    pub(super) api: Api,
    pub(super) view: ClusterView,
    verb: &'a Verb,
    format: Option<NodeFormat>,
    pub(super) nodes: Vec<Node>,
    /// Whether some named node could not be read. That has been reported.
    pub(super) lacks_nodes: bool,
    began: Time,
}

impl<'a> Session<'a> {
    pub(super) async fn open(global: &Global, verb: &'a Verb, targets: &Targets) -> Result<Self> {
        let format = verb.format()?;
        let mut api = Api::new(&global.connection.options()).await?;
        (api.dry_run, api.field_manager) = (verb.dry_run, verb.field_manager.clone());
        let found = match targets {
            Targets::Named(names) => api.nodes_named(names).await,
            Targets::Selected(selector) => api.nodes_selected(selector).await?.into_iter().map(Ok).collect(),
        };
        let (asked, mut nodes) = (found.len(), Vec::new());
        for node in found {
            match node {
                Ok(node) => nodes.push(node),
                Err(error @ Error::Refused(_)) => render::failure(&error.into()),
                Err(error) => return Err(error.into()),
            }
        }
        if asked == 0 {
            render::warning("no node matches");
        }
        Ok(Self {
            began: api.now(),
            view: ClusterView::new(&api),
            api,
            verb,
            format,
            lacks_nodes: nodes.len() < asked,
            nodes,
        })
    }

    fn is_safe_asked(&self, change: NodeChange<'_>) -> bool {
        self.verb.safe || matches!(change, NodeChange::Drain(options) if options.is_safe())
    }

    /// Prints the plan, and fails if `--safe` or the user refuses it. `keep` takes from the plan what the command needs.
    pub(super) async fn preview<T>(
        &self,
        change: NodeChange<'_>,
        keep: impl FnOnce(&Plan<'_>) -> Result<T>,
    ) -> Result<T> {
        let names: Vec<_> = self.nodes.iter().map(|node| node.name().into()).collect();
        let mut cluster = Cluster::new(self.read_for(change, &names).await?);
        let mut forecast = self.forecast(change, &mut cluster, &names);
        forecast.plan.leave_refused_nodes_alone();
        Page::print_to_stderr(|page| text::brief(page, &forecast));
        let verdict = &forecast.plan.verdict;
        if self.is_safe_asked(change) && !verdict.is_safe() {
            let flag = if self.verb.safe { "--safe" } else { "--no-downtime" };
            bail!("{flag} refuses, and nothing was changed: {}", verdict.hazards_in_short());
        }
        let kept = keep(&forecast.plan)?;
        if verdict.needs_a_look() && self.api.dry_run == DryRun::None {
            self.verb.confirm.ask()?;
        }
        Ok(kept)
    }

    /// Judges the rest of a change again, or orders it, on the cluster as it is now.
    pub(super) async fn confirm(&self, change: NodeChange<'_>, call: HostCall) -> Result<HostAnswer, Error> {
        let nodes = match call {
            HostCall::Confirm { nodes } => nodes,
            HostCall::NextMove(question) => {
                return next_move(&self.api, &self.view, question, self.verb.relies_on_others).await;
            }
            other => return no_host(other).await,
        };
        let mut cluster = Cluster::new(self.read_all(change).await?);
        Ok(HostAnswer::Confirmed(self.forecast(change, &mut cluster, &nodes).plan.verdict.confirmation()))
    }

    fn forecast<'c>(&self, change: NodeChange<'_>, cluster: &'c mut Cluster, nodes: &[Text]) -> Forecast<'c> {
        let order: Vec<_> = nodes.iter().filter_map(|name| cluster.fleet.find(name)).collect();
        let assumptions = Assumptions {
            relies_on_others: self.verb.relies_on_others,
            starting_since: Some(self.began),
            ..Assumptions::about(cluster, self.api.now())
        };
        change.forecast(cluster, &order, assumptions)
    }

    /// The whole cluster where that is needed or quick, and otherwise only the nodes and their pods.
    async fn read_for(&self, change: NodeChange<'_>, nodes: &[Text]) -> Result<Inventory> {
        if matches!(change, NodeChange::Drain(options) if options.may_surge()) {
            // A surge cannot be planned without the pods' owners.
            return Ok(self.read_all(change).await?);
        }
        if self.verb.safe || self.verb.confirm.is_wanted() {
            return match self.read_all(change).await {
                Ok(whole) => Ok(whole),
                Err(error) => Ok(without_rest(self.read_near(change).await?, &error)),
            };
        }
        let mut near = self.read_near(change).await?;
        let mut cluster = Cluster::new(near.clone());
        let plan = self.forecast(change, &mut cluster, nodes).plan;
        if plan.evictions.is_empty() && plan.blocked.is_empty() {
            return Ok(near);
        }
        match tokio::time::timeout(TIME_FOR_ROOM, self.read_all(change)).await {
            Ok(Ok(whole)) => Ok(whole),
            Ok(Err(error)) => Ok(without_rest(near, &error)),
            Err(_) => {
                let limit = span(TIME_FOR_ROOM);
                near.caveats.add(format!("the rest of the cluster takes over {limit} to read; --safe waits for it"));
                Ok(near)
            }
        }
    }

    async fn read_near(&self, change: NodeChange<'_>) -> Result<Inventory> {
        let evicts = match change {
            NodeChange::Taint(edit) => edit.add.iter().any(|taint| taint.effect == Effect::NoExecute),
            NodeChange::Cordon(_) => false,
            NodeChange::Drain(_) => true,
        };
        let nodes = || self.nodes.clone();
        match read_around(&self.api, nodes(), evicts).await {
            Err(error) if !self.verb.safe => {
                // The plan is a courtesy, and must not stop what kubectl would have done.
                let mut bare = Inventory { nodes: nodes(), is_partial: true, ..Inventory::default() };
                bare.caveats.add(format!("nothing but the nodes could be read: {error}"));
                Ok(bare)
            }
            other => Ok(other?),
        }
    }

    /// A safe drain reads the cluster before each node, so it keeps a view. A taint's judgement must see what another
    /// process has written just before it gave up the lock, which only a list is sure to show.
    async fn read_all(&self, change: NodeChange<'_>) -> Result<Inventory, Error> {
        if matches!(change, NodeChange::Drain(options) if options.is_safe()) && self.nodes.len() > 1 {
            return self.view.read().await;
        }
        let mut reader = Reader::new("default");
        read_cluster(&self.api, &mut reader, None).await?;
        Ok(reader.inventory)
    }

    /// kubectl's line for what was done to a node, or with `-o` the node as it is now.
    pub(super) async fn announce(&self, node: &str, verb: &str) -> Result<()> {
        let whole = if self.prints_nodes() { self.api.whole_node(node).await? } else { Value::Null };
        self.announce_as(node, verb, whole)
    }

    pub(super) fn announce_as(&self, node: &str, verb: &str, mut whole: Value) -> Result<()> {
        let Some(format) = &self.format else { return render::line(format_args!("node/{node} {verb}")) };
        if !self.verb.show_managed_fields {
            whole["metadata"].as_object_mut().map(|metadata| metadata.remove("managedFields"));
        }
        let text = format.render(&whole)?;
        render::to_stdout(|out| out.write_all(text.as_bytes()))
    }

    pub(super) fn prints_nodes(&self) -> bool {
        self.format.is_some()
    }

    pub(super) fn dry_run_suffix(&self) -> &'static str {
        match self.verb.dry_run {
            DryRun::None => "",
            DryRun::Client => " (dry run)",
            DryRun::Server => " (server dry run)",
        }
    }
}

pub(super) async fn next_move(
    api: &Api,
    view: &ClusterView,
    question: MoveQuestion,
    relies_on_others: bool,
) -> Result<HostAnswer, Error> {
    let (objects, now) = (view.read().await?, api.now());
    let answer = tokio::task::spawn_blocking(move || {
        let mut cluster = Cluster::new(objects);
        let assumptions = Assumptions { relies_on_others, ..Assumptions::about(&cluster, now) };
        question.answer(&mut cluster, &assumptions)
    });
    Ok(HostAnswer::NextMove(answer.await.expect("answering does not panic")))
}

fn without_rest(mut near: Inventory, error: &Error) -> Inventory {
    near.caveats.add(format!("the rest of the cluster could not be read: {error}"));
    near
}
