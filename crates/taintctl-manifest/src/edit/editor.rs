//! Makes changes to one text, and reads the result back.

use std::collections::BTreeMap;
use std::ops::Range;

use serde_json::Value;
use taintctl_core::answers::check::Entry;

use super::lines::Lines;
use super::splice::{self, ALIASED, Splice, Splicer};
use crate::documents::{Documents, Spot, items, values_of};
use crate::encode;
use crate::tree::Node;

pub const ALPHA_TOLERATIONS: &str = "scheduler.alpha.kubernetes.io/tolerations";
const SHARED: &str = "the edit would change something else too, as where a YAML anchor or merge key is involved";

/// What is to become of one list of tolerations, which need not be there yet.
pub(super) struct Change {
    pub(super) list: Spot,
    pub(super) entries: Vec<Entry>,
    /// The objects and templates that lose their alpha annotation.
    pub(super) alpha_owners: Vec<Spot>,
}

impl Change {
    fn keeps_list(&self) -> bool {
        self.entries.iter().enumerate().all(|(index, entry)| *entry == Entry::Kept(index))
    }

    /// Makes the change in `expected`, a document.
    fn make(&self, expected: &mut Value) -> Option<()> {
        let old = expected.pointer(&self.list.pointer).map_or(&[][..], items).to_vec();
        if old.len() != self.entries.iter().filter(|it| matches!(it, Entry::Kept(_))).count() {
            return None;
        }
        if !self.keeps_list() {
            let value = |entry: &Entry| match entry {
                Entry::Kept(index) => old[*index].clone(),
                Entry::New(new) => encode::toleration(new),
            };
            *made_place(expected, &self.list.steps())? = self.entries.iter().map(value).collect();
        }
        for owner in &self.alpha_owners {
            let annotations = owner.join(["metadata", "annotations"]);
            expected.pointer_mut(&annotations.pointer)?.as_object_mut()?.remove(ALPHA_TOLERATIONS)?;
        }
        Some(())
    }

    /// Annotations with nothing left in them may or may not be written.
    fn drop_empty_annotations(&self, document: &mut Value) -> Option<()> {
        let is_empty = |value: &Value| value.is_null() || value.as_object().is_some_and(|it| it.is_empty());
        for owner in &self.alpha_owners {
            let metadata = document.pointer_mut(&owner.join(["metadata"]).pointer)?.as_object_mut()?;
            metadata.retain(|key, it| key != "annotations" || !is_empty(it));
        }
        Some(())
    }
}

/// The value at `path`, below new mappings where they are missing.
fn made_place<'a>(root: &'a mut Value, path: &[String]) -> Option<&'a mut Value> {
    path.iter().try_fold(root, |value, step| match value {
        Value::Array(items) => items.get_mut(step.parse::<usize>().ok()?),
        Value::Object(_) | Value::Null => Some(&mut value[step]),
        Value::Bool(_) | Value::Number(_) | Value::String(_) => None,
    })
}

pub(super) struct Editor<'a> {
    bytes: &'a [u8],
    pub(super) documents: Documents,
}

/// Some whole documents, and their bytes.
struct Part {
    documents: Range<usize>,
    bytes: Range<usize>,
}

/// One change, as bytes to take out and put in.
struct Edit {
    change: Change,
    splices: Vec<Splice>,
}

impl<'a> Editor<'a> {
    pub(super) fn new(bytes: &'a [u8]) -> Result<Self, String> {
        Ok(Self { bytes, documents: Documents::parse(bytes).map_err(|fault| fault.cause)? })
    }

    /// The text with as many of the changes as can be made, and for each of them why not, if not.
    pub(super) fn apply(&self, changes: Vec<Result<Change, String>>) -> (Vec<u8>, Vec<Option<String>>) {
        let mut edits: Vec<_> = changes.into_iter().map(|change| self.edit(change?)).collect();
        let all = |edits: &[Result<Edit, String>]| self.proven(&self.whole(), &Vec::from_iter(edits.iter().flatten()));
        let bytes = all(&edits).or_else(|| {
            self.faulty(&edits).into_iter().for_each(|place| edits[place] = Err(SHARED.to_owned()));
            all(&edits)
        });
        let failures = edits.into_iter().map(|edit| edit.err().or_else(|| bytes.is_none().then(|| SHARED.to_owned())));
        let failures = failures.collect();
        (bytes.unwrap_or_else(|| self.bytes.to_vec()), failures)
    }

    pub(super) fn apply_one(&self, change: Change) -> Result<Vec<u8>, String> {
        let (bytes, mut failures) = self.apply(vec![Ok(change)]);
        failures.pop().flatten().map_or(Ok(bytes), Err)
    }

    fn whole(&self) -> Part {
        Part { documents: 0..self.documents.nodes.len(), bytes: 0..self.bytes.len() }
    }

    /// The places of the edits that do not read back as they should.
    fn faulty(&self, edits: &[Result<Edit, String>]) -> Vec<usize> {
        let mut by_document: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (place, edit) in edits.iter().enumerate().filter_map(|(place, edit)| Some((place, edit.as_ref().ok()?))) {
            by_document.entry(edit.change.list.document).or_default().push((place, edit));
        }
        let of_document =
            |(document, edits): (usize, Vec<_>)| self.faulty_in(&self.part_around(document, &edits), &edits);
        by_document.into_iter().flat_map(of_document).collect()
    }

