//! What the page shows. The types in `script/data.js` describe these fields.

use std::collections::HashMap;

use serde_json::{Value, json};
use taintctl_core::answers::check::{Checked, Finding, Severity};
use taintctl_core::answers::grid::Grid;
use taintctl_core::answers::survive::{Scenario, Survival};
use taintctl_core::api::prose::{count, list, sample};
use taintctl_core::api::time::Time;
use taintctl_core::state::{Cluster, NodeSet};

use super::compact::{Table, Texts, runs};
use super::plan::plan;
use crate::render::Forecast;
use crate::render::outline::survival::{headline, headroom, set_back};

pub(crate) struct Report<'a> {
    pub(crate) cluster: &'a Cluster,
    pub(crate) now: Time,
    /// The only one that it covers.
    pub(crate) namespace: Option<&'a str>,
    pub(crate) grid: Grid<'a>,
    pub(crate) checked: Checked<'a>,
    pub(crate) survival: Option<Survival>,
    /// The words of the command, without its credentials.
    pub(crate) command: String,
    pub(crate) forecast: Option<&'a Forecast<'a>>,
}

pub(super) fn data(report: &Report<'_>) -> Value {
    let Report { cluster, grid, checked, forecast, .. } = report;
    let mut texts = Texts::default();
    let mut caveats = checked.caveats.clone();
    forecast.iter().for_each(|it| caveats.merge(&it.plan.caveats));

    let cells = grid.cells.iter().map(|cell| {
        (cell.selected, cell.open, Vec::from_iter(cell.reasons.iter().map(|(why, nodes)| (texts.id(why), *nodes))))
    });
    let cells = Vec::from_iter(cells);
    let rows = grid
        .rows
        .iter()
        .map(|row| (texts.id(row.workload), row.shape, Vec::from_iter(row.pods.iter().map(|node| node.index()))));
    let rows = Vec::from_iter(rows);
    let mut node_sets = Table::default();
    let finding = |it: &Finding<'_>| {
        let place = cluster.objects().file_of(it.origin).map(|file| format!("{file}:{}", it.origin.line));
        let [object, message, fix] =
            [&it.object.as_ref(it.kind).to_string(), &it.message, &it.fix].map(|it| texts.id(it));
        (
            it.severity.name(),
            it.rule.name(),
            object,
            message,
            fix,
            place.unwrap_or_default(),
            node_sets.place(run_lengths(&it.nodes)),
        )
    };
    let findings = Vec::from_iter(checked.findings.iter().map(finding));
    json!({
        "extent": extent(report),
        "namespace": report.namespace,
        "found": found(checked),
        "columns": columns(grid, checked),
        "nodes": nodes(cluster, grid, &mut texts),
        "cells": cells,
        "shapes": grid.shapes,
        "rows": rows,
        "findings": findings,
        "plan": forecast.map(|it| plan(it, &mut texts)),
        "survival": report.survival.as_ref().filter(|it| !it.scenarios.is_empty()).map(|it| survival(cluster, it, &mut texts, &mut node_sets)),
        "guards": guards(grid, &mut texts),
        "source": source(cluster),
        "unread": cluster.objects().unread_releases,
        "command": report.command,
        "caveats": caveats.sentences(20),
        "nodeSets": node_sets.into_list(),
        "texts": texts.into_list(),
    })
}

fn extent(Report { cluster, now, namespace, grid, .. }: &Report<'_>) -> String {
    let time = jiff::Timestamp::from_millisecond(now.millis()).unwrap_or_default().strftime("%F %R UTC");
    let pods = cluster.objects().pods.iter().filter(|pod| namespace.is_none_or(|it| *pod.meta.namespace == it));
    let sizes = [(cluster.fleet.len(), "node"), (grid.rows.len(), "workload"), (pods.count(), "pod")];
    format!("{} at {time}", list(sizes.map(|(number, noun)| count(number, noun))))
}

/// Such as `1 error and 2 notes`.
fn found(checked: &Checked<'_>) -> String {
    let numbers =
        Severity::ALL.map(|severity| (checked.findings.iter().filter(|it| it.severity == severity).count(), severity));
    list(numbers.into_iter().filter(|&(number, _)| number > 0).map(|(number, severity)| count(number, severity.name())))
}

/// An address names a pool, so no two have one name.
fn columns(grid: &Grid<'_>, checked: &Checked<'_>) -> Vec<(String, usize, String, usize)> {
    let mut seen = HashMap::new();
    let mut columns = Vec::new();
    for it in &grid.columns {
        let name = match *seen.entry(&it.name).and_modify(|times| *times += 1).or_insert(1) {
            1 => it.name.clone(),
            times => format!("{} ({times})", it.name),
        };
        let findings = checked.findings.iter().filter(|finding| finding.nodes.meets(&it.nodes)).count();
        columns.push((name, it.nodes.len(), list(&it.taints), findings));
    }
    columns
}

/// In the order of their ids.
fn nodes<'a>(cluster: &'a Cluster, grid: &Grid<'_>, texts: &mut Texts) -> Vec<(&'a str, usize, usize)> {
    let mut nodes = Vec::new();
    for (id, node) in cluster.fleet.iter() {
        let column = grid.columns.iter().position(|column| column.nodes.contains(id)).unwrap_or_default();
        nodes.push((node.name(), column, texts.id(list(node.taints()))));
    }
    nodes
}

/// How many nodes are out of the set, then in it, and so on. As a text it is parsed only when the page needs it.
fn run_lengths(nodes: &NodeSet) -> String {
    let mut last_end = 0;
    let lengths = runs(nodes.iter().map(|node| node.index()))
        .into_iter()
        .map(|(start, end)| format!("{} {}", start - std::mem::replace(&mut last_end, end), end - start));
    Vec::from_iter(lengths).join(",")
}

fn survival(cluster: &Cluster, survival: &Survival, texts: &mut Texts, node_sets: &mut Table<String>) -> Value {
    let loss = |it: &Scenario| {
        let mut lines =
            Vec::from_iter(it.weaknesses.iter().map(|it| (texts.id(it.subject.name(cluster)), texts.id(&it.message))));
        for (title, workloads) in set_back(cluster, [it]) {
            lines.extend(workloads.into_iter().map(|workload| (texts.id(workload), texts.id(title.to_lowercase()))));
        }
        let left = it.headroom.as_ref().filter(|_| it.survives()).map(headroom).unwrap_or_default();
        let remedies = Vec::from_iter(it.remedies.iter().map(|remedy| remedy.message(cluster)));
        (it.name(), it.nodes.len(), it.survives(), lines, left, remedies, node_sets.place(run_lengths(&it.nodes)))
    };
    let losses = Vec::from_iter(survival.scenarios.iter().map(loss));
    json!({"headline": headline(&survival.scenarios), "losses": losses, "caveats": survival.caveats.sentences(20)})
}

fn guards(grid: &Grid<'_>, texts: &mut Texts) -> Vec<(String, Vec<usize>)> {
    grid.guards
        .iter()
        .map(|(budget, workloads)| (budget.to_string(), workloads.iter().map(|it| texts.id(it)).collect()))
        .collect()
}

fn source(cluster: &Cluster) -> String {
    let objects = cluster.objects();
    let server = objects.server.iter().map(|server| format!("the cluster at {server}"));
    sample(server.chain(objects.files.iter().cloned()), 3)
}
