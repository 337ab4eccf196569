//! The Pod Security Standards (`staging/src/k8s.io/pod-security-admission/policy`), in each of their versions.

use std::fmt;
use std::ops::Range;

const BASELINE_CAPABILITIES: [&str; 13] = [
    "AUDIT_WRITE",
    "CHOWN",
    "DAC_OVERRIDE",
    "FOWNER",
    "FSETID",
    "KILL",
    "MKNOD",
    "NET_BIND_SERVICE",
    "SETFCAP",
    "SETGID",
    "SETPCAP",
    "SETUID",
    "SYS_CHROOT",
];
const SELINUX_TYPES: [&str; 4] = ["", "container_t", "container_init_t", "container_kvm_t"];
const ENGINE_TYPE: &str = "container_engine_t";
/// Each with the minor version from which it is allowed.
const SAFE_SYSCTLS: [(&str, u32); 14] = [
    ("kernel.shm_rmid_forced", 0),
    ("net.ipv4.ip_local_port_range", 0),
    ("net.ipv4.ip_unprivileged_port_start", 0),
    ("net.ipv4.ping_group_range", 0),
    ("net.ipv4.tcp_syncookies", 0),
    ("net.ipv4.ip_local_reserved_ports", 27),
    ("net.ipv4.tcp_fin_timeout", 29),
    ("net.ipv4.tcp_keepalive_intvl", 29),
    ("net.ipv4.tcp_keepalive_probes", 29),
    ("net.ipv4.tcp_keepalive_time", 29),
    ("net.ipv4.tcp_rmem", 32),
    ("net.ipv4.tcp_wmem", 32),
    ("net.ipv4.tcp_notsent_lowat", 37),
    ("net.ipv4.tcp_slow_start_after_idle", 37),
];
const ALWAYS: Range<u32> = 0..u32::MAX;

/// From the laxest to the strictest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum SecurityLevel {
    Baseline,
    Restricted,
}

impl SecurityLevel {
    /// `None` is `privileged`. The API server takes a name that it does not know for `restricted`.
    pub(crate) fn named(name: &str) -> Option<Self> {
        match name {
            "privileged" => None,
            "baseline" => Some(Self::Baseline),
            _ => Some(Self::Restricted),
        }
    }
}

impl fmt::Display for SecurityLevel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Self::Baseline { "baseline" } else { "restricted" })
    }
}

/// Which of `CHECKS` a pod fails, a bit each.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct SecurityBreaches(u32);

impl SecurityBreaches {
    /// The first thing about the pod that this level forbids in this minor version.
    pub(crate) fn first_under(self, level: SecurityLevel, minor: u32) -> Option<&'static str> {
        let failed = CHECKS.iter().enumerate().filter(|(bit, _)| self.0 >> bit & 1 == 1).map(|(_, check)| check);
        failed.filter(|it| it.level <= level).find(|it| it.versions.contains(&minor)).map(|it| it.what)
    }
}

/// A pod's `securityContext`, or a container's. Text that is not set is empty.
#[derive(Default)]
pub struct SecurityContext<'a> {
    pub privileged: bool,
    pub host_process: bool,
    pub allows_escalation: Option<bool>,
    pub runs_as_non_root: Option<bool>,
    pub user: Option<i64>,
    pub added_capabilities: Vec<&'a str>,
    pub drops_all_capabilities: bool,
    pub seccomp: &'a str,
    pub app_armor: &'a str,
    pub selinux_type: &'a str,
    pub has_selinux_user_or_role: bool,
    pub proc_mount: &'a str,
    pub sysctls: Vec<&'a str>,
}

/// All that the standards read of a pod.
#[derive(Default)]
pub struct Privileges<'a> {
    pub pod: SecurityContext<'a>,
    pub containers: Vec<SecurityContext<'a>>,
    pub shares_host_namespace: bool,
    pub has_host_port: bool,
    pub has_host_path: bool,
    /// A volume that names its storage directly, such as `nfs`.
    pub has_direct_volume: bool,
    pub is_windows: bool,
    /// A probe or a hook that names a `host`.
    pub probes_other_host: bool,
    /// `hostUsers: false`.
    pub has_user_namespace: bool,
}

struct Check {
    level: SecurityLevel,
    /// The minor versions in which it is made.
    versions: Range<u32>,
    what: &'static str,
    fails: fn(&Privileges<'_>) -> bool,
}

const fn baseline(versions: Range<u32>, what: &'static str, fails: fn(&Privileges<'_>) -> bool) -> Check {
    Check { level: SecurityLevel::Baseline, versions, what, fails }
}

const fn restricted(versions: Range<u32>, what: &'static str, fails: fn(&Privileges<'_>) -> bool) -> Check {
    Check { level: SecurityLevel::Restricted, versions, what, fails }
}

