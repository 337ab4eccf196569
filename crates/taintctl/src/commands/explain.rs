use anyhow::{Context, Error, Result, anyhow, bail};
use taintctl_core::answers::explain;
use taintctl_core::api::prose::sample;
use taintctl_core::api::{Kind, Meta};
use taintctl_core::state::{Cluster, WorkloadId};

use super::plan::find_node;
use crate::Outcome;
use crate::args::{ExplainArgs, Format, Global};
use crate::input::{Input, Loaded};
use crate::render::{self, Page, json, text};
use crate::suggestion::suggestion;

pub(crate) fn run(args: &ExplainArgs, global: &Global) -> Result<Outcome> {
    let (kind, name) = kind_and_name(&args.object)?;
    let name = name.as_str();
    let mut input = Input::new(global);
    let Loaded { mut cluster, .. } = input.load(&args.question.source)?;
    let namespace = input.namespace.as_str();
    let question = &args.question;

    if kind == Kind::Node {
        let answer = explain::node(&cluster, find_node(&cluster.fleet, name)?, global.namespace.as_deref());
        match question.output {
            Format::Json => render::to_stdout(|out| json::node(out, &cluster, &answer))?,
            Format::Text => Page::print(question.full, |page| text::node(page, &cluster, &answer))?,
        }
        return Ok(Outcome::Fine);
    }
    if kind == Kind::Budget {
        let budget = cluster.find_budget(namespace, name).ok_or_else(|| not_found(&cluster, kind, namespace, name))?;
        let answer = explain::budget(&cluster, budget);
        match question.output {
            Format::Json => render::to_stdout(|out| json::budget(out, &cluster, &answer))?,
            Format::Text => Page::print(question.full, |page| text::budget(page, &cluster, &answer))?,
        }
        return Ok(Outcome::Fine);
    }
    let (cluster, answer) = if kind == Kind::Pod {
        let pod = cluster.find_pod(namespace, name).ok_or_else(|| not_found(&cluster, kind, namespace, name))?;
        explain::pod(&mut cluster, pod)
    } else {
        let workload = find_workload(&cluster, kind, namespace, name)?;
        (&cluster, explain::workload(&cluster, workload))
    };
    match question.output {
        Format::Json => render::to_stdout(|out| json::explanation(out, cluster, &answer))?,
        Format::Text => Page::print(question.full, |page| text::explanation(page, cluster, &answer))?,
    }
    Ok(Outcome::Fine)
}

pub(super) fn kind_and_name(words: &[String]) -> Result<(Kind, String)> {
    let object = words.join("/");
    let (word, name) = object
        .split_once('/')
        .with_context(|| format!("expected KIND/NAME, such as node/{object} or daemonset/{object}"))?;
    match Kind::spelled(word) {
        Some(kind) if kind.is_workload() || matches!(kind, Kind::Pod | Kind::Node | Kind::Budget) => {
            Ok((kind, name.into()))
        }
        _ => bail!(
            "cannot explain {word:?}: name a node, a pod, a pdb, or a workload such as a daemonset or a deployment"
        ),
    }
}

/// `daemonset/NAME` also finds another project's DaemonSet.
pub(super) fn find_workload(cluster: &Cluster, kind: Kind, namespace: &str, name: &str) -> Result<WorkloadId> {
    let mut namesakes = Kind::all().filter(|other| other.name() == kind.name());
    let found = cluster
        .find_workload(kind, namespace, name)
        .or_else(|| namesakes.find_map(|it| cluster.find_workload(it, namespace, name)));
    found.ok_or_else(|| not_found(cluster, kind, namespace, name))
}

pub(super) fn not_found(cluster: &Cluster, kind: Kind, namespace: &str, name: &str) -> Error {
    let pods = cluster.pods().filter(|_| kind == Kind::Pod).map(|(_, pod)| &pod.meta);
    let budgets = cluster.objects().budgets.iter().filter(|_| kind == Kind::Budget).map(|budget| &budget.meta);
    let known: Vec<&Meta> = cluster
        .workloads()
        .filter(|(_, it)| it.kind == kind)
        .map(|(_, it)| &it.meta)
        .chain(pods)
        .chain(budgets)
        .collect();
    let elsewhere =
        sample(known.iter().filter(|meta| *meta.name == *name).map(|meta| format!("-n {}", meta.namespace)), 3);
    let hint = if cluster.objects().forbidden.contains(&kind) {
        format!("; RBAC forbids listing {}", kind.resource())
    } else if elsewhere.is_empty() {
        suggestion(name, known.iter().filter(|meta| *meta.namespace == namespace).map(|meta| &*meta.name))
    } else {
        format!("; try {elsewhere}")
    };
    anyhow!("no {kind} {name} in namespace {namespace}{hint}")
}
