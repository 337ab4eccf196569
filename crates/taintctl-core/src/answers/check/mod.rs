//! What is wrong, or about to go wrong.

mod advice;
mod baseline;
mod budgets;
mod countdowns;
mod fix;
mod gaps;
mod intruders;
mod near_miss;
mod nodes;
mod placement;
mod rule;
mod subject;
mod tolerations;

pub use advice::{advise, advise_pod};
pub use baseline::{Baseline, Identity};
use fix::Step;
pub use fix::{Entry, Fixes, Mend, Refusal, fix};
pub use rule::{Rule, Severity};
use subject::Subject;

use crate::api::caveats::Caveats;
use crate::api::known_taints::meaning;
use crate::api::prose::sample;
use crate::api::taint::Taint;
use crate::api::time::Time;
use crate::api::{Kind, Meta, Origin};
use crate::state::{Cluster, NodeSet};

pub(crate) const IGNORE_ANNOTATION: &str = "taintctl.dev/ignore";

#[derive(Clone, Debug)]
pub struct Finding<'a> {
    pub rule: Rule,
    pub severity: Severity,
    pub kind: Kind,
    pub object: &'a Meta,
    /// The place in the object that matters most.
    pub origin: Origin,
    /// What happens, as a sentence about "it".
    pub message: String,
    /// How to mend it. Lines after the first may hold YAML to paste.
    pub fix: String,
    pub nodes: NodeSet,
    /// Karpenter pools, by the names that stand in for their nodes.
    pub pools: Vec<String>,
    /// The taints, toleration or pool that tell it from other findings of its rule on its object.
    pub about: Vec<String>,
    steps: Vec<Step>,
}

impl<'a> Finding<'a> {
    fn new(rule: Rule, kind: Kind, object: &'a Meta, message: String, fix: impl Into<String>) -> Self {
        let (origin, nodes, pools) = (object.origin, NodeSet::default(), Vec::new());
        Self {
            rule,
            severity: Severity::Warning,
            kind,
            object,
            origin,
            message,
            fix: fix.into(),
            nodes,
            pools,
            about: Vec::new(),
            steps: Vec::new(),
        }
    }

    fn about(self, things: impl IntoIterator<Item = impl ToString>) -> Self {
        Self { about: things.into_iter().map(|thing| thing.to_string()).collect(), ..self }
    }

    fn mended_by(self, steps: impl IntoIterator<Item = Step>) -> Self {
        Self { steps: steps.into_iter().collect(), ..self }
    }

    pub fn identity(&self) -> Identity {
        [self.rule.name(), self.kind.name(), &self.object.namespace, &self.object.name].map(str::to_owned)
    }

    fn with_severity(self, severity: Severity) -> Self {
        Self { severity, ..self }
    }

    fn on_nodes(self, nodes: NodeSet) -> Self {
        Self { nodes, ..self }
    }

    fn at_line(self, line: Option<u32>) -> Self {
        Self { origin: Origin { line: line.unwrap_or(self.origin.line), ..self.origin }, ..self }
    }

    /// Points at the object's toleration, or the node's taint, with this index.
    fn at_entry(self, index: usize) -> Self {
        let line = self.object.remarks().entry_lines.get(index).copied();
        self.at_line(line)
    }

    /// The message and the fix, for an event or a warning.
    pub fn on_one_line(&self) -> String {
        format!("{}; {}", self.message, self.fix.split_whitespace().collect::<Vec<_>>().join(" "))
    }

    pub(crate) fn is_ignored(&self) -> bool {
        self.object.remarks().ignored_rules.iter().any(|name| name == self.rule.name())
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Scope<'a> {
    pub now: Time,
    /// Only the objects in this namespace.
    pub namespace: Option<&'a str>,
}

pub struct Checked<'a> {
    /// The most severe first.
    pub findings: Vec<Finding<'a>>,
    pub caveats: Caveats,
}

pub fn check<'a>(cluster: &'a Cluster, scope: Scope<'_>) -> Checked<'a> {
    let (mut findings, mut caveats) = (Vec::new(), cluster.caveats());
    let countdowns = countdowns::Countdowns::new(cluster, scope);
    for subject in Subject::all(cluster, scope, &mut caveats) {
        check_spec(&subject, &mut findings);
        findings.extend(countdowns.check(&subject));
    }
    nodes::check(cluster, scope.now, &mut findings);
    budgets::check(cluster, &mut findings, &mut caveats);

    findings.retain(|it| !it.is_ignored() && scope.namespace.is_none_or(|wanted| *it.object.namespace == wanted));
    findings.sort_by_key(|it| (it.severity, it.object.key(), it.kind, it.rule));
    note_what_is_left_out(cluster, &mut caveats);
    Checked { findings, caveats }
}

fn check_spec<'a>(subject: &Subject<'a>, findings: &mut Vec<Finding<'a>>) {
    for rules in [tolerations::check, gaps::check, placement::check, near_miss::check, intruders::check] {
        rules(subject, findings);
    }
}

fn note_what_is_left_out(cluster: &Cluster, caveats: &mut Caveats) {
    if cluster.fleet.is_empty() {
        caveats.add(
            "the input has no nodes, so daemonset-gap, runs-nowhere, would-not-return, toleration-near-miss, \
             toleration-without-affinity, eviction-loop, eviction-pending and startup-taint-stuck were left out; add \
             nodes with -f, --live or --assume-pool",
        );
    } else if cluster.objects().pods.is_empty() && !cluster.has_all(Kind::Pod) {
        caveats.add("the input has no pods, so would-not-return and eviction-pending were left out");
    }
    for (_, workload) in cluster.workloads() {
        let is_unknown = |name: &&crate::Text| !Rule::ALL.iter().any(|rule| rule.name() == *name);
        for name in workload.meta.remarks().ignored_rules.iter().filter(is_unknown) {
            caveats.add_about(format!("{IGNORE_ANNOTATION} names {name:?}, which is no rule, on"), workload.as_ref());
        }
    }
}

/// `a=1:NoSchedule (GPU pool) and b:NoExecute`.
fn name_taints<'t>(taints: impl IntoIterator<Item = &'t Taint>) -> String {
    let named = |taint: &Taint| meaning(&taint.key).map_or_else(|| taint.to_string(), |it| format!("{taint} ({it})"));
    sample(taints.into_iter().map(named), 6)
}

/// The smallest tolerations for `taints`, as YAML list items on lines of their own.
fn narrow_tolerations<'t>(taints: impl IntoIterator<Item = &'t Taint>) -> String {
    taints.into_iter().map(|taint| format!("\n  - {}", crate::api::toleration::Toleration::exactly(taint))).collect()
}
