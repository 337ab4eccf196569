//! A pod's `securityContext`, and a container's.

use super::declare::wire;
use super::field::Loose;

wire! {
    SecurityContext {
        "privileged" [Container 2 as Bool] => privileged: Loose<'a>,
        "allowPrivilegeEscalation" [Container 7 as Bool] => allows_escalation: Loose<'a>,
        "runAsNonRoot" [Pod 3 as Bool, Container 5 as Bool] => runs_as_non_root: Loose<'a>,
        "runAsUser" [Pod 2 as Int, Container 4 as Int] => user: Loose<'a>,
        "capabilities" [Container 1] => capabilities: Capabilities<'a>,
        "seccompProfile" [Pod 10, Container 11] => seccomp: Profile<'a>,
        "appArmorProfile" [Pod 11, Container 12] => app_armor: Profile<'a>,
        "seLinuxOptions" [Pod 1, Container 3] => selinux: SeLinuxOptions<'a>,
        "windowsOptions" [Pod 8, Container 10] => windows: WindowsOptions<'a>,
        "procMount" [Container 9] => proc_mount: Loose<'a>,
        "sysctls" [Pod 7] => sysctls: Vec<Sysctl<'a>>,
    }

    Capabilities {
        "add" [1] => add: Vec<Loose<'a>>,
        "drop" [2] => drop: Vec<Loose<'a>>,
    }

    Profile {
        "type" [1] => kind: Loose<'a>,
    }

    SeLinuxOptions {
        "type" [3] => kind: Loose<'a>,
        "user" [1] => user: Loose<'a>,
        "role" [2] => role: Loose<'a>,
    }

    Sysctl {
        "name" [1] => name: Loose<'a>,
    }

    WindowsOptions {
        "hostProcess" [4 as Bool] => host_process: Loose<'a>,
    }
}
