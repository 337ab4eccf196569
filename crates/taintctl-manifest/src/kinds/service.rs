//! Services.

use taintctl_core::api::{self, Remarks};

use crate::convert::{Converter, Result, non_empty};
use crate::wire::{Loose, Pairs, object, wire};

object! {
    Service (pruned by prune) {
        "spec" => spec: ServiceSpec<'a>,
    }
}

wire! {
    ServiceSpec (free_keys) {
        "type" => kind: Loose<'a>,
        "selector" => selector: Pairs<'a>,
        "clusterIP" => cluster_ip: Loose<'a>,
        "ports" => ports: Vec<ServicePort<'a>>,
        "externalTrafficPolicy" => traffic_policy: Loose<'a>,
    }

    ServicePort (free_keys) {
        "nodePort" => node_port: Loose<'a>,
    }
}

fn prune(service: &mut Service<'_>) {
    service.metadata.managers.clear();
    service.spec.ports.retain(|port| port.node_port != Loose::Null);
}

pub(super) fn convert(converter: &Converter<'_>, wire: &Service<'_>) -> Result<api::Service> {
    let spec = &wire.spec;
    // Few Services matter to an answer, so a selector that the API server would refuse fails none.
    let labels =
        converter.labels(&spec.selector).ok().filter(|it| !it.is_empty() && spec.kind.text() != "ExternalName");
    Ok(api::Service {
        meta: converter.meta(&wire.metadata, Remarks::NONE),
        selector: labels.map(|labels| labels.requirements().collect()),
        cluster_ip: non_empty(spec.cluster_ip.text()),
        node_ports: spec.ports.iter().filter_map(|port| port.node_port.whole()?.try_into().ok()).collect(),
        keeps_traffic_on_node: spec.traffic_policy.text() == "Local",
    })
}
