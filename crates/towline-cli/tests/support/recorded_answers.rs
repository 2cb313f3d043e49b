//! The answers that a store of a released format must give.

use super::{User, Value};

impl User {
    /// Each line of the file has a `command`, its `exit` code, and the JSON Lines of its `stdout`.
    pub fn gets_recorded_answers(&self, file: &str) {
        for line in std::fs::read_to_string(file).unwrap().lines() {
            let record: Value = serde_json::from_str(line).unwrap();
            let (command, code) = (record["command"].as_str().unwrap(), record["exit"].as_i64().unwrap());
            let answer = Value::from(self.towline(command).exits(code as i32).json_lines());
            assert!(contains(&answer, &record["stdout"]), "{command}: {answer}");
        }
    }
}

/// Later versions may add keys, and nothing else.
pub fn contains(actual: &Value, expected: &Value) -> bool {
    match (actual, expected) {
        (Value::Object(actual), Value::Object(expected)) => {
            expected.iter().all(|(key, value)| actual.get(key).is_some_and(|own| contains(own, value)))
        }
        (Value::Array(actual), Value::Array(expected)) => {
            actual.len() == expected.len() && actual.iter().zip(expected).all(|(a, b)| contains(a, b))
        }
        _ => actual == expected,
    }
}
