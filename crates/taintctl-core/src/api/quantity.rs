//! Resource quantities, in exact integer arithmetic.

use std::fmt;
use std::ops::{Add, Sub};
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::Text;

pub const CPU: &str = "cpu";
pub(crate) const MEMORY: &str = "memory";
pub const PODS: &str = "pods";

const LARGEST: i128 = i64::MAX as i128 * 1000;

/// Thousandths of a unit, rounded away from zero, as the API server stores every resource list.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Quantity(i128);

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not a quantity, such as 250m, 1.5 or 512Mi")]
pub struct BadQuantity(String);

impl Quantity {
    pub const ZERO: Self = Self(0);
    pub(crate) const ONE: Self = Self(1000);

    /// Rounded down.
    pub(crate) fn times(self, factor: Self) -> Self {
        Self(self.0.saturating_mul(factor.0) / 1000)
    }

    pub(crate) fn units(units: i64) -> Self {
        Self(i128::from(units) * 1000)
    }

    pub(crate) fn percent(self, percent: i128) -> Self {
        Self(self.0 * percent / 100)
    }

    /// The number that the scheduler compares: millicores for CPU, else whole units rounded up.
    pub(crate) fn scheduled(self, resource: &str) -> i64 {
        let units = if resource == CPU { self.0 } else { (self.0 + 999).div_euclid(1000) };
        units.clamp(0, i64::MAX.into()) as i64
    }

    /// The amount as people write it for `resource`.
    pub fn show(self, resource: &str) -> String {
        if self.0 % 1000 != 0 {
            return format!("{}m", self.0);
        }
        let units = self.0 / 1000;
        let binary = [(40, "Ti"), (30, "Gi"), (20, "Mi"), (10, "Ki")];
        match binary.iter().find(|(shift, _)| resource != CPU && units != 0 && units % (1 << shift) == 0) {
            Some((shift, suffix)) => format!("{}{suffix}", units >> shift),
            None => units.to_string(),
        }
    }
}

impl Add for Quantity {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0 + other.0)
    }
}

impl Sub for Quantity {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(self.0 - other.0)
    }
}

impl FromStr for Quantity {
    type Err = BadQuantity;

    fn from_str(text: &str) -> Result<Self, BadQuantity> {
        parse_millis(text.trim()).map(Self).ok_or_else(|| BadQuantity(text.to_owned()))
    }
}

fn parse_millis(text: &str) -> Option<i128> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (number, suffix) =
        unsigned.split_at(unsigned.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(unsigned.len()));
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    if text.is_empty() || fraction.contains('.') {
        return None;
    }
    let (power_of_ten, power_of_two) = scale(suffix)?;
    let mut digits: Vec<u8> = whole.bytes().chain(fraction.bytes()).rev().map(|digit| digit - b'0').collect();
    multiply(&mut digits, 1 << power_of_two);
    let magnitude = shifted_up(&digits, i64::from(power_of_ten) + 3 - fraction.len() as i64);
    Some(if text.starts_with('-') { -magnitude } else { magnitude })
}

fn scale(suffix: &str) -> Option<(i32, usize)> {
    const DECIMAL: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
    const BINARY: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
    if let Some(step) = DECIMAL.iter().position(|&known| known == suffix) {
        Some((step as i32 * 3 - 9, 0))
    } else if let Some(step) = BINARY.iter().position(|&known| known == suffix) {
        Some((0, step * 10 + 10))
    } else {
        Some((exponent(suffix.strip_prefix(['e', 'E'])?)?, 0))
    }
}

/// The API server takes exponents of up to 64 bits.
fn exponent(text: &str) -> Option<i32> {
    Some(text.parse::<i64>().ok()?.clamp(i32::MIN.into(), i32::MAX.into()) as i32)
}

/// Long multiplication of decimal digits, least significant first, so that no length of input loses precision.
fn multiply(digits: &mut Vec<u8>, factor: u64) {
    let mut carry = 0;
    for digit in digits.iter_mut() {
        carry += u64::from(*digit) * factor;
        *digit = (carry % 10) as u8;
        carry /= 10;
    }
    while carry > 0 {
        digits.push((carry % 10) as u8);
        carry /= 10;
    }
}

/// `digits` times ten to the `power`, rounded up and capped.
fn shifted_up(digits: &[u8], power: i64) -> i128 {
    let (dropped, kept) = digits.split_at(digits.len().min(usize::try_from(-power).unwrap_or(0)));
    let zeros = std::iter::repeat_n(&0, power.clamp(0, 30) as usize);
    let value = kept.iter().rev().chain(zeros).fold(0, |value, &digit| (value * 10 + i128::from(digit)).min(LARGEST));
    (value + i128::from(dropped.iter().any(|&digit| digit != 0))).min(LARGEST)
}

