//! `-o json`. These fields are a contract: add to them, and never rename or remove one.

use std::fmt::Display;
use std::io::{self, Write};

use serde::{Serialize, Serializer};
use serde_json::{Value, json};
use taintctl_core::answers::explain::{BudgetExplanation, Explanation, NodeExplanation};
use taintctl_core::answers::plan::{Assumptions, Cause, Dip, Eviction, Schedule, Subject};
use taintctl_core::answers::survive::{Remedy, Scenario, Weakness};
use taintctl_core::answers::why::Why;
use taintctl_core::api::caveats::Caveats;
use taintctl_core::api::{Kind, ObjectRef};
use taintctl_core::state::{Cluster, Fleet, NodeSet, PodId};
use taintctl_manifest::encode::toleration;

use super::outline::survival::headroom;
use super::{Findings, Forecast, Listed};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Answer<T> {
    api_version: &'static str,
    #[serde(flatten)]
    fields: T,
    caveats: Vec<String>,
}

pub(super) fn answer(out: &mut dyn Write, fields: impl Serialize, caveats: &Caveats) -> io::Result<()> {
    serde_json::to_writer_pretty(
        &mut *out,
        &Answer { api_version: "taintctl.dev/v1", fields, caveats: caveats.sentences(usize::MAX) },
    )?;
    out.write_all(b"\n")
}

/// A list that is made as it is written, since 50,000 evictions as `Value`s would outweigh the cluster.
struct Each<'a, T, F>(&'a [T], F);

impl<'a, T, U: Serialize, F: Fn(&'a T) -> U> Serialize for Each<'a, T, F> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.iter().map(&self.1))
    }
}

fn object(name: ObjectRef<'_>) -> Value {
    json!({"kind": name.kind, "namespace": name.namespace, "name": name.name})
}

pub(super) fn with(mut object: Value, more: Value) -> Value {
    if let (Value::Object(members), Value::Object(more)) = (&mut object, more) {
        members.extend(more);
    }
    object
}

fn names<'a>(fleet: &'a Fleet, nodes: &NodeSet, pools: &'a [String]) -> Vec<&'a str> {
    let mut names = fleet.names(nodes);
    names.extend(pools.iter().map(String::as_str));
    names.sort_unstable();
    names
}

fn texts<T: Display>(items: impl IntoIterator<Item = T>) -> Vec<String> {
    items.into_iter().map(|item| item.to_string()).collect()
}

pub(crate) fn check(out: &mut dyn Write, findings: &Findings<'_>) -> io::Result<()> {
    #[derive(Serialize)]
    struct Fields<F> {
        findings: F,
    }

    answer(out, Fields { findings: Each(&findings.listed, finding) }, &findings.caveats)
}

fn finding(listed: &Listed<'_>) -> Value {
    let Listed { finding: it, cluster, target } = listed;
    let file = listed.file();
    let details = json!({
        "rule": it.rule.name(),
        "severity": it.severity.name(),
        "message": it.message,
        "fix": it.fix,
        "about": it.about,
        "nodes": names(&cluster.fleet, &it.nodes, &it.pools),
        "file": file,
        "line": file.map(|_| it.origin.line),
        "target": target,
    });
    with(object(it.object.as_ref(it.kind)), details)
}

fn dip(cluster: &Cluster, it: &Dip) -> Value {
    let details = json!({
        "readyBefore": it.before,
        "leastReady": it.least,
        "leastForSeconds": it.lasting.map(|lasting| lasting.as_secs()),
        "readyAfter": it.after,
        "startSeconds": it.start.duration.as_secs_f64(),
        "startSource": it.start.source.name(),
    });
    with(object(cluster.name_of(it.workload)), details)
}

pub(crate) fn survival(
    out: &mut dyn Write,
    cluster: &Cluster,
    scenarios: &[Scenario],
    findings: &Findings<'_>,
) -> io::Result<()> {
    #[derive(Serialize)]
    struct Fields<S, F> {
        scenarios: S,
        findings: F,
    }

    let remedy = |it: &Remedy| {
        let nodes = it.add_nodes.as_ref().map(|(count, like)| json!({"addNodes": count, "like": like}));
        with(json!({"message": it.message(cluster)}), nodes.unwrap_or_default())
    };
    let weakness = |it: &Weakness| {
        with(object(it.subject.name(cluster)), json!({"reason": it.flaw.name(), "message": it.message}))
    };
    let scenario = |it: &Scenario| {
        json!({
            "name": it.name(),
            "nodes": cluster.fleet.names(&it.nodes),
            "survives": it.survives(),
            "workloads": it.workloads.iter().map(|it| dip(cluster, it)).collect::<Value>(),
            "weaknesses": it.weaknesses.iter().map(weakness).collect::<Value>(),
            "remedies": it.remedies.iter().map(remedy).collect::<Value>(),
            "headroom": it.headroom.as_ref().map(|it| json!({"percent": it.percent, "resource": it.resource, "message": headroom(it)})),
        })
    };
    answer(
        out,
        Fields { scenarios: Each(scenarios, scenario), findings: Each(&findings.listed, finding) },
        &findings.caveats,
    )
}

