//! A taint, as nodes and pools write it.

use super::declare::wire;
use super::field::Str;

wire! {
    Taint {
        "key" => key: Str<'a>,
        "value" => value: Str<'a>,
        "effect" => effect: Str<'a>,
        "timeAdded" => added: Str<'a>,
    }
}
