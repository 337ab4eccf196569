//! The pools that a reader fills.

use super::shared::Pool;
use crate::Text;
use crate::api::labels::Labels;
use crate::api::node_choice::NodeChoice;
use crate::api::quantity::Resources;
use crate::api::toleration::Tolerations;
use crate::api::{Owner, PodResources, PodSpec};

/// One pool for each part of the model that repeats. Many threads may fill it at once.
#[derive(Default)]
pub struct Interner {
    pub specs: Pool<PodSpec>,
    pub tolerations: Pool<Tolerations>,
    pub choices: Pool<NodeChoice>,
    pub pod_resources: Pool<PodResources>,
    pub resources: Pool<Resources>,
    pub labels: Pool<Labels>,
    pub owners: Pool<Owner>,
    pub names: Pool<Text>,
}

impl Interner {
    /// Frees every value that nothing else holds, and returns how many are left.
    pub fn sweep(&self) -> usize {
        // Specs go first, since they hold values of the other pools.
        self.specs.sweep()
            + self.tolerations.sweep()
            + self.choices.sweep()
            + self.pod_resources.sweep()
            + self.resources.sweep()
            + self.labels.sweep()
            + self.owners.sweep()
            + self.names.sweep()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_sweep_frees_a_spec_and_its_parts_but_nothing_in_use() {
        let interner = Interner::default();
        let tolerations = interner.tolerations.share(Tolerations::default());
        let spec = interner.specs.share(PodSpec { tolerations, ..PodSpec::default() });
        assert_eq!(interner.sweep(), 2);
        drop(spec);
        assert_eq!(interner.sweep(), 0);
    }
}
