//! The default scheduler (`pkg/scheduler`). Its filters say where a pod can go, and its scores where it most likely
//! does. Ties, and the order in which pods come, are left to chance.

mod candidate;
mod contest;
mod diagnosis;
mod dry_run;
mod dynamic_resources;
mod filter;
mod lot;
mod new_nodes;
mod node_filters;
mod obstacle;
mod placer;
mod preemption;
mod queue;
#[cfg(test)]
mod reference;
mod schedule_one;
mod score;
mod topology;
mod volumes;
mod what_if;

pub use candidate::Candidate;
pub(crate) use candidate::{NEW_HASH, TEMPLATE_HASH};
pub(crate) use contest::Contest;
pub use diagnosis::{Diagnosis, Remedy};
pub(crate) use filter::{fits_without, note_unknown_sizes, survey};
pub(crate) use lot::lot_of;
pub(crate) use new_nodes::{first_fit, obstacle_in_zone};
pub(crate) use node_filters::{obstacles_at, open_to, passes_cordons};
pub use obstacle::{Exclusion, Obstacle};
pub(crate) use placer::{Placed, Placer, is_pinned};
pub(crate) use queue::SchedulingQueue;
pub(crate) use what_if::{deciding_obstacle, fits_if_taints_honoured, nodes_if_taints_honoured};
