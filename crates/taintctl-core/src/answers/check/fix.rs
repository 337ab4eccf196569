//! Which findings `fix` repairs, and which it leaves to a person.

use std::collections::BTreeSet;
use std::rc::Rc;

use super::carriers::Carriers;
use super::finding::{Finding, Step};
use super::gaps::matters;
use super::patches::deciding_patch;
use super::rule::Rule;
use super::run::check_spec;
use super::subject::{Scope, Subject};
use crate::api::caveats::Caveats;
use crate::api::default_tolerations::daemon_pod_tolerations;
use crate::api::default_tolerations::with_default_tolerations;
use crate::api::intern::Shared;
use crate::api::known_taints::Role;
use crate::api::taint::{Effect, NODE_DOWN, Taint};
use crate::api::toleration::{Operator, Stay, Toleration, Tolerations};
use crate::api::{AlphaAnnotation, Field, Kind, Meta, ObjectRef, Origin, PodSpec, Template, Workload};
use crate::policy::Standing;
use crate::state::Cluster;

/// Each step lengthens a stay or adds a toleration, so only a fleet with a taint for each node takes more.
const MOST_STEPS: usize = 1000;

/// One place in a repaired list of tolerations.
#[derive(Clone, Debug, PartialEq)]
pub enum Entry {
    /// The one that had this index.
    Kept(usize),
    New(Toleration),
}

impl Entry {
    pub fn new_toleration(&self) -> Option<&Toleration> {
        match self {
            Self::Kept(_) => None,
            Self::New(new) => Some(new),
        }
    }
}

/// The change to one object. No toleration is ever removed.
#[derive(Clone, Debug)]
pub struct Repair<'a> {
    pub kind: Kind,
    pub object: &'a Meta,
    pub old: &'a Tolerations,
    pub entries: Vec<Entry>,
    /// The annotation that goes, as its tolerations have moved.
    pub alpha: Option<&'a AlphaAnnotation>,
    /// The rules whose findings it repairs.
    pub rules: BTreeSet<Rule>,
}

impl Repair<'_> {
    pub fn tolerations(&self) -> Tolerations {
        let toleration = |entry: &Entry| match entry {
            Entry::Kept(index) => self.old[*index].clone(),
            Entry::New(new) => new.clone(),
        };
        self.entries.iter().map(toleration).collect()
    }

    /// Where the object is, or else the patch or the template that its tolerations came from.
    pub fn origin(&self) -> Origin {
        let patched = &self.object.remarks().patched;
        patched
            .iter()
            .rfind(|it| it.is_applied && it.field == Field::Tolerations)
            .map_or(self.object.origin, |it| it.origin)
    }

    pub fn added(&self) -> impl Iterator<Item = &Toleration> {
        self.entries.iter().filter_map(Entry::new_toleration)
    }

    /// The key of a new toleration that leads to another operating system or processor.
    pub fn new_platform(&self) -> Option<&str> {
        let mut keys = self.added().map(|new| new.key.as_str());
        keys.find(|key| Role::of(&Taint::valueless(key, Effect::NoSchedule)) == Role::Platform)
    }

    /// Whether a list that a patch or a template has made is this repair, or a part of it that is as safe in any order.
    pub fn allows(&self, made: &Tolerations) -> bool {
        let wanted = self.tolerations();
        *made == wanted || (only_gains_untimed(self.old, made) && made.iter().all(|it| wanted.contains(it)))
    }

    /// Whether another workload's list has changed just as this one does, or has only gained what this one gains.
    pub fn carries_over(&self, old: &Tolerations, new: &Tolerations) -> bool {
        let is_known = |toleration| old.contains(toleration) || self.added().any(|it| it == toleration);
        (old == self.old && self.allows(new)) || (only_gains_untimed(old, new) && new.iter().all(is_known))
    }

    /// Whether the order of the entries means anything.
    pub fn needs_order(&self) -> bool {
        !only_gains_untimed(self.old, &self.tolerations())
    }

    fn is_idle(&self) -> bool {
        self.alpha.is_none() && self.tolerations() == *self.old
    }

    fn after(&self, step: &Step) -> Result<Self, String> {
        let mut next = self.clone();
        match step {
            Step::Add(new, after) => {
                next.entries.insert(after.map_or(self.entries.len(), |index| index + 1), Entry::New(new.clone()));
            }
            Step::Tolerate(taint) => next.entries.push(Entry::New(Toleration::exactly(taint))),
            Step::Move { from, before } => next.entries[*before..=*from].rotate_right(1),
            Step::AdoptAlpha => {
                next.alpha = self.object.remarks().alpha.as_ref();
                let listed = next.alpha.and_then(|alpha| alpha.tolerations.as_ref().ok());
                let valid = listed.filter(|all| all.iter().all(|it| it.fault().is_none()));
                for new in valid.ok_or("the API server would refuse what the annotation holds")?.iter() {
                    if !next.tolerations().contains(new) {
                        next.entries.push(Entry::New(new.clone()));
                    }
                }
            }
        }
        Ok(next)
    }
}

