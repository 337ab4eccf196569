//! Findings that a team has accepted.

use hashbrown::HashMap;

use super::finding::{Finding, Identity};
use super::rule::Severity;

#[derive(Default)]
pub struct Baseline(HashMap<Identity, Vec<(Severity, Vec<String>)>>);

impl Baseline {
    pub fn accept(&mut self, identity: Identity, severity: Severity, about: Vec<String>) {
        self.0.entry(identity).or_default().push((severity, about));
    }

    /// A finding is new if it has become more severe, or is about anything more.
    pub fn covers(&self, finding: &Finding<'_>) -> bool {
        let known = self.0.get(&finding.identity()).into_iter().flatten();
        let known: Vec<_> = known.filter(|(severity, _)| *severity <= finding.severity).collect();
        !known.is_empty() && finding.about.iter().all(|it| known.iter().any(|(_, about)| about.contains(it)))
    }
}
