//! Volumes: `KIND[/SOURCE]:PATH[:ro]`.

use super::{choice, names, quantity};
use crate::InputError;
use serde_json::{Value, json};

/// A volume and where it is mounted.
#[derive(Debug, Clone, PartialEq)]
pub struct Volume {
    /// The pod's volume, without its name.
    pub source: Value,
    /// Where the container sees it.
    pub path: String,
    /// Whether writing is forbidden.
    pub read_only: bool,
}

/// Reads a volume option.
pub fn parse(text: &str) -> Result<Volume, InputError> {
    let malformed = || {
        InputError::expected(text, "KIND[/SOURCE]:PATH[:ro] with an absolute PATH").hint(
            "write host//data:/data, empty:/scratch, configmap/NAME:/etc/app, secret/NAME:/etc/db, \
             claim/NAME:/data or token/AUDIENCE:/var/run/token",
        )
    };
    let (rest, read_only) = match text.strip_suffix(":ro") {
        Some(rest) => (rest, true),
        None => (text.strip_suffix(":rw").unwrap_or(text), false),
    };
    // From the right, because an audience can be a URL.
    let (origin, path) = rest.rsplit_once(':').filter(|(_, path)| path.starts_with('/')).ok_or_else(malformed)?;
    let (kind, name) = origin.split_once('/').map_or((origin, None), |(kind, name)| (kind, Some(name)));
    let kind =
        choice(kind, &["host", "empty", "configmap", "secret", "claim", "pvc", "token"]).map_err(|_| malformed())?;
    let source = match (kind, name) {
        ("host", Some(folder)) if folder.starts_with('/') => json!({"hostPath": {"path": folder}}),
        ("empty", None) => json!({"emptyDir": {}}),
        ("empty", Some(size)) => quantity::bytes(size).map(|_| json!({"emptyDir": {"sizeLimit": size}}))?,
        ("configmap", Some(name)) => json!({"configMap": {"name": names::object_name(name)?}}),
        ("secret", Some(name)) => json!({"secret": {"secretName": names::object_name(name)?}}),
        ("claim" | "pvc", Some(name)) => {
            json!({"persistentVolumeClaim": {"claimName": names::object_name(name)?, "readOnly": read_only}})
        }
        ("token", audience) => {
            let mut token = json!({"path": "token", "expirationSeconds": 3600});
            if let Some(audience) = audience {
                token["audience"] = audience.into();
            }
            json!({"projected": {"sources": [{"serviceAccountToken": token}]}})
        }
        _ => return Err(malformed()),
    };
    Ok(Volume { source, path: path.to_owned(), read_only })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_audience_may_be_a_url() {
        let volume = parse("token/api://exchange:/run/token:ro").unwrap();
        assert_eq!(volume.source["projected"]["sources"][0]["serviceAccountToken"]["audience"], "api://exchange");
        assert_eq!((volume.path.as_str(), volume.read_only), ("/run/token", true));
    }

    #[test]
    fn refuses_incomplete_volumes() {
        for text in ["", "/a:/b", "secret:/a", "host/data:/a", "empty:a", "empty", "nfs/x:/a", "empty:/a:rx"] {
            assert!(parse(text).is_err(), "{text}");
        }
    }
}
