//! Declares the wire struct of a whole object, which begins with `apiVersion`, `kind` and `metadata`.

use serde::{Deserialize, Serialize};

use super::field::Str;

/// What the wire struct of every kind has.
pub(crate) trait WireObject<'a>: Deserialize<'a> + Serialize {
    /// Its `apiVersion` and `kind`.
    fn type_name(&self) -> (&str, &str);

    fn type_name_mut(&mut self) -> (&mut Str<'a>, &mut Str<'a>);

    fn name(&self) -> &str;

    /// Drops what a snapshot must not hold.
    fn prune(&mut self);
}

/// Takes the fields after `metadata`. A kind that has more to drop than `managedFields` names its own function.
macro_rules! object {
    ($(#[$doc:meta])* $name:ident { $($fields:tt)* }) => {
        object! { $(#[$doc])* $name (pruned by |it: &mut Self| it.metadata.managers.clear()) { $($fields)* } }
    };
    ($(#[$doc:meta])* $name:ident (pruned by $prune:expr) { $($fields:tt)* }) => {
        crate::wire::wire! {
            $(#[$doc])*
            $name {
                "apiVersion" [] => api_version: crate::wire::Str<'a>,
                "kind" [] => kind: crate::wire::Str<'a>,
                "metadata" [1] => metadata: crate::wire::Metadata<'a>,
                $($fields)*
            }
        }

        impl<'a> crate::wire::WireObject<'a> for $name<'a> {
            fn type_name(&self) -> (&str, &str) {
                (&self.api_version, &self.kind)
            }

            fn type_name_mut(&mut self) -> (&mut crate::wire::Str<'a>, &mut crate::wire::Str<'a>) {
                (&mut self.api_version, &mut self.kind)
            }

            fn name(&self) -> &str {
                &self.metadata.name
            }

            fn prune(&mut self) {
                $prune(self);
            }
        }
    };
}

pub(crate) use object;
