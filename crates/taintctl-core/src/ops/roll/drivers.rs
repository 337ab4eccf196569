//! Whether the drivers of a node's devices have come back. A kubelet deletes its node's slices as it starts.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::reasons::Lack;
use crate::Text;
use crate::api::{Device, Kind, ResourceSlice};
use crate::ops::client::Client;
use crate::ops::failure::Failure;
use crate::ops::request::{Query, Scope};

pub(super) fn count_by_driver<'a>(devices: impl Iterator<Item = &'a Arc<Device>>) -> Vec<(Text, u32)> {
    let mut counts = BTreeMap::new();
    devices.for_each(|device| *counts.entry(device.name.driver.clone()).or_default() += 1);
    counts.into_iter().collect()
}

pub(super) async fn published_for(client: &Client, node: Text) -> Result<Vec<(Text, u32)>, Failure> {
    let slices: Vec<ResourceSlice> =
        client.list(Query { kind: Kind::ResourceSlice, scope: Scope::OnNode(node) }).await?;
    Ok(count_by_driver(ResourceSlice::current_devices(&slices).map(|(device, ..)| device)))
}

pub(super) fn lacking(before: &[(Text, u32)], now: &[(Text, u32)]) -> Vec<Lack> {
    let lack = |(driver, before): &(Text, u32)| {
        let published = now.iter().find(|(other, _)| other == driver).map_or(0, |&(_, count)| count);
        (published < *before).then(|| Lack::Devices { driver: driver.clone(), published, before: *before })
    };
    before.iter().filter_map(lack).collect()
}
