//! Tolerations: what they match, for how long, and which of them the API server accepts.

use std::cmp::Ordering;
use std::fmt;
use std::ops::Deref;

use crate::Text;
use crate::api::names::{BadName, check_key, check_value};
use crate::api::prose::yaml_string;
use crate::api::taint::{Effect, Taint};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub enum Operator {
    /// Matches as `Equal` does, but Kubernetes tells the two apart when it merges lists.
    #[default]
    Omitted,
    Equal,
    Exists,
    Gt,
    Lt,
    Unknown(Text),
}

impl Operator {
    pub fn named(name: &str) -> Self {
        match name {
            "" => Self::Omitted,
            "Equal" => Self::Equal,
            "Exists" => Self::Exists,
            "Gt" => Self::Gt,
            "Lt" => Self::Lt,
            _ => Self::Unknown(name.into()),
        }
    }

    pub fn name(&self) -> &str {
        match self {
            Self::Omitted => "",
            Self::Equal => "Equal",
            Self::Exists => "Exists",
            Self::Gt => "Gt",
            Self::Lt => "Lt",
            Self::Unknown(name) => name,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub enum Effects {
    #[default]
    All,
    Only(Effect),
    Unknown(Text),
}

impl Effects {
    pub fn named(name: &str) -> Self {
        match Effect::named(name) {
            Some(effect) => Self::Only(effect),
            None if name.is_empty() => Self::All,
            None => Self::Unknown(name.into()),
        }
    }

    pub fn name(&self) -> &str {
        match self {
            Self::All => "",
            Self::Only(effect) => effect.name(),
            Self::Unknown(name) => name,
        }
    }

    pub fn include(&self, effect: Effect) -> bool {
        *self == Self::All || *self == Self::Only(effect)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Toleration {
    /// Empty matches every key.
    pub key: Text,
    pub operator: Operator,
    pub value: Text,
    pub effects: Effects,
    pub seconds: Option<i64>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadToleration {
    #[error(transparent)]
    Name(#[from] BadName),
    #[error("a toleration without a key needs operator Exists")]
    KeylessNeedsExists,
    #[error("operator Exists takes no value, and this one has value {0:?}")]
    ExistsWithValue(Text),
    #[error("operator {0:?} must be Equal or Exists")]
    Operator(Text),
    #[error("effect {0:?} must be NoSchedule, PreferNoSchedule, NoExecute or left out")]
    Effect(Text),
    #[error("tolerationSeconds needs effect NoExecute")]
    SecondsNeedNoExecute,
    #[error("operators Gt and Lt need a whole number with no leading zero, and this one has value {0:?}")]
    NotANumber(Text),
}

impl Toleration {
    pub fn exists(key: &str, effect: Effect) -> Self {
        Self { key: key.into(), operator: Operator::Exists, effects: Effects::Only(effect), ..Self::default() }
    }

    /// The smallest toleration that matches `taint`.
    pub fn exactly(taint: &Taint) -> Self {
        let any_value = Self::exists(&taint.key, taint.effect);
        if taint.value.is_empty() {
            any_value
        } else {
            Self { operator: Operator::Equal, value: taint.value.clone(), ..any_value }
        }
    }

    /// The fields that hold text and are set, by their names in Kubernetes.
    pub fn texts(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let all = [
            ("key", self.key.as_str()),
            ("operator", self.operator.name()),
            ("value", &self.value),
            ("effect", self.effects.name()),
        ];
        all.into_iter().filter(|(_, text)| !text.is_empty())
    }

    pub fn tolerates(&self, taint: &Taint) -> bool {
        self.aims_at(taint) && self.accepts_value(&taint.value)
    }

    /// Whether key and effect match, whatever the value.
    pub(crate) fn aims_at(&self, taint: &Taint) -> bool {
        self.effects.include(taint.effect) && (self.key.is_empty() || self.key == taint.key)
    }

    pub(crate) fn accepts_value(&self, value: &str) -> bool {
        let order = || Some(canonical_number(value)?.cmp(&canonical_number(&self.value)?));
        match self.operator {
            Operator::Exists => true,
            Operator::Omitted | Operator::Equal => self.value == value,
            Operator::Gt => order() == Some(Ordering::Greater),
            Operator::Lt => order() == Some(Ordering::Less),
            Operator::Unknown(_) => false,
        }
    }

    /// Why the API server would refuse it. `Gt` and `Lt` pass, as they do behind their feature gate.
    pub fn fault(&self) -> Option<BadToleration> {
        self.validate().err()
    }

    fn validate(&self) -> Result<(), BadToleration> {
        match &self.operator {
            Operator::Unknown(name) => return Err(BadToleration::Operator(name.clone())),
            Operator::Exists if !self.value.is_empty() => {
                return Err(BadToleration::ExistsWithValue(self.value.clone()));
            }
            Operator::Exists => {}
            _ if self.key.is_empty() => return Err(BadToleration::KeylessNeedsExists),
            Operator::Omitted | Operator::Equal => check_value(&self.value)?,
            Operator::Gt | Operator::Lt => {
                canonical_number(&self.value).ok_or_else(|| BadToleration::NotANumber(self.value.clone()))?;
            }
        }
        if !self.key.is_empty() {
            check_key(&self.key)?;
        }
        match &self.effects {
            Effects::Unknown(name) => Err(BadToleration::Effect(name.clone())),
            Effects::Only(Effect::NoExecute) => Ok(()),
            _ if self.seconds.is_some() => Err(BadToleration::SecondsNeedNoExecute),
            _ => Ok(()),
        }
    }

    /// Whether admission, merging two lists, drops `other` in favour of this one.
    fn supersedes(&self, other: &Self) -> bool {
        let is_wildcard = self.key.is_empty() && self.operator == Operator::Exists;
        let lasts = self.effects != Effects::Only(Effect::NoExecute)
            || self.seconds.is_none_or(|ours| other.seconds.is_some_and(|theirs| theirs <= ours));
        let takes_value = match self.operator {
            Operator::Exists => true,
            Operator::Omitted | Operator::Equal => other.operator == Operator::Equal && self.value == other.value,
            _ => false,
        };
        self == other
            || ((self.key == other.key || is_wildcard)
                && (self.effects == other.effects || self.effects == Effects::All)
                && lasts
                && takes_value)
    }
}

fn canonical_number(text: &str) -> Option<i64> {
    text.parse().ok().filter(|number: &i64| number.to_string() == text)
}

impl fmt::Display for Toleration {
    /// One line of YAML that can be pasted into a manifest.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields: Vec<_> = self.texts().map(|(field, text)| format!("{field}: {}", yaml_string(text))).collect();
        fields.extend(self.seconds.map(|seconds| format!("tolerationSeconds: {seconds}")));
        write!(f, "{{{}}}", fields.join(", "))
    }
}

/// How long a pod may stay under one NoExecute taint.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stay<'a> {
    Untolerated,
    For { seconds: u64, toleration: &'a Toleration },
    ForEver,
}

/// A pod's tolerations. Their order matters, since the first match decides how long it stays.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Tolerations(Box<[Toleration]>);

impl Tolerations {
    pub fn tolerate(&self, taint: &Taint) -> bool {
        self.iter().any(|toleration| toleration.tolerates(taint))
    }

    /// Those of `taints` that keep the pod off their node.
    pub(crate) fn repelled_by<'a>(
        &self,
        taints: impl IntoIterator<Item = &'a Taint>,
    ) -> impl Iterator<Item = &'a Taint> {
        taints.into_iter().filter(|taint| taint.effect.repels() && !self.tolerate(taint))
    }

    pub fn stay(&self, taint: &Taint) -> Stay<'_> {
        // An operator from a later Kubernetes might match, and a guess must not evict.
        let is_unknown = |toleration: &Toleration| matches!(toleration.operator, Operator::Unknown(_));
        match self.iter().find(|it| it.tolerates(taint) || (is_unknown(it) && it.aims_at(taint))) {
            None => Stay::Untolerated,
            Some(toleration @ &Toleration { seconds: Some(seconds), .. }) if !is_unknown(toleration) => {
                Stay::For { seconds: seconds.try_into().unwrap_or(0), toleration }
            }
            Some(_) => Stay::ForEver,
        }
    }

    /// Whether the taint evicts the pod, at once or in time.
    pub fn end_stay_under(&self, taint: &Taint) -> bool {
        taint.effect == Effect::NoExecute && self.stay(taint) != Stay::ForEver
    }

    /// The first of `taints` that evicts the pod, at once or in time.
    pub(crate) fn evicted_by<'a>(&self, taints: impl IntoIterator<Item = &'a Taint>) -> Option<&'a Taint> {
        taints.into_iter().find(|taint| self.end_stay_under(taint))
    }

    /// Adds each of `more` as controllers do: in place of one that differs only in its seconds, else at the end.
    pub(crate) fn with_each(&self, more: impl IntoIterator<Item = Toleration>) -> Self {
        let mut all = self.to_vec();
        for new in more {
            let is_same = |old: &Toleration| Toleration { seconds: new.seconds, ..old.clone() } == new;
            if all.iter().any(is_same) {
                all.iter_mut().filter(|old| is_same(old)).for_each(|old| old.seconds = new.seconds);
            } else {
                all.push(new);
            }
        }
        all.into_iter().collect()
    }

    /// Joins two lists as admission does, dropping each entry that another one covers.
    pub(crate) fn merged_with(&self, more: &Self) -> Self {
        let all: Vec<_> = self.iter().chain(more.iter()).collect();
        let mut kept: Vec<Toleration> = Vec::new();
        for (place, &toleration) in all.iter().enumerate() {
            let covered = kept.iter().any(|earlier| earlier.supersedes(toleration))
                || all[place + 1..].iter().any(|&later| later != toleration && later.supersedes(toleration));
            if !covered {
                kept.push(toleration.clone());
            }
        }
        kept.into_iter().collect()
    }
}

impl Deref for Tolerations {
    type Target = [Toleration];

