//! A dependency that is not there.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::Text;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Unmet {
    Webhook { name: Text, service: String },
    Registry { address: Text, service: String },
    Driver { name: Text, node: Text },
}

impl fmt::Display for Unmet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Webhook { name, service } => {
                write!(f, "webhook {name} fails closed, and its Service {service} has no ready pod")
            }
            Self::Registry { address, service } => {
                write!(f, "its image comes from {address}, and that registry's Service {service} has no ready pod")
            }
            Self::Driver { name, node } => {
                write!(f, "it can land on {node}, where its volume's driver {name} does not run")
            }
        }
    }
}
