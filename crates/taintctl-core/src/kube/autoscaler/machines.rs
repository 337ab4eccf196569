//! The machines that a Karpenter pool may launch. No object lists them, so they come from nodes and requirements.

use crate::api::Node;
use crate::api::intern::Shared;
use crate::api::labels::{Labels, Requirement, Test};
use crate::api::quantity::{CPU, MEMORY, PODS, Quantity, Resources};

pub(super) const INSTANCE_TYPE: &str = "node.kubernetes.io/instance-type";
const GPU: &str = "nvidia.com/gpu";
const STORAGE: &str = "ephemeral-storage";
const USUAL_CPUS: [i64; 8] = [2, 4, 8, 16, 32, 48, 64, 96];
/// What the kubelet and the system leave of a machine's CPU and memory, on the low side.
const FREE_CPU_PERCENT: i128 = 95;
const FREE_MEMORY_PERCENT: i128 = 85;

/// The names that AWS and Azure give to some labels, without their domains.
const CPUS: &[&str] = &["instance-cpu", "sku-cpu"];
const MEBIBYTES: &[&str] = &["instance-memory", "sku-memory"];
const FAMILY: &[&str] = &["instance-family", "sku-family"];
const CATEGORY: &[&str] = &["instance-category"];

/// Whether the label follows from the instance type.
pub(super) fn describes_machine(key: &str) -> bool {
    let (domain, name) = key.split_once('/').unwrap_or_default();
    let is_providers =
        domain.starts_with("karpenter.") || matches!(domain, "eks.amazonaws.com" | "kubernetes.azure.com");
    (is_providers && (name.starts_with("instance-") || name.starts_with("sku-")))
        || matches!(domain, "kubernetes.io" | "beta.kubernetes.io" | "node.kubernetes.io")
            && matches!(name, "arch" | "os" | "instance-type" | "windows-build")
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Machine {
    /// Those that follow from its instance type.
    pub(super) labels: Labels,
    pub(super) allocatable: Shared<Resources>,
    pub(super) capacity: Shared<Resources>,
}

impl Machine {
    pub(super) fn of(node: &Node) -> Option<Self> {
        let allocatable = node.allocatable.clone()?;
        Some(Self {
            labels: node.labels.iter().filter(|(key, _)| describes_machine(key)).collect(),
            capacity: node.capacity.clone().unwrap_or_else(|| allocatable.clone()),
            allocatable,
        })
    }

    pub(super) fn size(&self) -> [Option<Quantity>; 2] {
        [CPU, MEMORY].map(|resource| self.capacity.get(resource))
    }
}

/// The requirements of a pool and a pod together.
pub(super) struct Wanted<'a>(pub(super) Vec<&'a Requirement>);

