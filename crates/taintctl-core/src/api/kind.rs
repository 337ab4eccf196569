//! The kinds that taintctl reads, and their names.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::table::with_kinds;

#[derive(Clone, Copy, PartialEq)]
enum Scope {
    Cluster,
    Namespaced,
}

#[derive(Clone, Copy, PartialEq)]
enum Source {
    BuiltIn,
    /// A CustomResourceDefinition.
    Custom,
    /// Of dynamic resource allocation, which a server may lack, or have in an older version.
    Gated,
    /// It is read from files alone.
    File,
    /// A built-in kind of which only the objects with one name are read.
    OneObject,
}

/// Where an object describes a pod.
#[derive(Clone, Copy)]
enum PodPlace {
    Nowhere,
    Itself,
    Template,
    JobTemplate,
}

struct Row {
    kind: Kind,
    name: &'static str,
    resource: &'static str,
    short: &'static str,
    api_version: &'static str,
    scope: Scope,
    source: Source,
    pod: PodPlace,
}

macro_rules! kinds {
    ($($model:ident in $list:ident, $scope:ident, $apply:ident {
        $($kind:ident $name:literal $resource:literal $short:literal $api_version:literal $source:ident $pod:ident;)+
    })*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub enum Kind {
            $($($kind,)+)*
        }

        /// In the order of the enum.
        const ROWS: &[Row] = &[$($(
            Row {
                kind: Kind::$kind,
                name: $name,
                resource: $resource,
                short: $short,
                api_version: $api_version,
                scope: Scope::$scope,
                source: Source::$source,
                pod: PodPlace::$pod,
            },
        )+)*];
    };
}

with_kinds!(kinds);

impl Kind {
    pub fn all() -> impl Iterator<Item = Self> {
        ROWS.iter().map(|row| row.kind)
    }

    /// Goes by group and name, so another project's `Node` is no node. Any version will do.
    pub fn of(api_version: &str, name: &str) -> Option<Self> {
        let group = group_of(api_version);
        Self::all().find(|kind| {
            let was_an_extension = matches!(kind, Self::DaemonSet | Self::Deployment | Self::ReplicaSet | Self::Job);
            kind.name() == name
                && (group == group_of(kind.api_version()) || (group == "extensions" && was_an_extension))
        })
    }

    /// Takes the spellings that kubectl takes: `DaemonSet`, `daemonsets`, `ds`, `daemonsets.apps`.
    pub fn spelled(word: &str) -> Option<Self> {
        let (word, suffix) = word.split_once('.').unwrap_or((word, ""));
        let spells = |row: &&Row| {
            let (group, version) = row.api_version.split_once('/').unwrap_or(("", row.api_version));
            [row.name, row.resource, row.short].iter().any(|name| name.eq_ignore_ascii_case(word))
                && ["", group, &format!("{version}.{group}")].contains(&suffix)
        };
        ROWS.iter().find(spells).map(|row| row.kind)
    }

    pub fn name(self) -> &'static str {
        self.row().name
    }

    /// The plural that URLs and RBAC rules use.
    pub fn resource(self) -> &'static str {
        self.row().resource
    }

    /// Its resource, with its group where a built-in kind has the same.
    pub fn qualified_resource(self) -> String {
        match Self::spelled(self.resource()) == Some(self) {
            true => self.resource().to_owned(),
            false => self.with_group(),
        }
    }

    /// Its resource and group, which kubectl takes for no other project's kind.
    pub fn with_group(self) -> String {
        format!("{}.{}", self.resource(), group_of(self.api_version()))
    }

    /// Kubernetes' own, or another project's that works alike.
    pub fn is_daemon_set(self) -> bool {
        matches!(self, Self::DaemonSet | Self::KruiseDaemonSet)
    }

    /// Kubernetes' own, or another project's that works alike.
    pub fn is_stateful_set(self) -> bool {
        matches!(self, Self::StatefulSet | Self::KruiseStatefulSet)
    }

    pub fn api_version(self) -> &'static str {
        self.row().api_version
    }

    pub fn is_namespaced(self) -> bool {
        self.row().scope == Scope::Namespaced
    }

    /// Whether it comes from a CRD, which most clusters lack.
    pub fn is_custom(self) -> bool {
        self.row().source == Source::Custom
    }

    pub fn is_about_devices(self) -> bool {
        self.row().source == Source::Gated
    }

    pub fn may_be_absent(self) -> bool {
        self.is_custom() || self.is_about_devices()
    }

    /// Those that can be read, the best first.
    pub fn api_versions(self) -> impl Iterator<Item = &'static str> {
        const OLDER: [&str; 3] = ["resource.k8s.io/v1beta2", "resource.k8s.io/v1beta1", "resource.k8s.io/v1alpha3"];
        [self.api_version()].into_iter().chain(OLDER.into_iter().filter(move |_| self.is_about_devices()))
    }

    /// Whether all its objects are read from a live cluster.
    pub fn is_listed(self) -> bool {
        matches!(self.row().source, Source::BuiltIn | Source::Custom | Source::Gated)
    }

    /// Whether it has a pod template.
    pub fn is_workload(self) -> bool {
        self.template_path().is_some_and(|path| !path.is_empty())
    }

    /// The keys from an object down to its pod template. A Pod is its own, and most kinds have none.
    pub fn template_path(self) -> Option<&'static [&'static str]> {
        match self.row().pod {
            PodPlace::Nowhere => None,
            PodPlace::Itself => Some(&[]),
            PodPlace::Template => Some(&["spec", "template"]),
            PodPlace::JobTemplate => Some(&["spec", "jobTemplate", "spec", "template"]),
        }
    }

    fn row(self) -> &'static Row {
        &ROWS[self as usize]
    }
}

fn group_of(api_version: &str) -> &str {
    api_version.split_once('/').map_or("", |(group, _)| group)
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kind_is_found_by_its_own_names() {
        for kind in Kind::all() {
            assert_eq!(Kind::of(kind.api_version(), kind.name()), Some(kind));
            assert_eq!(Kind::spelled(&kind.qualified_resource()), Some(kind));
        }
    }

    #[test]
    fn groups_tell_kinds_apart() {
        assert_eq!(Kind::of("extensions/v1beta1", "DaemonSet"), Some(Kind::DaemonSet));
        assert_eq!(Kind::of("longhorn.io/v1beta2", "Node"), None);
        assert_eq!(Kind::spelled("deployments.v1.apps"), Some(Kind::Deployment));
        assert_eq!(Kind::spelled("nodes.longhorn.io"), None);
    }
}
