use buffa::encoding::{Tag, WireType, encode_varint};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};
use taintctl_core::api::Object;
use taintctl_core::api::intern::Interner;

use super::*;
use crate::decode_object;

fn number(field: u32, value: i64) -> Vec<u8> {
    let mut bytes = Vec::new();
    Tag::new(field, WireType::Varint).encode(&mut bytes);
    encode_varint(value.cast_unsigned(), &mut bytes);
    bytes
}

fn text(field: u32, value: impl AsRef<[u8]>) -> Vec<u8> {
    let mut bytes = Vec::new();
    Tag::new(field, WireType::LengthDelimited).encode(&mut bytes);
    encode_varint(value.as_ref().len() as u64, &mut bytes);
    [&bytes, value.as_ref()].concat()
}

fn message(field: u32, fields: &[Vec<u8>]) -> Vec<u8> {
    text(field, fields.concat())
}

fn object(kind: &str, fields: &[Vec<u8>]) -> Vec<u8> {
    [MAGIC.to_vec(), message(1, &[text(1, "v1"), text(2, kind)]), message(2, fields)].concat()
}

fn pod(spec: &[Vec<u8>]) -> Vec<u8> {
    object("Pod", &[message(1, &[text(1, "a"), message(8, &[number(1, i64::MAX)])]), message(2, spec)])
}

fn json_of(bytes: &[u8]) -> Value {
    serde_json::from_slice(&to_json(bytes).unwrap()).unwrap()
}

#[test]
fn a_zero_is_kept_only_where_json_would_have_it() {
    let toleration = message(22, &[text(1, "k"), text(3, ""), number(5, 0)]);
    let spec = &json_of(&pod(&[number(12, 0), number(37, 0), number(25, -7), toleration]))["spec"];
    let tolerations = json!([{"key": "k", "tolerationSeconds": 0}]);
    assert_eq!(*spec, json!({"hostUsers": false, "priority": -7, "tolerations": tolerations}));
}

#[test]
fn the_items_of_a_list_need_not_follow_each_other() {
    let toleration = |key| message(22, &[text(1, key)]);
    let spec = &json_of(&pod(&[toleration("a"), text(10, "node"), toleration("b")]))["spec"];
    assert_eq!(spec["tolerations"], json!([{"key": "a"}, {"key": "b"}]));
}

#[test]
fn a_field_of_a_later_version_is_noticed_only_if_it_is_set() {
    let has_unknown_field = |value| {
        let taint = message(5, &[text(1, "k"), text(3, "NoSchedule"), text(9, value)]);
        let json = json_of(&object("Node", &[message(1, &[text(1, "a")]), message(2, &[taint])]));
        let Ok(Object::Node(node)) = decode_object(&Interner::default(), Kind::Node, &json.to_string()) else {
            panic!("{json}")
        };
        node.marks.has_unknown_taint_fields
    };
    assert_eq!(["", "new"].map(has_unknown_field), [false, true]);
}

#[test]
fn a_volume_whose_source_is_not_read_is_no_empty_dir() {
    let has_empty_dir = |source| {
        let json = json_of(&pod(&[message(1, &[text(1, "data"), message(2, &[source])])]));
        let Ok(Object::Pod(pod)) = decode_object(&Interner::default(), Kind::Pod, &json.to_string()) else {
            panic!("{json}")
        };
        pod.spec.has_empty_dir
    };
    assert_eq!([message(2, &[]), message(6, &[text(1, "secret")])].map(has_empty_dir), [true, false]);
}

#[test]
fn managed_fields_cannot_add_to_the_object() {
    let manager = message(17, &[message(7, &[text(1, r#"{}}],"name":"other","x":[{"y":1"#)])]);
    assert!(to_json(&object("Pod", &[message(1, &[manager])])).unwrap_err().starts_with("metadata: managedFields"));
}

#[test]
fn a_list_that_is_cut_anywhere_is_no_shorter_list() {
    let item = |name| message(2, &[message(1, &[text(1, name)])]);
    let list = object("PodList", &[message(1, &[text(2, "7")]), item("a"), item("b")]);
    assert_eq!(json_of(&list)["items"].as_array().unwrap().len(), 2);
    assert!((0..list.len()).all(|length| to_json(&list[..length]).is_err()));
    assert!(to_json(&object("PodList", &[])).is_err());
}

#[test]
fn an_event_waits_for_its_last_byte() {
    let status = object("Status", &[text(4, "Expired"), number(6, 410)]);
    let frame = [text(1, "ERROR"), message(2, &[text(1, status)])].concat();
    let stream = [&(frame.len() as u32).to_be_bytes()[..], &frame, b"next"].concat();
    let whole = stream.len() - 4;
    assert!((0..whole).all(|length| event_to_json(&stream[..length]) == Ok(None)));
    let (event, length) = event_to_json(&stream).unwrap().unwrap();
    let status = json!({"apiVersion": "v1", "kind": "Status", "reason": "Expired", "code": 410});
    assert_eq!((serde_json::from_slice(&event).unwrap(), length), (json!({"type": "ERROR", "object": status}), whole));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 2000, ..ProptestConfig::default() })]

    #[test]
    fn damage_gives_an_error_or_json(changes: Vec<(prop::sample::Index, u8)>) {
        let limits = message(8, &[message(1, &[text(1, "cpu"), message(2, &[text(1, "1")])])]);
        let volume = message(1, &[text(1, "data"), message(2, &[message(10, &[text(1, "claim")])])]);
        let mut bytes = pod(&[message(2, &[text(1, "app"), limits]), volume, message(22, &[number(5, 300)])]);
        for (place, byte) in changes.into_iter().take(2) {
            *place.get_mut(&mut bytes) = byte;
        }
        if let Ok(json) = to_json(&bytes) {
            prop_assert!(serde_json::from_slice::<Value>(&json).is_ok());
        }
    }
}
