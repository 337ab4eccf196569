//! The rules about where a workload can and cannot go.

use std::collections::BTreeSet;
use std::time::Duration;

use super::finding::Finding;
use super::repository::pools_for;
use super::rule::{Rule, Severity};
use super::subject::Subject;
use super::wording::{name_taints, narrow_tolerations};
use crate::api::known_taints::Role;
use crate::api::labels::Test;
use crate::api::prose::{agree, list, sample, span};
use crate::api::quantity::is_extended;
use crate::api::taint::{Effect, Taint};
use crate::api::toleration::Stay;
use crate::api::{NodePool, PodSpec};
use crate::kube::scheduler::{Obstacle, obstacles_at};
use crate::policy;
use crate::state::{NodeSet, PodId};

const ADDED_BY_POLICY: &str = "its pods have that already; if a webhook adds it, all is well";

pub(super) fn check<'a>(subject: &Subject<'a>, findings: &mut Vec<Finding<'a>>) {
    if !subject.cluster.fleet.is_empty() && !subject.is_mirror {
        let rules = [runs_nowhere, would_not_return, without_affinity, eviction_loop];
        findings.extend(rules.iter().filter_map(|rule| rule(subject)));
    }
}

/// The nodes that would take it once every cordon and transient taint had gone.
pub(super) fn open_in_time(subject: &Subject<'_>) -> NodeSet {
    let lenient = [subject.tolerations(), subject.carriers.transient_tolerations()].concat();
    let closed = subject.cluster.fleet.untolerated(&lenient, &[Effect::NoSchedule, Effect::NoExecute]);
    let mut open = subject.selected.clone().without(&closed);
    open.add_all(&subject.open);
    open
}

/// An autoscaler's pool that could make a node which the pod selects and tolerates.
fn pool_that_could_take<'a>(subject: &Subject<'a>, spec: &PodSpec) -> Option<&'a NodePool> {
    let mut pools = pools_for(subject.cluster, subject.meta);
    pools.find(|pool| pool.could_match(&spec.choice) && spec.tolerations.repelled_by(&pool.taints).next().is_none())
}

/// Whether its running pods all tolerate their nodes, and no template of it is known to have made them so.
fn is_tolerated_by_policy(subject: &Subject<'_>) -> bool {
    let (cluster, fleet) = (subject.cluster, &subject.cluster.fleet);
    let has_got_it = |&pod: &PodId| {
        let tolerates = |spec: &PodSpec| {
            cluster.node_of(pod).is_some_and(|node| fleet.tolerated_by(&spec.tolerations).contains(node))
        };
        tolerates(&cluster[pod].spec)
            && cluster.maker(pod).is_none_or(|maker| !tolerates(&cluster[maker].template.spec))
    };
    let mut running = subject.pods.iter().filter(|&&pod| cluster[pod].is_active()).peekable();
    let is_unchanged = subject.head.is_some_and(|head| {
        !head.has_lost_tolerations && !head.is_mid_rollout && (head.is_rolled_out || !head.has_status)
    });
    !subject.is_daemon && is_unchanged && running.peek().is_some() && running.all(has_got_it)
}

fn runs_nowhere<'a>(subject: &Subject<'a>) -> Option<Finding<'a>> {
    let (cluster, fleet, spec) = (subject.cluster, &subject.cluster.fleet, &subject.admitted);
    if !subject.open.is_empty() || subject.is_bound_pod() || pool_that_could_take(subject, spec).is_some() {
        return None;
    }
    let homes = cluster.member_pools(&subject.meta.namespace);
    if subject.selected.is_empty() && !homes.is_empty() && spec.choice != subject.written.choice {
        let message = format!("it must run on dedicated pool {}, and selects no node there", policy::names(&homes));
        let fix = "fix its selector, add such a node to the pool, or move it to a namespace that is no member";
        let may_grow = homes.iter().any(|home| home.nodes.is_empty() && home.could_match(&subject.written.choice));
        return Some(subject.finding(Rule::RunsNowhere, message, fix).with_severity(Severity::Error.unless(may_grow)));
    } else if subject.selected.is_empty() {
        let unmet = fleet.unlike_for(spec).into_iter().map(|node| obstacles_at(&fleet[node], spec));
        let nearest =
            unmet.map(|all| all.into_iter().filter(Obstacle::is_selection).collect::<Vec<_>>()).min_by_key(Vec::len)?;
        let message = format!("it selects none of the nodes: {}", list(nearest));
        let fix = "nothing to do if such nodes come later or not at all; otherwise fix the selector or the labels";
        return Some(subject.finding(Rule::RunsNowhere, message, fix).with_severity(Severity::Note));
    }
    let taints: Vec<_> = subject.repelled_on(&subject.selected).into_iter().collect();
    let cause = if taints.is_empty() {
        "is cordoned".to_owned()
    } else {
        format!("has a taint that it does not tolerate: {}", name_taints(taints.clone()))
    };
    let message = format!("it can run nowhere, as every node that it selects {cause}");
    let lasting: Vec<_> = taints.into_iter().filter(|taint| !subject.roles().is_transient(taint)).collect();
    let will_pass = !open_in_time(subject).is_empty();
    let fix = match will_pass {
        true => "bring one of those nodes back into service".to_owned(),
        false => format!("select other nodes, or add the tolerations for one of these:{}", narrow_tolerations(lasting)),
    };
    let has_waiting_pod = subject.pods.iter().any(|&pod| cluster[pod].node.is_none() && cluster[pod].is_active());
    let is_added = !has_waiting_pod && is_tolerated_by_policy(subject);
    let fix = if is_added { format!("{fix}\n{ADDED_BY_POLICY}") } else { fix };
    let severity = Severity::Error.unless((will_pass && !has_waiting_pod) || is_added || subject.has_unknown_class());
    Some(
        subject
            .finding(Rule::RunsNowhere, message, fix)
            .with_severity(severity)
            .on_nodes(subject.selected.clone())
            .at_entry(0),
    )
}

