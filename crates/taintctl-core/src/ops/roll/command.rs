//! A node's command: what is written down before and after it, and what a rerun makes of one that it finds begun.

use std::cell::Cell;
use std::time::Duration;

use super::comeback::{Ending, LONG_SETTLE, boot_of};
use super::node_writer::Written;
use super::options::Proof;
use super::patch::Wanted;
use super::reasons::{Fault, Skip};
use super::report::RollReport;
use super::returning::containers_in;
use super::status::NodePhase;
use super::turn::{NodeRoll, Setback};
use crate::api::roll_marks::{CommandState, RollMark, RollStage};
use crate::api::time::Time;
use crate::api::{ContainersHash, Node, Pod};
use crate::ops::drain::{DrainError, Mode};
use crate::ops::failure::Failure;
use crate::ops::host::{CommandNews, Exit};
use crate::ops::request::Query;
use crate::ops::runtime::alongside;
use crate::ops::watch::Watch;

/// What ssh exits with when the machine closes the connection.
const CONNECTION_LOST: i32 = 255;
/// A command that goes on for longer after a reboot may not have been its cause.
const TIME_TO_EXIT: Duration = Duration::from_secs(3);
/// Between a command's deadline, by the clock of the process that began it, and its being surely killed.
pub(super) const TIME_TO_KILL: Duration = Duration::from_secs(10);
const UNKNOWN_PROCESS: &str = "0";
pub(super) const POLL: Duration = Duration::from_millis(500);

/// Writes down that the command may have begun, with what the node has before it. Returns false, and writes nothing,
/// if the node shows the proof already.
pub(super) async fn record_start(turn: &NodeRoll<'_>, containers: &[ContainersHash]) -> Result<bool, Setback> {
    let cx = turn.cx;
    // Only an earlier command, or a version, can have a proof before this command has begun.
    let may_show_proof = turn.is_in_maintenance.get() || matches!(turn.proof(), Proof::Version(_));
    let shows_proof = Cell::new(false);
    let wanted = |node: &Node| {
        shows_proof.set(may_show_proof && turn.shows_proof(node));
        let deadline = RollMark::rounded(turn.now() + cx.options.exec_timeout);
        let mark = RollMark {
            stage: RollStage::Started,
            boot: node.marks.boot.clone(),
            machine: node.marks.machine.clone(),
            containers: containers.into(),
            command: Some(CommandState::Begun { process: cx.process.clone(), deadline }),
            host: turn.work_to_do(),
            is_void: false,
            times: turn.times(),
            ..turn.writer.mark()
        };
        let may_begin = node.unschedulable && !shows_proof.get() && !cx.is_halted();
        may_begin.then(|| Wanted { mark: Some(mark), ..Wanted::default() })
    };
    match turn.writer.write(wanted).await? {
        Written::Done(_) => Ok(true),
        Written::Declined if shows_proof.get() => Ok(false),
        Written::Declined if cx.is_halted() => Err(Setback::Halt),
        Written::Declined => Err(Skip::Drain(vec![DrainError::Uncordoned]).into()),
        Written::Gone => Err(Setback::Gone),
    }
}

/// It fails unless the command has succeeded, or has ended as a reboot can make it.
pub(super) async fn run_command(turn: &NodeRoll<'_>) -> Result<Ending, Setback> {
    let (cx, name) = (turn.cx, turn.writer.name());
    turn.set_phase(NodePhase::RunningCommand);
    let is_repeat = turn.is_in_maintenance.replace(true);
    cx.report(RollReport::Running { node: name.clone(), is_repeat: is_repeat && !turn.lacks_only_reboot.get() });
    let pods = Watch::<Pod>::start(&cx.client, Query::pods_on(&name));
    let booted_at = Cell::new(None);
    let watch_for_boot = async {
        let has_booted = |node: &&Node| Proof::Rebooted.is_shown_by(node, &turn.writer.mark.borrow());
        cx.nodes.seen(|nodes| turn.writer.seen_in(nodes)?.filter(has_booted).map(drop)).await;
        booted_at.set(Some(turn.now()));
    };
    let exit = alongside(Box::pin(turn.run_work()), watch_for_boot).await;

    let mut ending = Ending::unseen();
    // These are taken before the node is read, so they are of that boot or an earlier one.
    ending.containers = containers_in(&pods.store());
    if booted_at.get().is_some_and(|then| turn.now().since(then) > TIME_TO_EXIT) {
        ending.settle = LONG_SETTLE;
    }
    record_end(turn, exit.as_ref().ok(), true).await?;
    ending.exit = exit?;
    if let (Exit::NotBegun(cause), false) = (&ending.exit, is_repeat) {
        return Err(Fault::NotBegun(cause.clone()).into());
    } else if turn.writer.mark().is_void {
        return Err(Fault::Command(ending.exit).into());
    } else if ending.exit != Exit::Code(0) {
        cx.report(RollReport::CutOff { node: name, exit: ending.exit.clone() });
    }
    Ok(ending)
}

