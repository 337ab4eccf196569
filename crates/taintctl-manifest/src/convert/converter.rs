//! Converts the values that any kind may hold, and says on which line a wrong one stands.

use std::cell::Cell;
use std::collections::HashMap;

use taintctl_core::Text;
use taintctl_core::api::intern::{Interner, Shared};
use taintctl_core::api::labels::{Labels, Requirement, Selector, Test};
use taintctl_core::api::quantity::{Quantity, Resources};
use taintctl_core::api::taint::{NodeTaint, Taint};
use taintctl_core::api::time::Time;
use taintctl_core::api::{Amount, Kind, Meta, Origin, Owner, Remarks};

use super::values::{parse_stored_time, reference};
use crate::fault::{Fault, count_lines};
use crate::wire::{self, Loose, Pairs, Place, Str};

pub(crate) type Result<T> = std::result::Result<T, Fault>;

/// What holds for one whole input.
pub(crate) struct Context<'a> {
    pub(crate) interner: &'a Interner,
    /// For `Origin::file`. The API server is 0.
    pub(crate) file: u32,
    pub(crate) default_namespace: &'a str,
    /// Whether to give each object as JSON too, for a snapshot.
    pub(crate) keeps_json: bool,
    /// Whether an object with a variable in it is passed over, as one that is yet to be filled in.
    pub(crate) skips_variables: bool,
    pub(crate) keeps_evidence: bool,
}

impl<'a> Context<'a> {
    pub(crate) fn of_api(interner: &'a Interner) -> Self {
        Self {
            interner,
            file: 0,
            default_namespace: "default",
            keeps_json: false,
            skips_variables: false,
            keeps_evidence: false,
        }
    }

    pub(crate) fn is_api(&self) -> bool {
        self.file == 0
    }
}

/// Converts one object.
pub(crate) struct Converter<'a> {
    context: &'a Context<'a>,
    pub(crate) interner: &'a Interner,
    pub(crate) kind: Kind,
    pub(super) text: &'a str,
    first_line: u32,
    /// The last offset whose line was asked for, and that line. The entries of a list are asked for in order.
    last_line: Cell<(usize, u32)>,
}

impl<'a> Converter<'a> {
    pub(crate) fn new(context: &'a Context<'a>, kind: Kind, text: &'a str, first_line: u32) -> Self {
        Self { context, interner: context.interner, kind, text, first_line, last_line: Cell::new((0, first_line)) }
    }

    pub(crate) fn is_from_api(&self) -> bool {
        self.context.is_api()
    }

    pub(super) fn line_at(&self, offset: usize) -> u32 {
        let (from, line) =
            Some(self.last_line.get()).filter(|&(from, _)| from <= offset).unwrap_or((0, self.first_line));
        let line = line.saturating_add(count_lines(&self.text[from..offset]));
        self.last_line.set((offset, line));
        line
    }

    pub(crate) fn line(&self, place: Place) -> Option<u32> {
        place.offset_in(self.text).filter(|_| !self.is_from_api()).map(|offset| self.line_at(offset))
    }

    pub(crate) fn origin(&self, place: Place) -> Option<Origin> {
        Some(Origin { file: self.context.file, line: self.line(place)? })
    }

    pub(crate) fn fault(&self, place: Place, cause: impl ToString) -> Fault {
        Fault::at(self.line(place).unwrap_or(self.first_line), cause.to_string())
    }

