//! The fields of one protobuf message, by their numbers.

use buffa::DecodeError;
use buffa::encoding::{Tag, WireType, decode_varint, skip_field};
use buffa::types::borrow_bytes;

#[derive(Clone, Copy)]
pub(super) struct Message<'a>(pub(super) &'a [u8]);

/// A value whose meaning only the schema knows.
#[derive(Clone, Copy)]
pub(super) enum Raw<'a> {
    Number(u64),
    Bytes(&'a [u8]),
    /// A float or a group, which no field that is read has.
    Other,
}

impl<'a> Raw<'a> {
    pub(super) fn number(self) -> Result<i64, String> {
        match self {
            Self::Number(number) => Ok(number.cast_signed()),
            _ => Err("a field that should be a number is not".to_owned()),
        }
    }

    pub(super) fn bytes(self) -> Result<&'a [u8], String> {
        match self {
            Self::Bytes(bytes) => Ok(bytes),
            _ => Err("a field that should be a string or a message is not".to_owned()),
        }
    }

    pub(super) fn message(self) -> Result<Message<'a>, String> {
        self.bytes().map(Message)
    }

    pub(super) fn is_empty(self) -> bool {
        matches!(self, Self::Number(0) | Self::Bytes([]))
    }
}

impl<'a> From<Message<'a>> for Raw<'a> {
    fn from(message: Message<'a>) -> Self {
        Self::Bytes(message.0)
    }
}

impl<'a> Message<'a> {
    /// It ends at the first error.
    pub(super) fn fields(self) -> impl Iterator<Item = Result<(u32, Raw<'a>), String>> {
        let mut rest = self.0;
        std::iter::from_fn(move || {
            let field = (!rest.is_empty()).then(|| take_field(&mut rest))?;
            Some(field.inspect_err(|_| rest = &[]).map_err(|error| error.to_string()))
        })
    }

    pub(super) fn all(self, wanted: u32) -> impl Iterator<Item = Result<Raw<'a>, String>> {
        let value = move |(number, raw)| (number == wanted).then_some(raw);
        self.fields().filter_map(move |field| field.map(value).transpose())
    }

    /// Empty if the message lacks it.
    pub(super) fn bytes(self, number: u32) -> Result<&'a [u8], String> {
        self.all(number).last().unwrap_or(Ok(Raw::Bytes(&[])))?.bytes()
    }

    /// Zero if the message lacks it.
    pub(super) fn number(self, number: u32) -> Result<i64, String> {
        self.all(number).last().unwrap_or(Ok(Raw::Number(0)))?.number()
    }

    pub(super) fn message(self, number: u32) -> Result<Self, String> {
        self.bytes(number).map(Self)
    }

    /// For a field that the server always sends. Bytes that are cut between two fields are a valid message otherwise.
    pub(super) fn required(self, number: u32) -> Result<Self, String> {
        self.all(number).last().ok_or("it is cut short")??.message()
    }
}

fn take_field<'a>(rest: &mut &'a [u8]) -> Result<(u32, Raw<'a>), DecodeError> {
    let tag = Tag::decode(rest)?;
    let raw = match tag.wire_type() {
        WireType::Varint => Raw::Number(decode_varint(rest)?),
        WireType::LengthDelimited => Raw::Bytes(borrow_bytes(rest)?),
        _ => skip_field(tag, rest).map(|()| Raw::Other)?,
    };
    Ok((tag.field_number(), raw))
}
