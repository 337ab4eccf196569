//! Admission webhooks. Of their `clientConfig` only the name of the Service is read, as a URL can hold a token.

use taintctl_core::api::cel::Expression;

use taintctl_core::api::{self, Remarks, ServiceName};

use crate::convert::{Converter, Result};
use crate::wire::{Loose, Selector, Str, object, wire};

object! {
    Configuration (pruned by prune) {
        "webhooks" => webhooks: Vec<Webhook<'a>>,
    }
}

wire! {
    Webhook {
        "name" => name: Str<'a>,
        "rules" => rules: Vec<Rule<'a>>,
        "namespaceSelector" => namespaces: Option<Selector<'a>>,
        "objectSelector" => objects: Option<Selector<'a>>,
        "matchConditions" => conditions: Vec<MatchCondition<'a>>,
        "failurePolicy" => failure_policy: Loose<'a>,
        "clientConfig" => client: ClientConfig<'a>,
    }

    MatchCondition {
        "expression" => expression: Loose<'a>,
    }

    ClientConfig {
        "service" => service: Option<ServiceReference<'a>>,
    }

    ServiceReference {
        "namespace" => namespace: Loose<'a>,
        "name" => name: Loose<'a>,
    }

    Rule {
        "apiGroups" => groups: Vec<Option<Str<'a>>>,
        "operations" => operations: Vec<Str<'a>>,
        "resources" => resources: Vec<Str<'a>>,
        "scope" => scope: Loose<'a>,
    }
}

fn prune(configuration: &mut Configuration<'_>) {
    configuration.metadata.managers.clear();
    configuration.webhooks.retain(|webhook| is_for_evictions(webhook) || is_for_pods(webhook));
}

fn is_for_evictions(webhook: &Webhook<'_>) -> bool {
    hears_of_creating(webhook, &["pods/eviction", "pods/*", "*/eviction", "*/*"])
}

fn is_for_pods(webhook: &Webhook<'_>) -> bool {
    hears_of_creating(webhook, &["pods", "*", "pods/*", "*/*"])
}

fn hears_of_creating(webhook: &Webhook<'_>, resources: &[&str]) -> bool {
    webhook.rules.iter().any(|rule| {
        rule.groups.iter().any(|group| ["", "*"].contains(&group.as_deref().unwrap_or_default()))
            && rule.operations.iter().any(|operation| ["CREATE", "*"].contains(&&**operation))
            && rule.resources.iter().any(|it| resources.contains(&&**it))
            && rule.scope.text() != "Cluster"
    })
}

pub(super) fn convert(converter: &Converter<'_>, wire: &Configuration<'_>) -> Result<api::WebhookConfiguration> {
    // Before v1, a webhook failed open unless it said otherwise.
    let usual_policy = if wire.api_version.ends_with("v1beta1") { "Ignore" } else { "Fail" };
    let mut webhooks = Vec::new();
    for webhook in &wire.webhooks {
        let policy = Some(webhook.failure_policy.text()).filter(|it| !it.is_empty()).unwrap_or(usual_policy);
        let service = webhook.client.service.as_ref().filter(|_| policy == "Fail" && is_for_pods(webhook));
        if service.is_some() || is_for_evictions(webhook) {
            webhooks.push(api::Webhook {
                name: (*webhook.name).into(),
                judges_evictions: is_for_evictions(webhook),
                gates_pods: service
                    .map(|it| ServiceName { namespace: it.namespace.text().into(), name: it.name.text().into() }),
                namespaces: converter.selector(webhook.namespaces.as_ref())?.unwrap_or_default(),
                objects: converter.selector(webhook.objects.as_ref())?.unwrap_or_default(),
                conditions: webhook.conditions.iter().map(|it| Expression::new(it.expression.text())).collect(),
            });
        }
    }
    Ok(api::WebhookConfiguration {
        kind: converter.kind,
        meta: converter.meta(&wire.metadata, Remarks::NONE),
        webhooks: webhooks.into(),
        is_stored: !wire.metadata.uid.is_empty(),
    })
}
