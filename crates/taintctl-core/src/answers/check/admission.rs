//! `would-be-refused` and `webhook-locks-itself-out`.

use super::finding::Finding;
use super::rule::{Rule, Severity};
use super::subject::Subject;
use crate::kube::admission::QuotaUsage;
use crate::kube::dependencies::own_gate;

/// Only for a workload that runs: a manifest may be meant for another cluster, or rely on a webhook to complete it.
pub(super) fn check<'a>(subject: &Subject<'a>, quotas: &mut QuotaUsage) -> Option<Finding<'a>> {
    let cluster = subject.cluster;
    let running = subject.pods.iter().copied().find(|&pod| cluster[pod].is_active() && cluster[pod].node.is_some())?;
    let head = cluster.family_of(running).head?;
    let over_quota = || Some(quotas.check_replacement(cluster, running, &subject.admitted).err()?.to_string());
    let why = cluster.refusal_by_plugins(head, running).or_else(over_quota)?;
    let message = format!("the API server would refuse to replace its pods: {why}");
    let fix = "fix its template or what refuses it, before a drain or a failure takes a pod";
    let severity = Severity::Warning.unless(cluster[running].is_expendable());
    Some(subject.finding(Rule::WouldBeRefused, message, fix).with_severity(severity))
}

pub(super) fn locks_itself_out<'a>(subject: &Subject<'a>) -> Option<Finding<'a>> {
    let (cluster, namespace) = (subject.cluster, &subject.meta.namespace);
    let running = || Some(&cluster[*subject.pods.first()?].labels);
    let labels = subject.head.map(|head| &head.template.labels).or_else(running).filter(|_| !subject.is_mirror)?;
    let (webhook, service) = own_gate(cluster, namespace, labels)?;
    let message = format!(
        "it serves webhook {} through Service {}, and that fails closed on its own pods: once none is ready, none can be made",
        webhook.name, service.meta.name
    );
    let fix =
        format!("leave namespace {namespace} or its pods out of the webhook, by namespaceSelector or objectSelector");
    Some(subject.finding(Rule::WebhookLocksItselfOut, message, fix).with_severity(Severity::Warning))
}
