//! Labels, and the selectors that choose objects by them.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::Text;
use crate::api::names::{check_key, check_value};

/// Key and value pairs, sorted by key.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Labels(Box<[(Text, Text)]>);

impl Labels {
    pub fn get(&self, key: &str) -> Option<&str> {
        let place = self.0.binary_search_by(|(known, _)| known.as_str().cmp(key)).ok()?;
        Some(&self.0[place].1)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(key, value)| (key.as_str(), value.as_str()))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// These labels with `more` laid over them.
    pub fn with<'a>(&'a self, more: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        self.iter().chain(more).collect()
    }

    /// One requirement for each pair, as `matchLabels` and `nodeSelector` mean them.
    pub fn requirements(&self) -> impl Iterator<Item = Requirement> {
        self.iter().map(|(key, value)| Requirement::equals(key, value))
    }
}

impl<'a> FromIterator<(&'a str, &'a str)> for Labels {
    /// Of two pairs with one key, the later wins.
    fn from_iter<I: IntoIterator<Item = (&'a str, &'a str)>>(pairs: I) -> Self {
        let mut pairs: Vec<_> = pairs.into_iter().collect();
        pairs.reverse();
        pairs.sort_by_key(|&(key, _)| key);
        pairs.dedup_by_key(|&mut (key, _)| key);
        Self(pairs.into_iter().map(|(key, value)| (key.into(), value.into())).collect())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Test {
    In,
    NotIn,
    Exists,
    DoesNotExist,
    Gt,
    Lt,
}

impl Test {
    pub fn named(operator: &str) -> Option<Self> {
        let all = [Self::In, Self::NotIn, Self::Exists, Self::DoesNotExist, Self::Gt, Self::Lt];
        all.into_iter().find(|test| test.name() == operator)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::In => "In",
            Self::NotIn => "NotIn",
            Self::Exists => "Exists",
            Self::DoesNotExist => "DoesNotExist",
            Self::Gt => "Gt",
            Self::Lt => "Lt",
        }
    }
}

/// One test of one label.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Requirement {
    pub key: Text,
    pub test: Test,
    pub values: Box<[Text]>,
}

impl Requirement {
    pub(crate) fn equals(key: &str, value: &str) -> Self {
        Self { key: key.into(), test: Test::In, values: [value.into()].into() }
    }

    pub fn matches(&self, labels: &Labels) -> bool {
        self.accepts(labels.get(&self.key))
    }

    /// Whether the label's value, or its absence, passes.
    pub(crate) fn accepts(&self, value: Option<&str>) -> bool {
        let listed = || value.is_some_and(|value| self.values.iter().any(|known| known == value));
        let numbers = || value?.parse::<i64>().ok().zip(self.bound());
        match self.test {
            Test::In => listed(),
            Test::NotIn => !listed(),
            Test::Exists => value.is_some(),
            Test::DoesNotExist => value.is_none(),
            Test::Gt => numbers().is_some_and(|(value, bound)| value > bound),
            Test::Lt => numbers().is_some_and(|(value, bound)| value < bound),
        }
    }

    /// The number that `Gt` and `Lt` compare with.
    pub(crate) fn bound(&self) -> Option<i64> {
        let [only] = &*self.values else { return None };
        only.parse().ok()
    }

    /// Whether Kubernetes can turn this into a selector. One that it cannot matches nothing.
    pub fn is_well_formed(&self) -> bool {
        let count_fits = match self.test {
            Test::In | Test::NotIn => !self.values.is_empty(),
            Test::Exists | Test::DoesNotExist => self.values.is_empty(),
            Test::Gt | Test::Lt => self.bound().is_some(),
        };
        count_fits && check_key(&self.key).is_ok() && self.values.iter().all(|value| check_value(value).is_ok())
    }
}

/// Whether some value of a label, or its absence, passes all these tests of it.
pub(crate) fn can_all_hold(tests: &[&Requirement]) -> bool {
    let passes = |value: Option<&str>| tests.iter().all(|test| test.accepts(value));
    // If any value passes, so does one that a test names, one next to a bound, or one that no test names.
    let bounds = tests.iter().filter(|test| matches!(test.test, Test::Gt | Test::Lt)).filter_map(|it| it.bound());
    let mut numbers = bounds.flat_map(|bound| [bound.saturating_sub(1), bound.saturating_add(1)]);
    tests.iter().flat_map(|test| &test.values).any(|value| passes(Some(value)))
        || numbers.any(|number| passes(Some(&number.to_string())))
        || passes(Some("any other value"))
        || passes(None)
}