/// `exit` is `None` for a command that could not be run. Only the run that sees it end knows the node's boot then.
async fn record_end(turn: &NodeRoll<'_>, exit: Option<&Exit>, is_just_now: bool) -> Result<(), Failure> {
    let has_succeeded = exit == Some(&Exit::Code(0));
    let before = turn.writer.mark();
    let has_lost_ssh = exit == Some(&Exit::Code(CONNECTION_LOST)) && before.host.is_none();
    let is_cut_off = (has_lost_ssh || exit == Some(&Exit::Killed)) && *turn.proof() != Proof::Exited;
    let mark = |node: Option<&Node>| {
        let old = turn.writer.mark();
        let command = Some(CommandState::Over {
            has_succeeded,
            boot: is_just_now.then(|| node.map(boot_of).unwrap_or_default()),
        });
        RollMark { command, is_void: old.is_void || !(has_succeeded || is_cut_off), ..old }
    };
    // A Node that has been made anew under the name gets its mark once it is known to be the successor.
    let is_own = |node: &Node| node.marks.roll.is_some() || node.marks.machine == turn.writer.mark.borrow().machine;
    let written =
        turn.writer.write(|node| is_own(node).then(|| Wanted { mark: Some(mark(Some(node))), ..Wanted::default() }));
    if !matches!(written.await?, Written::Done(_)) {
        turn.writer.mark.replace(mark(None));
    }
    if let Some(process) = before.running_process() {
        turn.forget_work(process).await;
    }
    Ok(())
}

/// The first format does not say whether a command has ended. One whose process has died may run for its whole time.
pub(super) fn suspect_unrecorded_command(turn: &NodeRoll<'_>, death: Time) {
    let mark = &mut *turn.writer.mark.borrow_mut();
    if mark.stage == RollStage::Started && mark.command.is_none() {
        let deadline = RollMark::rounded(death.min(turn.now()) + turn.cx.options.exec_timeout);
        mark.command = Some(CommandState::Begun { process: UNKNOWN_PROCESS.into(), deadline });
    }
}

/// What is known of the command that an earlier run has begun. `None` once nothing holds the node any more.
pub(super) async fn earlier_command(turn: &NodeRoll<'_>, node: Option<&Node>) -> Result<Option<CommandNews>, Failure> {
    let (cx, mark) = (turn.cx, turn.writer.mark());
    let Some(CommandState::Begun { process, deadline }) =
        mark.command.clone().filter(|_| mark.stage == RollStage::Started)
    else {
        return Ok(None);
    };
    if cx.mode == Mode::Forecast {
        return Ok(None);
    }
    let shows_proof =
        |node| !mark.is_void && Proof::parse(&mark.until).is_some_and(|proof| proof.is_shown_by(node, &mark));
    Ok(match Box::pin(turn.find_work(&process)).await? {
        ended @ CommandNews::Ended(_) => Some(ended),
        _ if cx.options.assumes_ended => None,
        CommandNews::Unknown if node.is_none_or(shows_proof) || turn.now() >= deadline + TIME_TO_KILL => None,
        news => Some(news),
    })
}

/// Holds the node until the command that an earlier run has begun is known to be over, or has shown its proof.
pub(super) async fn await_earlier_command(turn: &NodeRoll<'_>) -> Result<Ending, Setback> {
    let (cx, runtime) = (turn.cx, turn.cx.runtime());
    let give_up_at = turn.now() + cx.options.return_timeout;
    let mut ending = Ending::unseen();
    loop {
        let node = cx.nodes.store().get(&*turn.writer.name.borrow()).cloned();
        match earlier_command(turn, node.as_ref()).await? {
            None => break,
            Some(CommandNews::Ended(exit)) => {
                record_end(turn, Some(&exit), false).await?;
                turn.lacks_only_reboot.set(matches!(exit, Exit::NotRebooted(_)));
                ending.exit = exit;
                break;
            }
            Some(_) if runtime.is_interrupted() => return Err(Setback::Halt),
            Some(news) if turn.now() >= give_up_at => {
                return Err(Fault::CommandMayRun { is_known_to_run: news == CommandNews::Running }.into());
            }
            Some(_) => turn.set_phase(NodePhase::AwaitingEarlierCommand),
        }
        runtime.sleep(POLL).await;
    }
    // An upgrade that has restarted the kubelet may have its reboot still before it.
    let may_go_on = matches!(turn.writer.mark().command, Some(CommandState::Begun { .. })) && !cx.options.assumes_ended;
    if may_go_on && matches!(turn.proof(), Proof::Version(_)) {
        ending.settle = LONG_SETTLE;
    }
    Ok(ending)
}
