//! Writes protobuf values as the API server would have written them in JSON.

use jiff::Timestamp;
use serde::Serialize;
use serde_json::value::RawValue;

use super::message::{Message, Raw};
use crate::wire::{Encoding, Field, Form};

/// The server stores years that no calendar library takes, and those become the nearest that do.
const YEAR_ZERO: i64 = -62_167_219_200;

type Result<T = ()> = std::result::Result<T, String>;

pub(super) struct Json(Vec<u8>);

/// What one message has.
#[derive(Default)]
struct Found<'a> {
    /// Each with the place of its field in the schema.
    values: Vec<(usize, Raw<'a>)>,
    /// The number of a field that is set and not declared.
    undeclared: Option<u32>,
}

impl<'a> Found<'a> {
    fn add(&mut self, message: Message<'a>, inlined: Option<u32>, fields: &[Field], form: Form) -> Result {
        let is_in_form = |field: &Field| field.form.is_none_or(|only| only == form);
        for field in message.fields() {
            let (number, raw) = field?;
            match fields.iter().position(|it| it.number == number && it.inlined == inlined && is_in_form(it)) {
                Some(place) => self.values.push((place, raw)),
                // Go sends every field that is no pointer, set or not.
                None if raw.is_empty() => {}
                None if inlined.is_none() && fields.iter().any(|it| it.inlined == Some(number) && is_in_form(it)) => {
                    self.add(raw.message()?, Some(number), fields, form)?
                }
                None => self.undeclared = Some(number),
            }
        }
        Ok(())
    }
}

impl Json {
    pub(super) fn with_capacity(bytes: usize) -> Self {
        Self(Vec::with_capacity(bytes))
    }

    pub(super) fn into_bytes(self) -> Vec<u8> {
        self.0
    }

    pub(super) fn mapping(&mut self, members: impl FnOnce(&mut Self) -> Result) -> Result {
        self.0.push(b'{');
        members(self)?;
        self.0.push(b'}');
        Ok(())
    }

    pub(super) fn key(&mut self, key: &str) -> &mut Self {
        self.separate();
        self.put(key);
        self.0.push(b':');
        self
    }

    pub(super) fn text(&mut self, text: &[u8]) {
        self.put(String::from_utf8_lossy(text));
    }

    fn put(&mut self, value: impl Serialize) {
        serde_json::to_writer(&mut self.0, &value).expect("a vector takes any scalar");
    }

    fn separate(&mut self) {
        if !matches!(self.0.last(), Some(b'{' | b'[')) {
            self.0.push(b',');
        }
    }

    pub(super) fn members(&mut self, message: Message<'_>, fields: &[Field], form: Form) -> Result {
        let mut found = Found::default();
        found.add(message, None, fields, form)?;
        found.values.sort_by_key(|&(place, _)| place);
        for values in found.values.chunk_by(|one, other| one.0 == other.0) {
            let (place, last) = values[values.len() - 1];
            let Field { key, encoding, is_repeated, inner_form, .. } = fields[place];
            let (mut values, form) = (values.iter().map(|&(_, raw)| Ok(raw)), inner_form.unwrap_or(form));
            match encoding {
                _ if is_repeated => self.key(key).list(values, encoding, form),
                Encoding::Texts | Encoding::Quantities => {
                    self.key(key).mapping(|json| values.try_for_each(|entry| json.value(entry?, encoding, form)))
                }
                Encoding::Text | Encoding::NonZero | Encoding::Flag | Encoding::Time if last.is_empty() => Ok(()),
                _ => self.key(key).value(last, encoding, form),
            }
            .map_err(|cause| format!("{key}: {cause}"))?;
        }
        // A write of taints must keep a field of a later version, and a volume of another source is no `emptyDir`.
        if let Some(number) = found.undeclared {
            self.key(&format!("field {number}")).put(());
        }
        Ok(())
    }

    pub(super) fn list<'a>(
        &mut self,
        items: impl Iterator<Item = Result<Raw<'a>>>,
        encoding: Encoding,
        form: Form,
    ) -> Result {
        self.0.push(b'[');
        for item in items {
            self.separate();
            self.value(item?, encoding, form)?;
        }
        self.0.push(b']');
        Ok(())
    }

    /// Of a map, it is one entry.
    pub(super) fn value(&mut self, raw: Raw<'_>, encoding: Encoding, form: Form) -> Result {
        match encoding {
            Encoding::Text => self.text(raw.bytes()?),
            Encoding::Int | Encoding::NonZero => self.put(raw.number()?),
            Encoding::Bool | Encoding::Flag => self.put(raw.number()? != 0),
            Encoding::Time => {
                let seconds = raw.message()?.number(1)?.clamp(YEAR_ZERO, Timestamp::MAX.as_second());
                self.put(format_args!("{}", Timestamp::from_second(seconds).expect("a time within the limits")));
            }
            Encoding::IntOrString => match raw.message()? {
                number if number.number(1)? == 0 => self.put(number.number(2)?),
                text => self.text(text.bytes(3)?),
            },
            Encoding::Json => match raw.message()?.bytes(1)? {
                [] => self.put(()),
                json => self.put(serde_json::from_slice::<&RawValue>(json).map_err(|error| error.to_string())?),
            },
            Encoding::Texts | Encoding::Quantities => {
                let entry = raw.message()?;
                let is_text = matches!(encoding, Encoding::Texts);
                let value = if is_text { entry.bytes(2)? } else { entry.message(2)?.bytes(1)? };
                self.key(&String::from_utf8_lossy(entry.bytes(1)?)).text(value);
            }
            Encoding::Message(fields) => self.mapping(|json| json.members(raw.message()?, fields, form))?,
        }
        Ok(())
    }
}
