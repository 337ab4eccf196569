//! Services, for what depends on their backends.

use super::Meta;
use super::labels::Selector;
use crate::Text;

#[derive(Clone, Debug)]
pub struct Service {
    pub meta: Meta,
    /// `None` where its endpoints are not pods that it selects.
    pub selector: Option<Selector>,
    pub cluster_ip: Option<Text>,
    pub node_ports: Box<[u16]>,
    /// `externalTrafficPolicy: Local`.
    pub keeps_traffic_on_node: bool,
}
