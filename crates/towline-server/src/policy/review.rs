//! Collects the violations of one object.

use crate::config::Policy;
use serde_json::Value;
use std::collections::HashSet;
use towline_core::object::{meta, title};

/// A refusal lists no more than this, and no more of each.
const MOST_VIOLATIONS: usize = 200;
const LONGEST_PART: usize = 500;

/// An object's kind, namespace and name.
pub type Identity<'a> = (&'a str, &'a str, &'a str);

/// The judging of one object.
pub struct Review<'a> {
    pub policy: &'a Policy,
    /// The submission's objects of the core API.
    pub brought: &'a HashSet<Identity<'a>>,
    pub object: &'a Value,
    /// With repeats.
    pub violations: &'a mut Vec<String>,
}

pub fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Anything but a plain no counts, so that no spelling can slip through.
pub fn is_on(value: &Value) -> bool {
    !value.is_null() && *value != false && *value != 0
}

impl Review<'_> {
    /// Notes a violation, with the key of the policy that would allow it.
    pub fn deny(&mut self, what: impl std::fmt::Display, key: &str) {
        if self.violations.len() >= MOST_VIOLATIONS {
            return;
        }
        let key = if key.is_empty() { String::new() } else { format!(" (policy.{key})") };
        self.violations.push(format!(
            "{:.LONGEST_PART$}: {:.LONGEST_PART$}{key}",
            title(self.object),
            what.to_string()
        ));
    }

    /// Checks a reference to an object, which the submission may bring itself.
    pub fn check_reference(&mut self, wanted: &str, name: &Value) {
        if name.is_null() {
            return;
        }
        let (allowed, key) = match wanted {
            "Secret" => (&self.policy.secrets, "secrets"),
            "ConfigMap" => (&self.policy.config_maps, "config-maps"),
            _ => (&self.policy.claims, "claims"),
        };
        let is_brought =
            name.is_string() && self.brought.contains(&(wanted, meta(self.object, "namespace"), text(name)));
        // Every pod is given this one, so the copy of a pod names it.
        let is_public = wanted == "ConfigMap" && name == "kube-root-ca.crt";
        if !is_brought && !is_public && !allowed.has(text(name)) {
            self.deny(format_args!("it uses the {wanted} {name}, which the submission does not bring"), key);
        }
    }
}
