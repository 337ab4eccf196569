//! What the Pod Security Standards read of a pod spec.

use taintctl_core::api::pod_security::{Privileges, SecurityContext};

use crate::wire::{self, Int};

pub(super) fn privileges<'a>(wire: &'a wire::PodSpec<'_>) -> Privileges<'a> {
    let containers = || wire.init_containers.iter().chain(&wire.containers);
    let mut ports = containers().flat_map(|container| &container.ports);
    Privileges {
        pod: context(wire.security.as_deref()),
        containers: containers().map(|container| context(container.security.as_deref())).collect(),
        shares_host_namespace: wire.host_network || wire.host_pid.is_true() || wire.host_ipc.is_true(),
        has_host_port: ports.any(|port| matches!(port.host_port, Some(Int(1..)))),
        has_host_path: wire.volumes.iter().any(|volume| volume.host_path.is_some()),
        has_direct_volume: wire.volumes.iter().any(wire::Volume::is_direct),
        is_windows: wire.os.name.text() == "windows",
        probes_other_host: containers().flat_map(wire::Container::actions).any(|action| action.names_host()),
        has_user_namespace: wire.host_users.boolean() == Some(false),
    }
}

fn context<'a>(wire: Option<&'a wire::SecurityContext<'_>>) -> SecurityContext<'a> {
    let Some(wire) = wire else { return SecurityContext::default() };
    SecurityContext {
        privileged: wire.privileged.is_true(),
        host_process: wire.windows.host_process.is_true(),
        allows_escalation: wire.allows_escalation.boolean(),
        runs_as_non_root: wire.runs_as_non_root.boolean(),
        user: wire.user.whole(),
        added_capabilities: wire.capabilities.add.iter().map(|it| it.text()).collect(),
        drops_all_capabilities: wire.capabilities.drop.iter().any(|it| it.text() == "ALL"),
        seccomp: wire.seccomp.kind.text(),
        app_armor: wire.app_armor.kind.text(),
        selinux_type: wire.selinux.kind.text(),
        has_selinux_user_or_role: !wire.selinux.user.text().is_empty() || !wire.selinux.role.text().is_empty(),
        proc_mount: wire.proc_mount.text(),
        sysctls: wire.sysctls.iter().map(|it| it.name.text()).collect(),
    }
}
