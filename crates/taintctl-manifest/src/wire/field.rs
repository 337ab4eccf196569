//! The leaves of the wire structs. They borrow from the text, whose addresses later give line numbers.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;
use std::ops::Deref;

use serde::de::{Error, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// Where something stands in the text that it was decoded from. It takes no part in comparisons.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Place(Option<usize>);

impl Place {
    pub(crate) fn offset_in(self, text: &str) -> Option<usize> {
        self.0?.checked_sub(text.as_ptr().addr()).filter(|&offset| offset <= text.len())
    }

    pub(crate) fn or(self, other: Self) -> Self {
        Self(self.0.or(other.0))
    }
}

impl PartialEq for Place {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

/// A string, and nothing that only looks like one.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub(crate) struct Str<'a>(pub(crate) Cow<'a, str>);

impl Str<'_> {
    pub(crate) fn place(&self) -> Place {
        Place(matches!(self.0, Cow::Borrowed(text) if !text.is_empty()).then(|| self.0.as_ptr().addr()))
    }
}

impl Deref for Str<'_> {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl<'de> Deserialize<'de> for Str<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Text;

        impl<'de> Visitor<'de> for Text {
            type Value = Str<'de>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a string; put it in quotes")
            }

            fn visit_borrowed_str<E>(self, text: &'de str) -> Result<Str<'de>, E> {
                Ok(Str(text.into()))
            }

            fn visit_str<E>(self, text: &str) -> Result<Str<'de>, E> {
                Ok(Str(text.to_owned().into()))
            }
        }

        deserializer.deserialize_str(Text)
    }
}

/// A whole number.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub(crate) struct Int(pub(crate) i64);

impl Int {
    pub(crate) fn count(self) -> u32 {
        self.0.clamp(0, u32::MAX.into()) as u32
    }
}

impl<'de> Deserialize<'de> for Int {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let loose = Loose::deserialize(deserializer)?;
        loose
            .whole()
            .map(Self)
            .ok_or_else(|| D::Error::custom(format_args!("found {loose}, expected a whole number without quotes")))
    }
}

/// Any value. It can be wrong without harm until something reads it.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(untagged)]
pub(crate) enum Loose<'a> {
    #[default]
    Null,
    Text(Str<'a>),
    Bool(bool),
    Number(serde_json::Number),
    Collection,
}

impl Loose<'_> {
    /// Empty unless it is a string.
    pub(crate) fn text(&self) -> &str {
        if let Self::Text(text) = self { text } else { "" }
    }

    pub(crate) fn boolean(&self) -> Option<bool> {
        if let Self::Bool(value) = self { Some(*value) } else { None }
    }

    pub(crate) fn is_true(&self) -> bool {
        self.boolean() == Some(true)
    }

    pub(crate) fn whole(&self) -> Option<i64> {
        let Self::Number(number) = self else { return None };
        // Tools that pass JSON through floating point write 300 as 300.0.
        number
            .as_i64()
            .or_else(|| number.as_f64().filter(|it| it.fract() == 0.0 && it.abs() < 1e15).map(|it| it as i64))
    }
}

impl fmt::Display for Loose<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => f.write_str("null"),
            Self::Text(text) => write!(f, "string {:?}", &**text),
            Self::Bool(value) => write!(f, "boolean `{value}`"),
            Self::Number(value) => write!(f, "number `{value}`"),
            Self::Collection => f.write_str("a list or mapping"),
        }
    }
}

impl<'de> Deserialize<'de> for Loose<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Anything;

        impl<'de> Visitor<'de> for Anything {
            type Value = Loose<'de>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a value")
            }

            fn visit_unit<E>(self) -> Result<Loose<'de>, E> {
                Ok(Loose::Null)
            }

            fn visit_borrowed_str<E>(self, text: &'de str) -> Result<Loose<'de>, E> {
                Ok(Loose::Text(Str(text.into())))
            }

            fn visit_str<E>(self, text: &str) -> Result<Loose<'de>, E> {
                Ok(Loose::Text(Str(text.to_owned().into())))
            }

            fn visit_bool<E>(self, value: bool) -> Result<Loose<'de>, E> {
                Ok(Loose::Bool(value))
            }

            fn visit_i64<E>(self, value: i64) -> Result<Loose<'de>, E> {
                Ok(Loose::Number(value.into()))
            }

            fn visit_u64<E>(self, value: u64) -> Result<Loose<'de>, E> {
                Ok(Loose::Number(value.into()))
            }

            fn visit_f64<E>(self, value: f64) -> Result<Loose<'de>, E> {
                Ok(serde_json::Number::from_f64(value).map_or(Loose::Null, Loose::Number))
            }

            fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<Loose<'de>, A::Error> {
                IgnoredAny.visit_seq(items).map(|_| Loose::Collection)
            }

            fn visit_map<A: MapAccess<'de>>(self, members: A) -> Result<Loose<'de>, A::Error> {
                IgnoredAny.visit_map(members).map(|_| Loose::Collection)
            }
        }

        deserializer.deserialize_any(Anything)
    }
}

/// A mapping with keys of the user's choosing, such as labels or resources.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Pairs<'a, T = Loose<'a>>(pub(crate) Vec<(Str<'a>, T)>);

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Pairs<'de, T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Mapping<T>(PhantomData<T>);

        impl<'de, T: Deserialize<'de>> Visitor<'de> for Mapping<T> {
            type Value = Pairs<'de, T>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a mapping")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<Pairs<'de, T>, A::Error> {
                std::iter::from_fn(|| members.next_entry().transpose()).collect::<Result<_, _>>().map(Pairs)
            }
        }

        deserializer.deserialize_map(Mapping(PhantomData))
    }
}

impl<T: Serialize> Serialize for Pairs<'_, T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(key, value)| (key, value)))
    }
}

/// A mapping of which only the presence matters. It is saved empty.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub(crate) struct Present {}

impl<'de> Deserialize<'de> for Present {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        IgnoredAny::deserialize(deserializer).map(|_| Self {})
    }
}

/// All that is read of a `fieldsV1`.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct OwnedFields<'a>(&'a str);

impl OwnedFields<'_> {
    pub(crate) fn has_tolerations(&self) -> bool {
        self.0.contains("\"f:tolerations\"")
    }

    /// This parses them all, so it is for rare objects.
    pub(crate) fn has(&self, path: &[&str]) -> bool {
        let fields: serde_json::Value = serde_json::from_str(self.0).unwrap_or_default();
        path.iter().try_fold(&fields, |fields, name| fields.get(format!("f:{name}"))).is_some()
    }
}

impl<'de> Deserialize<'de> for OwnedFields<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        <&serde_json::value::RawValue>::deserialize(deserializer).map(|fields| Self(fields.get()))
    }
}

/// A snapshot keeps only the managers of a pod's tolerations.
impl Serialize for OwnedFields<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serde_json::json!({"f:spec": {"f:tolerations": {}}}).serialize(serializer)
    }
}
