//! Limits on input, far above real use. A file, and a list in it, may be of any size.

const MIB: usize = 1 << 20;

/// One object as JSON. The API server stores at most 3 MiB.
pub(crate) const OBJECT_BYTES: usize = 64 * MIB;
/// One YAML document, other than a List in block style, which is read a few items at a time.
pub(crate) const YAML_DOCUMENT_BYTES: usize = 128 * MIB;
/// All the anchored text of one file, and all that its aliases expand to.
pub(crate) const ALIAS_BYTES: usize = 64 * MIB;
/// YAML collections inside one another.
pub(crate) const YAML_DEPTH: usize = 255;
/// Lists inside lists.
pub(crate) const LIST_DEPTH: usize = 16;
/// Problems reported for one file.
pub(crate) const PROBLEMS_PER_FILE: usize = 10;

pub(crate) fn mebibytes(bytes: usize) -> String {
    format!("{} MiB", bytes / MIB)
}
