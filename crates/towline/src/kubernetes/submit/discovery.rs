//! Finds where objects of any kind are sent.

use crate::kubernetes::http::request::segment;
use crate::kubernetes::http::{Api, Failure, Request};
use serde::Deserialize;
use serde_json::Value;
use std::collections::HashMap;
use towline_core::json::remove;
use towline_core::object::{kind, meta};

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct Resource {
    name: String,
    kind: String,
    namespaced: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Resources {
    resources: Vec<Resource>,
}

/// The kinds of each API version that has been asked about.
#[derive(Default)]
pub struct Discovery(HashMap<String, Vec<Resource>>);

impl Discovery {
    /// The collection that `object` belongs to, if the server has its kind. An object that is outside
    /// namespaces loses the one that it was given.
    pub async fn collection(&mut self, api: &Api, object: &mut Value) -> Result<Option<String>, Failure> {
        let version = object["apiVersion"].as_str().unwrap_or_default().to_owned();
        let root = format!("/{}/{version}", if version.contains('/') { "apis" } else { "api" });
        let find = |known: &[Resource]| {
            known.iter().find(|resource| resource.kind == kind(object) && !resource.name.contains('/')).cloned()
        };
        let resource = match self.0.get(&version).and_then(|known| find(known)) {
            Some(resource) => Some(resource),
            None => {
                let listed = match api.call::<Resources>(&Request::get(root.clone())).await {
                    Err(failure) if failure.code() == Some(404) => Vec::new(),
                    listed => listed?.resources,
                };
                let resource = find(&listed);
                self.0.insert(version, listed);
                resource
            }
        };
        let Some(Resource { name, namespaced, .. }) = resource else { return Ok(None) };
        if namespaced {
            return Ok(Some(format!("{root}/namespaces/{}/{name}", segment(meta(object, "namespace")))));
        }
        remove(&mut object["metadata"], "namespace");
        Ok(Some(format!("{root}/{name}")))
    }
}