    /// `remarks` has all but the ignored rules.
    pub(crate) fn meta(&self, metadata: &wire::Metadata<'_>, remarks: Remarks) -> Meta {
        let namespace = match &*metadata.namespace {
            _ if !self.kind.is_namespaced() => "",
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

    pub(crate) fn controller(&self, metadata: &wire::Metadata<'_>) -> Option<Shared<Owner>> {
        metadata
            .owners
            .iter()
            .find(|owner| owner.is_controller)
            .map(|owner| self.interner.owners.share(reference(owner)))
    }

    pub(crate) fn time(&self, text: &Str<'_>) -> Result<Option<Time>> {
        match &**text {
            // Rancher's support bundles write a missing time as the word.
            "" | "null" => Ok(None),
            written => parse_stored_time(written).map(Some).map_err(|cause| self.fault(text.place(), cause)),
        }
    }

    pub(crate) fn labels(&self, pairs: &Pairs<'_>) -> Result<Labels> {
        let text =
            |(key, value): &'_ (Str<'_>, Loose<'_>)| match value {
                Loose::Text(_) | Loose::Null => Ok(()),
                _ => Err(self
                    .fault(key.place(), format!("`{}`: found {value}, expected a string; put it in quotes", &**key))),
            };
        pairs.0.iter().try_for_each(text)?;
        Ok(pairs.0.iter().map(|(key, value)| (&**key, if let Loose::Text(text) = value { text } else { "" })).collect())
    }

    pub(crate) fn shared_labels(&self, pairs: &Pairs<'_>) -> Result<Shared<Labels>> {
        Ok(self.interner.labels.share(self.labels(pairs)?))
    }

    pub(crate) fn resources(&self, pairs: &Pairs<'_>) -> Result<Resources> {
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

    pub(crate) fn requirement(&self, wire: &wire::Requirement<'_>) -> Result<Requirement> {
        let unknown = || format!("operator {:?} must be In, NotIn, Exists, DoesNotExist, Gt or Lt", &*wire.operator);
        let test = Test::named(&wire.operator)
            .ok_or_else(|| self.fault(wire.operator.place().or(wire.notes.place), unknown()))?;
        let values = wire.values.iter().map(|value| value.as_deref().unwrap_or_default().into()).collect();
        Ok(Requirement { key: (*wire.key).into(), test, values })
    }

    pub(crate) fn selector(&self, wire: Option<&wire::Selector<'_>>) -> Result<Option<Selector>> {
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
    pub(crate) fn refuse_unknown_key(&self, key: Option<&Str<'_>>, known: &str) -> Result<()> {
        match key.filter(|key| !self.is_from_api() && !key.starts_with('$')) {
            Some(key) => Err(self.fault(key.place(), format!("`{}` is no field; {known}", &**key))),
            None => Ok(()),
        }
    }

    pub(crate) fn amount(&self, place: Place, written: &Loose<'_>) -> Result<Option<Amount>> {
        let amount = match written {
            Loose::Null => return Ok(None),
            Loose::Text(text) => {
                text.strip_suffix('%').and_then(|it| it.parse().ok()).filter(|&it| it <= 100).map(Amount::Percent)
            }
            _ => written.whole().and_then(|pods| pods.try_into().ok()).map(Amount::Pods),
        };
        let cause =
            || format!("found {written}, expected a number of pods without quotes, or a percentage such as \"25%\"");
        amount.map(Some).ok_or_else(|| self.fault(place, cause()))
    }

    pub(crate) fn taints(&self, wire: &[wire::Taint<'_>]) -> Result<Vec<NodeTaint>> {
        let mut taints: Vec<NodeTaint> = Vec::with_capacity(wire.len());
        let mut places = HashMap::new();
        for written in wire {
            let refused = |cause: &dyn std::fmt::Display| {
                self.fault(written.notes.place, format!("the API server would refuse this taint: {cause}"))
            };
            self.refuse_unknown_key(
                written.notes.unknown_key.as_ref(),
                "a taint has key, value, effect and timeAdded",
            )?;
            let taint = Taint::validated(&written.key, &written.value, &written.effect).map_err(|bad| refused(&bad))?;
            if let Some(twin) = places.insert((&*written.key, taint.effect), taints.len()) {
                return Err(refused(&format_args!("{taint} has the key and effect of {}", taints[twin].taint)));
            }
            taints.push(NodeTaint { taint, added: self.time(&written.added)? });
        }
        Ok(taints)
    }
}
