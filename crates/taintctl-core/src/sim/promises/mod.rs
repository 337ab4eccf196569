//! Live rolls among machines that are as awkward as real ones, held to a roll's promises after every action.
//!
//! `scenario` draws what goes wrong, `machines` plays it and knows the truth, and `audit` has the promises.
//! `operator` has those of gates, hooks and pauses.

mod audit;
mod machines;
mod operator;
mod process;
mod scenario;
mod world;

use std::cell::RefCell;
use std::ops::Range;
use std::rc::Rc;
use std::time::Duration;

use process::Clock;
use scenario::{START, Scenario};
use world::{Tally, World};

use super::{Reported, Simulator, Step};
use crate::kube::Assumptions;

/// The parts run side by side.
const PARTS: u64 = 4;

/// `TAINTCTL_ROLL_SEEDS=0..100000` tries others.
fn seeds() -> Range<u64> {
    let asked = std::env::var("TAINTCTL_ROLL_SEEDS").unwrap_or_else(|_| "0..2000".to_owned());
    let (first, end) = asked.split_once("..").expect("a range such as 0..100");
    first.parse().unwrap()..end.parse().unwrap()
}

fn play(seed: u64, tally: &mut Tally) {
    let scenario = Scenario::draw(seed);
    let mut cluster = scenario.cluster();
    let world = Rc::new(RefCell::new(World::new(scenario, &cluster)));
    let mut simulator = Simulator::new(&mut cluster, Assumptions::at(START));
    simulator.add_step(Duration::ZERO, Step::run(Clock::new(&world)));
    simulator.run(&mut |scene, report| match report {
        Reported::Probe => {
            let due = world.borrow_mut().on_probe(scene, tally);
            scene.steps.extend(due.into_iter().map(|run| (Duration::ZERO, process::start(&world, run))));
            scene
                .steps
                .extend(process::type_due_commands(&world, scene.plane.api.now).map(|step| (Duration::ZERO, step)));
        }
        Reported::Roll(report) => world.borrow().log(scene, format_args!("{report:?}")),
        Reported::Drain(report) => world.borrow().log(scene, format_args!("{report:?}")),
        Reported::Taint(_) => {}
    });
    let operator = &world.borrow().operator;
    (tally.gate_holds, tally.made_up_hooks) =
        (tally.gate_holds + operator.holds, tally.made_up_hooks + operator.made_up_hooks);
}

fn play_part(part: u64) {
    let mut tally = Tally::default();
    let seeds = Vec::from_iter(seeds().filter(|seed| seed % PARTS == part));
    seeds.iter().for_each(|&seed| play(seed, &mut tally));
    println!("{} seeds: {tally:?}", seeds.len());
    let Tally { commands, successes, failures, carried_on, gate_holds, made_up_hooks, pauses } = tally;
    let rarest = [successes, failures, carried_on].into_iter().min().unwrap();
    assert!(
        commands >= seeds.len() * 2
            && rarest >= seeds.len() / 10
            && gate_holds.min(made_up_hooks).min(pauses) >= seeds.len() / 50,
        "the scenarios are too easy or too hard: {tally:?}"
    );
}

#[test]
fn rolls_keep_their_promises_on_the_first_part_of_the_seeds() {
    play_part(0);
}

#[test]
fn rolls_keep_their_promises_on_the_second_part_of_the_seeds() {
    play_part(1);
}

#[test]
fn rolls_keep_their_promises_on_the_third_part_of_the_seeds() {
    play_part(2);
}

#[test]
fn rolls_keep_their_promises_on_the_fourth_part_of_the_seeds() {
    play_part(3);
}