pub(crate) fn why(out: &mut dyn Write, why: &Why) -> io::Result<()> {
    let named = |Subject { kind, namespace, name }: &Subject| object(ObjectRef { kind, namespace, name });
    let stuck = why.stuck.iter().map(|it| {
        let chain = it.chain.iter().map(|link| with(named(&link.subject), json!({"message": link.message})));
        let remedies = it.remedies.iter().map(|it| json!({"command": it.command, "message": it.message}));
        with(
            named(&it.chain[0].subject),
            json!({"chain": chain.collect::<Value>(), "remedies": remedies.collect::<Value>()}),
        )
    });
    answer(out, json!({"stuck": stuck.collect::<Value>()}), &why.caveats)
}

pub(crate) fn budget(out: &mut dyn Write, cluster: &Cluster, it: &BudgetExplanation) -> io::Result<()> {
    let pods = it.pods.iter().map(|&(id, may_go)| {
        let pod = &cluster[id];
        json!({"pod": pod.meta.name, "node": pod.node_name(), "healthy": pod.is_healthy(), "mayGo": may_go})
    });
    let fields = json!({
        "expectedPods": it.status.expected,
        "desiredHealthy": it.status.desired,
        "currentHealthy": it.status.healthy,
        "disruptionsAllowed": it.status.allowed(),
        "pods": pods.collect::<Value>(),
        "holds": cluster.fleet.names(&it.holds),
    });
    answer(out, with(object(cluster[it.budget].meta.as_ref(Kind::Budget)), fields), &it.caveats)
}

pub(crate) fn explanation(out: &mut dyn Write, cluster: &Cluster, it: &Explanation<'_>) -> io::Result<()> {
    let fleet = &cluster.fleet;
    let excluded = it.excluded.iter().map(|exclusion| {
        json!({"reason": exclusion.obstacle.plugin(), "message": exclusion.obstacle.to_string(), "nodes": fleet.names(&exclusion.nodes)})
    });
    let openings = it.openings.iter().map(|opening| {
        json!({"tolerations": opening.tolerations.iter().map(toleration).collect::<Value>(), "nodes": fleet.names(&opening.nodes)})
    });
    let fields = json!({
        "fits": fleet.names(&it.fits),
        "keeps": it.keeps.as_ref().map(|keeps| fleet.names(keeps)).unwrap_or_default(),
        "excluded": excluded.collect::<Value>(),
        "suggestions": openings.collect::<Value>(),
    });
    answer(out, with(object(it.subject), fields), &it.caveats)
}