fn would_not_return<'a>(subject: &Subject<'a>) -> Option<Finding<'a>> {
    let (cluster, fleet) = (subject.cluster, &subject.cluster.fleet);
    let running = subject.pods.iter().filter(|&&pod| cluster[pod].is_active());
    let homes = fleet.set_of(running.clone().filter_map(|&pod| cluster.node_of(pod))).without(&subject.open);
    if homes.is_empty() {
        return None;
    }
    // A node that is only cordoned or unwell is expected to take no new pods.
    let mut nodes = homes.without(&open_in_time(subject));
    // `pool-intruder` speaks of these, and the toleration alone would only get its pods refused.
    for closed in cluster.foreign_to(&subject.meta.namespace) {
        nodes = nodes.without(closed.nodes);
    }
    if nodes.is_empty() {
        return None;
    }
    let taints: Vec<_> =
        subject.repelled_on(&nodes).into_iter().filter(|it| !subject.roles().is_transient(it)).collect();
    let unselected = nodes.clone().without(&subject.selected);
    let unmet =
        unselected.iter().flat_map(|node| obstacles_at(&fleet[node], &subject.admitted)).filter(Obstacle::is_selection);
    let by_taint = (!taints.is_empty()).then(|| format!("it does not tolerate {}", name_taints(taints.clone())));
    let causes = by_taint.into_iter().chain(unmet.collect::<BTreeSet<_>>().into_iter().map(|it| it.to_string()));
    let message = format!("it runs on {}, but a new pod could not: {}", fleet.describe(&nodes), sample(causes, 3));

    let mut fix = match taints.is_empty() {
        true => "if it belongs there, bring the selector and the node's labels back in line".to_owned(),
        false => format!("if it belongs there, add to its tolerations:{}", narrow_tolerations(taints.clone())),
    };
    if !taints.is_empty()
        && running.clone().all(|&pod| taints.iter().all(|it| cluster[pod].spec.tolerations.tolerate(it)))
    {
        fix = format!("{fix}\n{ADDED_BY_POLICY}");
    }
    let is_added = subject.open.is_empty() && unselected.is_empty() && is_tolerated_by_policy(subject);
    let severity = Severity::Warning.unless(is_added || subject.has_unknown_class());
    Some(subject.finding(Rule::WouldNotReturn, message, fix).with_severity(severity).on_nodes(nodes).at_entry(0))
}

fn without_affinity<'a>(subject: &Subject<'a>) -> Option<Finding<'a>> {
    let (fleet, spec) = (&subject.cluster.fleet, &subject.admitted);
    if subject.is_daemon || !spec.topology.affinity.is_empty() {
        return None;
    }
    // A timed toleration is forgiveness, and no wish to be there.
    let wishes =
        || subject.written.tolerations.iter().enumerate().filter(|(_, it)| !it.key.is_empty() && it.seconds.is_none());
    let is_lasting = |taint: &Taint| taint.effect.repels() && !subject.roles().is_transient(taint);
    let is_reserving = |taint: &Taint| taint.effect.repels() && subject.roles().of(taint) == Role::Pool;
    let mut pool = fleet.none();
    let mut elsewhere = subject.open.clone();
    for (_, wish) in wishes() {
        pool.add_all(&subject.carriers.matched_by(wish, is_reserving));
        elsewhere.remove_all(&subject.carriers.matched_by(wish, is_lasting));
    }
    let pool = pool.within(&subject.open);
    if pool.is_empty() || elsewhere.is_empty() || is_drawn(subject, &pool, &elsewhere) {
        return None;
    }
    let matched = wishes().flat_map(|(_, wish)| subject.carriers.taints_matched_by(wish));
    let taints: BTreeSet<_> =
        matched.filter(|(taint, nodes)| is_reserving(taint) && nodes.meets(&pool)).map(|&(taint, _)| taint).collect();
    let message = format!(
        "it tolerates {}, but nothing draws it there, so it can just as well land on {}",
        name_taints(taints.iter().copied()),
        fleet.describe(&elsewhere)
    );
    let fix = match distinguishing_label(subject, &pool, &elsewhere) {
        Some((key, value)) => format!(
            "tolerating does not attract; if it belongs on that pool, add:\n  nodeSelector: {{{}: {}}}",
            crate::api::prose::yaml_string(key),
            crate::api::prose::yaml_string(value)
        ),
        None => "tolerating does not attract; if it belongs on that pool, label its nodes and select them".to_owned(),
    };
    let (entry, _) = taints.iter().find_map(|taint| wishes().find(|(_, wish)| wish.tolerates(taint)))?;
    Some(subject.finding(Rule::TolerationWithoutAffinity, message, fix).on_nodes(pool).at_entry(entry))
}

