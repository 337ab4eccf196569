//! From the JSON of one object to the model.

use serde_json::Value;
use serde_json::value::RawValue;
use taintctl_core::api::evidence::Clue;
use taintctl_core::api::{Kind, Object};

use crate::convert::{Context, Converter};
use crate::evidence::clue;
use crate::fault::Fault;
use crate::foreign::Holder;
use crate::json::{Stop, TypeName, head};
use crate::kinds::{self, Decoded};
use crate::salvage::{Salvaged, salvage};
use crate::variables::{has_variable, is_read_with_variable};

pub(crate) enum Found {
    Object(Box<Object>, Option<String>),
    /// An object of a kind that is not read.
    Foreign(Option<Box<Holder>>),
    Clue(Box<Clue>),
    /// An object with a variable in a field that is read.
    WithVariable {
        line: u32,
        kind: Kind,
        name: String,
    },
    /// The end of a list, with its metadata.
    List(Option<Box<RawValue>>, Option<Kind>),
    Kindless {
        line: u32,
        text: String,
    },
    Skipped {
        line: u32,
        why: Skip,
    },
    Faulty(Fault),
    /// In place of `Faulty`, for an object from the API server.
    Salvaged(Box<Salvaged>),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Skip {
    NoKind,
    /// It has a kind and nothing else of an object, as a chart's values may.
    NoObject,
    NoName,
    Table,
    Status,
    /// Its kind or API version is nearly that of this kind.
    Misnamed(Kind),
}

pub(crate) enum Next {
    /// With the length of its text.
    Object(Found, usize),
    List,
}

/// Decodes the items of one list, or the objects outside any.
pub(crate) struct Decoder<'a> {
    context: &'a Context<'a>,
    /// What items without a kind are, if the list has said so yet.
    item: Option<TypeName>,
}

impl<'a> Decoder<'a> {
    pub(crate) fn new(context: &'a Context<'a>, list: Option<&TypeName>) -> Self {
        let item = list.filter(|list| !list.api_version.is_empty()).and_then(|list| {
            let kind = list.kind.strip_suffix("List").filter(|kind| !kind.is_empty())?;
            Some(TypeName { api_version: list.api_version.clone(), kind: kind.to_owned() })
        });
        Self { context, item }
    }

    pub(crate) fn listed_kind(&self) -> Option<Kind> {
        self.item.as_ref().and_then(|item| Kind::of(&item.api_version, &item.kind))
    }

    fn complete<'s>(&'s self, api_version: &'s str, kind: &'s str) -> (&'s str, &'s str) {
        let or_listed = |own: &'s str, listed: &'s str| if own.is_empty() { listed } else { own };
        self.item
            .as_ref()
            .map_or((api_version, kind), |it| (or_listed(api_version, &it.api_version), or_listed(kind, &it.kind)))
    }

    /// Decodes the object at the start of `text`. Most are of the same kind as the last, which saves a pass.
    pub(crate) fn next(&self, text: &str, line: u32, likely: &mut Option<Kind>) -> Result<Next, Stop> {
        if let Some(kind) = *likely
            // A ConfigMap's name decides whether it is decoded at all.
            && kind != Kind::AutoscalerStatus
            && let Ok((wire, length)) = kinds::decode(kind, text)
            && let (api_version, name) = wire.type_name()
            && let (api_version, name) = self.complete(api_version, name)
            && Kind::of(api_version, name) == Some(kind)
        {
            return Ok(Next::Object(self.found(kind, wire, &text[..length], line), length));
        }
        let head = head(text)?;
        if head.opens_items {
            return Ok(Next::List);
        }
        let (api_version, name) = self.complete(&head.name.api_version, &head.name.kind);
        let text = &text[..head.length];
        let is_read = |&kind: &Kind| kind != Kind::AutoscalerStatus || kinds::is_autoscaler_status(head.metadata);
        *likely = Kind::of(api_version, name).filter(|_| !api_version.is_empty()).filter(is_read);
        let found = match *likely {
            Some(kind) => match kinds::decode(kind, text) {
                Ok((wire, _)) => self.found(kind, wire, text, line),
                Err(error) => self.faulty(kind, kind.name(), text, line, Fault::from_json(&error, line)),
            },
            None if head.has_null_items => Found::List(
                head.metadata.map(ToOwned::to_owned),
                Decoder::new(self.context, Some(&head.name)).listed_kind(),
            ),
            None if name.is_empty() => Found::Kindless { line, text: text.to_owned() },
            None if api_version.is_empty() && head.metadata.is_none() => Found::Skipped { line, why: Skip::NoObject },
            None if self.context.keeps_evidence
                && let Some(found) = clue(api_version, name, text) =>
            {
                Found::Clue(Box::new(found))
            }
            None => match why_skipped(api_version, name) {
                Some(why) => Found::Skipped { line, why },
                None => Found::Foreign(Holder::of(api_version, name, text, line).map(Box::new)),
            },
        };
        Ok(Next::Object(found, head.length))
    }

    fn found(&self, kind: Kind, mut wire: Box<dyn Decoded + '_>, text: &str, line: u32) -> Found {
        // A DeviceTaintRule that is skipped would look harmless.
        if wire.name().is_empty() && kind != Kind::DeviceTaintRule {
            return Found::Skipped { line, why: Skip::NoName };
        }
        if let Some(listed) = &self.item {
            wire.fill_type_name(listed);
        }
        let object = match wire.convert(&Converter::new(self.context, kind, text, line)) {
            Ok(object) => Box::new(object),
            Err(fault) => return self.faulty(kind, format!("{kind} {}", wire.name()).trim_end(), text, line, fault),
        };
        if !(self.context.skips_variables && has_variable(text)) {
            return Found::Object(object, self.context.keeps_json.then(|| wire.into_json()));
        }
        let json = wire.into_json();
        if is_read_with_variable(kind, &json) {
            return with_variable(kind, text, line);
        }
        Found::Object(object, self.context.keeps_json.then_some(json))
    }

    fn faulty(&self, kind: Kind, subject: &str, text: &str, line: u32, fault: Fault) -> Found {
        if self.context.is_api() {
            return Found::Salvaged(Box::new(salvage(self.context, kind, text, &fault.cause)));
        }
        // A cause quotes the value that is wrong.
        if self.context.skips_variables && has_variable(&fault.cause) {
            return with_variable(kind, text, line);
        }
        Found::Faulty(Fault { cause: format!("{subject}: {}", fault.cause), ..fault })
    }
}

fn with_variable(kind: Kind, text: &str, line: u32) -> Found {
    let object: Value = serde_json::from_str(text).unwrap_or_default();
    Found::WithVariable { line, kind, name: object["metadata"]["name"].as_str().unwrap_or_default().to_owned() }
}

fn why_skipped(api_version: &str, name: &str) -> Option<Skip> {
    // Other projects' groups are domains, and Kubernetes' oldest are single words.
    let is_built_in = !api_version.split('/').next().is_some_and(|group| group.contains('.'));
    match name {
        "Table" if api_version.starts_with("meta.k8s.io/") => Some(Skip::Table),
        "Status" if is_built_in => Some(Skip::Status),
        _ => Kind::all()
            .find(|kind| is_built_in && kind.is_listed() && kind.name().eq_ignore_ascii_case(name))
            .map(Skip::Misnamed),
    }
}
