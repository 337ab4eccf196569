//! CEL selectors on devices, with Kubernetes' quantities and versions.

use std::cmp::Ordering;
use std::collections::HashMap;
use std::sync::Arc;

use cel::common::ast::operators::INDEX;
use cel::common::ast::{Expr, LiteralValue};
use cel::extractors::This;
use cel::objects::Opaque;
use cel::{Context, ExecutionError, IdedExpr, Value};

use super::cel::{Expression, new_context, parts_of, path_of};
use super::device::{Attribute, Device};
use super::quantity::Quantity;

type Outcome<T> = Result<T, ExecutionError>;

#[derive(Debug, PartialEq, Eq)]
enum Comparable {
    Quantity(Quantity),
    Version(semver::Version),
}

impl Opaque for Comparable {
    fn runtime_type_name(&self) -> &str {
        match self {
            Self::Quantity(_) => "kubernetes.Quantity",
            Self::Version(_) => "kubernetes.Semver",
        }
    }
}

fn quantity(text: &str) -> Option<Value> {
    Some(Value::Opaque(Arc::new(Comparable::Quantity(text.parse().ok()?))))
}

/// A version's build takes no part in comparisons.
fn version(text: &str) -> Option<Value> {
    let version = semver::Version { build: semver::BuildMetadata::EMPTY, ..text.parse().ok()? };
    Some(Value::Opaque(Arc::new(Comparable::Version(version))))
}

fn wrong_argument() -> ExecutionError {
    ExecutionError::function_error("selector", "wrong argument")
}

fn compare(left: &Arc<dyn Opaque>, right: &Arc<dyn Opaque>) -> Outcome<Ordering> {
    match (left.downcast_ref(), right.downcast_ref()) {
        (Some(Comparable::Quantity(left)), Some(Comparable::Quantity(right))) => Ok(left.cmp(right)),
        (Some(Comparable::Version(left)), Some(Comparable::Version(right))) => Ok(left.cmp(right)),
        _ => Err(wrong_argument()),
    }
}

fn context() -> Context<'static, 'static> {
    type Any = Arc<dyn Opaque>;
    let part = |pick: fn(&semver::Version) -> u64| {
        move |This(this): This<Any>| match this.downcast_ref() {
            Some(Comparable::Version(version)) => Ok(pick(version) as i64),
            _ => Err(wrong_argument()),
        }
    };
    let mut context = new_context();
    let added = [
        context.add_function("quantity", |text: Arc<String>| quantity(&text).ok_or_else(wrong_argument)),
        context.add_function("semver", |text: Arc<String>| version(&text).ok_or_else(wrong_argument)),
        context.add_function("isQuantity", |text: Arc<String>| quantity(&text).is_some()),
        context.add_function("isSemver", |text: Arc<String>| version(&text).is_some()),
        context
            .add_function("compareTo", |This(this): This<Any>, other: Any| compare(&this, &other).map(|it| it as i64)),
        context.add_function("isGreaterThan", |This(this): This<Any>, other: Any| {
            compare(&this, &other).map(Ordering::is_gt)
        }),
        context.add_function("isLessThan", |This(this): This<Any>, other: Any| {
            compare(&this, &other).map(Ordering::is_lt)
        }),
        context.add_function("major", part(|version| version.major)),
        context.add_function("minor", part(|version| version.minor)),
        context.add_function("patch", part(|version| version.patch)),
    ];
    assert!(added.iter().all(Result::is_ok), "the library has none of these functions");
    context
}

/// What an expression reads of `device.attributes` and `device.capacity`.
#[derive(Default)]
struct Reading<'e> {
    /// Those that it names. Kubernetes gives an empty map for one that the device lacks.
    domains: Vec<&'e str>,
    names: Vec<&'e str>,
    /// Whether it may read others too.
    is_open: bool,
}

impl<'e> Reading<'e> {
    fn note(&mut self, expression: &'e IdedExpr) {
        let domain_of = |map: &'e IdedExpr| {
            let (all, domain) = index_of(map)?;
            matches!(path_of(all)?.as_str(), "device.attributes" | "device.capacity").then_some(domain)
        };
        let member = match &expression.expr {
            Expr::Select(select) => Some((&*select.operand, select.field.as_str())),
            _ => index_of(expression),
        };
        if let Some((domain, name)) = member.and_then(|(map, name)| Some((domain_of(map)?, name))) {
            self.domains.push(domain);
            self.names.push(name);
        } else if let Some(domain) = domain_of(expression) {
            self.domains.push(domain);
            self.is_open = true;
        } else if let Some(path) = path_of(expression) {
            self.is_open |= path != "device.driver" && path.split('.').next() == Some("device");
        } else {
            parts_of(expression).into_iter().for_each(|part| self.note(part));
        }
    }

    fn traits_of<'d>(&self, device: &'d Device) -> Vec<((&'d str, &'d str), &'d Attribute)> {
        device.qualified_traits().filter(|((_, name), _)| self.is_open || self.names.contains(name)).collect()
    }
}