impl<'a> Wanted<'a> {
    /// The tests of the labels with these names, whatever the provider's domain.
    fn on(&self, names: &[&str]) -> impl Iterator<Item = &'a Requirement> {
        let is_named =
            |key: &str| describes_machine(key) && names.contains(&key.rsplit('/').next().unwrap_or_default());
        self.0.iter().copied().filter(move |test| is_named(&test.key))
    }

    /// The values that are left for this very label, if any test lists some.
    pub(super) fn values_of(&self, key: &str) -> Option<Vec<&'a str>> {
        let tests = || self.0.iter().copied().filter(|test| test.key == key);
        let listed = tests().find(|test| test.test == Test::In)?.values.iter().map(|value| value.as_str());
        Some(listed.filter(|value| tests().all(|test| test.accepts(Some(value)))).collect())
    }

    fn accepts(&self, names: &[&str], value: &str) -> bool {
        self.on(names).all(|test| test.accepts(Some(value)))
    }

    /// The values that are left, if any test lists some.
    fn listed(&self, names: &[&str]) -> Option<Vec<&'a str>> {
        let list = self.on(names).find(|test| test.test == Test::In)?;
        Some(list.values.iter().map(|value| value.as_str()).filter(|value| self.accepts(names, value)).collect())
    }

    /// Machines of the sizes that the requirements leave, smallest first. `largest` has the most of each resource that
    /// any node has, and a size that no requirement names is offered only to a pod that asks for no more.
    pub(super) fn machines(&self, requests: &Resources, largest: &Resources) -> Vec<Machine> {
        let is_ordinary = [CPU, MEMORY].iter().all(|it| requests.get(it) <= largest.get(it));
        let mut machines = Vec::new();
        for (instance_type, cpus) in self.sizes(is_ordinary) {
            for mebibytes in self.memory_per_cpu(instance_type).iter().map(|gibibytes| cpus * gibibytes * 1024) {
                if self.accepts(CPUS, &cpus.to_string()) && self.accepts(MEBIBYTES, &mebibytes.to_string()) {
                    machines.push(self.machine(instance_type, cpus, mebibytes, largest));
                }
            }
        }
        machines.sort_by_key(Machine::size);
        machines
    }

    /// Numbers of CPUs, each with its instance type if that is named.
    fn sizes(&self, allows_unnamed: bool) -> Vec<(Option<&'a str>, i64)> {
        if let Some(types) = self.listed(&["instance-type", "sku-name"]) {
            let sized = types.into_iter().filter_map(|name| Some((Some(name), cpus_of_type(name)?)));
            return sized.collect();
        }
        let cpus: Vec<_> = match (self.listed(&["instance-size"]), self.listed(CPUS)) {
            (Some(sizes), _) => sizes.into_iter().filter_map(cpus_of).collect(),
            (None, Some(numbers)) => numbers.iter().filter_map(|it| it.parse::<u16>().ok()).map(i64::from).collect(),
            (None, None) if allows_unnamed => {
                USUAL_CPUS.into_iter().filter(|&cpus| self.accepts(&["instance-size"], &size_of(cpus))).collect()
            }
            (None, None) => Vec::new(),
        };
        cpus.into_iter().map(|cpus| (None, cpus)).collect()
    }

    /// In GiB. The first letter of a family tells it.
    fn memory_per_cpu(&self, instance_type: Option<&str>) -> Vec<i64> {
        let of_family = |family: &str| match family.chars().next() {
            Some('r' | 'x' | 'z' | 'E') => 8,
            Some('m' | 't' | 'g' | 'p' | 'i' | 'D') => 4,
            _ => 2,
        };
        let of_family = |family| if instance_type.is_some_and(is_small_burstable) { 2 } else { of_family(family) };
        match self.families(instance_type) {
            Some(families) => families.into_iter().map(of_family).collect(),
            None => vec![2, 4, 8],
        }
    }

    /// The families, or at least the categories, that are left. `None` if no requirement lists any.
    fn families(&self, instance_type: Option<&'a str>) -> Option<Vec<&'a str>> {
        let of_type = instance_type.and_then(|name| name.split('.').next());
        let Some(mut families) = of_type.map(|family| vec![family]).or_else(|| self.listed(FAMILY)) else {
            return self.listed(CATEGORY);
        };
        families.retain(|family| {
            let category = family.split(|c: char| c.is_ascii_digit()).next().unwrap_or_default();
            let generation = family[category.len()..].split(|c: char| !c.is_ascii_digit()).next().unwrap_or_default();
            self.accepts(FAMILY, family)
                && self.accepts(CATEGORY, category)
                && (generation.is_empty() || self.accepts(&["instance-generation"], generation))
                && architecture_of(family).is_none_or(|it| self.accepts(&["arch"], it))
        });
        Some(families)
    }

    /// How many of NVIDIA's GPUs the requirements vouch for.
    fn gpus(&self, instance_type: Option<&str>) -> i64 {
        const COUNT: &[&str] = &["instance-gpu-count", "sku-gpu-count"];
        const MAKER: &[&str] = &["instance-gpu-manufacturer", "sku-gpu-manufacturer"];
        let asks_for_one =
            |test: &&Requirement| test.key.contains("-gpu-") && !test.accepts(None) && test.test != Test::Lt;
        // `g4ad` has AMD's.
        let is_gpu_family = |family: &&str| family.starts_with(['g', 'p', 'N']) && !family.starts_with("g4ad");
        let is_shown = match self.families(instance_type) {
            Some(families) => families.iter().any(is_gpu_family),
            None => self.0.iter().any(asks_for_one) && self.accepts(CATEGORY, "g"),
        };
        if !is_shown || !self.accepts(MAKER, "nvidia") {
            return 0;
        }
        let most_listed = self.listed(COUNT).and_then(|all| all.iter().filter_map(|it| it.parse().ok()).max());
        most_listed.or_else(|| (1..=8).find(|count| self.accepts(COUNT, &count.to_string()))).unwrap_or(0)
    }

    fn machine(&self, instance_type: Option<&str>, cpus: i64, mebibytes: i64, largest: &Resources) -> Machine {
        let (cpu, memory) = (Quantity::units(cpus), Quantity::units(mebibytes << 20));
        let mut capacity = Resources::from_iter([(CPU, cpu), (MEMORY, memory), (PODS, Quantity::units(110))]);
        capacity.set(GPU, Quantity::units(self.gpus(instance_type)));
        // The disk is the node class's, which is not read.
        capacity.set(STORAGE, largest.get(STORAGE).unwrap_or_default());
        let mut allocatable = capacity.clone();
        allocatable.set(CPU, cpu.percent(FREE_CPU_PERCENT));
        allocatable.set(MEMORY, memory.percent(FREE_MEMORY_PERCENT));
        let labels = instance_type.map(|name| (INSTANCE_TYPE, name)).into_iter().collect();
        Machine { labels, allocatable: Shared::new(allocatable), capacity: Shared::new(capacity) }
    }
}

