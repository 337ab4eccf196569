//! Gathers files, folders and pages of the API into one inventory.

mod paths;
mod releases;
mod targets;

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use taintctl_core::api::LeaderWorkerSet;
use taintctl_core::api::evidence::Evidence;
use taintctl_core::api::intern::Interner;
use taintctl_core::api::prose::count;
use taintctl_core::api::{Kind, Object, Origin};
use taintctl_core::state::Inventory;

use crate::convert::Context;
use crate::decode::{Found, Skip};
use crate::fault::{Fault, Problem};
use crate::folder::Exclusions;
use crate::foreign::Holder;
use crate::json::head;
use crate::kustomize::Unapplied;
use crate::limits::PROBLEMS_PER_FILE;
use crate::release::Release;
use crate::scan::scan;
use crate::snapshot::{ListMeta, Snapshot};
use crate::source;

/// What a release's chart renders, or a clause that says why it cannot be had.
pub type Render = Box<dyn Fn(&Release) -> Result<Vec<u8>, String> + Send + Sync>;

/// The name of standard input in messages.
pub const STDIN: &str = "<stdin>";

const HOLDERS: &str = "objects of these kinds hold or make workloads or pools that were not read";
const VARIABLES: &str = "these have a $(VAR) or a ${VAR} in a field that is read, and were skipped";

/// Where a page of a list leaves off.
#[derive(Debug, Default)]
pub struct Page {
    pub next: Option<String>,
    pub resource_version: Option<String>,
}

