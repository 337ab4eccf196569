//! A taint, as nodes and pools write it.

use super::declare::wire;
use super::field::Str;

wire! {
    Taint {
        "key" [1] => key: Str<'a>,
        "value" [2] => value: Str<'a>,
        "effect" [3] => effect: Str<'a>,
        "timeAdded" [4 as Time] => added: Str<'a>,
    }
}
