//! Taints on the devices of dynamic resource allocation.

use super::Meta;
use crate::Text;

#[derive(Clone, Debug)]
pub struct DeviceTaintRule {
    pub meta: Meta,
    pub effect: Text,
}