pub(crate) fn node(out: &mut dyn Write, cluster: &Cluster, it: &NodeExplanation<'_>) -> io::Result<()> {
    let node = &cluster.fleet[it.node];
    let objects = |names: &[ObjectRef<'_>]| names.iter().copied().map(object).collect::<Value>();
    let repels = it.repels.iter().map(|(obstacle, workloads)| {
        json!({"reason": obstacle.plugin(), "message": obstacle.to_string(), "workloads": objects(workloads)})
    });
    let mut taints = texts(node.taints());
    taints.sort();
    let fields = json!({
        "kind": "Node",
        "name": node.name(),
        "taints": taints,
        "admits": objects(&it.admits),
        "repels": repels.collect::<Value>(),
    });
    answer(out, fields, &it.caveats)
}

pub(crate) fn plan(out: &mut dyn Write, forecast: &Forecast<'_>) -> io::Result<()> {
    #[derive(Serialize)]
    struct Fields<E> {
        #[serde(flatten)]
        rest: Value,
        evictions: E,
    }

    let Forecast { plan, assumptions, .. } = forecast;
    let (cluster, fleet) = (plan.cluster, &plan.cluster.fleet);
    let pod = |id: PodId| {
        let pod = &cluster[id];
        json!({"namespace": pod.meta.namespace.as_str(), "pod": pod.meta.name, "node": pod.node_name()})
    };
    let eviction = |it: &Eviction| {
        let reason =
            if let Cause::Taint(reason) | Cause::DeviceTaint { reason, .. } = &*it.cause { Some(reason) } else { None };
        let details = json!({
            "afterSeconds": it.after.as_secs(),
            "cause": it.cause.name(),
            "taint": reason.map(|reason| reason.taint.to_string()),
            "toleration": reason.and_then(|reason| reason.toleration.as_ref()).map(toleration),
            "replacement": it.replacement.name(),
            "message": format!("{}; {}", it.cause, it.replacement),
        });
        with(pod(it.pod), details)
    };
    let blocked = plan.blocked.iter().map(|it| {
        let reason = it.blockers.first().map(|blocker| blocker.name());
        with(pod(it.pod), json!({"reason": reason, "message": texts(&it.blockers).join("; ")}))
    });
    let violations = plan.violations.iter().map(|it| {
        let (namespace, name) = cluster[it.budget].meta.key();
        json!({"namespace": namespace, "name": name, "desiredHealthy": it.desired, "leastHealthy": it.least})
    });
    let gaps = plan.gaps.iter().map(|it| {
        let (namespace, name) = it.daemon_set.key();
        json!({"namespace": namespace, "name": name, "nodes": names(fleet, &it.nodes, &it.pools), "taints": texts(&it.taints), "closedPools": it.closed})
    });
    let workloads = plan.dips.iter().map(|it| dip(cluster, it));
    let arrivals = plan.arrivals.iter().map(|it| {
        let message = it.why.as_ref().map(ToString::to_string);
        with(
            object(cluster.name_of(it.workload)),
            json!({"placed": it.placed, "pending": it.pending, "message": message}),
        )
    });
    let hazards = plan.verdict.hazards.iter().map(|it| {
        let Subject { kind, namespace, name } = &it.subject;
        json!({"reason": it.reason.name(), "kind": kind, "namespace": namespace, "name": name, "message": it.message})
    });
    let relies_on = plan
        .verdict
        .relies_on
        .iter()
        .map(|it| json!({"what": it.what(), "name": it.name(), "message": it.to_string()}));
    let rest = json!({
        "safe": plan.verdict.is_safe(),
        "hazards": hazards.collect::<Value>(),
        "reliesOn": relies_on.collect::<Value>(),
        "totalSeconds": plan.total.as_secs(),
        "nodes": fleet.names(&plan.targets),
        "blocked": blocked.collect::<Value>(),
        "budgetViolations": violations.collect::<Value>(),
        "daemonSetGaps": gaps.collect::<Value>(),
        "workloads": workloads.collect::<Value>(),
        "stranded": plan.stranded.iter().map(|(it, why)| with(object(*it), json!({"message": why}))).collect::<Value>(),
        "newPods": arrivals.collect::<Value>(),
        "spared": plan.spared.iter().copied().map(pod).collect::<Value>(),
        "assumed": {"startSeconds": assumptions.start.unwrap_or(Assumptions::USUAL_START).as_secs_f64(), "stopSeconds": assumptions.stop.as_secs_f64(), "nodeStartSeconds": assumptions.node_start.as_secs_f64()},
    });
    let rest = plan.schedule.iter().fold(rest, |rest, schedule| with(rest, roll(schedule, plan.moves)));
    answer(out, Fields { rest, evictions: Each(&plan.evictions, eviction) }, &plan.caveats)
}

fn roll(schedule: &Schedule, moves: usize) -> Value {
    let steps = schedule.steps.iter().map(|it| {
        json!({"node": it.node, "startSeconds": it.start.as_secs(), "emptySeconds": it.empty.as_secs(), "doneSeconds": it.done.as_secs(), "window": it.window})
    });
    let skipped =
        schedule.skipped.iter().map(|it| json!({"node": it.node, "reason": it.reason, "message": it.message}));
    let remedies =
        schedule.remedies.iter().map(|it| json!({"flag": it.flag, "nodes": it.nodes, "message": it.message}));
    let forced = schedule.forced.iter().map(|(node, message)| json!({"node": node, "message": message}));
    json!({
        "steps": steps.collect::<Value>(),
        "skipped": skipped.collect::<Value>(),
        "forced": forced.collect::<Value>(),
        "moves": moves,
        "lowerBoundSeconds": schedule.lower_bound.as_secs(),
        "pace": schedule.pace,
        "windows": schedule.windows,
        "soakSeconds": schedule.soak.as_secs(),
        "remedies": remedies.collect::<Value>(),
    })
}
