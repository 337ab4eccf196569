//! Objects of any kind.

use super::apply;
use super::kind::Kind;
use super::meta::Meta;
use super::table::with_kinds;

/// A type that holds objects of one kind, or of a few that are alike.
pub(crate) trait Model {
    fn meta(&self) -> &Meta;

    fn kind(&self) -> Kind;

    /// Changes the object as applying `new` over it would.
    fn apply(&mut self, new: Self);
}

/// A type with several kinds has a field to tell them apart.
macro_rules! kind_of {
    ($object:ident, $only:ident) => {
        Kind::$only
    };
    ($object:ident, $($several:ident)+) => {
        $object.kind
    };
}

macro_rules! objects {
    ($($model:ident in $list:ident, $scope:ident, $apply:ident {
        $($kind:ident $($name:literal)+ $($fact:ident)+;)+
    })*) => {
        /// Any object that the model holds.
        #[derive(Clone, Debug)]
        pub enum Object {
            $($model(super::$model),)*
        }

        impl Object {
            pub fn meta(&self) -> &Meta {
                match self {
                    $(Self::$model(object) => &object.meta,)*
                }
            }

            pub fn kind(&self) -> Kind {
                match self {
                    $(Self::$model(object) => object.kind(),)*
                }
            }
        }

        $(
            impl TryFrom<Object> for super::$model {
                /// The kind that it is instead.
                type Error = Kind;

                fn try_from(object: Object) -> Result<Self, Kind> {
                    match object {
                        Object::$model(object) => Ok(object),
                        other => Err(other.kind()),
                    }
                }
            }

            impl From<super::$model> for Object {
                fn from(object: super::$model) -> Self {
                    Self::$model(object)
                }
            }

            impl Model for super::$model {
                fn meta(&self) -> &Meta {
                    &self.meta
                }

                fn kind(&self) -> Kind {
                    kind_of!(self, $($kind)+)
                }

                fn apply(&mut self, new: Self) {
                    apply::$apply(self, new);
                }
            }
        )*
    };
}

with_kinds!(objects);
