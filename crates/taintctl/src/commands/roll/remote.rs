//! `roll --status`, `--pause` and `--resume`.

use anyhow::Result;
use taintctl_cluster::{Api, no_host};
use taintctl_core::Text;
use taintctl_core::answers::roll_result::RollAnswer;
use taintctl_core::api::prose::list;
use taintctl_core::ops::roll::{Lift, OpenRoll, Remote, steer};

use super::process::{answer_of, connect, variable};
use crate::Outcome;
use crate::args::{Format, Global, RollCommand};
use crate::render::{self, Page, roll_json, text};

pub(super) async fn run(command: &RollCommand, global: &Global) -> Result<Outcome> {
    let selection = command.args.selection_or_all()?;
    let api = connect(command, global).await?;
    let remote = match command.reason.clone() {
        _ if command.status => Remote::Look,
        reason if command.pause => Remote::Pause { by: party(&api).await?, reason: reason.unwrap_or_default() },
        Some(reason) => Remote::Resume(Lift::ForReason(reason)),
        None if command.is_forced() => Remote::Resume(Lift::All),
        None => Remote::Resume(Lift::By(party(&api).await?)),
    };
    let rolls = answer_of(&api, steer(selection, remote.clone()), no_host).await?;
    for roll in rolls.iter().filter(|roll| !roll.lifted.is_empty()) {
        render::note(format_args!("Lifted the pause {}.", list(&roll.lifted)));
    }
    let answers = Vec::from_iter(rolls.iter().map(RollAnswer::of_stored));
    match command.output {
        Format::Json => render::to_stdout(|out| roll_json::status(out, &answers))?,
        Format::Text => Page::print(false, |page| text::rolls(page, &answers, api.now()))?,
    }
    let trouble = shortfall(&remote, &rolls);
    trouble.iter().for_each(render::error);
    Ok(Outcome::trouble_if(trouble.is_some()))
}

/// Why the rolls are not as the user wants them.
fn shortfall(remote: &Remote, rolls: &[OpenRoll]) -> Option<String> {
    let is_by_older_release = |roll: &&OpenRoll| {
        roll.holder.is_some() && roll.holder != roll.record.summary.as_ref().map(|it| it.run_by.clone())
    };
    let pauses = Vec::from_iter(rolls.iter().flat_map(|roll| &roll.record.pauses));
    match remote {
        Remote::Pause { .. } if rolls.is_empty() => {
            Some("nothing was paused, and a roll that begins later will not be".to_owned())
        }
        Remote::Pause { .. } => {
            let holder = rolls.iter().find(is_by_older_release)?.holder.as_ref()?;
            Some(format!("{holder} runs a taintctl that knows no pause: interrupt that process"))
        }
        Remote::Resume(_) if !pauses.is_empty() => Some(format!(
            "still paused {}: --resume --reason TEXT lifts one of another's pauses, and --resume --force all",
            list(pauses)
        )),
        Remote::Resume(_) | Remote::Look => None,
    }
}

/// The same from any machine, and not for two people who share a kubeconfig.
async fn party(api: &Api) -> Result<Text> {
    Ok(match (api.user_name().await?, variable("USER")) {
        (Some(account), Some(user)) if account != user => format!("{user} as {account}").into(),
        (account, user) => account.or(user).as_deref().unwrap_or("somebody").into(),
    })
}
