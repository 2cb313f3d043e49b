//! Label selectors, for the jobs that only the store knows.

use super::placement::Requirement;
use crate::InputError;
use std::collections::BTreeMap;

/// A label selector as `kubectl -l` reads it. The empty one matches everything.
#[derive(Debug, Clone, Default)]
pub struct Selector(Vec<Requirement>);

impl Selector {
    /// Reads requirements that commas separate.
    pub fn parse(text: &str) -> Result<Self, InputError> {
        if text.trim().is_empty() {
            return Ok(Self::default());
        }
        let mut in_list = false;
        let parts = text.split(|c| {
            in_list = c == '(' || (in_list && c != ')');
            c == ',' && !in_list
        });
        parts.map(Requirement::parse).collect::<Result<_, _>>().map(Self)
    }

    /// Whether `labels` meet every requirement.
    pub fn matches(&self, labels: &BTreeMap<String, String>) -> bool {
        self.0.iter().all(|requirement| requirement.holds_for(labels))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn all_requirements_must_hold() {
        let labels = BTreeMap::from([("team".into(), "ml".into()), ("n".into(), "3".into())]);
        let matches = |text| Selector::parse(text).unwrap().matches(&labels);
        assert!(["", "team in (a,ml),n>2,!gpu", "gpu!=yes", "team"].into_iter().all(matches));
        assert!(!["team=ml,n<3", "team notin (ml)", "gpu"].into_iter().any(matches));
    }
}
