//! Cuts a stream of JSON into objects, whatever lists they come in, without ever holding a whole list.

mod deferred;
mod runs;
mod scanner;
mod window;

pub(crate) use scanner::scan;