/// Something that `fix` will not do.
#[derive(Debug, PartialEq)]
pub struct Refusal<'a> {
    pub object: ObjectRef<'a>,
    /// `None` for what `--every-node` asked for.
    pub rule: Option<Rule>,
    pub why: String,
}

#[derive(Default)]
pub struct Fixes<'a> {
    pub repairs: Vec<Repair<'a>>,
    pub refusals: Vec<Refusal<'a>>,
    /// Repairs that a patch, which was not applied, may undo or make needless. Each with that patch.
    pub overruled: Vec<(Repair<'a>, Origin)>,
    /// The objects that need more changes than one run makes.
    pub unfinished: Vec<ObjectRef<'a>>,
}

/// Only the objects that `is_wanted` passes are looked at. `every_node` holds the DaemonSets that are to get the wildcard.
pub fn fix<'a>(
    cluster: &'a Cluster,
    scope: Scope<'_>,
    is_wanted: impl Fn(&Meta) -> bool,
    every_node: &[&Meta],
) -> Fixes<'a> {
    let mut fixes = Fixes::default();
    let carriers = Rc::new(Carriers::new(cluster));
    // The same name in a folder for each environment is ordinary, and each copy is applied somewhere.
    let in_scope = |it: &&Workload| scope.namespace.is_none_or(|wanted| *it.meta.namespace == wanted);
    let twins = cluster.objects().superseded.iter().filter(in_scope);
    let twins = twins.map(|twin| Subject::of_workload(cluster, &carriers, twin, &[], &mut Caveats::default()));
    let mut caveats = Caveats::default();
    let subjects = Subject::all(cluster, &carriers, scope, &mut caveats).chain(twins);
    for subject in subjects.filter(|it| !it.is_mirror && is_wanted(it.meta)) {
        let wants_wildcard = subject.kind.is_daemon_set() && every_node.iter().any(|it| it.key() == subject.meta.key());
        repair(&subject, wants_wildcard, &mut fixes);
    }
    let mut of_nodes = Vec::new();
    super::nodes::check(cluster, scope.now, &mut of_nodes);
    of_nodes.retain(|it| it.rule == Rule::AlphaAnnotation && !it.is_ignored() && is_wanted(it.object));
    for it in of_nodes.iter().filter(|_| scope.namespace.is_none()) {
        let why = format!("its taints could evict pods once they take effect; {}", it.fix);
        fixes.refusals.push(Refusal { object: it.object.as_ref(it.kind), rule: Some(it.rule), why });
    }
    fixes.repairs.sort_by_key(|repair| (repair.object.origin, repair.object.key(), repair.kind));
    fixes
}

/// One step can cure another finding or cause one, so the rules are asked again after each.
fn repair<'a>(subject: &Subject<'a>, wants_wildcard: bool, fixes: &mut Fixes<'a>) {
    let (kind, object, old) = (subject.kind, subject.meta, &*subject.written.tolerations);
    let entries = (0..old.len()).map(Entry::Kept).collect();
    let (mut repair, mut refusals) =
        (Repair { kind, object, old, entries, alpha: None, rules: BTreeSet::new() }, Vec::new());
    let mut steps_left = MOST_STEPS;
    while steps_left > 0 {
        refusals.clear();
        let steps = steps(subject, &repair, wants_wildcard);
        if let Some(next) = close_gaps(subject, &repair, &steps, steps_left) {
            steps_left -= next.entries.len() - repair.entries.len();
            repair = next;
            continue;
        }
        steps_left -= 1;
        let taken = steps.into_iter().find_map(|(rule, step)| {
            let next = repair.after(&step).and_then(|next| objection(subject, &repair, &next).map_or(Ok(next), Err));
            let refuse = |why| refusals.push(Refusal { object: object.as_ref(kind), rule, why });
            next.map(|next| (rule, next)).map_err(refuse).ok()
        });
        let Some((rule, next)) = taken else { break };
        repair = next;
        repair.rules.extend(rule);
    }
    if steps_left == 0 && !steps(subject, &repair, wants_wildcard).is_empty() {
        fixes.unfinished.push(object.as_ref(kind));
    }
    refusals.dedup();
    fixes.refusals.extend(refusals);
    if repair.is_idle() {
        return;
    }
    // The wildcard closes gaps.
    let mut rules = repair.rules.iter().copied().chain(wants_wildcard.then_some(Rule::DaemonSetGap));
    match rules.find_map(|rule| deciding_patch(subject.cluster, rule, object)) {
        Some(patch) => fixes.overruled.push((repair, patch)),
        None => fixes.repairs.push(repair),
    }
}

