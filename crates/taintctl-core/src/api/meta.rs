use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Field, Kind};
use crate::Text;
use crate::api::intern::Shared;
use crate::api::toleration::Tolerations;

/// Where an object was read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Origin {
    /// Which file, counted from 1. The live cluster and assumed nodes have 0.
    pub file: u32,
    pub line: u32,
}

/// What every object has.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Meta {
    /// Empty for a kind that has none.
    pub namespace: Shared<Text>,
    pub name: Box<str>,
    pub origin: Origin,
    pub remarks: Option<Box<Remarks>>,
}

impl Meta {
    pub fn named(namespace: &str, name: &str) -> Self {
        Self { namespace: namespace.into(), name: name.into(), ..Self::default() }
    }

    pub fn key(&self) -> (&str, &str) {
        (&self.namespace, &self.name)
    }

    pub fn as_ref(&self, kind: Kind) -> ObjectRef<'_> {
        ObjectRef { namespace: &self.namespace, name: &self.name, kind: kind.name() }
    }

    pub fn remarks(&self) -> &Remarks {
        static NONE: Remarks = Remarks::NONE;
        self.remarks.as_deref().unwrap_or(&NONE)
    }

    pub fn remarks_mut(&mut self) -> &mut Remarks {
        self.remarks.get_or_insert_with(|| Box::new(Remarks::NONE))
    }
}

impl fmt::Display for Meta {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.key() {
            ("", name) => f.write_str(name),
            (namespace, name) => write!(f, "{namespace}/{name}"),
        }
    }
}

/// What only `check` reads. Most pods have none of it.
#[derive(Clone, Debug, PartialEq)]
pub struct Remarks {
    /// The rules named by the `taintctl.dev/ignore` annotation.
    pub ignored_rules: Vec<Text>,
    pub alpha: Option<AlphaAnnotation>,
    /// Where each toleration is written, or each taint of a node.
    pub entries: Vec<Origin>,
    pub node_name_line: Option<u32>,
    /// In the order in which they are applied.
    pub patched: Vec<Patched>,
}

impl Remarks {
    pub const NONE: Self =
        Self { ignored_rules: Vec::new(), alpha: None, entries: Vec::new(), node_name_line: None, patched: Vec::new() };
}

/// A field that is set somewhere other than in its object's manifest.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Patched {
    pub field: Field,
    pub origin: Origin,
    /// Whether the object was read with the change, as from `kustomize build`.
    pub is_applied: bool,
}

/// Taints or tolerations in the annotations that fields replaced in Kubernetes 1.6.
#[derive(Clone, Debug, PartialEq)]
pub struct AlphaAnnotation {
    pub line: Option<u32>,
    /// The tolerations in it, or why it cannot be parsed. A node's annotation holds none.
    pub tolerations: Result<Tolerations, String>,
    /// A workload can have it in either place, or in both.
    pub on_object: bool,
    pub on_template: bool,
}

impl AlphaAnnotation {
    /// Whichever of the object and its template have it.
    pub fn owners<T>(&self, object: T, template: T) -> impl Iterator<Item = T> + use<T> {
        self.on_object.then_some(object).into_iter().chain(self.on_template.then_some(template))
    }
}

/// An object's controller.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Owner {
    /// `None` for another project's controller.
    pub kind: Option<Kind>,
    pub kind_name: Text,
    pub name: Text,
}

/// Names an object, of any kind and whether or not the input has it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ObjectRef<'a> {
    pub namespace: &'a str,
    pub name: &'a str,
    pub kind: &'a str,
}

impl fmt::Display for ObjectRef<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.namespace {
            "" => write!(f, "{} {}", self.kind, self.name),
            namespace => write!(f, "{} {namespace}/{}", self.kind, self.name),
        }
    }
}

/// Tells a pod from a later one of the same name. A UUID, which is what API servers hand out, takes no allocation.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Uid {
    Uuid([u8; 16]),
    Other(Box<str>),
    /// For a pod that only a simulation has: its place among the cluster's pods.
    Simulated(u32),
}

impl Uid {
    const DASHES: [usize; 4] = [8, 13, 18, 23];

    pub fn new(text: &str) -> Self {
        let digit = |number: u128, (place, c): (usize, char)| match c {
            '-' if Self::DASHES.contains(&place) => Some(number),
            '0'..='9' | 'a'..='f' if !Self::DASHES.contains(&place) => Some(number << 4 | u128::from(c.to_digit(16)?)),
            _ => None,
        };
        match text.char_indices().try_fold(0, digit) {
            Some(number) if text.len() == 36 => Self::Uuid(number.to_be_bytes()),
            _ => Self::Other(text.into()),
        }
    }
}

impl fmt::Display for Uid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Uuid(bytes) => {
                let mut text = format!("{:032x}", u128::from_be_bytes(*bytes));
                Self::DASHES.iter().for_each(|&place| text.insert(place, '-'));
                f.write_str(&text)
            }
            Self::Other(text) => f.write_str(text),
            Self::Simulated(place) => write!(f, "simulated-{place}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn a_uid_prints_as_it_was_read(text in "[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{11}[0-9a-fA-]|.{0,40}") {
            prop_assert_eq!(Uid::new(&text).to_string(), text);
        }
    }
}
