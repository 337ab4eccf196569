//! Turns the API server's protobuf into JSON that has only the fields which are read. So there is one decoder, and an
//! object that cannot be read is salvaged in one way.

mod message;
#[cfg(test)]
mod tests;
mod transcode;

use taintctl_core::api::Kind;

use self::message::Message;
use self::transcode::Json;
use crate::kinds::protobuf_form;
use crate::wire::{Encoded, Int, Str, wire};
use crate::wire::{Encoding, Form};

pub const MEDIA_TYPE: &str = "application/vnd.kubernetes.protobuf";
/// What every object and list begins with. A `runtime.Unknown` follows.
const MAGIC: &[u8] = b"k8s\0";

wire! {
    ListMeta {
        "resourceVersion" [2] => version: Str<'a>,
        "continue" [3] => next_page: Str<'a>,
    }

    Status {
        "metadata" [1] => metadata: ListMeta<'a>,
        "message" [3] => message: Str<'a>,
        "reason" [4] => reason: Str<'a>,
        "details" [5] => details: Details<'a>,
        "code" [6] => code: Option<Int>,
    }

    Details {
        "kind" [3] => kind: Str<'a>,
        "causes" [4] => causes: Vec<Cause<'a>>,
    }

    Cause {
        "reason" [1] => reason: Str<'a>,
        "message" [2] => message: Str<'a>,
    }
}

pub fn is_read(kind: Kind) -> bool {
    protobuf_form(kind).is_some()
}

/// An object, a list or a `Status`.
pub fn to_json(bytes: &[u8]) -> Result<Vec<u8>, String> {
    let mut json = Json::with_capacity(bytes.len());
    write_object(&mut json, bytes)?;
    Ok(json.into_bytes())
}

/// The first event of a watch as JSON, and how many bytes it took. `None` until all of them are there.
pub fn event_to_json(stream: &[u8]) -> Result<Option<(Vec<u8>, usize)>, String> {
    let Some((length, rest)) = stream.split_first_chunk() else { return Ok(None) };
    let Some(frame) = rest.get(..u32::from_be_bytes(*length) as usize) else { return Ok(None) };
    let event = Message(frame);
    let mut json = Json::with_capacity(frame.len());
    json.mapping(|json| {
        json.key("type").text(event.bytes(1)?);
        write_object(json.key("object"), event.message(2)?.bytes(1)?)
    })?;
    Ok(Some((json.into_bytes(), length.len() + frame.len())))
}

fn write_object(json: &mut Json, bytes: &[u8]) -> Result<(), String> {
    let envelope = Message(bytes.strip_prefix(MAGIC).ok_or("it is not Kubernetes' protobuf")?);
    let (type_name, body) = (envelope.required(1)?, envelope.required(2)?);
    let [api_version, name] = [type_name.bytes(1)?, type_name.bytes(2)?].map(String::from_utf8_lossy);
    let item_name = name.strip_suffix("List");
    let (encoding, form) = match Kind::of(&api_version, item_name.unwrap_or(&name)).and_then(protobuf_form) {
        Some(known) => known,
        None if name == "Status" => (Status::ENCODING, Form::Status),
        None => return Err(format!("it is protobuf of the kind {name:?}, which was not asked for")),
    };
    json.mapping(|json| {
        json.key("apiVersion").text(api_version.as_bytes());
        json.key("kind").text(name.as_bytes());
        match (item_name, encoding) {
            (None, Encoding::Message(fields)) => json.members(body, fields, form),
            _ => {
                json.key("metadata").value(body.required(1)?.into(), ListMeta::ENCODING, form)?;
                json.key("items").list(body.all(2), encoding, form)
            }
        }
    })
}
