//! The Secrets that a job owns: one for the values of `--secret`, and one for small files and tasks.

use super::context::Context;
use crate::job_files::LARGEST_INLINE;
use crate::{InputError, marks};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Map, Value, json};

/// Those of the two that have anything to carry.
pub fn secrets(context: &Context) -> Result<Vec<Value>, InputError> {
    let size: usize = context.files.inline().map(|(_, bytes)| bytes.len()).sum();
    if size as u64 > LARGEST_INLINE {
        let sizes = format!("{} KiB compressed, and the limit is {}", size >> 10, LARGEST_INLINE >> 10);
        return Err(InputError::new(format!("--each: the tasks take {sizes} KiB"))
            .hint("send large values as files with --send, and put their names in the table"));
    }
    let values = context.secrets.iter().map(|(key, value)| (key.as_str(), value.as_bytes()));
    let for_values = secret(&context.secret_name(), values, context);
    let for_files = secret(&context.files_secret_name(), context.files.inline(), context);
    Ok(for_values.into_iter().chain(for_files).collect())
}

fn secret<'a, 'b>(name: &str, data: impl Iterator<Item = (&'a str, &'b [u8])>, context: &Context) -> Option<Value> {
    let data: Map<_, _> = data.map(|(key, bytes)| (key.to_owned(), STANDARD.encode(bytes).into())).collect();
    if data.is_empty() {
        return None;
    }
    let annotations = json!({marks::SUBMISSION: context.submission});
    let metadata = json!({"name": name, "namespace": context.namespace, "annotations": annotations});
    Some(json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "immutable": true, "data": data}))
}

/// The value of one key of a Secret.
pub fn secret_value(secret: &Value, key: &str) -> Option<Vec<u8>> {
    STANDARD.decode(secret["data"][key].as_str()?).ok()
}