/// Takes up to `most` of the first steps at once, if they are for taints that each make a gap by themselves.
///
/// Such a step leaves the later ones as they are, unless it tolerates their taints too. One that is refused stays so, whatever
/// is added after it. So the result is that of asking the rules after each, for a fleet of any number of taints.
fn close_gaps<'a>(
    subject: &Subject<'a>,
    repair: &Repair<'a>,
    steps: &[(Option<Rule>, Step)],
    most: usize,
) -> Option<Repair<'a>> {
    let mut added = Vec::new();
    let mut for_any_value = BTreeSet::new();
    for step in steps {
        let (Some(Rule::DaemonSetGap), Step::Tolerate(taint)) = step else { break };
        if !matters(subject.roles(), taint) || added.len() == most {
            break;
        }
        if !for_any_value.contains(&(&taint.key, taint.effect)) {
            added.push(Entry::New(Toleration::exactly(taint)));
        }
        if taint.value.is_empty() {
            for_any_value.insert((&taint.key, taint.effect));
        }
    }
    let mut next = repair.clone();
    add_unless_refused(subject, &mut next, &added);
    next.rules.insert(Rule::DaemonSetGap);
    (next.entries.len() > repair.entries.len()).then_some(next)
}

/// An objection to one entry is an objection to all that are added with it, so halving finds those that are refused.
fn add_unless_refused(subject: &Subject<'_>, repair: &mut Repair<'_>, entries: &[Entry]) {
    let mut next = repair.clone();
    next.entries.extend_from_slice(entries);
    if entries.is_empty() || objection(subject, repair, &next).is_none() {
        *repair = next;
    } else if entries.len() > 1 {
        let (first, second) = entries.split_at(entries.len() / 2);
        add_unless_refused(subject, repair, first);
        add_unless_refused(subject, repair, second);
    }
}

