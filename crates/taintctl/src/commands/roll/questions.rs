//! Asks whether a node needs the roll, here or on the node.

use taintctl_cluster::Error;
use taintctl_cluster::host::{HostPods, REBOOT_REQUIRED};
use taintctl_core::ops::{Exit, Question};

use crate::args::RollArgs;
use crate::maintenance;

/// `show` gets the lines that the command prints.
pub(super) async fn ask(
    (args, pods): (&RollArgs, &HostPods),
    question: Question,
    node: &str,
    show: impl Fn(&str) + Send + 'static,
) -> Result<Exit, Error> {
    let given = |command: &Option<String>| command.clone().expect("a roll asks only the questions that it has");
    let name = node.to_owned();
    let show = move |text: &str| show(&format!("{name} | {text}"));
    match question {
        Question::OnlyIf => maintenance::ask(&given(&args.steering.only_if), node, pods.limit, show)
            .await
            .map_err(|error| Error::Config(format!("--only-if cannot be run: {error}"))),
        Question::OnlyIfOnHost => pods.ask(node, &given(&args.host.only_if_on_host), &show).await,
        Question::RebootRequired => pods.ask(node, REBOOT_REQUIRED, &show).await,
        Question::HostTrial => pods.ask(node, "timeout -k 1 60 true", &show).await,
    }
}
