//! From the wire structs to the model.

mod node;
mod pod;
mod pool;
mod spec;
mod support;
mod workload;

use taintctl_core::Text;
use taintctl_core::api::intern::{Interner, Shared};
use taintctl_core::api::labels::{Labels, Requirement, Selector, Test};
use taintctl_core::api::quantity::{Quantity, Resources};
use taintctl_core::api::time::Time;
use taintctl_core::api::{Kind, Meta, Object, Origin, Owner, Remarks};

use crate::decode::Context;
use crate::fault::{Fault, count_lines};
use crate::wire::{self, Loose, Pairs, Place, Str, Wire};

type Result<T> = std::result::Result<T, Fault>;

pub fn parse_time(text: &str) -> std::result::Result<Time, String> {
    let stamp: jiff::Timestamp =
        text.parse().map_err(|_| format!("{text:?} is not a time such as 2026-03-02T12:00:00Z"))?;
    Ok(Time::from_millis(stamp.as_millisecond()))
}

/// Converts one object.
pub(crate) struct Converter<'a> {
    context: &'a Context<'a>,
    interner: &'a Interner,
    text: &'a str,
    first_line: u32,
}

impl<'a> Converter<'a> {
    pub(crate) fn new(context: &'a Context<'a>, text: &'a str, first_line: u32) -> Self {
        Self { context, interner: context.interner, text, first_line }
    }

    pub(crate) fn object(&self, kind: Kind, wire: &Wire<'_>) -> Result<Object> {
        match wire {
            Wire::Node(it) => self.node(it).map(Object::Node),
            Wire::Pod(it) => self.pod(it).map(Object::Pod),
            Wire::Workload(it) => self.workload(kind, it).map(Object::Workload),
            Wire::Budget(it) => self.budget(it).map(Object::Budget),
            Wire::Support(it) => self.support(kind, it),
            Wire::NodePool(it) => self.node_pool(it).map(Object::NodePool),
            Wire::DedicatedPool(it) => self.dedicated_pool(it).map(Object::DedicatedPool),
        }
    }

    fn is_from_api(&self) -> bool {
        self.context.file == 0
    }

    fn line_at(&self, offset: usize) -> u32 {
        self.first_line.saturating_add(count_lines(&self.text[..offset]))
    }

    fn line(&self, place: Place) -> Option<u32> {
        place.offset_in(self.text).filter(|_| !self.is_from_api()).map(|offset| self.line_at(offset))
    }

    fn fault(&self, place: Place, cause: impl ToString) -> Fault {
        Fault::at(self.line(place).unwrap_or(self.first_line), cause.to_string())
    }

    /// `remarks` has all but the ignored rules.
    fn meta(&self, kind: Kind, metadata: &wire::Metadata<'_>, remarks: Remarks) -> Meta {
        let namespace = match &*metadata.namespace {
            _ if !kind.is_namespaced() => "",
            "" => self.context.default_namespace,
            named => named,
        };
        let ignored = metadata.annotations.ignore.split(',').map(str::trim).filter(|rule| !rule.is_empty());
        let remarks = Remarks { ignored_rules: ignored.map(Text::from).collect(), ..remarks };
        Meta {
            namespace: self.interner.names.share(namespace.into()),
            name: (*metadata.name).into(),
            origin: Origin { file: self.context.file, line: if self.is_from_api() { 0 } else { self.first_line } },
            remarks: (remarks != Remarks::NONE).then(|| Box::new(remarks)),
        }
    }

    fn controller(&self, metadata: &wire::Metadata<'_>) -> Option<Shared<Owner>> {
        metadata
            .owners
            .iter()
            .find(|owner| owner.is_controller)
            .map(|owner| self.interner.owners.share(reference(owner)))
    }

    fn time(&self, text: &Str<'_>) -> Result<Option<Time>> {
        match &**text {
            // Rancher's support bundles write a missing time as the word.
            "" | "null" => Ok(None),
            written => parse_time(written).map(Some).map_err(|cause| self.fault(text.place(), cause)),
        }
    }

