//! `pool-intruder`.

use super::finding::Finding;
use super::rule::Rule;
use super::subject::Subject;
use crate::policy::{Objection, PoolNodes, REFUSED_DAEMON};

pub(super) fn check<'a>(subject: &Subject<'a>, findings: &mut Vec<Finding<'a>>) {
    let (cluster, fleet, namespace) = (subject.cluster, &subject.cluster.fleet, subject.meta.namespace.as_str());
    if subject.is_mirror || cluster.objects().pools.is_empty() {
        return;
    }
    let pods = subject.pods.iter().map(|&pod| &cluster[pod]).filter(|pod| pod.is_active());
    let homes = fleet.set_of(pods.filter_map(|pod| fleet.find(pod.destination()?)));
    let is_pinned = subject.admitted.node_name.is_some();
    let doors: Vec<_> =
        cluster.open_doors(namespace, &subject.admitted).filter(|_| !subject.is_bound_pod() && !is_pinned).collect();

    for PoolNodes { pool, nodes } in cluster.foreign_to(namespace) {
        let (running, reachable) = (homes.clone().within(nodes), subject.selected.clone().within(nodes));
        let key = doors.iter().find_map(|door| match door {
            Objection::Tolerates { pool: entered, toleration, .. } if entered.name() == pool.name() => Some(toleration),
            _ => None,
        });
        let (how, remedy, nodes) = match key {
            _ if is_pinned && !reachable.is_empty() => {
                (format!("its nodeName is {}, in", fleet.describe(&reachable)), "choose another node", reachable)
            }
            _ if !running.is_empty() => (
                format!("it runs on {}, in", fleet.describe(&running)),
                if key.is_some() { "select nodes outside the pool" } else { "move it" },
                running,
            ),
            Some(key) => {
                (format!("{key} lets it onto"), "narrow that toleration, or select nodes outside the pool", reachable)
            }
            None => continue,
        };
        let refused = match (pool.is_enforced && (key.is_some() || is_pinned), subject.is_daemon) {
            (true, true) => format!("; the webhook refuses its new pods there, and {REFUSED_DAEMON}"),
            (true, false) => "; the webhook refuses its new pods".to_owned(),
            (false, _) => String::new(),
        };
        let message =
            format!("{how} dedicated pool {}, which is closed to namespace {namespace}{refused}", pool.name());
        let fix =
            format!("if it belongs there, add the namespace to the pool's members or visitors; otherwise {remedy}");
        let entry = subject.written.tolerations.iter().position(|it| Some(&it) == key).unwrap_or(usize::MAX);
        findings.push(
            subject.finding(Rule::PoolIntruder, message, fix).about([pool.name()]).on_nodes(nodes).at_entry(entry),
        );
    }
}