fn is_drawn(subject: &Subject<'_>, pool: &NodeSet, elsewhere: &NodeSet) -> bool {
    let (fleet, spec) = (&subject.cluster.fleet, &subject.admitted);
    let by_preference = fleet.matching_any(spec.choice.preferred_terms()).meets(pool);
    let by_device = spec.resources.total().iter().any(|(resource, _)| is_extended(resource));
    // Such as `pool in (general, spot)`, which asks for the pool among others.
    let by_name = spec.choice.alternatives().iter().flatten().filter(|wanted| wanted.test == Test::In).any(|wanted| {
        let carries =
            |nodes: &NodeSet, value: &str| nodes.iter().any(|node| fleet[node].labels.get(&wanted.key) == Some(value));
        wanted.values.iter().any(|value| carries(pool, value) && !carries(elsewhere, value))
    });
    by_preference || by_device || by_name
}

fn distinguishing_label<'a>(subject: &Subject<'a>, pool: &NodeSet, elsewhere: &NodeSet) -> Option<(&'a str, &'a str)> {
    let fleet = &subject.cluster.fleet;
    fleet[pool.iter().next()?].labels.iter().filter(|(key, _)| *key != "kubernetes.io/hostname").find(
        |&(key, value)| {
            let carriers = fleet.passing(&crate::api::labels::Requirement::equals(key, value));
            pool.is_within(&carriers) && !elsewhere.meets(&carriers)
        },
    )
}

fn eviction_loop<'a>(subject: &Subject<'a>) -> Option<Finding<'a>> {
    let (fleet, tolerations) = (&subject.cluster.fleet, subject.tolerations());
    if !subject.is_recreated {
        return None;
    }
    let mut reachable = subject.open.clone();
    if subject.is_daemon && subject.is_bound_pod() {
        reachable = reachable.within(&fleet.set_of(subject.cluster.node_of(subject.pods[0])));
    }
    // Few workloads have a countdown anywhere, and the rest need not look at every taint.
    let mut counting = fleet.none();
    for toleration in tolerations.iter().filter(|it| it.seconds.is_some()) {
        counting.add_all(&subject.carriers.matched_by(toleration, |taint| taint.effect == Effect::NoExecute));
    }
    let reachable = reachable.within(&counting);
    if reachable.is_empty() {
        return None;
    }
    let timed = |taint: &Taint| match tolerations.stay(taint) {
        Stay::For { seconds, toleration } if taint.effect == Effect::NoExecute => Some((seconds, toleration)),
        _ => None,
    };
    let groups: Vec<_> = fleet.taint_groups().iter().filter(|group| group.nodes.meets(&reachable)).collect();
    let on_reachable = groups.iter().flat_map(|group| &group.taints);
    let evicting = on_reachable.filter_map(|taint| Some((taint, timed(taint)?)));
    let (taint, (seconds, toleration)) =
        evicting.min_by_key(|&(taint, (seconds, _))| (subject.roles().is_transient(taint), seconds))?;
    let is_alike = |other: &Taint| {
        timed(other).is_some() && subject.roles().is_transient(other) == subject.roles().is_transient(taint)
    };
    let mut nodes = fleet.none();
    groups.iter().filter(|group| group.taints.iter().any(is_alike)).for_each(|group| nodes.add_all(&group.nodes));
    let nodes = nodes.within(&reachable);
    let message = format!(
        "it can be placed on {}, {} evict it again after {} for {}",
        fleet.describe(&nodes),
        agree(nodes.len(), "which will", "which will each"),
        span(Duration::from_secs(seconds)),
        name_taints([taint]),
    );
    let fix = format!(
        "drop tolerationSeconds if it may stay; otherwise keep it off by giving the nodes a twin taint:\n  {}",
        Taint { effect: Effect::NoSchedule, ..taint.clone() }
    );
    let entry = subject.written.tolerations.iter().position(|it| it == toleration).unwrap_or(usize::MAX);
    let severity = Severity::Warning.unless(subject.roles().is_transient(taint));
    Some(subject.finding(Rule::EvictionLoop, message, fix).with_severity(severity).on_nodes(nodes).at_entry(entry))
}
