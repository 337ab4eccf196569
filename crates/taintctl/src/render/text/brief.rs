//! The plan that a command prints before it acts. It names the pods that go, and no pod that stays.

use std::collections::BTreeMap;

use taintctl_core::answers::plan::Replacement;
use taintctl_core::api::prose::{count, span};

use super::plan::{section, verdict};
use crate::render::outline::Verdict;
use crate::render::outline::rows::fate;
use crate::render::outline::sections::{broken_budgets, gaps, stops, surged, undone, without_replicas};
use crate::render::page::{BAD, PLAIN, STRONG};
use crate::render::{Forecast, Page};

const NAMED_PODS: usize = 20;

pub(crate) fn brief(page: &mut Page, forecast: &Forecast<'_>) {
    let (plan, cluster) = (&forecast.plan, forecast.plan.cluster);
    if plan.targets.is_empty() {
        return;
    }
    verdict(page, &Verdict::of(forecast));

    let mut worst_first: Vec<_> = plan.evictions.iter().collect();
    worst_first.sort_by_key(|it| (matches!(it.replacement, Replacement::Placed), it.after));
    let row = |it: &&taintctl_core::answers::plan::Eviction| {
        let when = if it.after.is_zero() { "now".to_owned() } else { format!("in {}", span(it.after)) };
        [cluster[it.pod].meta.to_string(), when, fate(&it.replacement).to_owned()]
    };
    page.table(2, None, &worst_first.iter().take(NAMED_PODS).map(row).collect::<Vec<_>>());
    if let Some(last) = worst_first.iter().skip(NAMED_PODS).map(|it| it.after).max() {
        page.indented(2, format_args!("and {} more, the last in {}", worst_first.len() - NAMED_PODS, span(last)));
    }

    let mut stuck = BTreeMap::new();
    for eviction in &plan.evictions {
        if let Replacement::Pending(why) = &eviction.replacement {
            *stuck.entry(why).or_insert(0) += 1;
        }
    }
    stuck
        .iter()
        .take(5)
        .for_each(|(why, &pods)| page.indented(2, format_args!("{} left pending, as {why}", count(pods, "pod"))));

    if !plan.blocked.is_empty() {
        page.heading(BAD, "Blocked");
        for it in plan.blocked.iter().take(NAMED_PODS) {
            page.paragraph((PLAIN, "  "), STRONG, &cluster[it.pod].meta);
            it.blockers.iter().for_each(|blocker| page.indented(4, blocker));
        }
        if let more @ 1.. = plan.blocked.len().saturating_sub(NAMED_PODS) {
            page.indented(2, format_args!("and {more} more"));
        }
    }
    [broken_budgets(plan), stops(plan), surged(plan), gaps(plan, false)].iter().for_each(|it| section(page, plan, it));
    page.caveats(&plan.caveats);
}

pub(crate) fn brief_roll(page: &mut Page, forecast: &Forecast<'_>) {
    verdict(page, &Verdict::of(forecast));
    let plan = &forecast.plan;
    let sections = plan.schedule.iter().flat_map(|it| undone(plan.cluster, it)).chain([
        without_replicas(plan),
        broken_budgets(plan),
        stops(plan),
        surged(plan),
    ]);
    sections.for_each(|it| section(page, plan, &it));
    page.caveats(&plan.caveats);
    page.blank();
}