/// One of EC2's families has Graviton processors if a `g` follows its generation.
fn architecture_of(family: &str) -> Option<&'static str> {
    let (category, rest) = family.split_once(|c: char| c.is_ascii_digit())?;
    let is_arm = rest.starts_with('g') || family == "a1";
    (category.starts_with(|c: char| c.is_ascii_lowercase()) && category != "mac").then_some(if is_arm {
        "arm64"
    } else {
        "amd64"
    })
}

/// Such as `t3.medium`, which has the CPUs of a `large` and half its memory.
fn is_small_burstable(instance_type: &str) -> bool {
    instance_type.starts_with('t') && instance_type.ends_with(".medium")
}

fn cpus_of_type(instance_type: &str) -> Option<i64> {
    if is_small_burstable(instance_type) { Some(2) } else { cpus_of(instance_type.split_once('.')?.1) }
}

/// The CPUs of one of EC2's sizes. Those below `medium`, and `metal`, differ by family.
fn cpus_of(size: &str) -> Option<i64> {
    match size {
        "medium" => Some(1),
        "large" => Some(2),
        "xlarge" => Some(4),
        _ => size.strip_suffix("xlarge")?.parse::<u8>().ok().map(|times| 4 * i64::from(times)),
    }
}

fn size_of(cpus: i64) -> String {
    match cpus {
        2 => "large".to_owned(),
        4 => "xlarge".to_owned(),
        _ => format!("{}xlarge", cpus / 4),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::labels::Selector;
    use crate::testing::resources;

    fn capacities(requirements: &str, requests: &str) -> Vec<String> {
        let selector: Selector = requirements.replace("aws/", "karpenter.k8s.aws/instance-").parse().unwrap();
        let machines =
            Wanted(selector.0.iter().collect()).machines(&resources(requests), &resources("cpu=8,memory=32Gi"));
        let show = |it: &Machine| [CPU, MEMORY, GPU].map(|name| it.capacity.get(name).unwrap().show(name)).join(" ");
        machines.iter().map(show).collect()
    }

    #[test]
    fn requirements_tell_the_sizes() {
        let types = "node.kubernetes.io/instance-type in (r6i.2xlarge,c6i.large,m5.metal,g5.xlarge)";
        assert_eq!(capacities(types, "cpu=1"), ["2 4Gi 0", "4 16Gi 1", "8 64Gi 0"]);
        assert_eq!(capacities("aws/category=c,aws/cpu<9,aws/size!=large", "cpu=1"), ["4 8Gi 0", "8 16Gi 0"]);
        assert_eq!(capacities("aws/cpu=48,aws/memory>200000,aws/gpu-count>3", "cpu=40"), ["48 384Gi 4"]);
        assert_eq!(capacities("aws/category=m,aws/cpu=4,aws/gpu-count>0", "cpu=1"), ["4 16Gi 0"]);
        assert_eq!(capacities("aws/category=m,aws/family=g5", "cpu=1"), [""; 0]);
        assert_eq!(capacities("aws/size=xlarge,aws/family=g4ad", "cpu=1"), ["4 16Gi 0"]);
    }

    #[test]
    fn a_family_has_one_architecture_and_one_generation() {
        let types = "node.kubernetes.io/instance-type in (m5.xlarge,c7gn.large,t3.medium)";
        assert_eq!(capacities(&format!("{types},kubernetes.io/arch=amd64"), "cpu=1"), ["2 4Gi 0", "4 16Gi 0"]);
        assert_eq!(capacities(&format!("{types},aws/generation>5"), "cpu=1"), ["2 4Gi 0"]);
        assert_eq!(capacities("aws/family=m6g,kubernetes.io/arch=amd64", "cpu=1"), [""; 0]);
    }

    #[test]
    fn a_pod_larger_than_every_node_needs_a_requirement_that_names_its_size() {
        assert_eq!(capacities("", "cpu=9"), [""; 0]);
        assert_eq!(capacities("", "cpu=8").len(), 3 * USUAL_CPUS.len());
    }
}
