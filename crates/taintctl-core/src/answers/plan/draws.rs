//! Plays a change in several of the orders that Kubernetes may take, where the order could matter.

use std::collections::BTreeSet;

use super::outcome::Outcome;

const MOST_DRAWS: usize = 32;
/// The further draws together place about this many pods. The more pods move, the less one order differs from another.
const PLACEMENTS: usize = 2000;

/// How much is to be found out.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Thoroughness {
    /// Also whether the pods that find no room do so in every order.
    Full,
    /// Only the outcome to be shown.
    WorstOnly,
}

/// The first outcome in which room runs out, or else the first that does the most harm. `usual` is that of draw 0.
pub(super) fn worst_of<T>(
    usual: (Outcome, T),
    thoroughness: Thoroughness,
    mut play: impl FnMut(u64) -> (Outcome, T),
) -> (Outcome, T) {
    let draws = if usual.0.is_left_to_chance { MOST_DRAWS.min(PLACEMENTS / usual.0.placements.max(1)) } else { 0 };
    let (mut always_stuck, mut least_harm) = (usual.0.stuck.clone(), usual.0.harm);
    let mut worst = usual;
    for draw in 1..=draws as u64 {
        if thoroughness == Thoroughness::WorstOnly && worst.0.lacks_room {
            break;
        }
        let other = play(draw);
        always_stuck = BTreeSet::from_iter(always_stuck.intersection(&other.0.stuck).copied());
        least_harm = least_harm.min(other.0.harm);
        if !worst.0.lacks_room && (other.0.lacks_room || other.0.harm > worst.0.harm) {
            worst = other;
        }
    }
    let outcome = &mut worst.0;
    outcome.stuck_by_chance = outcome.stuck.difference(&always_stuck).copied().collect();
    if outcome.harm > least_harm {
        outcome
            .caveats
            .add("the outcome turns on which pod and which node the scheduler takes first; a harmful one is shown");
    }
    worst
}
