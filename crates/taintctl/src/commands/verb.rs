//! What `taint`, `cordon`, `uncordon` and `drain` share: the nodes, the plan before the first write, and the output.

use std::time::Duration;

use anyhow::{Result, bail};
use serde_json::Value;
use taintctl_cluster::{Api, DryRun, Error, StoredNode, read_around, read_cluster};
use taintctl_core::answers::plan::{Assumptions, Plan};
use taintctl_core::api::prose::{list, span};
use taintctl_core::state::{Cluster, Inventory, NodeId};
use taintctl_manifest::Reader;

use crate::args::{Global, Targets, Verb};
use crate::render::{self, Forecast, NodeFormat, Page, text};

/// Without `--safe`, how long the rest of the cluster may take to read before the command goes on without it.
const TIME_FOR_ROOM: Duration = Duration::from_secs(2);

pub(super) struct Session<'a> {
    pub(super) api: Api,
    verb: &'a Verb,
    format: Option<NodeFormat>,
    pub(super) nodes: Vec<StoredNode>,
    /// Whether some named node could not be read. That has been reported.
    pub(super) lacks_nodes: bool,
}

/// How much of the cluster a change can bear on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Reach {
    /// It evicts nothing.
    Nodes,
    Pods,
    /// It cannot be done without knowing the pods' owners.
    Everything,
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
        Ok(Self { api, verb, format, lacks_nodes: nodes.len() < asked, nodes })
    }

    /// Prints the plan, and fails if `--safe` refuses it. `make` gets the nodes in order, and `keep` the final plan.
    pub(super) async fn preview<T>(
        &self,
        reach: Reach,
        force: bool,
        make: impl for<'c> Fn(&'c Cluster, &[NodeId], Assumptions) -> (String, Plan<'c>),
        keep: impl FnOnce(&Plan<'_>) -> Result<T>,
    ) -> Result<T> {
        let order =
            |cluster: &Cluster| Vec::from_iter(self.nodes.iter().filter_map(|it| cluster.fleet.find(it.node.name())));
        let mut near = self.read_near(reach).await?;
        let assumptions = Assumptions::at(self.api.now());
        let needs_all = self.verb.safe || reach == Reach::Everything;
        let moves_pods = {
            let cluster = Cluster::new(near.clone());
            let (_, plan) = make(&cluster, &order(&cluster), assumptions);
            !(plan.evictions.is_empty() && plan.blocked.is_empty())
        };
        if moves_pods || reach == Reach::Everything {
            match tokio::time::timeout(if needs_all { Duration::MAX } else { TIME_FOR_ROOM }, self.read_all()).await {
                Ok(Ok(whole)) => near = whole,
                Ok(Err(error)) if reach == Reach::Everything => return Err(error),
                Ok(Err(error)) => near.caveats.add(format!("the rest of the cluster could not be read: {error}")),
                Err(_) => near.caveats.add(format!(
                    "the rest of the cluster takes over {} to read; --safe waits for it",
                    span(TIME_FOR_ROOM)
                )),
            }
        }

        let cluster = Cluster::new(near);
        let (action, plan) = make(&cluster, &order(&cluster), assumptions);
        let forecast = Forecast::new(action, plan, force, assumptions);
        Page::print_to_stderr(|page| text::brief(page, &forecast));
        if self.verb.safe && !forecast.is_safe() {
            bail!(
                "--safe refuses, and nothing was changed: {}",
                list(forecast.hazards.iter().chain(&forecast.unknowns))
            );
        }
        keep(&forecast.plan)
    }

    async fn read_near(&self, reach: Reach) -> Result<Inventory> {
        let nodes = || self.nodes.iter().map(|stored| stored.node.clone()).collect();
        match read_around(&self.api, nodes(), reach != Reach::Nodes).await {
            Err(error) if !self.verb.safe => {
                // The plan is a courtesy, and must not stop what kubectl would have done.
                let mut bare = Inventory { nodes: nodes(), is_partial: true, ..Inventory::default() };
                bare.caveats.add(format!("nothing but the nodes could be read: {error}"));
                Ok(bare)
            }
            other => Ok(other?),
        }
    }

    async fn read_all(&self) -> Result<Inventory> {
        let mut reader = Reader::new("default");
        read_cluster(&self.api, &mut reader, None).await?;
        Ok(reader.inventory)
    }

    /// kubectl's line for what was done to a node, or with `-o` the node itself.
    pub(super) async fn announce(&self, node: &str, verb: &str, known: Option<Value>) -> Result<()> {
        let Some(format) = &self.format else { return render::line(format_args!("node/{node} {verb}")) };
        let mut whole = match known {
            Some(whole) => whole,
            None => self.api.whole_node(node).await?,
        };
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