    fn labels(&self, pairs: &Pairs<'_>) -> Result<Labels> {
        let text =
            |(key, value): &'_ (Str<'_>, Loose<'_>)| match value {
                Loose::Text(_) | Loose::Null => Ok(()),
                _ => Err(self
                    .fault(key.place(), format!("`{}`: found {value}, expected a string; put it in quotes", &**key))),
            };
        pairs.0.iter().try_for_each(text)?;
        Ok(pairs.0.iter().map(|(key, value)| (&**key, if let Loose::Text(text) = value { text } else { "" })).collect())
    }

    fn shared_labels(&self, pairs: &Pairs<'_>) -> Result<Shared<Labels>> {
        Ok(self.interner.labels.share(self.labels(pairs)?))
    }

    fn resources(&self, pairs: &Pairs<'_>) -> Result<Resources> {
        let mut resources = Resources::default();
        for (name, value) in &pairs.0 {
            let amount = match value {
                Loose::Null => Ok(Quantity::ZERO),
                Loose::Text(text) => text.parse(),
                Loose::Number(number) => number.to_string().parse(),
                other => other.to_string().parse(),
            };
            resources.set(name, amount.map_err(|bad| self.fault(name.place(), format!("`{}`: {bad}", &**name)))?);
        }
        Ok(resources)
    }

    fn requirement(&self, wire: &wire::Requirement<'_>) -> Result<Requirement> {
        let unknown = || format!("operator {:?} must be In, NotIn, Exists, DoesNotExist, Gt or Lt", &*wire.operator);
        let test = Test::named(&wire.operator)
            .ok_or_else(|| self.fault(wire.operator.place().or(wire.notes.place), unknown()))?;
        let values = wire.values.iter().map(|value| value.as_deref().unwrap_or_default().into()).collect();
        Ok(Requirement { key: (*wire.key).into(), test, values })
    }

    fn selector(&self, wire: Option<&wire::Selector<'_>>) -> Result<Option<Selector>> {
        let Some(wire) = wire else { return Ok(None) };
        // `selector: {app: web}` would otherwise select every pod.
        self.refuse_unknown_key(
            wire.notes.unknown_key.as_ref(),
            "a selector has only matchLabels and matchExpressions",
        )?;
        let labels = self.labels(&wire.labels)?;
        labels
            .requirements()
            .map(Ok)
            .chain(wire.expressions.iter().map(|it| self.requirement(it)))
            .collect::<Result<_>>()
            .map(Some)
    }

    /// For small structs where every field matters. An API server newer than taintctl may know more of them.
    fn refuse_unknown_key(&self, key: Option<&Str<'_>>, known: &str) -> Result<()> {
        match key.filter(|key| !self.is_from_api() && !key.starts_with('$')) {
            Some(key) => Err(self.fault(key.place(), format!("`{}` is no field; {known}", &**key))),
            None => Ok(()),
        }
    }
}

fn reference(wire: &wire::Reference<'_>) -> Owner {
    Owner { kind: Kind::of(&wire.api_version, &wire.kind), kind_name: (*wire.kind).into(), name: (*wire.name).into() }
}

fn version(metadata: &wire::Metadata<'_>) -> Text {
    match &metadata.version {
        Loose::Text(version) => (**version).into(),
        _ => Text::default(),
    }
}

fn texts(list: &[Str<'_>]) -> Box<[Text]> {
    list.iter().map(|text| (**text).into()).collect()
}

fn non_empty(text: &str) -> Option<Text> {
    (!text.is_empty()).then(|| text.into())
}

fn condition<'w, 'a>(conditions: &'w [wire::Condition<'a>], kind: &str) -> Option<&'w wire::Condition<'a>> {
    conditions.iter().find(|condition| *condition.kind == *kind)
}

fn holds(conditions: &[wire::Condition<'_>], kind: &str) -> bool {
    condition(conditions, kind).is_some_and(|condition| &*condition.status == "True")
}

fn has_reason(condition: &wire::Condition<'_>, reason: &str) -> bool {
    matches!(&condition.reason, Loose::Text(text) if **text == *reason)
}
