//! A stored manifest with parameters.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::collections::BTreeMap;
use towline_core::limits::Budget;
use towline_core::syntax::names;
use towline_core::{InputError, manifest, quoted};
use utoipa::ToSchema;

/// Manifests that a submission can name.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Template {
    #[serde(default)]
    pub description: String,
    /// YAML or JSON, with `{{NAME}}` for each parameter. A value stays one value, whatever it holds.
    pub manifest: String,
    /// Each parameter with its default, or with null if it must be given.
    #[serde(default)]
    pub parameters: BTreeMap<String, Option<String>>,
}

impl Template {
    /// Checks that it can be read, and uses no parameter that it does not declare.
    pub fn validate(&self, budget: Budget) -> Result<(), InputError> {
        let mut samples = BTreeMap::new();
        for name in self.parameters.keys() {
            names::variable(name)?;
            samples.insert(name.clone(), "1".to_owned());
        }
        self.fill(&samples, budget)?;
        Ok(())
    }

    pub fn fill(&self, given: &BTreeMap<String, String>, mut budget: Budget) -> Result<Vec<Value>, InputError> {
        if let Some(stray) = given.keys().find(|name| !self.parameters.contains_key(*name)) {
            let known: Vec<_> = self.parameters.keys().map(String::as_str).collect();
            return Err(InputError::new(format!("the template has no parameter {}", quoted(stray)))
                .hint(format!("it has: {}", known.join(", "))));
        }
        let mut values = Vec::new();
        for (name, default) in &self.parameters {
            let Some(value) = given.get(name).or(default.as_ref()) else {
                return Err(InputError::new(format!("the template needs a value for {name}")));
            };
            values.push((name.as_str(), value.as_str()));
        }
        let objects = manifest::read(&self.manifest, &values, &mut budget)?;
        if objects.is_empty() {
            return Err(InputError::new("the template's manifest has no object"));
        }
        Ok(objects)
    }
}
