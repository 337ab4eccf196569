//! Where protobuf has the fields of a wire struct, and how it encodes them.

use super::field::{Int, Loose, OwnedFields, Pairs, Present, Str};

#[derive(Clone, Copy)]
pub(crate) enum Encoding {
    Text,
    Int,
    /// A number that JSON leaves out when it is zero. Protobuf sends it all the same.
    NonZero,
    Bool,
    /// A boolean that JSON leaves out when it is false.
    Flag,
    Time,
    IntOrString,
    /// A message whose one field holds JSON.
    Json,
    /// A map from text to text.
    Texts,
    /// A map from text to a quantity.
    Quantities,
    Message(&'static [Field]),
}

/// What a message belongs to. It begins as the object's kind, and holds for all below until a field changes it.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Form {
    Pod,
    Node,
    Deployment,
    ReplicaSet,
    Status,
    Container,
    Probe,
    Hook,
}

#[derive(Clone, Copy)]
pub(crate) struct Field {
    pub(crate) key: &'static str,
    /// The number of the message around it, if JSON has that one's fields inline.
    pub(crate) inlined: Option<u32>,
    pub(crate) number: u32,
    pub(crate) encoding: Encoding,
    pub(crate) is_repeated: bool,
    /// `None` if every form has it.
    pub(crate) form: Option<Form>,
    pub(crate) inner_form: Option<Form>,
}

impl Field {
    pub(crate) const fn new<T: Encoded>(key: &'static str, number: u32) -> Self {
        let (encoding, is_repeated) = (T::ENCODING, T::IS_REPEATED);
        Self { key, inlined: None, number, encoding, is_repeated, form: None, inner_form: None }
    }

    pub(crate) const fn then(self, number: u32) -> Self {
        Self { inlined: Some(self.number), number, ..self }
    }

    pub(crate) const fn only_in(self, form: Form) -> Self {
        Self { form: Some(form), ..self }
    }

    pub(crate) const fn encoded_as(self, encoding: Encoding) -> Self {
        Self { encoding, ..self }
    }

    pub(crate) const fn leading_to(self, form: Form) -> Self {
        Self { inner_form: Some(form), ..self }
    }
}

/// The usual encoding of a field that has this type.
pub(crate) trait Encoded {
    const ENCODING: Encoding;
    const IS_REPEATED: bool = false;
}

macro_rules! encoded {
    ($($type:ty => $encoding:expr,)*) => {$(
        impl Encoded for $type {
            const ENCODING: Encoding = $encoding;
        }
    )*};
}

encoded! {
    Str<'_> => Encoding::Text,
    Loose<'_> => Encoding::Text,
    Int => Encoding::Int,
    bool => Encoding::Flag,
    Pairs<'_> => Encoding::Texts,
    Present => Encoding::Message(&[]),
    OwnedFields<'_> => Encoding::Json,
}

impl<T: Encoded> Encoded for Vec<T> {
    const ENCODING: Encoding = T::ENCODING;
    const IS_REPEATED: bool = true;
}

impl<T: Encoded> Encoded for Option<T> {
    const ENCODING: Encoding = T::ENCODING;
    const IS_REPEATED: bool = T::IS_REPEATED;
}

impl<T: Encoded> Encoded for Box<T> {
    const ENCODING: Encoding = T::ENCODING;
}