/// The two parts of `MAP["KEY"]`.
fn index_of(expression: &IdedExpr) -> Option<(&IdedExpr, &str)> {
    let Expr::Call(call) = &expression.expr else { return None };
    match &call.args[..] {
        [map, IdedExpr { expr: Expr::Literal(LiteralValue::String(key)), .. }] if call.func_name == INDEX => {
            Some((map, key.inner()))
        }
        _ => None,
    }
}

fn value_of(driver: &str, domains: &[&str], traits: &[((&str, &str), &Attribute)]) -> Value {
    let empty = HashMap::from_iter(domains.iter().map(|&domain| (domain.to_owned(), HashMap::<String, Value>::new())));
    let (mut attributes, mut capacity): (HashMap<_, _>, _) = (empty.clone(), empty);
    for &((domain, name), attribute) in traits {
        let (map, value) = match attribute {
            Attribute::Int(number) => (&mut attributes, Value::Int(*number)),
            Attribute::Bool(truth) => (&mut attributes, Value::Bool(*truth)),
            Attribute::Text(text) => (&mut attributes, text.as_str().into()),
            Attribute::Version(text) => (&mut attributes, version(text).unwrap_or(Value::Null)),
            Attribute::Capacity(amount) => (&mut capacity, Value::Opaque(Arc::new(Comparable::Quantity(*amount)))),
        };
        map.entry(domain.to_owned()).or_default().insert(name.to_owned(), value);
    }
    let fields = [("driver", driver.into()), ("attributes", attributes.into()), ("capacity", capacity.into())];
    HashMap::<&str, Value>::from(fields).into()
}

/// Whether it selects each device. `None` where it fails. Devices that are alike in what it reads are asked about once.
pub(crate) fn select<'d>(selector: &Expression, devices: impl Iterator<Item = &'d Device>) -> Vec<Option<bool>> {
    let Some(program) = selector.program() else { return devices.map(|_| None).collect() };
    let (root, mut reading, mut known) = (context(), Reading::default(), hashbrown::HashMap::new());
    reading.note(program);
    let answer = |device: &'d Device| {
        *known.entry((&device.name.driver, reading.traits_of(device))).or_insert_with_key(|(driver, traits)| {
            let mut context = root.new_inner_scope();
            context.add_variable_from_value("device", value_of(driver, &reading.domains, traits));
            if let Ok(Value::Bool(result)) = context.resolve(program) { Some(result) } else { None }
        })
    };
    devices.map(answer).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::{DeviceName, Reach};

    fn on_two_devices(source: &str) -> Vec<Option<bool>> {
        let device = |model: &str, memory: &str, version: &str| Device {
            name: DeviceName { driver: "gpu.example".into(), pool: "a".into(), device: model.into() },
            reach: Reach::Node("a".into()),
            traits: Box::new([
                ("model".into(), Attribute::Text(model.into())),
                ("memory".into(), Attribute::Capacity(memory.parse().unwrap())),
                ("other.example/firmware".into(), Attribute::Version(version.into())),
            ]),
            taints: Box::default(),
            unmodelled: None,
        };
        select(&Expression::new(source), [device("t4", "16Gi", "1.9.0"), device("a100", "80Gi", "1.10.0+b")].iter())
    }

    #[test]
    fn attributes_quantities_and_versions_tell_devices_apart() {
        for source in [
            "device.driver == 'gpu.example' && device.attributes['gpu.example'].model == 'a100'",
            "device.attributes['gpu.example']['model'].upperAscii().startsWith('A')",
            "device.capacity['gpu.example'].memory.compareTo(quantity('40G')) >= 0",
            "device.capacity['gpu.example'].memory == quantity('81920Mi')",
            "device.attributes['other.example'].firmware.isGreaterThan(semver('1.9.5'))",
            "device.attributes['other.example'].firmware.minor() == 10",
            "cel.bind(own, device.attributes['gpu.example'], own.model != 't4')",
            "device.attributes['gpu.example'].exists(name, device.attributes['gpu.example'][name] == 'a100')",
            "!has(device.attributes['absent.example'].model) && device.attributes['gpu.example'].model == 'a100'",
        ] {
            assert_eq!(on_two_devices(source), [Some(false), Some(true)], "{source}");
        }
    }

    #[test]
    fn what_fails_has_no_answer() {
        for source in ["device.attributes['gpu.example'].absent == 1", "quantity('x') == 1", "device.unknown()", "1 +"]
        {
            assert_eq!(on_two_devices(source), [None, None], "{source}");
        }
    }
}