const ROOT: &str = "a container that may run as root";
const PROC_MOUNT: &str = "an Unmasked procMount";
const SYSCTLS: &str = "its sysctls";
static CHECKS: [Check; 28] = [
    baseline(ALWAYS, "a privileged container", |pod| pod.in_a_container(|it| it.privileged)),
    baseline(ALWAYS, "a host process", |pod| pod.anywhere(|it| it.host_process)),
    baseline(ALWAYS, "hostNetwork, hostPID and hostIPC", |pod| pod.shares_host_namespace),
    baseline(ALWAYS, "a hostPath volume", |pod| pod.has_host_path),
    baseline(ALWAYS, "a hostPort", |pod| pod.has_host_port),
    baseline(34..u32::MAX, "a probe or a hook with a host", |pod| pod.probes_other_host),
    baseline(ALWAYS, "its added capabilities", |pod| pod.adds_capabilities_beyond(&BASELINE_CAPABILITIES)),
    baseline(19..u32::MAX, "an Unconfined seccompProfile", |pod| pod.anywhere(|it| it.seccomp == "Unconfined")),
    baseline(ALWAYS, "an Unconfined appArmorProfile", |pod| pod.anywhere(|it| it.app_armor == "Unconfined")),
    baseline(ALWAYS, "its seLinuxOptions", |pod| pod.anywhere(has_own_selinux)),
    baseline(0..31, "its seLinuxOptions", |pod| pod.anywhere(|it| it.selinux_type == ENGINE_TYPE)),
    baseline(ALWAYS, PROC_MOUNT, |pod| pod.unmasks_proc() && !pod.has_user_namespace),
    baseline(0..35, PROC_MOUNT, |pod| pod.unmasks_proc()),
    baseline(0..27, SYSCTLS, |pod| pod.sets_sysctl_beyond(0)),
    baseline(0..29, SYSCTLS, |pod| pod.sets_sysctl_beyond(27)),
    baseline(0..32, SYSCTLS, |pod| pod.sets_sysctl_beyond(29)),
    baseline(0..37, SYSCTLS, |pod| pod.sets_sysctl_beyond(32)),
    baseline(ALWAYS, SYSCTLS, |pod| pod.sets_sysctl_beyond(37)),
    restricted(ALWAYS, "the type of one of its volumes", |pod| pod.has_direct_volume),
    restricted(ALWAYS, PROC_MOUNT, |pod| pod.unmasks_proc()),
    restricted(ALWAYS, ROOT, |pod| pod.may_be_root() && !pod.has_user_namespace),
    restricted(0..35, ROOT, |pod| pod.may_be_root()),
    restricted(23..u32::MAX, ROOT, |pod| pod.anywhere(|it| it.user == Some(0)) && !pod.has_user_namespace),
    restricted(23..35, ROOT, |pod| pod.anywhere(|it| it.user == Some(0))),
    restricted(8..u32::MAX, "a container that may escalate its privileges", |pod| {
        pod.on_linux(|it| it.allows_escalation != Some(false))
    }),
    restricted(22..u32::MAX, "a container that does not drop ALL capabilities", |pod| {
        pod.on_linux(|it| !it.drops_all_capabilities)
    }),
    restricted(22..u32::MAX, "its added capabilities", |pod| {
        !pod.is_windows && pod.adds_capabilities_beyond(&["NET_BIND_SERVICE"])
    }),
    restricted(19..u32::MAX, "a missing seccompProfile", |pod| {
        pod.on_linux(|it| it.seccomp.is_empty() && pod.pod.seccomp.is_empty())
    }),
];

fn has_own_selinux(context: &SecurityContext<'_>) -> bool {
    context.has_selinux_user_or_role
        || !(SELINUX_TYPES.contains(&context.selinux_type) || context.selinux_type == ENGINE_TYPE)
}

impl Privileges<'_> {
    pub fn breaches(&self) -> SecurityBreaches {
        SecurityBreaches(CHECKS.iter().enumerate().map(|(bit, check)| u32::from((check.fails)(self)) << bit).sum())
    }

    fn anywhere(&self, test: impl Fn(&SecurityContext<'_>) -> bool) -> bool {
        test(&self.pod) || self.in_a_container(test)
    }

    fn in_a_container(&self, test: impl Fn(&SecurityContext<'_>) -> bool) -> bool {
        self.containers.iter().any(test)
    }

    fn on_linux(&self, test: impl Fn(&SecurityContext<'_>) -> bool) -> bool {
        !self.is_windows && self.in_a_container(test)
    }

    fn adds_capabilities_beyond(&self, allowed: &[&str]) -> bool {
        self.in_a_container(|it| it.added_capabilities.iter().any(|added| !allowed.contains(added)))
    }

    fn unmasks_proc(&self) -> bool {
        self.in_a_container(|it| it.proc_mount == "Unmasked")
    }

    fn sets_sysctl_beyond(&self, minor: u32) -> bool {
        self.pod.sysctls.iter().any(|name| !SAFE_SYSCTLS.iter().any(|(safe, since)| safe == name && *since <= minor))
    }

    fn may_be_root(&self) -> bool {
        self.anywhere(|it| it.runs_as_non_root == Some(false))
            || self.in_a_container(|it| it.runs_as_non_root.or(self.pod.runs_as_non_root).is_none())
    }
}
