//! Node affinities and tolerations.

use super::{choice, names};
use crate::InputError;
use serde_json::{Value, json};
use std::collections::BTreeMap;

/// One condition on a label, in the terms of a node selector requirement.
#[derive(Debug, Clone, PartialEq)]
pub struct Requirement {
    /// The label.
    pub key: String,
    /// `In`, `NotIn`, `Exists`, `DoesNotExist`, `Gt` or `Lt`.
    pub operator: &'static str,
    /// What the label is compared with.
    pub values: Vec<String>,
}

impl Requirement {
    /// Reads `zone in (a,b)`, `zone notin (a)`, `zone=a`, `zone!=a`, `gpu`, `!gpu`, `cores>8` or `cores<8`.
    pub fn parse(text: &str) -> Result<Self, InputError> {
        let malformed = || InputError::expected(text, "an expression such as `zone in (a,b)`, gpu, !gpu or cores>8");
        let trimmed = text.trim();
        let (key, operator, values) = if let Some((head, list)) = trimmed.split_once('(') {
            let (key, word) = head.trim().split_once(char::is_whitespace).ok_or_else(malformed)?;
            let operator = choice(&word.replace(' ', ""), &["In", "NotIn"]).map_err(|_| malformed())?;
            let list = list.strip_suffix(')').filter(|list| !list.trim().is_empty()).ok_or_else(malformed)?;
            (key, operator, list.split(',').collect())
        } else if let Some(key) = trimmed.strip_prefix('!') {
            (key, "DoesNotExist", vec![])
        } else {
            [("!=", "NotIn"), (">", "Gt"), ("<", "Lt"), ("==", "In"), ("=", "In")]
                .into_iter()
                .find_map(|(sign, operator)| trimmed.split_once(sign).map(|(key, value)| (key, operator, vec![value])))
                .unwrap_or((trimmed, "Exists", vec![]))
        };
        let key = names::label_key(key.trim()).map_err(|_| malformed())?.to_owned();
        if matches!(operator, "Gt" | "Lt") && values.iter().any(|value| value.trim().parse::<u32>().is_err()) {
            return Err(InputError::expected(text, "a comparison with a whole number, such as cores>8"));
        }
        let values = values.into_iter().map(|value| names::label_value(value.trim()).map(str::to_owned));
        Ok(Self { key, operator, values: values.collect::<Result<_, _>>()? })
    }

    /// Reads a requirement as a pod spec holds it.
    pub fn from_json(rule: &Value) -> Option<Self> {
        let operator =
            choice(rule["operator"].as_str()?, &["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"]).ok()?;
        let values = serde_json::from_value(rule["values"].clone()).unwrap_or_default();
        Some(Self { key: rule["key"].as_str()?.to_owned(), operator, values })
    }

    /// Whether `labels` meet it.
    pub fn holds_for(&self, labels: &BTreeMap<String, String>) -> bool {
        let value = labels.get(&self.key);
        let number = |text: Option<&String>| text.and_then(|text| text.parse::<i64>().ok());
        let numbers = number(value).zip(number(self.values.first()));
        match self.operator {
            "In" => value.is_some_and(|value| self.values.contains(value)),
            "NotIn" => !value.is_some_and(|value| self.values.contains(value)),
            "Exists" => value.is_some(),
            "Gt" => numbers.is_some_and(|(actual, bound)| actual > bound),
            "Lt" => numbers.is_some_and(|(actual, bound)| actual < bound),
            _ => value.is_none(),
        }
    }

    /// The requirement as a pod spec holds it.
    pub fn to_json(&self) -> Value {
        match self.values.as_slice() {
            [] => json!({"key": self.key, "operator": self.operator}),
            values => json!({"key": self.key, "operator": self.operator, "values": values}),
        }
    }
}

/// Reads `KEY[=VALUE][:EFFECT]` as a toleration.
pub fn toleration(text: &str) -> Result<Value, InputError> {
    let (taint, effect) = text.split_once(':').map_or((text, None), |(taint, effect)| (taint, Some(effect)));
    let mut toleration = match taint.split_once('=') {
        Some((key, value)) => {
            json!({"key": names::label_key(key)?, "operator": "Equal", "value": names::label_value(value)?})
        }
        None => json!({"key": names::label_key(taint)?, "operator": "Exists"}),
    };
    if let Some(effect) = effect {
        toleration["effect"] = choice(effect, &["NoSchedule", "PreferNoSchedule", "NoExecute"])?.into();
    }
    Ok(toleration)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_operator_has_a_spelling() {
        for (text, operator, values) in [
            ("k in (a, b)", "In", vec!["a", "b"]),
            ("k notin (a)", "NotIn", vec!["a"]),
            ("k not in(a)", "NotIn", vec!["a"]),
            ("k=a", "In", vec!["a"]),
            ("k!=a", "NotIn", vec!["a"]),
            ("k", "Exists", vec![]),
            ("!k", "DoesNotExist", vec![]),
            ("k > 8", "Gt", vec!["8"]),
            ("k<8", "Lt", vec!["8"]),
        ] {
            let requirement = Requirement::parse(text).unwrap();
            assert_eq!((requirement.key.as_str(), requirement.operator), ("k", operator), "{text}");
            assert_eq!(requirement.values, values, "{text}");
        }
        for text in ["", "k in ()", "k in (a", "k of (a)", "k>x", "k>=8", "!k=1", "a b"] {
            assert!(Requirement::parse(text).is_err(), "{text}");
        }
    }
}