/// An amount for each named resource.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Resources(Vec<(Text, Quantity)>);

impl Resources {
    pub fn get(&self, name: &str) -> Option<Quantity> {
        self.iter().find(|(known, _)| *known == name).map(|(_, amount)| amount)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Text, Quantity)> {
        self.0.iter().map(|(name, amount)| (name, *amount))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn set(&mut self, name: &str, amount: Quantity) {
        self.put(name, amount, |_, new| new);
    }

    pub fn add(&mut self, other: &Self) {
        self.combine(other, Quantity::add);
    }

    /// The first resource of which this has more than `most`, which has none of a resource that it does not name.
    pub(crate) fn first_above(&self, most: &Self) -> Option<(&Text, Quantity)> {
        self.iter().find(|&(name, amount)| amount > most.get(name).unwrap_or_default())
    }

    pub fn raise_to(&mut self, other: &Self) {
        self.combine(other, Quantity::max);
    }

    /// Takes from `defaults` the resources that have no amount yet.
    pub(crate) fn fill_from(&mut self, defaults: &Self) {
        self.combine(defaults, |ours, _| ours);
    }

    fn combine(&mut self, other: &Self, choose: fn(Quantity, Quantity) -> Quantity) {
        other.iter().for_each(|(name, amount)| self.put(name, amount, choose));
    }

    fn put(&mut self, name: &str, amount: Quantity, choose: fn(Quantity, Quantity) -> Quantity) {
        match self.0.binary_search_by(|(known, _)| known.as_str().cmp(name)) {
            Ok(place) => self.0[place].1 = choose(self.0[place].1, amount),
            Err(place) => {
                self.0.reserve_exact(1);
                self.0.insert(place, (name.into(), amount));
            }
        }
    }
}

impl<'a> FromIterator<(&'a str, Quantity)> for Resources {
    fn from_iter<I: IntoIterator<Item = (&'a str, Quantity)>>(amounts: I) -> Self {
        let amounts = amounts.into_iter();
        let mut resources = Self(Vec::with_capacity(amounts.size_hint().0));
        amounts.for_each(|(name, amount)| resources.set(name, amount));
        resources
    }
}

impl fmt::Display for Resources {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&crate::api::prose::list(self.iter().map(|(name, amount)| format!("{} {name}", amount.show(name)))))
    }
}

/// Whether a device plugin or an administrator advertises this resource, and not the kubelet.
pub(crate) fn is_extended(resource: &str) -> bool {
    resource.contains('/') && !resource.contains("kubernetes.io/")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    fn millis(text: &str) -> Option<i128> {
        text.parse().ok().map(|Quantity(millis)| millis)
    }

    #[test]
    fn every_spelling() {
        for (text, expected) in [
            ("1", 1000),
            ("+.5", 500),
            ("5.", 5000),
            ("250m", 250),
            ("0.1m", 1),
            ("1n", 1),
            ("-1500u", -2),
            ("1E3", 1_000_000),
            ("1e-2", 10),
            ("1E", 10_i128.pow(21)),
            ("1.5Gi", 1_610_612_736_000),
            ("0.1Ki", 102_400),
            (" 2k ", 2_000_000),
            ("100Ei", LARGEST),
            ("1e2000000000", LARGEST),
            ("1e4294967296", LARGEST),
            ("1e-9223372036854775808", 1),
            ("1.00000000000000000000000000000000000000000001", 1001),
        ] {
            assert_eq!(millis(text), Some(expected), "{text}");
        }
        for text in ["", "1K", "1KB", "1mi", "1 Gi", "1.2.3", "1e", "1e1.5", "--1", "lots"] {
            assert_eq!(millis(text), None, "{text}");
        }
    }

    #[test]
    fn only_cpu_is_scheduled_in_thousandths() {
        assert_eq!((Quantity(1500).scheduled(CPU), Quantity(1500).scheduled(MEMORY)), (1500, 2));
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn what_is_shown_reads_back(amount in 0..1_i128 << 30, shift in 0..40_u32, whole: bool) {
            let quantity = Quantity((amount << (shift / 2)) * if whole { 1000 } else { 1 });
            prop_assert_eq!(quantity.show(MEMORY).parse(), Ok(quantity));
        }

        #[test]
        fn any_text_is_refused_or_in_range(text in "[-+]?[0-9.]{0,45}([eE][-+]?[0-9]{1,12}|[a-zA-Zé]{0,2})") {
            prop_assert!(millis(&text).is_none_or(|millis| millis.abs() <= LARGEST));
        }
    }
}
