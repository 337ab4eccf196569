//! Files and folders.

use std::collections::BTreeSet;
use std::fs::File;
use std::path::Path;

use super::{Arrival, Outcome, Reader};
use crate::broken::{Excuse, excuse_for};
use crate::documents::values_of;
use crate::fault::{Fault, Problem};
use crate::folder::{Listing, is_meant_as_manifest};
use crate::kustomize::{PATCHES, is_kustomization};

const CHARTS: &str = "these charts' templates were skipped; --chart renders one";
const NO_MANIFESTS: &str = "these files are no manifests, and were skipped";

impl Reader {
    /// Reads a file of any name, or the `.yaml`, `.yml` and `.json` files below a folder.
    pub fn read_path(&mut self, path: &Path) {
        let name = path.display().to_string();
        self.expecting_something(&name, |reader| {
            reader.kustomizations.look_above(path);
            if path.is_dir() {
                reader.read_folder(path);
            } else if reader.kustomizations.is_patch(path) {
                if let Err(fault) = reader.skip_patch(path) {
                    reader.refuse(&name, fault);
                }
            } else {
                let outcome = reader.open_and_scan(path, Arrival::Named);
                reader.record(&name, outcome, Arrival::Named);
            }
        });
    }

    fn read_folder(&mut self, folder: &Path) {
        let mut listing = Listing::of(folder, &self.exclusions);
        for (path, error) in std::mem::take(&mut listing.failures) {
            self.refuse(&path.display().to_string(), error.into());
        }
        for chart in &listing.charts {
            self.documents += 1;
            self.inventory.unread_workloads.insert(None);
            self.inventory.caveats.add_about(CHARTS, chart.display());
        }
        let (kustomizations, files): (Vec<_>, Vec<_>) = listing.files.iter().partition(|it| is_kustomization(it));
        for path in kustomizations {
            self.pass_over();
            if let Err(fault) = self.kustomizations.add(path.parent().unwrap_or(folder)) {
                self.refuse(&path.display().to_string(), fault);
            }
        }
        self.kustomizations.note_folder(folder);
        // A kustomization that is excluded still tells which files are patches.
        let parents = BTreeSet::from_iter(files.iter().filter_map(|file| file.parent()));
        parents.into_iter().for_each(|parent| self.kustomizations.look_above(parent));
        for path in files {
            if self.kustomizations.is_patch(path) {
                if let Err(Fault { line, cause }) = self.skip_patch(path) {
                    let problem = Problem { file: path.display().to_string(), line, cause };
                    self.inventory.caveats.add_about("these Kustomize patches are broken", problem);
                }
                continue;
            } else if self.kustomizations.is_data(path) {
                self.inventory.caveats.add_about(NO_MANIFESTS, path.display());
                continue;
            }
            let mut outcome = self.open_and_scan(path, Arrival::Found);
            if outcome.has_manifests || (!outcome.faults.is_empty() && is_meant_as_manifest(path)) {
                if let Some(excuse) = outcome.faults.first().and_then(|fault| excuse_for(path, fault)) {
                    outcome.faults.clear();
                    self.documents += 1;
                    self.inventory.unread_workloads.insert(None);
                    let doubt = match excuse {
                        Excuse::Template => {
                            "these files are templates, and were read only up to their first blank to fill in"
                        }
                        Excuse::Redacted => "a redactor has broken these files, which have no kind that is read",
                    };
                    self.inventory.caveats.add_about(doubt, path.display());
                }
                self.record(&path.display().to_string(), outcome, Arrival::Found);
            } else if !(listing.is_in_chart(path) || outcome.is_empty()) {
                self.documents += 1;
                self.inventory.caveats.add_about(NO_MANIFESTS, path.display());
            }
        }
    }

    fn skip_patch(&mut self, path: &Path) -> Result<(), Fault> {
        self.pass_over();
        self.inventory.caveats.add_about(PATCHES, path.display());
        values_of(&std::fs::read(path)?).map(drop)
    }

    /// For a file that belongs among manifests, and is none itself.
    fn pass_over(&mut self) {
        self.documents += 1;
        self.recognised += 1;
    }

    fn open_and_scan(&mut self, path: &Path, arrival: Arrival) -> Outcome {
        match File::open(path) {
            Ok(file) => {
                let outcome = self.scan_file(&path.display().to_string(), file, arrival);
                self.kustomizations.note_read(self.inventory.files.len() as u32, path);
                outcome
            }
            Err(error) => Outcome { faults: vec![error.into()], ..Outcome::default() },
        }
    }
}
