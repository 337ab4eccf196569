//! A plan's outline, as the page's data.

use std::collections::HashMap;

use serde_json::{Value, json};
use taintctl_core::answers::plan::{Dip, Eviction};
use taintctl_core::state::{Cluster, PodId};

use super::compact::{Texts, runs};
use crate::render::Forecast;
use crate::render::outline::rows::{fate, headline, lasting, start_time};
use crate::render::outline::{Advice, Name, Outline, Part, Section, Tone};

fn tone_name(tone: Tone) -> &'static str {
    match tone {
        Tone::Bad => "bad",
        Tone::Risky => "risky",
        Tone::Good => "good",
        Tone::Plain => "",
    }
}

struct Writer<'a> {
    cluster: &'a Cluster,
    texts: &'a mut Texts,
    /// The place of each evicted pod in the timeline.
    evicted: HashMap<PodId, usize>,
}

pub(super) fn plan(forecast: &Forecast<'_>, texts: &mut Texts) -> Value {
    let outline = Outline::of(forecast, false);
    let mut evicted = HashMap::new();
    for part in &outline.parts {
        if let Part::Timeline(evictions) = part {
            evicted.extend(evictions.iter().enumerate().map(|(place, it)| (it.pod, place)));
        }
    }
    let mut writer = Writer { cluster: forecast.plan.cluster, texts, evicted };
    let parts = Vec::from_iter(outline.parts.iter().map(|part| writer.part(part)));
    let verdict = outline.verdict;
    json!({
        "outcome": verdict.outcome,
        "judgement": verdict.judgement.map(|it| (tone_name(it.tone), it.lead, it.reasons)),
        "notes": verdict.notes,
        "parts": parts,
        "closing": outline.closing,
    })
}

impl Writer<'_> {
    fn part(&mut self, part: &Part<'_>) -> Value {
        match part {
            Part::Section(section) => self.section(section),
            Part::ReadyReplicas(dips) => {
                json!({"is": "replicas", "dips": Value::from_iter(dips.iter().map(|it| self.dip(it)))})
            }
            Part::Nodes(steps) => {
                let steps =
                    steps.iter().map(|it| (&*it.node, it.start.as_secs(), it.empty.as_secs(), it.done.as_secs()));
                json!({"is": "nodes", "steps": Vec::from_iter(steps)})
            }
            Part::Timeline(evictions) => self.timeline(evictions),
        }
    }

    fn section(&mut self, section: &Section) -> Value {
        let entries = Vec::from_iter(section.entries.iter().map(|it| (self.names(&it.names), &it.detail, &it.due_to)));
        let advice = section.advice.iter().map(|advice| match advice {
            Advice::Sentence(text) => json!(text),
            Advice::Snippet(lines) => json!(lines),
        });
        json!({
            "is": "section",
            "title": section.title,
            "tone": tone_name(section.tone),
            "entries": entries,
            "advice": Vec::from_iter(advice),
        })
    }

    /// Evicted pods go as runs in the timeline, since a section may have all 150,000.
    fn names(&mut self, names: &[Name]) -> Vec<Value> {
        let (mut others, mut evicted) = (Vec::new(), Vec::new());
        for name in names {
            match name {
                Name::Pod(pod) if self.evicted.contains_key(pod) => evicted.push(self.evicted[pod]),
                Name::Pod(pod) => others.push(json!({"pod": self.pod(*pod)})),
                Name::Node(node) => others.push(json!({"node": node})),
                Name::Object(object) => others.push(json!({"object": object})),
            }
        }
        others.extend(runs(evicted).into_iter().map(|run| json!({"evicted": run})));
        others
    }

    fn dip(&self, it: &Dip) -> Value {
        let workload = self.cluster.name_of(it.workload).to_string();
        json!([workload, it.before, it.least, lasting(it), it.after, it.steps, start_time(it)])
    }

    /// A list for each field, which a browser reads much faster than one for each eviction.
    fn timeline(&mut self, evictions: &[&Eviction]) -> Value {
        let (names, workloads, nodes): (Vec<_>, Vec<_>, Vec<_>) = evictions.iter().map(|it| self.pod(it.pod)).collect();
        let seconds = Vec::from_iter(evictions.iter().map(|it| it.after.as_secs()));
        let fates = Vec::from_iter(evictions.iter().map(|it| self.texts.id(fate(&it.replacement))));
        let why = |it: &&Eviction| {
            let (cause, toleration) = headline(&it.cause);
            let toleration = toleration.map(|it| format!(" {it}")).unwrap_or_default();
            self.texts.id(format_args!("{cause}{toleration}; {}", it.replacement))
        };
        let whys = Vec::from_iter(evictions.iter().map(why));
        json!({"is": "timeline", "names": names, "workloads": workloads, "nodes": nodes, "seconds": seconds, "fates": fates, "whys": whys})
    }

    fn pod(&mut self, id: PodId) -> (String, usize, usize) {
        let pod = &self.cluster[id];
        let workload = self.texts.id(self.cluster.family_name(id));
        (pod.meta.to_string(), workload, self.texts.id(pod.node_name().unwrap_or_default()))
    }
}
