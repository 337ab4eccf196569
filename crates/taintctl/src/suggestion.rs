//! For a name that is mistyped.

/// `; did you mean NAME?` for the nearest of `known`, if any is near.
pub(crate) fn suggestion<'a>(unknown: &str, known: impl Iterator<Item = &'a str>) -> String {
    let nearest = known.map(|name| (strsim::osa_distance(unknown, name), name)).min();
    nearest.filter(|&(slips, _)| slips <= 2).map(|(_, name)| format!("; did you mean {name}?")).unwrap_or_default()
}
