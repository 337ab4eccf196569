//! The one table of the kinds that taintctl reads. `Kind`, `Object` and the lists of an `Inventory` are made from it.

/// Hands the table to the macro `$make`.
///
/// A heading names a model type, its list in the inventory, its scope, and its function in `apply`. A row under it has
/// the `Kind`, the kind's name, resource, short name and API version, its `Source` and its `PodPlace`.
///
/// A model type needs a field `meta`, and a field `kind` if it has several rows. Kinds sort in the order of the rows.
macro_rules! with_kinds {
    ($make:ident) => {
        $make! {
            Node in nodes, Cluster, change_node {
                Node "Node" "nodes" "no" "v1" BuiltIn Nowhere;
            }
            Pod in pods, Namespaced, change_pod {
                Pod "Pod" "pods" "po" "v1" BuiltIn Itself;
            }
            Workload in workloads, Namespaced, change_workload {
                DaemonSet "DaemonSet" "daemonsets" "ds" "apps/v1" BuiltIn Template;
                Deployment "Deployment" "deployments" "deploy" "apps/v1" BuiltIn Template;
                ReplicaSet "ReplicaSet" "replicasets" "rs" "apps/v1" BuiltIn Template;
                ReplicationController "ReplicationController" "replicationcontrollers" "rc" "v1" BuiltIn Template;
                StatefulSet "StatefulSet" "statefulsets" "sts" "apps/v1" BuiltIn Template;
                Job "Job" "jobs" "job" "batch/v1" BuiltIn Template;
                CronJob "CronJob" "cronjobs" "cj" "batch/v1" BuiltIn JobTemplate;
                ArgoRollout "Rollout" "rollouts" "ro" "argoproj.io/v1alpha1" Custom Template;
                CloneSet "CloneSet" "clonesets" "clone" "apps.kruise.io/v1alpha1" Custom Template;
                KruiseStatefulSet "StatefulSet" "statefulsets" "asts" "apps.kruise.io/v1beta1" Custom Template;
                KruiseDaemonSet "DaemonSet" "daemonsets" "ads" "apps.kruise.io/v1alpha1" Custom Template;
            }
            Budget in budgets, Namespaced, change_budget {
                Budget "PodDisruptionBudget" "poddisruptionbudgets" "pdb" "policy/v1" BuiltIn Nowhere;
            }
            Namespace in namespaces, Cluster, replace {
                Namespace "Namespace" "namespaces" "ns" "v1" BuiltIn Nowhere;
            }
            LimitRange in limit_ranges, Namespaced, replace {
                LimitRange "LimitRange" "limitranges" "limits" "v1" BuiltIn Nowhere;
            }
            ResourceQuota in quotas, Namespaced, replace {
                ResourceQuota "ResourceQuota" "resourcequotas" "quota" "v1" BuiltIn Nowhere;
            }
            PriorityClass in priority_classes, Cluster, replace {
                PriorityClass "PriorityClass" "priorityclasses" "pc" "scheduling.k8s.io/v1" BuiltIn Nowhere;
            }
            RuntimeClass in runtime_classes, Cluster, replace {
                RuntimeClass "RuntimeClass" "runtimeclasses" "runtimeclass" "node.k8s.io/v1" BuiltIn Nowhere;
            }
            WebhookConfiguration in webhooks, Cluster, replace {
                ValidatingWebhook "ValidatingWebhookConfiguration" "validatingwebhookconfigurations" "validatingwebhookconfiguration" "admissionregistration.k8s.io/v1" BuiltIn Nowhere;
                MutatingWebhook "MutatingWebhookConfiguration" "mutatingwebhookconfigurations" "mutatingwebhookconfiguration" "admissionregistration.k8s.io/v1" BuiltIn Nowhere;
            }
            Service in services, Namespaced, replace {
                Service "Service" "services" "svc" "v1" BuiltIn Nowhere;
            }
            Claim in claims, Namespaced, keep {
                Claim "PersistentVolumeClaim" "persistentvolumeclaims" "pvc" "v1" BuiltIn Nowhere;
            }
            Volume in volumes, Cluster, replace {
                Volume "PersistentVolume" "persistentvolumes" "pv" "v1" BuiltIn Nowhere;
            }
            CsiNode in csi_nodes, Cluster, replace {
                CsiNode "CSINode" "csinodes" "csinode" "storage.k8s.io/v1" BuiltIn Nowhere;
            }
            CsiDriver in csi_drivers, Cluster, replace {
                CsiDriver "CSIDriver" "csidrivers" "csidriver" "storage.k8s.io/v1" BuiltIn Nowhere;
            }
            ResourceSlice in resource_slices, Cluster, replace {
                ResourceSlice "ResourceSlice" "resourceslices" "resourceslice" "resource.k8s.io/v1" Gated Nowhere;
            }
            DeviceClass in device_classes, Cluster, replace {
                DeviceClass "DeviceClass" "deviceclasses" "deviceclass" "resource.k8s.io/v1" Gated Nowhere;
            }
            ResourceClaim in resource_claims, Namespaced, keep {
                ResourceClaim "ResourceClaim" "resourceclaims" "resourceclaim" "resource.k8s.io/v1" Gated Nowhere;
            }
            ResourceClaimTemplate in resource_claim_templates, Namespaced, replace {
                ResourceClaimTemplate "ResourceClaimTemplate" "resourceclaimtemplates" "resourceclaimtemplate" "resource.k8s.io/v1" Gated Nowhere;
            }
            DeviceTaintRule in device_taint_rules, Cluster, replace {
                DeviceTaintRule "DeviceTaintRule" "devicetaintrules" "devicetaintrule" "resource.k8s.io/v1" Gated Nowhere;
            }
            LeaderWorkerSet in leader_worker_sets, Namespaced, replace {
                LeaderWorkerSet "LeaderWorkerSet" "leaderworkersets" "lws" "leaderworkerset.x-k8s.io/v1" Custom Nowhere;
            }
            Autoscaler in autoscalers, Namespaced, replace {
                Autoscaler "HorizontalPodAutoscaler" "horizontalpodautoscalers" "hpa" "autoscaling/v1" BuiltIn Nowhere;
                ScaledObject "ScaledObject" "scaledobjects" "so" "keda.sh/v1alpha1" Custom Nowhere;
            }
            NodePool in node_pools, Cluster, change_node_pool {
                NodePool "NodePool" "nodepools" "nodepool" "karpenter.sh/v1" Custom Nowhere;
                Provisioner "Provisioner" "provisioners" "provisioner" "karpenter.sh/v1alpha5" Custom Nowhere;
            }
            ClusterConfig in cluster_configs, Cluster, replace {
                ClusterConfig "ClusterConfig" "clusterconfigs" "clusterconfig" "eksctl.io/v1alpha5" File Nowhere;
            }
            AutoscalerStatus in autoscaler_statuses, Namespaced, replace {
                AutoscalerStatus "ConfigMap" "configmaps" "cm" "v1" OneObject Nowhere;
            }
            DedicatedPool in pools, Cluster, replace {
                DedicatedPool "DedicatedPool" "dedicatedpools" "dpool" "taintctl.dev/v1alpha1" Custom Nowhere;
            }
        }
    };
}

pub(crate) use with_kinds;
