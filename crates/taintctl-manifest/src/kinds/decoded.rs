//! An object of any kind, between its JSON and the model.

use taintctl_core::api::Object;

use crate::convert::{Converter, Result};
use crate::json::{self, TypeName};
use crate::wire::{Str, WireObject};

pub(crate) trait Decoded {
    /// Its `apiVersion` and `kind`.
    fn type_name(&self) -> (&str, &str);

    /// Gives an item the kind and version that only its list named.
    fn fill_type_name(&mut self, listed: &TypeName);

    fn name(&self) -> &str;

    fn convert(&self, converter: &Converter<'_>) -> Result<Object>;

    /// What a snapshot holds of it.
    fn into_json(self: Box<Self>) -> String;
}

/// An object, and the length of its text.
pub(super) type Taken<'a> = serde_json::Result<(Box<dyn Decoded + 'a>, usize)>;

/// Decodes the object at the start of `text` into the wire struct that `convert` takes.
pub(super) fn take<'a, W: WireObject<'a> + 'a, M: Into<Object> + 'a>(
    text: &'a str,
    convert: impl Fn(&Converter<'_>, &W) -> Result<M> + 'a,
) -> Taken<'a> {
    let (wire, length) = json::take(text)?;
    Ok((Box::new(Convertible { wire, convert }), length))
}

struct Convertible<W, F> {
    wire: W,
    convert: F,
}

impl<'a, W, M, F> Decoded for Convertible<W, F>
where
    W: WireObject<'a>,
    M: Into<Object>,
    F: Fn(&Converter<'_>, &W) -> Result<M>,
{
    fn type_name(&self) -> (&str, &str) {
        self.wire.type_name()
    }

    fn fill_type_name(&mut self, listed: &TypeName) {
        let (api_version, kind) = self.wire.type_name_mut();
        for (own, listed) in [(api_version, &listed.api_version), (kind, &listed.kind)] {
            if own.is_empty() {
                *own = Str(listed.clone().into());
            }
        }
    }

    fn name(&self) -> &str {
        self.wire.name()
    }

    fn convert(&self, converter: &Converter<'_>) -> Result<Object> {
        (self.convert)(converter, &self.wire).map(Into::into)
    }

    fn into_json(mut self: Box<Self>) -> String {
        self.wire.prune();
        serde_json::to_string(&self.wire).expect("wire structs have only string keys")
    }
}