    fn deref(&self) -> &[Toleration] {
        &self.0
    }
}

impl FromIterator<Toleration> for Tolerations {
    fn from_iter<I: IntoIterator<Item = Toleration>>(tolerations: I) -> Self {
        Self(tolerations.into_iter().collect())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::{any_taint, any_tolerations, seeded, taint, toleration, tolerations};

    #[test]
    fn matching() {
        for (written, carried, expected) in [
            ("a=1:NoSchedule", "a=1:NoSchedule", true),
            ("a=1:NoSchedule", "a=2:NoSchedule", false),
            ("a=1:NoSchedule", "a=1:NoExecute", false),
            ("A=1:NoSchedule", "a=1:NoSchedule", false),
            ("a=1", "a=1:NoExecute", true),
            ("a=", "a=1:NoExecute", false),
            ("a", "a=1:NoExecute", true),
            (":NoSchedule", "a=1:NoSchedule", true),
            (":NoSchedule", "a=1:NoExecute", false),
            ("a>900", "a=950:NoSchedule", true),
            ("a>950", "a=950:NoSchedule", false),
            ("a<1000", "a=950:NoSchedule", true),
            ("a>900", "a=0950:NoSchedule", false),
        ] {
            assert_eq!(toleration(written).tolerates(&taint(carried)), expected, "{written} on {carried}");
        }
    }

    #[test]
    fn the_first_match_decides_the_stay() {
        let seconds = |list| match tolerations(list).stay(&taint("a:NoExecute")) {
            Stay::Untolerated => "untolerated".to_owned(),
            Stay::For { seconds, .. } => seconds.to_string(),
            Stay::ForEver => "forever".to_owned(),
        };
        assert_eq!(seconds(":NoExecute:6 a"), "6");
        assert_eq!(seconds("a :NoExecute:6"), "forever");
        assert_eq!(seconds("a:NoExecute:-5"), "0");
        assert_eq!(seconds("b"), "untolerated");
    }

    #[test]
    fn an_unknown_operator_evicts_nothing() {
        let unknown = Toleration { operator: Operator::named("SemverGt"), ..toleration("a:NoExecute:5") };
        assert_eq!(Tolerations::from_iter([unknown]).stay(&taint("a:NoExecute")), Stay::ForEver);
    }

    #[test]
    fn validation() {
        assert_eq!(toleration("a:NoExecute:-1").fault(), None);
        assert_eq!(toleration("a:NoSchedule:1").fault(), Some(BadToleration::SecondsNeedNoExecute));
        assert_eq!(toleration("a::1").fault(), Some(BadToleration::SecondsNeedNoExecute));
        assert_eq!(toleration("=x").fault(), Some(BadToleration::KeylessNeedsExists));
        assert_eq!(toleration("a>01").fault(), Some(BadToleration::NotANumber("01".into())));
        assert_eq!(toleration("a:noschedule").fault(), Some(BadToleration::Effect("noschedule".into())));
    }

    #[test]
    fn merging_keeps_the_longer_toleration() {
        let merged = tolerations("a:NoExecute:5 b=1 b=1").merged_with(&tolerations("a:NoExecute:9"));
        assert_eq!(merged, tolerations("b=1 a:NoExecute:9"));
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn merging_tolerates_what_either_list_did(a in any_tolerations(), b in any_tolerations(), taint in any_taint()) {
            prop_assert_eq!(a.merged_with(&b).tolerate(&taint), a.tolerate(&taint) || b.tolerate(&taint));
        }

        #[test]
        fn the_suggested_toleration_is_valid_and_matches(taint in any_taint()) {
            let suggested = Toleration::exactly(&taint);
            prop_assert!(suggested.tolerates(&taint) && suggested.fault().is_none());
        }
    }
}
