//! CEL expressions, evaluated on objects of which only some fields are known.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, LazyLock, OnceLock};

use cel::common::ast::{EntryExpr, Expr};
use cel::{Context, Env, IdedExpr, RuntimeOptions, Value, extensions};

use super::labels::Labels;

/// With these limits, no object can make an answer hang or overflow the stack.
const LONGEST_SOURCE: usize = 4096;
const MOST_NESTING: u16 = 10;
const MOST_ITERATIONS: u64 = 10_000;

static ENVIRONMENT: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut environment = Env::stdlib();
    for extension in [extensions::bindings, extensions::strings, extensions::sets] {
        extension(&mut environment).expect("the extensions do not overlap");
    }
    environment.set_options(RuntimeOptions::default().with_max_iterations(MOST_ITERATIONS));
    Arc::new(environment)
});

/// It is parsed when it is first evaluated, which most never are.
#[derive(Clone, Debug)]
pub struct Expression {
    source: Box<str>,
    program: Arc<OnceLock<Option<IdedExpr>>>,
}

/// The fields that are known, by their paths, such as `object.metadata.name`.
#[derive(Default)]
pub(crate) struct Facts(BTreeMap<&'static str, Value>);

impl Expression {
    pub fn new(source: &str) -> Self {
        Self { source: source.into(), program: Arc::default() }
    }

    pub(crate) fn source(&self) -> &str {
        &self.source
    }

    pub(super) fn program(&self) -> Option<&IdedExpr> {
        let compile = || {
            (self.source.len() <= LONGEST_SOURCE)
                .then(|| ENVIRONMENT.parser().max_recursion_depth(MOST_NESTING).parse(&self.source).ok())?
        };
        self.program.get_or_init(compile).as_ref()
    }

    /// `None` if it reads a field that is not known, or has no boolean result.
    pub(crate) fn evaluate(&self, facts: &Facts) -> Option<bool> {
        let program = self.program().filter(|it| facts.cover(it))?;
        let mut context = new_context();
        facts.below("").into_iter().for_each(|(name, value)| context.add_variable_from_value(name, value));
        match context.resolve(program) {
            Ok(Value::Bool(result)) => Some(result),
            _ => None,
        }
    }
}

impl Facts {
    pub(crate) fn set_text(&mut self, path: &'static str, text: &str) {
        self.0.insert(path, text.into());
    }

    pub(crate) fn set_labels(&mut self, path: &'static str, labels: &Labels) {
        let pairs = labels.iter().map(|(key, value)| (key.to_owned(), value.to_owned()));
        self.0.insert(path, HashMap::<String, String>::from_iter(pairs).into());
    }

    /// The members of the map at `prefix`, which ends in a dot unless it is empty.
    fn below(&self, prefix: &str) -> HashMap<String, Value> {
        let mut members = HashMap::new();
        for (rest, value) in self.0.iter().filter_map(|(path, value)| Some((path.strip_prefix(prefix)?, value))) {
            let (name, value) = match rest.split_once('.') {
                Some((name, _)) => (name, self.below(&format!("{prefix}{name}.")).into()),
                None => (rest, value.clone()),
            };
            members.insert(name.to_owned(), value);
        }
        members
    }

    /// Whether it reads only known fields. `has()` would otherwise take one that is unknown for absent.
    fn cover(&self, expression: &IdedExpr) -> bool {
        if let Some(path) = path_of(expression) {
            let root = path.split('.').next().unwrap_or_default();
            let is_within =
                |known: &&str| path.strip_prefix(known).is_some_and(|it| it.is_empty() || it.starts_with('.'));
            // Any other name is a loop's variable, or makes the evaluation fail.
            return self.0.keys().any(is_within) || !self.0.keys().any(|known| known.split('.').next() == Some(root));
        }
        !matches!(expression.expr, Expr::Struct(_) | Expr::Unspecified)
            && parts_of(expression).into_iter().all(|it| self.cover(it))
    }
}

pub(super) fn new_context() -> Context<'static, 'static> {
    Context::with_env(Arc::clone(&ENVIRONMENT))
}

pub(super) fn parts_of(expression: &IdedExpr) -> Vec<&IdedExpr> {
    match &expression.expr {
        Expr::Select(select) => vec![&select.operand],
        Expr::Call(call) => call.target.as_deref().into_iter().chain(&call.args).collect(),
        Expr::List(list) => list.elements.iter().collect(),
        Expr::Map(map) => {
            let parts = map.entries.iter().flat_map(|entry| match &entry.expr {
                EntryExpr::MapEntry(it) => vec![&it.key, &it.value],
                EntryExpr::StructField(it) => vec![&it.value],
            });
            parts.collect()
        }
        Expr::Comprehension(it) => vec![&it.iter_range, &it.accu_init, &it.loop_cond, &it.loop_step, &it.result],
        Expr::Ident(_) | Expr::Literal(_) | Expr::Struct(_) | Expr::Unspecified => Vec::new(),
    }
}

pub(super) fn path_of(expression: &IdedExpr) -> Option<String> {
    match &expression.expr {
        Expr::Ident(name) => Some(name.clone()),
        Expr::Select(select) => Some(format!("{}.{}", path_of(&select.operand)?, select.field)),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn evaluate(source: &str) -> Option<bool> {
        let mut facts = Facts::default();
        facts.set_text("object.metadata.name", "web-0");
        facts.set_labels("object.metadata.labels", &Labels::from_iter([("app", "web")]));
        Expression::new(source).evaluate(&facts)
    }

    #[test]
    fn known_fields_decide() {
        assert_eq!(evaluate("object.metadata.name.startsWith('virt')"), Some(false));
        assert_eq!(evaluate("'app' in object.metadata.labels && !has(object.metadata.labels.skip)"), Some(true));
        assert_eq!(evaluate("['db', 'dns'].exists(it, it == object.metadata.labels['app'])"), Some(false));
    }

    #[test]
    fn a_field_that_is_unknown_is_not_taken_for_absent() {
        for source in
            ["has(object.metadata.annotations)", "'spec' in object", "object.metadata.?uid.hasValue()", "x == 1"]
        {
            assert_eq!(evaluate(source), None, "{source}");
        }
    }

    #[test]
    fn what_is_broken_or_costly_has_no_result() {
        let hundred = format!("{:?}", Vec::from_iter(0..100));
        let costly = format!("{hundred}.all(a, {hundred}.all(b, {hundred}.all(c, true)))");
        let (nested, chained) = ("(".repeat(2000) + "true" + &")".repeat(2000), "1+".repeat(2000) + "1 == 0");
        for source in ["", "1 +", "7", &costly, &nested, &chained] {
            assert_eq!(evaluate(source), None, "{source}");
        }
    }
}
