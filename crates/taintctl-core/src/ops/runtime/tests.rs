use std::cell::Cell;
use std::time::Duration;

use super::{Procedure, Reports, Runtime, Signal, Tasks, buffered, try_join_all, try_zip};
use crate::api::time::Time;
use crate::ops::client::Client;
use crate::ops::{Action, Failure, ObjectKey, Observation, Operation, Reply, Request};

const SECOND: Duration = Duration::from_secs(1);

/// Jumps from deadline to deadline, and returns each report with its second.
fn play<R>(mut procedure: Procedure<R>) -> Vec<(i64, R)> {
    let (mut now, mut reports) = (Time::default(), Vec::new());
    loop {
        let turn = procedure.poll(now);
        reports.extend(turn.reports.into_iter().map(|report| (now.millis() / 1000, report)));
        if turn.is_done {
            return reports;
        }
        now = turn.deadline.expect("it waits for something");
    }
}

#[test]
fn a_task_sees_in_the_same_turn_what_a_later_one_has_changed() {
    let procedure = Procedure::of(async |runtime: Runtime, reports: Reports<&str>| {
        let flag = Cell::new(false);
        let waits = async {
            runtime.until(|| flag.get()).await;
            reports.push("seen");
            Ok::<_, ()>(())
        };
        let sets = async {
            runtime.sleep(SECOND * 3).await;
            flag.set(true);
            runtime.sleep(SECOND * 4).await;
            Ok(())
        };
        try_zip(waits, sets).await.unwrap();
    });
    assert_eq!(play(procedure), [(3, "seen")]);
}

#[test]
fn outputs_come_in_order_and_an_error_ends_a_join_at_once() {
    let procedure = Procedure::of(async |runtime: Runtime, reports: Reports<u32>| {
        let sleep = async |seconds| {
            runtime.sleep(SECOND * seconds).await;
            seconds
        };
        buffered(2, [5, 1, 2].map(&sleep), |seconds| reports.push(seconds)).await;
        let fails_after_three = async |seconds| if sleep(seconds).await == 3 { Err(3) } else { Ok(()) };
        reports.push(try_join_all([60, 3].map(&fails_after_three)).await.unwrap_err());
    });
    assert_eq!(play(procedure), [(5, 5), (5, 1), (7, 2), (10, 3)]);
}

#[test]
fn a_cancelled_write_is_still_awaited_and_a_cancelled_read_is_not() {
    let mut procedure = Procedure::of(async |runtime: Runtime, _: Reports<()>| {
        let client = Client::new(&runtime);
        let read = client.send(Request::Get(ObjectKey::node("a")));
        let write = client.send(Request::SetDrainState { node: "a".into(), state: None });
        runtime.timeout(SECOND, try_zip(read, write)).await;
        client.writes_answered().await;
    });
    let [_, Action::Send(write, _)] = procedure.poll(Time::default()).actions[..] else { panic!("two requests") };
    assert!(!procedure.poll(Time::from_seconds(60)).is_done);
    procedure.observe(Observation::Reply(write, Ok::<_, Failure>(Reply::Done)));
    assert!(procedure.poll(Time::from_seconds(61)).is_done);
}

#[test]
fn a_task_sleeps_until_its_signal_or_its_time_also_inside_another() {
    let procedure = Procedure::of(async |runtime: Runtime, reports: Reports<(&str, u32)>| {
        let (signal, flag, looks) = (Signal::default(), Cell::new(false), Cell::new(0));
        let waits = async {
            let look = || {
                looks.update(|looks| looks + 1);
                flag.get().then_some(())
            };
            runtime.wait_on(&signal, look).await;
            reports.push(("signal", looks.get()));
            runtime.sleep(SECOND * 10).await;
            reports.push(("time", looks.get()));
            Ok::<_, ()>(())
        };
        let parent = async {
            let inner = Tasks::new(&runtime);
            inner.spawn(0, waits);
            inner.run_under(std::future::pending()).await
        };
        let outer = Tasks::new(&runtime);
        outer.spawn(0, parent);
        let supervisor = async {
            for _ in 0..50 {
                runtime.sleep(SECOND).await;
            }
            flag.set(true);
            signal.raise();
            runtime.sleep(SECOND * 60).await;
            Ok(())
        };
        outer.run_under(supervisor).await.unwrap();
    });
    assert_eq!(play(procedure), [(50, ("signal", 2)), (60, ("time", 2))]);
}