impl From<ListMeta> for Page {
    fn from(meta: ListMeta) -> Self {
        Self {
            next: meta.next_page.filter(|token| !["", "null"].contains(&token.as_str())),
            resource_version: meta.resource_version,
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Arrival {
    /// The user named it, so it must be a finished manifest.
    Named,
    /// It was found in a folder, or rendered, and may be meant for another tool to finish.
    Found,
}

pub struct Reader {
    interner: Interner,
    pub default_namespace: String,
    pub inventory: Inventory,
    /// If set, it receives every object that is read.
    pub snapshot: Option<Snapshot>,
    /// If set, it receives what explains trouble.
    pub evidence: Option<Evidence>,
    /// If set, the charts of releases are read with it.
    pub render: Option<Render>,
    /// The releases that wait for that.
    unrendered: Vec<(Holder, Vec<Release>)>,
    /// How many bytes have been read, for a progress display.
    pub bytes: Arc<AtomicU64>,
    pub exclusions: Exclusions,
    /// The charts that the objects read so far install.
    pub releases: Vec<Release>,
    kustomizations: Unapplied,
    problems: Vec<Problem>,
    /// Objects with a kind, and lists.
    recognised: usize,
    /// Documents of any sort.
    documents: usize,
}

impl Reader {
    /// Objects that name no namespace are put in `default_namespace`.
    pub fn new(default_namespace: &str) -> Self {
        Self {
            interner: Interner::default(),
            default_namespace: default_namespace.to_owned(),
            inventory: Inventory::default(),
            snapshot: None,
            evidence: None,
            render: None,
            unrendered: Vec::new(),
            bytes: Arc::default(),
            exclusions: Exclusions::default(),
            releases: Vec::new(),
            kustomizations: Unapplied::default(),
            problems: Vec::new(),
            recognised: 0,
            documents: 0,
        }
    }

    pub fn read_stream(&mut self, name: &str, bytes: impl Read + Send) {
        self.expecting_something(name, |reader| {
            let outcome = reader.scan_file(name, bytes, Arrival::Named);
            reader.record(name, outcome, Arrival::Named);
        });
    }

    /// An input with nothing in it is most likely the output of a command that failed.
    fn expecting_something(&mut self, name: &str, read: impl FnOnce(&mut Self)) {
        let before = (self.documents, self.problems.len());
        read(self);
        if before == (self.documents, self.problems.len()) {
            self.refuse(name, Fault { line: None, cause: "it holds no Kubernetes object and no list".to_owned() });
        }
    }

    fn scan_file(&mut self, name: &str, bytes: impl Read + Send, arrival: Arrival) -> Outcome {
        self.inventory.files.push(name.to_owned());
        let counted = Counted { bytes, total: Arc::clone(&self.bytes) };
        match source::as_json(counted) {
            Ok(json) => self.scan(json, self.inventory.files.len() as u32, arrival),
            Err(fault) => Outcome { faults: vec![fault], ..Outcome::default() },
        }
    }

    /// Turns what went wrong in a file into caveats and problems.
    fn record(&mut self, name: &str, outcome: Outcome, arrival: Arrival) {
        let caveats = &mut self.inventory.caveats;
        if outcome.page.next.is_some() {
            caveats.add_about("these hold only one page of a longer list", name);
        }
        for (why, (first_line, number)) in outcome.skipped {
            let (what, were) = (count(number, "object"), if number == 1 { "was" } else { "were" });
            match arrival {
                Arrival::Named => caveats.add(format!("{name}:{first_line}: {what} {were} skipped, {}", reason(&why))),
                Arrival::Found => {
                    caveats
                        .add_about(format!("objects were skipped, {}", reason(&why)), format!("{name}:{first_line}"));
                }
            }
        }
        outcome.faults.into_iter().for_each(|fault| self.refuse(name, fault));
    }

    /// Reads one page of a list from the API server.
    pub fn read_page(&mut self, json: &[u8]) -> Result<Page, String> {
        self.bytes.fetch_add(json.len() as u64, Ordering::Relaxed);
        let outcome = self.scan(json, 0, Arrival::Named);
        match outcome.faults.into_iter().next() {
            Some(fault) => Err(fault.cause),
            None if outcome.lists == 0 => Err("it is not a list".to_owned()),
            None => Ok(outcome.page),
        }
    }

    /// Reads one object from the API server.
    pub fn read_object(&mut self, json: &[u8]) -> Result<(), String> {
        self.scan(json, 0, Arrival::Named).faults.into_iter().next().map_or(Ok(()), |fault| Err(fault.cause))
    }

    fn scan(&mut self, json: impl Read + Send, file: u32, arrival: Arrival) -> Outcome {
        let Self {
            interner,
            default_namespace,
            inventory,
            snapshot,
            recognised,
            documents,
            releases,
            evidence,
            render,
            unrendered,
            ..
        } = self;
        let skips_variables = arrival == Arrival::Found;
        let context = Context {
            interner,
            file,
            default_namespace,
            keeps_json: snapshot.is_some(),
            skips_variables,
            keeps_evidence: evidence.is_some(),
        };
        let mut outcome = Outcome::default();
        let scanned = scan(json, &context, |found| {
            *documents += 1;
            let is_recognised = !matches!(
                found,
                Found::Kindless { .. } | Found::Skipped { why: Skip::NoKind | Skip::NoObject | Skip::Status, .. }
            );
            *recognised += usize::from(is_recognised);
            outcome.has_manifests |= is_recognised;
            match found {
                Found::Object(object, json) => {
                    if let Object::LeaderWorkerSet(set @ LeaderWorkerSet { is_stored: false, .. }) = &*object {
                        inventory.caveats.add_about(HOLDERS, Kind::LeaderWorkerSet);
                        inventory.unread_workloads.insert(Some(set.meta.namespace.to_string()));
                    }
                    inventory.add(*object);
                    snapshot.iter_mut().zip(json).for_each(|(snapshot, json)| snapshot.push(&json));
                }
                Found::Salvaged(salvaged) => {
                    inventory.add_unreadable(salvaged.unreadable);
                    if let Some((object, json)) = salvaged.part {
                        inventory.add(object);
                        snapshot.iter_mut().for_each(|snapshot| snapshot.push(&json));
                    }
                }
                Found::Foreign(None) => {}
                Found::Clue(clue) => evidence.get_or_insert_default().add(*clue),
                Found::Foreign(Some(holder)) => {
                    let name = inventory.file_of(Origin { file, line: holder.line }).unwrap_or_default();
                    let own =
                        Release::all_in(&holder.kind, &holder.release, holder.namespace.as_deref(), name, holder.line);
                    if render.is_some() && !own.is_empty() {
                        unrendered.push((*holder, own));
                    } else {
                        inventory.unread_releases +=
                            usize::from(!holder.release.is_null() || holder.kind == "ApplicationSet");
                        releases.extend(own);
                        note_unread(inventory, *holder);
                    }
                }
                Found::WithVariable { line, kind, name } => {
                    let place = inventory.place_of(Origin { file, line });
                    inventory.caveats.add_about(VARIABLES, format!("{kind} {name} in {place}"));
                    inventory.unread_workloads.extend(kind.template_path().map(|_| None));
                }
                Found::List(metadata, kind) => {
                    inventory.typed_lists.extend(kind);
                    let meta = ListMeta::of(metadata.as_deref());
                    outcome.faults.extend(meta.restore(inventory, file).err().map(|cause| Fault { line: None, cause }));
                    outcome.lists += 1;
                    outcome.page = meta.into();
                }
                Found::Kindless { line, text } => {
                    outcome.has_manifests |= lacks_only_a_kind(&text);
                    outcome.skipped.entry(Skip::NoKind).or_insert((line, 0)).1 += 1;
                }
                Found::Skipped { line, why } => outcome.skipped.entry(why).or_insert((line, 0)).1 += 1,
                Found::Faulty(fault) if outcome.faults.len() < PROBLEMS_PER_FILE => outcome.faults.push(fault),
                Found::Faulty(_) => {}
            }
        });
        outcome.faults.extend(scanned.err());
        outcome
    }

    fn refuse(&mut self, file: &str, fault: Fault) {
        self.problems.push(Problem { file: file.to_owned(), line: fault.line, cause: fault.cause });
    }

    /// All that has been read since the last call, or every problem with it.
    pub fn take(&mut self) -> Result<Inventory, Vec<Problem>> {
        self.read_releases();
        std::mem::take(&mut self.kustomizations).settle(&mut self.inventory);
        // File numbers run on, so that one inventory can be laid over another.
        let next = Inventory { files: self.inventory.files.clone(), ..Inventory::default() };
        let inventory = std::mem::replace(&mut self.inventory, next);
        let (documents, recognised) = (std::mem::take(&mut self.documents), std::mem::take(&mut self.recognised));
        if self.problems.is_empty() && documents > 0 && recognised == 0 {
            let cause =
                format!("no Kubernetes object and no list was found: {}", inventory.caveats.sentences(5).join("; "));
            self.refuse("the input", Fault { line: None, cause });
        }
        if self.problems.is_empty() { Ok(inventory) } else { Err(std::mem::take(&mut self.problems)) }
    }
}

#[derive(Default)]
struct Outcome {
    faults: Vec<Fault>,
    /// The first line, and how many.
    skipped: BTreeMap<Skip, (u32, usize)>,
    lists: usize,
    page: Page,
    has_manifests: bool,
}

impl Outcome {
    fn is_empty(&self) -> bool {
        !self.has_manifests && self.faults.is_empty() && self.skipped.is_empty()
    }
}

fn note_unread(inventory: &mut Inventory, holder: Holder) {
    inventory.caveats.add_about(HOLDERS, holder.kind);
    inventory.unread_workloads.insert(holder.namespace);
}

fn lacks_only_a_kind(json: &str) -> bool {
    head(json).is_ok_and(|head| !head.name.api_version.is_empty() && head.metadata.is_some())
}

fn reason(why: &Skip) -> String {
    match why {
        Skip::NoKind => "for lack of a kind".to_owned(),
        Skip::NoObject => "for lack of an apiVersion and metadata".to_owned(),
        Skip::NoName => "for lack of a name".to_owned(),
        Skip::Table => "as a Table holds no specs".to_owned(),
        Skip::Status => "as a Status is an error from the API server".to_owned(),
        Skip::Misnamed(kind) => format!("as Kubernetes knows it only as kind {kind} of {}", kind.api_version()),
    }
}

struct Counted<R> {
    bytes: R,
    total: Arc<AtomicU64>,
}

impl<R: Read> Read for Counted<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.bytes.read(buffer).inspect(|&read| _ = self.total.fetch_add(read as u64, Ordering::Relaxed))
    }
}
