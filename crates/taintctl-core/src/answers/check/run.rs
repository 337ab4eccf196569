//! Runs every rule over a cluster.

use std::cell::LazyCell;
use std::rc::Rc;

use super::carriers::Carriers;
use super::finding::Finding;
use super::rule::Rule;
use super::subject::{Scope, Subject};
use super::{
    admission, budgets, countdowns, devices, gaps, intruders, near_miss, nodes, patches, pending, placement,
    pool_taints, spread, surges, tolerations,
};
use crate::api::Kind;
use crate::api::caveats::Caveats;
use crate::kube::admission::QuotaUsage;
use crate::kube::autoscaler::Pools;
use crate::state::Cluster;

const IGNORE_ANNOTATION: &str = "taintctl.dev/ignore";

pub struct Checked<'a> {
    /// The most severe first.
    pub findings: Vec<Finding<'a>>,
    pub caveats: Caveats,
}

pub fn check<'a>(cluster: &'a Cluster, scope: Scope<'_>) -> Checked<'a> {
    let (mut findings, mut caveats) = (Vec::new(), cluster.caveats());
    let countdowns = countdowns::Countdowns::new(cluster, scope);
    let carriers = Rc::new(Carriers::new(cluster));
    let mut quotas = QuotaUsage::default();
    let pools = LazyCell::new(|| Pools::of(cluster, scope.now));
    let mut about_pending = Caveats::default();
    for subject in Subject::all(cluster, &carriers, scope, &mut caveats) {
        let mut own = Vec::new();
        check_spec(&subject, &mut own);
        own.extend(admission::check(&subject, &mut quotas));
        own.extend(admission::locks_itself_out(&subject));
        own.extend(countdowns.check(&subject));
        pending::check(&subject, scope.now, &pools, &mut own, &mut about_pending);
        findings.append(&mut own);
    }
    caveats.merge(&about_pending);
    nodes::check(cluster, scope.now, &mut findings);
    pool_taints::check(cluster, &mut findings);
    devices::check(cluster, &mut findings);
    surges::check(cluster, &mut findings);
    budgets::check(cluster, &mut findings, &mut caveats);

    findings.retain(|it| !it.is_ignored() && scope.namespace.is_none_or(|wanted| *it.object.namespace == wanted));
    patches::weigh(cluster, &mut findings);
    findings.sort_by_key(|it| (it.severity, it.object.key(), it.kind, it.rule));
    note_what_is_left_out(cluster, &mut caveats);
    Checked { findings, caveats }
}

pub(super) fn check_spec<'a>(subject: &Subject<'a>, findings: &mut Vec<Finding<'a>>) {
    for rules in [tolerations::check, gaps::check, placement::check, near_miss::check, intruders::check, spread::check]
    {
        rules(subject, findings);
    }
}

fn note_what_is_left_out(cluster: &Cluster, caveats: &mut Caveats) {
    if cluster.fleet.is_empty() {
        caveats.add(
            "the input has no nodes, so daemonset-gap, runs-nowhere, would-not-return, toleration-near-miss, \
             toleration-without-affinity, spread-counts-tainted, pod-pending, eviction-loop, eviction-pending and \
             startup-taint-stuck were left out; add nodes with -f, --live or --assume-pool",
        );
    } else if cluster.objects().pods.is_empty() && !cluster.has_all(Kind::Pod) {
        caveats.add(
            "the input has no pods, so would-not-return, would-be-refused, pod-pending and eviction-pending were \
             left out",
        );
    }
    for (_, workload) in cluster.workloads() {
        let is_unknown = |name: &&crate::Text| !Rule::ALL.iter().any(|rule| rule.name() == *name);
        for name in workload.meta.remarks().ignored_rules.iter().filter(is_unknown) {
            caveats.add_about(format!("{IGNORE_ANNOTATION} names {name:?}, which is no rule, on"), workload.as_ref());
        }
    }
}
