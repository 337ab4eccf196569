//! Claims, volumes, CSINodes and CSIDrivers.

use taintctl_core::Text;
use taintctl_core::api::node_choice::{NodeChoice, Term};
use taintctl_core::api::{self, Remarks};

use crate::convert::{Converter, Result, non_empty};
use crate::wire::{Int, Loose, NodeSelector, Present, Str, object, wire};

object! {
    Claim {
        "spec" => spec: ClaimSpec<'a>,
        "status" => status: ClaimStatus<'a>,
    }
}

object! {
    Volume {
        "spec" => spec: VolumeSpec<'a>,
    }
}

object! {
    CsiNode {
        "spec" => spec: CsiNodeSpec<'a>,
    }
}

object! {
    CsiDriver {
        "spec" => spec: CsiDriverSpec<'a>,
    }
}

wire! {
    CsiDriverSpec {
        "attachRequired" => attaches: Loose<'a>,
    }

    ClaimSpec {
        "volumeName" => volume: Str<'a>,
        "accessModes" => access_modes: Vec<Str<'a>>,
    }

    ClaimStatus {
        "phase" => phase: Str<'a>,
    }

    VolumeSpec {
        "nodeAffinity" => node_affinity: VolumeAffinity<'a>,
        "accessModes" => access_modes: Vec<Str<'a>>,
        "hostPath" => host_path: Option<Present>,
        "csi" => csi: Option<CsiSource<'a>>,
        "awsElasticBlockStore" => aws_disk: Option<Present>,
        "gcePersistentDisk" => gce_disk: Option<Present>,
        "azureDisk" => azure_disk: Option<Present>,
    }

    CsiSource {
        "driver" => driver: Str<'a>,
    }

    VolumeAffinity {
        "required" => required: Option<NodeSelector<'a>>,
    }

    CsiNodeSpec {
        "drivers" => drivers: Vec<NodeDriver<'a>>,
    }

    NodeDriver {
        "name" => name: Str<'a>,
        "allocatable" => allocatable: VolumeCount<'a>,
    }

    VolumeCount {
        "count" => count: Option<Int>,
    }
}

pub(super) fn claim(converter: &Converter<'_>, wire: &Claim<'_>) -> Result<api::Claim> {
    let has_mode = |mode: &str| wire.spec.access_modes.iter().any(|it| **it == *mode);
    Ok(api::Claim {
        meta: converter.meta(&wire.metadata, Remarks::NONE),
        volume: non_empty(&wire.spec.volume),
        is_unusable: &*wire.status.phase == "Lost" || converter.time(&wire.metadata.deleted)?.is_some(),
        single_pod: has_mode("ReadWriteOncePod"),
        single_node: has_mode("ReadWriteOnce") && !has_mode("ReadWriteMany"),
    })
}

pub(super) fn volume(converter: &Converter<'_>, wire: &Volume<'_>) -> Result<api::Volume> {
    let terms = wire.spec.node_affinity.required.as_ref().map(|required| converter.terms(required)).transpose()?;
    let nodes = NodeChoice { required: terms.and_then(by_labels_alone), ..NodeChoice::default() };
    Ok(api::Volume {
        meta: converter.meta(&wire.metadata, Remarks::NONE),
        labels: converter.shared_labels(&wire.metadata.labels)?,
        nodes: converter.interner.choices.share(nodes),
        driver: driver_of(&wire.spec),
        is_loose_host_path: wire.spec.host_path.is_some() && wire.spec.node_affinity.required.is_none(),
        is_shareable: wire.spec.access_modes.iter().any(|mode| mode.ends_with("Many")),
    })
}

/// The clouds' in-tree volumes are served by their CSI drivers.
fn driver_of(spec: &VolumeSpec<'_>) -> Option<Text> {
    if let Some(csi) = &spec.csi {
        return Some((*csi.driver).into());
    }
    let migrated = [
        (&spec.aws_disk, "ebs.csi.aws.com"),
        (&spec.gce_disk, "pd.csi.storage.gke.io"),
        (&spec.azure_disk, "disk.csi.azure.com"),
    ];
    let (_, driver) = migrated.into_iter().find(|(source, _)| source.is_some())?;
    Some(driver.into())
}

pub(super) fn csi_node(converter: &Converter<'_>, wire: &CsiNode<'_>) -> Result<api::CsiNode> {
    let driver = |driver: &NodeDriver<'_>| ((*driver.name).into(), driver.allocatable.count.map(Int::count));
    Ok(api::CsiNode {
        meta: converter.meta(&wire.metadata, Remarks::NONE),
        drivers: wire.spec.drivers.iter().map(driver).collect(),
    })
}

pub(super) fn csi_driver(converter: &Converter<'_>, wire: &CsiDriver<'_>) -> Result<api::CsiDriver> {
    Ok(api::CsiDriver {
        meta: converter.meta(&wire.metadata, Remarks::NONE),
        attaches: wire.spec.attaches.boolean() != Some(false),
    })
}

/// The scheduler ignores `matchFields` in a volume's affinity, so a term with nothing else allows every node.
fn by_labels_alone(terms: Box<[Term]>) -> Option<Box<[Term]>> {
    let allows_all = terms.iter().any(|term| term.labels.is_empty() && !term.names.is_empty());
    (!allows_all).then(|| terms.into_iter().map(|term| Term { names: Box::default(), ..term }).collect())
}
