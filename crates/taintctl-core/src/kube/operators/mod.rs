//! Budgets that an operator manages. Such a budget blocks no drain, unless the objects show that it must.

mod lifting;
mod managed;
mod table;

pub(super) use lifting::{Lift, Operators};
pub use managed::{Lifter, NotLifted};
pub(crate) use managed::{ManagedBudget, is_transient_budget};