    /// It halves them, since each try reads the whole part, which can be a List of thousands.
    fn faulty_in(&self, part: &Part, edits: &[(usize, &Edit)]) -> Vec<usize> {
        match edits {
            _ if self.proven(part, &Vec::from_iter(edits.iter().map(|&(_, edit)| edit))).is_some() => Vec::new(),
            [(place, _)] => vec![*place],
            _ => edits.chunks(edits.len().div_ceil(2)).flat_map(|half| self.faulty_in(part, half)).collect(),
        }
    }

    /// All that the edits can change. An anchor ends with its document, so that is enough if it can be read by itself.
    fn part_around(&self, document: usize, edits: &[(usize, &Edit)]) -> Part {
        let Documents { view, nodes, values } = &self.documents;
        let lines = Lines::new(view, nodes[document].start);
        let start = |document| nodes.get(document).map_or(self.bytes.len(), |it: &Node| lines.line_start(it.start));
        let own = Part { documents: document..document + 1, bytes: start(document)..start(document + 1) };
        let stands_alone = edits.iter().flat_map(|(_, edit)| &edit.splices).all(|splice| splice.is_within(&own.bytes))
            && values_of(&self.bytes[own.bytes.clone()]).is_ok_and(|it| it == values[own.documents.clone()]);
        if stands_alone { own } else { self.whole() }
    }

    fn edit(&self, change: Change) -> Result<Edit, String> {
        let steps = change.list.steps();
        let mut parent = self.documents.nodes.get(change.list.document).ok_or(ALIASED)?;
        let mut keys = &steps[..];
        while let [step, _, ..] = keys
            && let Some((_, child)) = parent.child(step).filter(|(_, child)| !child.children.is_empty())
        {
            (parent, keys) = (child, &keys[1..]);
        }
        let splicer = Splicer::new(self.bytes, &self.documents.view, parent.start);
        let mut splices = if change.keeps_list() { Vec::new() } else { splicer.list(parent, keys, &change.entries)? };
        for owner in &change.alpha_owners {
            splices.extend(splicer.without_annotation(self.documents.node(owner).ok_or(ALIASED)?, ALPHA_TOLERATIONS)?);
        }
        Ok(Edit { change, splices })
    }

    /// The edited text of `part`, if it reads back as it should.
    fn proven(&self, part: &Part, edits: &[&Edit]) -> Option<Vec<u8>> {
        let splices = edits.iter().flat_map(|edit| &edit.splices).collect();
        let bytes = splice::apply(self.bytes, part.bytes.clone(), splices)?;
        let mut expected = self.documents.values[part.documents.clone()].to_vec();
        let mut found = values_of(&bytes).ok()?;
        for Edit { change, .. } in edits {
            let document = change.list.document - part.documents.start;
            change.make(&mut expected[document])?;
            change.drop_empty_annotations(&mut expected[document])?;
            change.drop_empty_annotations(found.get_mut(document)?)?;
        }
        (expected == found).then_some(bytes)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::json;
    use taintctl_core::api::taint::Effect;
    use taintctl_core::api::toleration::Toleration;

    use super::*;

    fn any_values() -> impl Strategy<Value = Value> {
        let leaf = prop::sample::select(vec![json!(null), json!({}), json!(1), json!("two\nlines\n"), json!(["item"])]);
        let mapping = |inner| prop::collection::btree_map("[a-c]", inner, 1..4).prop_map(Value::from_iter);
        mapping(leaf.prop_recursive(3, 12, 3, mapping).boxed())
    }

    fn in_blocks(value: &Value, margin: &str) -> String {
        let deeper = format!("{margin}    ");
        let member = |(key, value): (&String, &Value)| match value {
            Value::Object(members) if !members.is_empty() => format!("{margin}{key}:\n{}", in_blocks(value, &deeper)),
            Value::String(_) => format!("{margin}{key}: |\n{deeper}two\n{deeper}lines\n"),
            Value::Array(_) => format!("{margin}{key}:\n{deeper}- item\n"),
            other => format!("{margin}{key}: {other} # note\n"),
        };
        value.as_object().into_iter().flatten().map(member).collect()
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn a_list_can_be_made_under_any_key_that_is_free(values in any_values(), key in prop::collection::vec("[a-d]", 0..4)) {
            let list = Spot::root(0).join(&key).join(["tolerations"]);
            let mut parents = (1..=key.len()).filter_map(|depth| values.pointer(&Spot::root(0).join(&key[..depth]).pointer));
            let is_free = parents.all(|it| it.is_object() || it.is_null());
            for text in [in_blocks(&values, ""), values.to_string(), format!("{values:#}")] {
                let entries = vec![Entry::New(Toleration::exists("spot", Effect::NoSchedule))];
                let change = Change { list: list.clone(), entries, alpha_owners: Vec::new() };
                let edited = Editor::new(text.as_bytes()).unwrap().apply_one(change);
                prop_assert_eq!(edited.is_ok(), is_free, "{}", text);
                if let Ok(bytes) = edited {
                    let after = Documents::parse(&bytes).unwrap();
                    prop_assert_eq!(&after.value(&list)[0]["key"], "spot");
                    prop_assert_eq!(after.view.matches("# note").count(), text.matches("# note").count());
                }
            }
        }
    }
}
