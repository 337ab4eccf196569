//! Short spellings of model values, for tests.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use crate::api::labels::Labels;
use crate::api::quantity::Resources;
use crate::api::taint::{NodeTaint, Taint};
use crate::api::taint_edit::parse_taint;
use crate::api::toleration::{Effects, Operator, Toleration, Tolerations};

pub(crate) fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(1), cases: 512, failure_persistence: None, ..Config::default() }
}

fn pairs(text: &str) -> impl Iterator<Item = (&str, &str)> {
    text.split(',').filter_map(|pair| pair.split_once('='))
}

pub(crate) fn labels(text: &str) -> Labels {
    pairs(text).collect()
}

pub(crate) fn resources(text: &str) -> Resources {
    pairs(text).map(|(name, amount)| (name, amount.parse().unwrap())).collect()
}

pub(crate) fn taint(text: &str) -> Taint {
    parse_taint(text).unwrap()
}

pub(crate) fn node_taints(text: &str) -> Vec<NodeTaint> {
    text.split_whitespace().map(|one| taint(one).into()).collect()
}

/// `KEY[=<>VALUE][:EFFECT[:SECONDS]]`, where a key alone means `Exists`.
pub(crate) fn toleration(text: &str) -> Toleration {
    let mut parts = text.split(':');
    let pair = parts.next().unwrap();
    let (key, value) = pair.split_once(['=', '<', '>']).unwrap_or((pair, ""));
    let operator = match pair[key.len()..].chars().next() {
        None => Operator::Exists,
        Some('>') => Operator::Gt,
        Some('<') => Operator::Lt,
        Some(_) => Operator::Equal,
    };
    let effects = Effects::named(parts.next().unwrap_or(""));
    Toleration {
        key: key.into(),
        operator,
        value: value.into(),
        effects,
        seconds: parts.next().map(|it| it.parse().unwrap()),
    }
}

pub(crate) fn tolerations(text: &str) -> Tolerations {
    text.split_whitespace().map(toleration).collect()
}

pub(crate) fn any_taint() -> impl Strategy<Value = Taint> {
    "[abc](=[12])?:(NoSchedule|PreferNoSchedule|NoExecute)".prop_map(|text| taint(&text))
}

pub(crate) fn any_tolerations() -> impl Strategy<Value = Tolerations> {
    let one = "([abc]([=<>][12])?)?:(|NoSchedule|NoExecute|NoExecute:[0-9])".prop_map(|text| toleration(&text));
    prop::collection::vec(one, 0..4).prop_map(Tolerations::from_iter)
}
