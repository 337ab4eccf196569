//! What a code scanner shows about each rule.

use taintctl_core::answers::check::Rule;

pub(super) struct Help {
    /// What goes wrong.
    pub(super) description: &'static str,
    pub(super) advice: &'static str,
}

pub(super) fn help(rule: Rule) -> Help {
    let (description, advice) = match rule {
        Rule::TolerationInvalid => (
            "The API server refuses a workload, or each of its pods, whose toleration is malformed.",
            "Correct the field that the message names. Operator Exists takes no value, an empty key needs operator \
             Exists, and tolerationSeconds needs the effect NoExecute.",
        ),
        Rule::RunsNowhere => (
            "Every node that the workload selects is cordoned, or has a taint that it does not tolerate, so its \
             pods stay Pending.",
            "Tolerate the taint of the nodes that it is meant for, or select other nodes.",
        ),
        Rule::DaemonSetGap => (
            "A DaemonSet makes no pod on a node whose taint it does not tolerate, and leaves no event, so that node \
             runs without the agent.",
            "Add the toleration, which `taintctl fix` does, or rule those nodes out with a nodeSelector or node \
             affinity.",
        ),
        Rule::WouldNotReturn => (
            "A pod runs on a node whose taints or labels have changed since, so its replacement could not go there.",
            "If it belongs there, add the toleration, or bring its selector and the node's labels back in line.",
        ),
        Rule::WouldBeRefused => (
            "The pods run, but a quota, a limit range, Pod Security or a missing class would refuse new ones, so an \
             evicted pod would not come back.",
            "Change the workload, or the policy that the message names, before the next drain.",
        ),
        Rule::WebhookLocksItselfOut => (
            "The workload serves an admission webhook that fails closed, and that is asked about the workload's own pods. \
             Once its last pod is gone, no pod that the webhook covers can be made.",
            "Leave the workload's namespace or its pods out of the webhook.",
        ),
        Rule::TolerationNearMiss => (
            "A toleration differs from an untolerated taint only by its value, its effect, letter case or a small \
             typo.",
            "If it is meant for that taint, write it as the taint is written.",
        ),
        Rule::TolerationShadowed => (
            "Under a NoExecute taint Kubernetes takes the time of the first toleration that matches, so a later one \
             has no effect.",
            "Move the later toleration in front, which `taintctl fix` does, or remove it.",
        ),
        Rule::TolerationOutdated => (
            "Control-plane nodes have been tainted with node-role.kubernetes.io/control-plane, and no longer with \
             node-role.kubernetes.io/master, since Kubernetes 1.25.",
            "Tolerate the control-plane key too, which `taintctl fix` does, or remove the old one if the pods need \
             not run there.",
        ),
        Rule::AlphaAnnotation => (
            "Nothing has read the scheduler.alpha.kubernetes.io annotations for taints and tolerations since \
             Kubernetes 1.6.",
            "Move their content into the spec, or delete them. `taintctl fix` moves tolerations.",
        ),
        Rule::TolerationWithoutAffinity => (
            "A toleration lets a pod onto a pool and does not draw it there, so it can just as well land on any \
             other node.",
            "If it belongs on that pool, add a nodeSelector or node affinity for it.",
        ),
        Rule::ToleratesEverything => (
            "A pod that tolerates every taint is never evicted from a dead node, and can be placed on a node that \
             is being drained.",
            "Tolerate only the taints that it needs.",
        ),
        Rule::PinnedToNode => (
            "A template with nodeName skips the scheduler, so its pods return to that node whatever cordon or \
             NoSchedule taint it has.",
            "Use a nodeSelector on kubernetes.io/hostname in its place.",
        ),
        Rule::PoolIntruder => (
            "The workload runs on a dedicated pool, or tolerates its taint, and its namespace is no member or \
             visitor of that pool.",
            "Remove the toleration, or list the namespace in the DedicatedPool.",
        ),
        Rule::PoolTaintUndeclared => (
            "An autoscaler that does not know a pool's taint adds nodes for pods that cannot use them.",
            "Declare the taint in the autoscaler's pool.",
        ),
        Rule::SpreadCountsTainted => (
            "A topology spread counts domains whose nodes its pods cannot use. Those stay empty, which caps the \
             replicas in all others.",
            "Set nodeTaintsPolicy: Honor on the constraint.",
        ),
        Rule::ClaimUnsatisfiable => (
            "No node has devices that meet the claim's requests and constraints, and whose taints it tolerates, even \
             if all were free. Its pods stay pending.",
            "Correct its requests, add such devices, or take their taint off.",
        ),
        Rule::PodPending => (
            "The scheduler has found no node for a pod for five minutes.",
            "`taintctl why` gives the chain of causes, and the smallest change that would place it.",
        ),
        Rule::EvictionLoop => (
            "A toleration with tolerationSeconds lets the pod be placed on a tainted node, which then evicts it, \
             again and again.",
            "Drop tolerationSeconds if it may stay, or give the nodes the same taint with the effect NoSchedule.",
        ),
        Rule::EvictionPending => (
            "A pod is on a node with a NoExecute taint that it tolerates only for a time, or not at all.",
            "Remove the taint, or let the pod move. If the eviction is overdue, check that an evictor runs.",
        ),
        Rule::StartupTaintStuck => (
            "A taint that holds pods back from a new node is still there, so the node takes no work.",
            "Check the agent that clears it, and that its DaemonSet tolerates the node's taints.",
        ),
        Rule::DrainedTaintLeft => (
            "A node was uncordoned with the taint of `drain --evict-daemonsets` still on it, so it takes no pods.",
            "Run `taintctl uncordon` on the node.",
        ),
        Rule::SurgeLeft => (
            "A drain added a replica to a Deployment, and was stopped before it took the replica back.",
            "If no drain is running, run `taintctl uncordon` on the node that the message names.",
        ),
        Rule::BudgetBlocksDrain => (
            "The PodDisruptionBudget allows no eviction even with every pod ready, so every drain of its pods' \
             nodes hangs.",
            "Add replicas, or let the PDB allow one pod to be unavailable.",
        ),
        Rule::BudgetOverlap => (
            "The eviction API refuses any pod that two PodDisruptionBudgets select, so a drain of its node fails.",
            "Narrow the selectors until each pod has one PDB.",
        ),
        Rule::BudgetSelectsNothing => (
            "The PodDisruptionBudget matches no pod and no template, so the workload that it was meant for is not \
             protected.",
            "Compare its selector and namespace with those of the workload.",
        ),
        Rule::Survive => (
            "When one node, zone or pool is lost, the workload has no ready replica, cannot be placed again, or \
             breaks its PodDisruptionBudget.",
            "Add the nodes, replicas or spread that the message names.",
        ),
    };
    Help { description, advice }
}
