//! What Kustomize or Helm has printed.

use super::{Arrival, Reader};
use crate::fault::Problem;
use crate::files::{FileNumbers, shown};
use crate::rendered::{Rendered, Sources};

impl Reader {
    /// Objects and problems are placed in the files that they come from.
    pub fn read_rendered(&mut self, rendered: &Rendered, sources: &Sources) {
        let earlier_problems = self.problems.len();
        self.expecting_something(&rendered.name, |reader| {
            let outcome = reader.scan_file(&rendered.name, rendered.text.as_bytes(), Arrival::Found);
            reader.record(&rendered.name, outcome, Arrival::Found);
        });
        for problem in &mut self.problems[earlier_problems..] {
            if let Some(source) = problem.line.and_then(|line| rendered.source_of_fault(line, &problem.cause, sources))
            {
                let cause = format!("{}, in {}", problem.cause, rendered.name);
                *problem = Problem { file: shown(&source.file), line: Some(source.number), cause };
            }
        }
        let unrendered = self.unrendered.iter_mut().flat_map(|(_, releases)| releases);
        for release in self.releases.iter_mut().chain(unrendered).filter(|it| it.file == rendered.name) {
            if let Some(source) = rendered.source_of_tolerations(release.line, sources) {
                (release.file, release.line) = (shown(&source.file), source.number);
            }
        }
        let output = self.inventory.files.len() as u32;
        let mut files = FileNumbers::new(std::mem::take(&mut self.inventory.files));
        self.inventory.for_each_meta(|kind, meta| {
            if meta.origin.file == output {
                rendered.relocate(kind, meta, sources, &mut files);
            }
        });
        self.inventory.files = files.into_names();
    }
}
