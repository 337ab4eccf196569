//! Feeds bytes to every parser written here, and to `fix`. `scripts/fuzz` runs it under libFuzzer; run plainly, it
//! replays the files that it is given.
#![cfg_attr(fuzzing, no_main)]

use serde_json::value::RawValue;
use taintctl_cluster::gates::ObjectGateSpec;
use taintctl_core::answers::check::{Scope, check, fix};
use taintctl_core::api::Kind;
use taintctl_core::api::hours::ClockRange;
use taintctl_core::api::intern::Interner;
use taintctl_core::api::labels::Selector;
use taintctl_core::api::quantity::Quantity;
use taintctl_core::api::roll_marks::RollMark;
use taintctl_core::api::roll_record::{OwedHook, Pause, Summary};
use taintctl_core::api::surge_marks::RaisedBounds;
use taintctl_core::api::taint_edit::parse_taint;
use taintctl_core::api::typical_pools::TYPICAL_POOLS;
use taintctl_core::ops::roll::Proof;
use taintctl_core::state::Cluster;
use taintctl_manifest::edit::Text;
use taintctl_manifest::{Reader, decode_item, protobuf};

const SCOPE: Scope<'static> = Scope { now: taintctl_core::api::time::Time::from_seconds(0), namespace: None };

fn read(bytes: &[u8]) -> Option<Cluster> {
    let mut reader = Reader::new("default");
    reader.read_stream("file", bytes);
    let mut objects = reader.take().ok()?;
    objects.assume(&[&TYPICAL_POOLS[0]]);
    Some(Cluster::new(objects))
}

fn exercise(bytes: &[u8]) {
    for line in String::from_utf8_lossy(bytes).lines().take(4) {
        values(line);
        roll_flags(line);
        marks(line);
    }
    from_api_server(bytes);
    file(bytes);
}

fn values(text: &str) {
    text.parse::<Quantity>().ok();
    if let Ok(taint) = parse_taint(text) {
        assert_eq!(parse_taint(&taint.to_string()).ok(), Some(taint));
    }
    if let Ok(selector) = text.parse::<Selector>() {
        assert_eq!(selector.to_string().parse(), Ok(selector));
    }
}

fn roll_flags(text: &str) {
    Proof::parse(text);
    text.parse::<ObjectGateSpec>().map(|gate| gate.to_string()).ok();
    if let Ok(range) = text.parse::<ClockRange>() {
        assert_eq!(range.to_string().parse(), Ok(range));
    }
}

fn marks(text: &str) {
    if let Some(written) = RollMark::parse(text).map(|mark| mark.to_string()) {
        assert_eq!(RollMark::parse(&written).map(|mark| mark.to_string()), Some(written));
    }
    if let Some(bounds) = RaisedBounds::parse(text) {
        assert_eq!(RaisedBounds::parse(&bounds.to_string()), Some(bounds));
    }
    serde_json::from_str::<Vec<Pause>>(text).ok();
    serde_json::from_str::<Vec<OwedHook>>(text).ok();
    serde_json::from_str::<Summary>(text).ok();
}

/// The bytes as they are, and as the body of an object of each kind that is read as protobuf.
fn from_api_server(bytes: &[u8]) {
    protobuf::event_to_json(bytes).ok();
    protobuf::to_json(bytes).ok();
    // A length of two bytes, which need not be the shortest.
    let field = |tag: u8, value: &[u8]| [&[tag, value.len() as u8 | 0x80, (value.len() >> 7) as u8], value].concat();
    for kind in Kind::all().filter(|&kind| protobuf::is_read(kind)) {
        let type_name = [field(0x0a, kind.api_version().as_bytes()), field(0x12, kind.name().as_bytes())].concat();
        if let Ok(json) = protobuf::to_json(&[b"k8s\0".to_vec(), field(0x0a, &type_name), field(0x12, bytes)].concat())
        {
            let json: &RawValue = serde_json::from_slice(&json).expect("protobuf becomes JSON");
            decode_item(&Interner::default(), kind, json.get()).ok();
        }
    }
}

fn file(bytes: &[u8]) {
    let (Some(cluster), Ok(text)) = (read(bytes), Text::decode(bytes)) else { return };
    check(&cluster, SCOPE);
    let repairs = fix(&cluster, SCOPE, |_| true, &[]).repairs;
    let (repaired, failures) = text.repaired(&Vec::from_iter(&repairs));
    let again = read(&repaired.encode()).expect("a repaired file can be read");
    assert_eq!(
        fix(&again, SCOPE, |_| true, &[]).repairs.len(),
        failures.iter().flatten().count(),
        "a second run has more to do"
    );
}

#[cfg(fuzzing)]
libfuzzer_sys::fuzz_target!(|bytes: &[u8]| exercise(bytes));

#[cfg(not(fuzzing))]
fn main() -> std::io::Result<()> {
    std::env::args_os().skip(1).try_for_each(|path| std::fs::read(path).map(|bytes| exercise(&bytes)))
}
