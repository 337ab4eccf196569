//! The sentences for the operations' typed reasons. No operation makes a sentence, or names a flag.

mod drain;
mod roll;
mod taint;

pub use roll::{describe_phase, why_anew};
