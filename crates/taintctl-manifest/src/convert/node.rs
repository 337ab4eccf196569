use taintctl_core::api::taint::{NodeTaint, Taint};
use taintctl_core::api::{AlphaAnnotation, Kind, Node, NodeMarks, NodePool, Readiness, Remarks};

use super::{Converter, Result, condition, version};
use crate::wire;

impl Converter<'_> {
    pub(super) fn node(&self, wire: &wire::Node<'_>) -> Result<Node> {
        let (metadata, status) = (&wire.metadata, &wire.status);
        let taints = wire.spec.taints.as_deref().unwrap_or_default();
        let alpha = &metadata.annotations.alpha_taints;
        let remarks = Remarks {
            alpha: super::spec::holds_entries(alpha).then(|| AlphaAnnotation {
                line: self.line(metadata.annotations.notes.place),
                tolerations: Ok(Default::default()),
                on_object: true,
                on_template: false,
            }),
            entry_lines: taints.iter().filter_map(|taint| self.line(taint.notes.place)).collect(),
            ..Remarks::NONE
        };
        let size = [&status.allocatable, &status.capacity].into_iter().find(|size| !size.0.is_empty());
        Ok(Node {
            meta: self.meta(Kind::Node, metadata, remarks),
            labels: self.shared_labels(&metadata.labels)?,
            taints: self.taints(taints)?,
            unschedulable: wire.spec.unschedulable == Some(true),
            states_taints: wire.spec.taints.is_some(),
            states_cordon: wire.spec.unschedulable.is_some(),
            allocatable: size
                .map(|size| self.resources(size))
                .transpose()?
                .map(|size| self.interner.resources.share(size)),
            readiness: match condition(&status.conditions, "Ready").map(|ready| &*ready.status) {
                None | Some("True") => Readiness::Ready,
                Some("False") => Readiness::NotReady,
                Some(_) => Readiness::Unknown,
            },
            marks: NodeMarks {
                version: version(metadata),
                clocks: (*metadata.annotations.clocks).into(),
                condition_taints: (*metadata.annotations.condition_taints).into(),
                conditions: (status.conditions.iter().filter(|it| &*it.kind != "Ready" && &*it.status != "False"))
                    .map(|it| ((*it.kind).into(), (&*it.status == "True").then_some(true)))
                    .collect(),
                has_drain_conditions: [Node::DRAIN_IN_PROGRESS, Node::DRAINED]
                    .iter()
                    .any(|kind| condition(&status.conditions, kind).is_some()),
                volumes_attached: status.volumes_attached.iter().map(|volume| (*volume.name).into()).collect(),
            },
            created: self.time(&metadata.created)?,
        })
    }

    pub(super) fn node_pool(&self, wire: &wire::NodePool<'_>) -> Result<NodePool> {
        let template = &wire.spec.template;
        Ok(NodePool {
            meta: self.meta(Kind::NodePool, &wire.metadata, Remarks::NONE),
            labels: self.labels(&template.metadata.labels)?,
            // Karpenter has operators of its own. Leaving one out only widens the pool.
            requirements: template.spec.requirements.iter().filter_map(|it| self.requirement(it).ok()).collect(),
            taints: self.taints(&template.spec.taints)?.into_iter().map(|carried| carried.taint).collect(),
        })
    }

    fn taints(&self, wire: &[wire::Taint<'_>]) -> Result<Vec<NodeTaint>> {
        let mut taints: Vec<NodeTaint> = Vec::with_capacity(wire.len());
        for written in wire {
            let refused = |cause: &dyn std::fmt::Display| {
                self.fault(written.notes.place, format!("the API server would refuse this taint: {cause}"))
            };
            self.refuse_unknown_key(
                written.notes.unknown_key.as_ref(),
                "a taint has key, value, effect and timeAdded",
            )?;
            let taint = Taint::validated(&written.key, &written.value, &written.effect).map_err(|bad| refused(&bad))?;
            if let Some(twin) = taints.iter().find(|earlier| earlier.taint.clashes_with(&taint)) {
                return Err(refused(&format_args!("{taint} has the key and effect of {}", twin.taint)));
            }
            taints.push(NodeTaint { taint, added: self.time(&written.added)? });
        }
        Ok(taints)
    }
}