impl fmt::Display for Requirement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (key, values) = (&self.key, self.values.join(","));
        match (self.test, self.values.len()) {
            (Test::In, 1) => write!(f, "{key}={values}"),
            (Test::NotIn, 1) => write!(f, "{key}!={values}"),
            (Test::In, _) => write!(f, "{key} in ({values})"),
            (Test::NotIn, _) => write!(f, "{key} notin ({values})"),
            (Test::Exists, _) => write!(f, "{key}"),
            (Test::DoesNotExist, _) => write!(f, "!{key}"),
            (Test::Gt, _) => write!(f, "{key}>{values}"),
            (Test::Lt, _) => write!(f, "{key}<{values}"),
        }
    }
}

/// Requirements that must all hold. With none, it selects everything.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Selector(pub Box<[Requirement]>);

impl Selector {
    pub fn matches(&self, labels: &Labels) -> bool {
        self.0.iter().all(|requirement| requirement.matches(labels))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Narrows the selector by a pod's own values for `keys`, as `matchLabelKeys` and `mismatchLabelKeys` do.
    pub(crate) fn with_own_values(&self, test: Test, keys: &[Text], own: &Labels) -> Self {
        let own_value = |key: &Text| Some(Requirement { test, ..Requirement::equals(key, own.get(key)?) });
        self.0.iter().cloned().chain(keys.iter().filter_map(own_value)).collect()
    }
}

impl FromIterator<Requirement> for Selector {
    fn from_iter<I: IntoIterator<Item = Requirement>>(requirements: I) -> Self {
        Self(requirements.into_iter().collect())
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.iter().map(Requirement::to_string).collect::<Vec<_>>().join(","))
    }
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not a label requirement, such as key=value, key!=value, key in (a,b), key or !key")]
pub struct BadSelector(String);

impl FromStr for Selector {
    type Err = BadSelector;

    /// Parses the argument of kubectl's `-l`.
    fn from_str(text: &str) -> Result<Self, BadSelector> {
        if text.trim().is_empty() {
            return Ok(Self::default());
        }
        let mut in_brackets = false;
        let ends_requirement = |c| {
            in_brackets = c == '(' || (in_brackets && c != ')');
            c == ',' && !in_brackets
        };
        let parse = |part: &str| {
            parse_requirement(part.trim()).filter(Requirement::is_well_formed).ok_or_else(|| BadSelector(part.into()))
        };
        text.split(ends_requirement).map(parse).collect()
    }
}

fn parse_requirement(text: &str) -> Option<Requirement> {
    const ONE_VALUE: [(&str, Test); 5] =
        [("!=", Test::NotIn), ("==", Test::In), ("=", Test::In), (">", Test::Gt), ("<", Test::Lt)];
    const MANY_VALUES: [(&str, Test); 2] = [("notin", Test::NotIn), ("in", Test::In)];

    if let Some(key) = text.strip_prefix('!') {
        return Some(Requirement { key: key.trim().into(), test: Test::DoesNotExist, values: [].into() });
    }
    let (key, rest) = text.split_at(text.find(|c: char| c.is_whitespace() || "!=<>".contains(c)).unwrap_or(text.len()));
    let after = |&(word, test): &(&str, Test)| Some((test, rest.trim_start().strip_prefix(word)?.trim_start()));
    let (test, values) = if rest.is_empty() {
        (Test::Exists, [].into())
    } else if let Some((test, value)) = ONE_VALUE.iter().find_map(after) {
        (test, [value.into()].into())
    } else {
        let (test, list) = MANY_VALUES.iter().find_map(after)?;
        (test, list.strip_prefix('(')?.strip_suffix(')')?.split(',').map(|value| value.trim().into()).collect())
    };
    Some(Requirement { key: key.into(), test, values })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::{labels, seeded};

    #[test]
    fn selectors_choose_as_kubectl_does() {
        let node = labels("pool=spot,gen=007,role=");
        for (selector, expected) in [
            ("", true),
            ("pool=spot", true),
            (" pool == spot , role= ", true),
            ("pool!=spot", false),
            ("absent!=x", true),
            ("pool in (gpu, spot),!absent", true),
            ("pool notin(gpu,spot)", false),
            ("absent notin (x)", true),
            ("role", true),
            ("gen>6,gen<8", true),
            ("gen>7", false),
            ("pool>1", false),
        ] {
            assert_eq!(selector.parse::<Selector>().unwrap().matches(&node), expected, "{selector}");
        }
    }

    #[test]
    fn bad_selectors_are_refused() {
        for selector in ["a,", "a=b=c", "a in b", "a in (b", "a>b", "!a=b", "=b", "a b"] {
            assert!(selector.parse::<Selector>().is_err(), "{selector}");
        }
    }

    #[test]
    fn the_later_of_two_equal_keys_wins() {
        assert_eq!(labels("a=1,b=2,a=3"), labels("b=2,a=3"));
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn what_parses_prints_and_parses_again(text in "([ab1é]|[=!<>(), ]| in | notin ){0,8}") {
            if let Ok(selector) = text.parse::<Selector>() {
                prop_assert_eq!(selector.to_string().parse(), Ok(selector));
            }
        }
    }
}
