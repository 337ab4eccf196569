//! CEL expressions, evaluated on objects of which only some fields are known.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, LazyLock, OnceLock};

use cel::common::ast::{EntryExpr, Expr};
use cel::{Context, Env, IdedExpr, RuntimeOptions, Value};

use super::labels::Labels;

/// With these limits, no object can make an answer hang or overflow the stack.
const LONGEST_SOURCE: usize = 4096;
const MOST_NESTING: u16 = 10;
const MOST_ITERATIONS: u64 = 10_000;

static ENVIRONMENT: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut environment = Env::stdlib();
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

    /// `None` if it reads a field that is not known, or has no boolean result.
    pub(crate) fn evaluate(&self, facts: &Facts) -> Option<bool> {
        let compile = || {
            (self.source.len() <= LONGEST_SOURCE)
                .then(|| ENVIRONMENT.parser().max_recursion_depth(MOST_NESTING).parse(&self.source).ok())?
        };
        let program = self.program.get_or_init(compile).as_ref().filter(|it| facts.cover(it))?;
        let mut context = Context::with_env(Arc::clone(&ENVIRONMENT));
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
        let covers = |part: &IdedExpr| self.cover(part);
        match &expression.expr {
            Expr::Select(select) => covers(&select.operand),
            Expr::Call(call) => call.target.as_deref().into_iter().chain(&call.args).all(covers),
            Expr::List(list) => list.elements.iter().all(covers),
            Expr::Map(map) => map
                .entries
                .iter()
                .all(|it| matches!(&it.expr, EntryExpr::MapEntry(it) if covers(&it.key) && covers(&it.value))),
            Expr::Comprehension(it) => {
                [&it.iter_range, &it.accu_init, &it.loop_cond, &it.loop_step, &it.result].into_iter().all(covers)
            }
            Expr::Ident(_) | Expr::Literal(_) => true,
            Expr::Struct(_) | Expr::Unspecified => false,
        }
    }
}

fn path_of(expression: &IdedExpr) -> Option<String> {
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
