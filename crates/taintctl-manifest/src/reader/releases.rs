//! What the charts of HelmReleases and Applications render.

use super::{Arrival, Reader, note_unread};
use crate::Release;
use crate::variables::has_variable;

impl Reader {
    /// The releases that a chart renders in its turn stay unread.
    pub(super) fn read_releases(&mut self) {
        let Some(render) = self.render.take() else { return };
        for (holder, releases) in std::mem::take(&mut self.unrendered) {
            let mut is_read = true;
            for release in releases {
                match render(&release) {
                    Ok(output) => {
                        let before = self.inventory.workloads.len();
                        self.read_release(&release, &output);
                        // An object with a variable in it is skipped.
                        is_read &=
                            self.inventory.workloads.len() > before || !has_variable(&release.values.to_string());
                        let doubt = "these were rendered from charts on this machine, whatever repository and revision they name";
                        self.inventory.caveats.add_about(doubt, &release.subject);
                    }
                    Err(why) => {
                        is_read = false;
                        self.inventory
                            .caveats
                            .add_about(format!("these were not rendered, as {why}"), &release.subject);
                    }
                }
            }
            if !is_read {
                self.inventory.unread_releases += 1;
                note_unread(&mut self.inventory, holder);
            }
        }
        self.render = Some(render);
    }

    /// Its objects are placed at the release, where their values are.
    fn read_release(&mut self, release: &Release, output: &[u8]) {
        let namespace = release.namespace.clone().unwrap_or_else(|| self.default_namespace.clone());
        let usual = std::mem::replace(&mut self.default_namespace, namespace);
        let outcome = self.scan_file(&release.file, output, Arrival::Found);
        self.record(&format!("the output of {}", release.subject), outcome, Arrival::Found);
        self.default_namespace = usual;

        let file = self.inventory.files.len() as u32;
        self.inventory.for_each_meta(|_, meta| {
            if meta.origin.file == file {
                meta.origin.line = release.line;
                let remarks = meta.remarks_mut();
                remarks.entries.clear();
                remarks.node_name_line = None;
                remarks.alpha.iter_mut().for_each(|alpha| alpha.line = None);
            }
        });
    }
}
