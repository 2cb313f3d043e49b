//! Requests to the API server, and the paths that they go to.

use http::Method;
use serde_json::Value;
use towline_core::status::Kind;

#[derive(Clone)]
pub struct Request {
    pub method: Method,
    path: String,
    query: Vec<(&'static str, String)>,
    pub body: Option<(&'static str, Vec<u8>)>,
}

/// When the dependents of a deleted object go.
#[derive(Clone, Copy, serde::Serialize)]
pub enum Propagation {
    /// Before it.
    Foreground,
    /// After it.
    Background,
}

/// The path of a core or batch collection, in one namespace or in all.
pub fn collection(namespace: Option<&str>, plural: &str) -> String {
    let root = if plural.ends_with("jobs") { "/apis/batch/v1" } else { "/api/v1" };
    match namespace {
        Some(namespace) => format!("{root}/namespaces/{}/{plural}", segment(namespace)),
        None => format!("{root}/{plural}"),
    }
}

pub fn object(namespace: &str, plural: &str, name: &str) -> String {
    format!("{}/{}", collection(Some(namespace), plural), segment(name))
}

/// Keeps a name one segment of a path, whatever it holds.
pub fn segment(name: &str) -> String {
    form_urlencoded::byte_serialize(name.as_bytes()).collect::<String>().replace('+', "%20")
}

pub fn plural(kind: Kind) -> &'static str {
    if kind == Kind::Pod { "pods" } else { "jobs" }
}

impl Request {
    pub fn get(path: String) -> Self {
        Self { method: Method::GET, path, query: Vec::new(), body: None }
    }

    fn with_body(method: Method, path: String, format: &'static str, body: &Value) -> Self {
        Self { method, body: Some((format, body.to_string().into_bytes())), ..Self::get(path) }
    }

    pub fn create(path: String, object: &Value) -> Self {
        Self::with_body(Method::POST, path, "application/json", object)
            .with("fieldManager", "towline")
            .with("fieldValidation", "Strict")
    }

    /// Server-side apply. Like `kubectl apply`, it takes over the fields that it sets.
    pub fn apply(path: String, object: &Value) -> Self {
        let request = Self::with_body(Method::PATCH, path, "application/apply-patch+yaml", object);
        request.with("fieldManager", "towline").with("fieldValidation", "Strict").with("force", true)
    }

    pub fn merge(path: String, patch: &Value) -> Self {
        Self::with_body(Method::PATCH, path, "application/merge-patch+json", patch).with("fieldManager", "towline")
    }

    /// Deletes the object with this UID and no other.
    pub fn delete(path: String, uid: &str, policy: Propagation) -> Self {
        let options = serde_json::json!({"preconditions": {"uid": uid}, "propagationPolicy": policy});
        Self::with_body(Method::DELETE, path, "application/json", &options)
    }

    /// Adds a query parameter, unless its value is empty.
    pub fn with(mut self, key: &'static str, value: impl ToString) -> Self {
        let value = value.to_string();
        if !value.is_empty() {
            self.query.push((key, value));
        }
        self
    }

    /// Adds a query parameter for each of the values, empty or not.
    pub fn with_each(mut self, key: &'static str, values: &[impl ToString]) -> Self {
        self.query.extend(values.iter().map(|value| (key, value.to_string())));
        self
    }

    pub fn dry_run(self) -> Self {
        self.with("dryRun", "All")
    }

    pub fn target(&self) -> String {
        let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(&self.query).finish();
        if query.is_empty() { self.path.clone() } else { format!("{}?{query}", self.path) }
    }
}
