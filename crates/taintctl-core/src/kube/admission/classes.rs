//! The Priority and RuntimeClass plugins (`plugin/pkg/admission/{priority,runtimeclass}`).

use crate::api::caveats::Caveats;
use crate::api::intern::Shared;
use crate::api::labels::Labels;
use crate::api::node_choice::NodeChoice;
use crate::api::{Kind, ObjectRef, PodResources, PodSpec, PriorityClass};
use crate::state::{Cluster, find};

impl Cluster {
    /// The priority that a new pod gets, and whether it never preempts. `None` if the input does not tell.
    pub(crate) fn priority_for(&self, spec: &PodSpec) -> Option<(i32, bool)> {
        let classes = &self.objects().priority_classes;
        let of_class = |class: &PriorityClass| (class.value, class.never_preempts);
        match &spec.priority_class {
            Some(name) => find(classes, |it| &it.meta, "", name).map(of_class).or_else(|| {
                PriorityClass::SYSTEM.iter().find(|(system, _)| system == name).map(|&(_, value)| (value, false))
            }),
            None => self.default_priority_class().map(of_class),
        }
    }

    fn default_priority_class(&self) -> Option<&PriorityClass> {
        self.objects().priority_classes.iter().filter(|it| it.is_global_default).min_by_key(|it| it.value)
    }

    pub(super) fn apply_priority_class(&self, spec: &mut PodSpec) -> Result<(), String> {
        if spec.priority_class.is_none() {
            spec.priority_class = self.default_priority_class().map(|class| class.meta.name.as_ref().into());
        }
        match (self.priority_for(spec), &spec.priority_class) {
            (Some((priority, never_preempts)), _) => {
                spec.priority = priority;
                spec.never_preempts |= never_preempts;
            }
            (None, Some(name)) if self.has_all(Kind::PriorityClass) => {
                return Err(format!("PriorityClass {name} does not exist"));
            }
            (None, _) => {}
        }
        Ok(())
    }

    pub(super) fn apply_runtime_class(
        &self,
        spec: &mut PodSpec,
        subject: ObjectRef<'_>,
        caveats: &mut Caveats,
    ) -> Result<(), String> {
        let Some(name) = &spec.runtime_class else { return Ok(()) };
        let Some(class) = find(&self.objects().runtime_classes, |it| &it.meta, "", name) else {
            if self.has_all(Kind::RuntimeClass) {
                return Err(format!("RuntimeClass {name} does not exist"));
            }
            caveats
                .add_about(format!("RuntimeClass {name} is not in the input, so what it adds is unknown for"), subject);
            return Ok(());
        };
        if !spec.resources.overhead.is_empty() && spec.resources.overhead != class.overhead {
            return Err(format!("its overhead is not that of RuntimeClass {name}"));
        }
        add_node_selector(spec, &class.node_selector)
            .map_err(|key| format!("its nodeSelector and RuntimeClass {} disagree on {key}", class.meta))?;
        spec.resources = Shared::new(PodResources { overhead: class.overhead.clone(), ..(*spec.resources).clone() });
        if !(class.tolerations.is_empty() && class.node_selector.is_empty()) {
            spec.tolerations = Shared::new(spec.tolerations.merged_with(&class.tolerations));
        }
        Ok(())
    }
}

/// Fails with the key for which the pod asks for another value.
pub(super) fn add_node_selector<'a>(spec: &mut PodSpec, more: &'a Labels) -> Result<(), &'a str> {
    let own = &spec.choice.selector;
    if let Some((key, _)) = more.iter().find(|&(key, value)| own.get(key).is_some_and(|it| it != value)) {
        return Err(key);
    }
    if !more.is_empty() {
        spec.choice = Shared::new(NodeChoice { selector: own.with(more.iter()), ..(*spec.choice).clone() });
    }
    Ok(())
}