/// What the rules would do next, with what the author meant before anything that is only inferred.
fn steps(subject: &Subject<'_>, repair: &Repair<'_>, wants_wildcard: bool) -> Vec<(Option<Rule>, Step)> {
    let spec = Shared::new(PodSpec { tolerations: Shared::new(repair.tolerations()), ..subject.written.clone() });
    let repaired = Workload::new(subject.kind, subject.meta.clone(), Template { spec, ..Template::default() });
    let repaired = Subject::of_workload(subject.cluster, &subject.carriers, &repaired, &[], &mut Caveats::default());
    let mut findings = Vec::new();
    check_spec(&repaired, &mut findings);
    findings
        .retain(|it: &Finding<'_>| !it.is_ignored() && (it.rule != Rule::AlphaAnnotation || repair.alpha.is_none()));
    findings.sort_by_key(|it| std::cmp::Reverse(it.rule));

    let wildcard = Toleration { operator: Operator::Exists, ..Toleration::default() };
    let mut asked = Vec::new();
    if wants_wildcard && !repair.tolerations().contains(&wildcard) {
        asked.push((None, Step::Add(wildcard, None)));
        // Where the wildcard is refused, these are what the gaps alone would leave out.
        let skipped = repaired.repelled_on(&repaired.selected).into_iter();
        let control_plane = skipped.filter(|taint| Role::of(taint) == Role::ControlPlane);
        asked.extend(control_plane.map(|taint| (None, Step::Tolerate(taint.clone()))));
    }
    let found = findings.into_iter().flat_map(|it| it.steps.into_iter().map(move |step| (Some(it.rule), step)));
    asked.into_iter().chain(found).collect()
}

fn objection(subject: &Subject<'_>, before: &Repair<'_>, after: &Repair<'_>) -> Option<String> {
    let (cluster, namespace) = (subject.cluster, subject.meta.namespace.as_str());
    if subject.kind == Kind::Pod && subject.is_recreated {
        return Some("its owner makes it, and is not in the input".to_owned());
    } else if subject.is_fragment {
        return Some("it looks like a patch, whose tolerations would replace those of its base".to_owned());
    }
    let [old, new] = [before, after].map(|repair| {
        let spec = PodSpec { tolerations: Shared::new(repair.tolerations()), ..subject.written.clone() };
        let own = if subject.is_daemon { &daemon_pod_tolerations(&spec) } else { &*spec.tolerations };
        let spec = PodSpec { tolerations: Shared::new(with_default_tolerations(own)), ..spec };
        cluster.steer(namespace, &spec, true).spec.tolerations
    });
    if let Some(taint) = shortened(&old, &new) {
        return Some(format!(
            "its pods would be evicted sooner under {taint}; make the change yourself if that is meant"
        ));
    }
    let fleet = &cluster.fleet;
    let gained = fleet.tolerated_by(&new).without(&fleet.tolerated_by(&old)).within(&subject.selected);
    let groups = fleet.taint_groups().iter().filter(|group| group.nodes.meets(&gained));
    if let Some(taint) =
        groups.flat_map(|it| &it.taints).find(|it| new.end_stay_under(it) && !subject.roles().is_transient(it))
    {
        return Some(format!("its pods could then land on nodes that evict them again, for {taint}"));
    }
    let virtual_nodes = || fleet.by_taints(|taints| taints.iter().any(|it| Role::of(it) == Role::Virtual));
    if subject.is_daemon && gained.meets(&virtual_nodes()) {
        return Some(format!(
            "its pods would be sent to {}, where no DaemonSet can run; first rule such nodes out with node affinity",
            fleet.describe(&gained.within(&virtual_nodes()))
        ));
    }
    let opened = cluster.pool_nodes().find(|&it| {
        let gains_key = new.tolerate(&it.pool.taint) && !old.tolerate(&it.pool.taint);
        !matches!(cluster.tenant(namespace).standing(it.pool), Standing::Member | Standing::Visitor)
            && (gained.meets(it.nodes) || (gains_key && cluster.reaches(&subject.admitted.choice, it)))
    })?;
    Some(format!(
        "it would open dedicated pool {}; first list {namespace} among the pool's visitors",
        opened.pool.name()
    ))
}

/// A taint under which a pod stays less long with `new`. Only the keys and values that are named can differ.
fn shortened(old: &Tolerations, new: &Tolerations) -> Option<Taint> {
    if only_gains_untimed(old, new) {
        return None;
    }
    let seconds = |tolerations: &Tolerations, taint: &Taint| match tolerations.stay(taint) {
        Stay::Untolerated => 0,
        Stay::For { seconds, .. } => seconds,
        Stay::ForEver => u64::MAX,
    };
    let named = || old.iter().chain(new.iter());
    let keys: BTreeSet<_> = named().map(|it| it.key.as_str()).filter(|key| !key.is_empty()).chain(NODE_DOWN).collect();
    let near =
        |value: &str| value.parse::<i64>().into_iter().flat_map(|it| [it.saturating_sub(1), it.saturating_add(1)]);
    let values = named().flat_map(|it| near(&it.value).map(|it| it.to_string()).chain([it.value.to_string()]));
    let values: BTreeSet<_> = values.chain([String::new(), "any-other".to_owned()]).collect();
    let taint = |key: &str, value: &str| Taint { value: value.into(), ..Taint::valueless(key, Effect::NoExecute) };
    let mut taints = keys.into_iter().chain(["any-other"]).flat_map(|key| values.iter().map(move |it| taint(key, it)));
    taints.find(|taint| seconds(new, taint) < seconds(old, taint))
}

/// Whether `new` is `old` with some tolerations put in that have no time, which can only make a stay endless.
fn only_gains_untimed(old: &Tolerations, new: &Tolerations) -> bool {
    let mut kept = old.iter().peekable();
    new.iter().all(|it| kept.next_if_eq(&it).is_some() || it.seconds.is_none()) && kept.next().is_none()
}
