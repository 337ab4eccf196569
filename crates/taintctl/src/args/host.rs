//! The commands that `roll` runs on the nodes themselves.

use clap::Args;
use taintctl_core::api::host_work::{HostWork, WorkStep};

const ON_HOST: &str = "On the host, through a privileged pod";

#[derive(Args)]
pub(crate) struct HostArgs {
    /// Reboot each node, after --exec or --exec-on-host
    #[arg(long, conflicts_with = "retire", help_heading = ON_HOST)]
    pub(super) reboot: bool,
    /// Only where the host asks for a reboot
    #[arg(long, help_heading = ON_HOST)]
    pub(super) if_reboot_required: bool,
    /// As --exec, but as root on the node
    #[arg(long, value_name = "COMMAND", conflicts_with_all = ["exec", "retire"], help_heading = ON_HOST)]
    pub(crate) exec_on_host: Option<String>,
    /// As --only-if, but as root on the node
    #[arg(long, value_name = "COMMAND", help_heading = ON_HOST)]
    pub(crate) only_if_on_host: Option<String>,
    /// The pod's, which needs only busybox
    #[arg(long, default_value = "busybox:1.37.0", value_parser = clap::builder::NonEmptyStringValueParser::new(), help_heading = ON_HOST)]
    pub(crate) image: String,
    /// It must admit such a pod
    #[arg(long, value_name = "NAME", default_value = "kube-system", value_parser = super::values::dns_label, help_heading = ON_HOST)]
    pub(crate) host_namespace: String,
}

impl HostArgs {
    pub(super) fn work(&self, has_exec: bool) -> Option<HostWork> {
        let given = [has_exec, self.exec_on_host.is_some(), self.reboot];
        let steps = WorkStep::ALL.into_iter().zip(given).filter(|&(_, is_given)| is_given).map(|(step, _)| step);
        self.has_work().then(|| HostWork { namespace: self.host_namespace.as_str().into(), steps: steps.collect() })
    }

    pub(super) fn has_work(&self) -> bool {
        self.reboot || self.exec_on_host.is_some()
    }

    pub(super) fn has_question(&self) -> bool {
        self.if_reboot_required || self.only_if_on_host.is_some()
    }

    pub(crate) fn needs_pods(&self) -> bool {
        self.has_work() || self.has_question()
    }

    /// Each with its flag.
    pub(crate) fn commands(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let all = [("--exec-on-host", &self.exec_on_host), ("--only-if-on-host", &self.only_if_on_host)];
        all.into_iter().filter_map(|(flag, command)| Some((flag, command.as_deref()?)))
    }
}
