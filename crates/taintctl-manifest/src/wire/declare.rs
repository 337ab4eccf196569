//! Declares a wire struct that decodes as Kubernetes' own types do, which `#[derive(Deserialize)]` does not: null is
//! the same as absent, of two equal keys the later wins, and an error names the path of its field.
//!
//! The structs of the kinds that are also read as protobuf give each field its number there, after its key:
//!
//! | Written | Means |
//! |---|---|
//! | `[7]` | Field 7. |
//! | `[2/7]` | Field 7 of the message in field 2, which JSON has inline. |
//! | `[7 as Time]` | Its [`Encoding`](super::schema::Encoding), where the Rust type does not tell. |
//! | `[Pod 7, Node 4]` | The struct stands for several messages, told apart by their [`Form`](super::schema::Form). |
//! | `[7 in Probe]` | The messages below this field have that form. |
//! | `[]` | None of those kinds has it. |

use std::fmt::Display;

use serde::de::Error;

use super::field::{Place, Str};

macro_rules! wire {
    ($($(#[$doc:meta])* $name:ident $(($free:ident))? {$(
        $key:literal
        $([$($($form:ident)? $first:literal $(/ $second:literal)? $(as $encoding:ident)? $(in $inner:ident)?),*])?
        => $field:ident: $type:ty,
    )*})*) => {$(
        $(#[$doc])*
        #[derive(Clone, Debug, Default, PartialEq)]
        pub(crate) struct $name<'a> {
            $(pub(crate) $field: $type,)*
            pub(crate) notes: crate::wire::declare::Notes<'a>,
        }

        impl<'a> serde::Deserialize<'a> for $name<'a> {
            fn deserialize<D: serde::Deserializer<'a>>(deserializer: D) -> std::result::Result<Self, D::Error> {
                struct Members;

                impl<'a> serde::de::Visitor<'a> for Members {
                    type Value = $name<'a>;

                    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                        f.write_str("a mapping")
                    }

                    fn visit_unit<E>(self) -> std::result::Result<$name<'a>, E> {
                        Ok($name::default())
                    }

                    fn visit_map<A: serde::de::MapAccess<'a>>(
                        self,
                        mut members: A,
                    ) -> std::result::Result<$name<'a>, A::Error> {
                        let mut decoded = $name::default();
                        while let Some(key) = members.next_key::<crate::wire::Str<'a>>()? {
                            decoded.notes.place = decoded.notes.place.or(key.place());
                            match &*key {
                                $($key => match members.next_value::<Option<$type>>() {
                                    Ok(value) => decoded.$field = value.unwrap_or_default(),
                                    Err(error) => return Err(crate::wire::declare::within($key, error)),
                                },)*
                                _ => {
                                    if concat!($(stringify!($free))?).is_empty() {
                                        crate::wire::declare::refuse_stray(&key)?;
                                    }
                                    members.next_value::<serde::de::IgnoredAny>()?;
                                    decoded.notes.unknown_key = Some(key);
                                }
                            }
                        }
                        Ok(decoded)
                    }
                }

                deserializer.deserialize_any(Members)
            }
        }

        impl<'a> crate::wire::Encoded for $name<'a> {
            // The compiler evaluates this only for a struct that is read as protobuf.
            const ENCODING: crate::wire::Encoding = if !concat!($(stringify!($free))?).is_empty() {
                crate::wire::Encoding::Texts
            } else {
                $(assert!(!concat!($("[" $(, $first)*)?).is_empty(), concat!($key, " lacks its protobuf number"));)*
                crate::wire::Encoding::Message(&[$($($(
                    crate::wire::Field::new::<$type>($key, $first)
                        $(.then($second))?
                        $(.only_in(crate::wire::Form::$form))?
                        $(.encoded_as(crate::wire::Encoding::$encoding))?
                        $(.leading_to(crate::wire::Form::$inner))?,
                )*)?)*])
            };
        }

        impl<'a> serde::Serialize for $name<'a> {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
                use serde::ser::SerializeMap;
                let mut members = serializer.serialize_map(None)?;
                $(if self.$field != <$type>::default() {
                    members.serialize_entry($key, &self.$field)?;
                })*
                members.end()
            }
        }
    )*};
}

pub(crate) use wire;

/// What decoding saw besides the fields. It takes no part in comparisons.
#[derive(Clone, Debug, Default)]
pub(crate) struct Notes<'a> {
    pub(crate) place: Place,
    pub(crate) unknown_key: Option<Str<'a>>,
}

impl PartialEq for Notes<'_> {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

/// Puts `field` in front of an error's path. serde_json keeps the position, which it finds at the message's end.
#[cold]
pub(crate) fn within<E: Error>(field: &str, error: impl Display) -> E {
    let message = error.to_string();
    E::custom(format_args!(".{field}{}{message}", if message.starts_with('.') { "" } else { ": " }))
}

/// Kubernetes refuses, or silently drops, a scheduling field that is misplaced or misspelt.
pub(crate) fn refuse_stray<E: Error>(key: &str) -> Result<(), E> {
    const WATCHED: [(&str, usize, &str); 7] = [
        ("tolerations", 2, "the pod's spec, beside `containers`"),
        ("nodeSelector", 1, "the pod's spec, beside `containers`"),
        ("affinity", 1, "the pod's spec, beside `containers`"),
        ("nodeAffinity", 0, "the pod's `affinity`"),
        ("podAffinity", 0, "the pod's `affinity`"),
        ("podAntiAffinity", 0, "the pod's `affinity`"),
        ("taints", 1, "a Node's spec"),
    ];
    for (field, slips, home) in WATCHED {
        // This runs for every unread key of every pod, so the edit distance must be the rare case.
        let (ours, theirs) = (key.as_bytes(), field.as_bytes());
        let could_be = ours.len().abs_diff(theirs.len()) <= slips
            && (ours[..2].eq_ignore_ascii_case(&theirs[..2]) || ours.ends_with(&theirs[theirs.len() - 5..]));
        if could_be && strsim::osa_distance(&key.to_ascii_lowercase(), &field.to_ascii_lowercase()) <= slips {
            let cause =
                if key == field { "is misplaced; it goes in" } else { &format!("is no field; `{field}` goes in") };
            return Err(E::custom(format_args!("`{key}` {cause} {home}")));
        }
    }
    Ok(())
}
