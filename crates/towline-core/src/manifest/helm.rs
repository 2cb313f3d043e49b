//! `helm template` prints a chart's hooks among its objects, also those that Helm runs only to undo a release.

use super::Document;
use crate::object::title;

const UNDOING_HOOKS: [&str; 4] = ["pre-delete", "post-delete", "pre-rollback", "post-rollback"];

/// The object's hooks, if each is for a deletion or a rollback.
fn undoing_hooks(document: &Document) -> Option<&str> {
    let hooks = document.object["metadata"]["annotations"]["helm.sh/hook"].as_str()?;
    hooks.split(',').all(|hook| UNDOING_HOOKS.contains(&hook.trim().to_lowercase().as_str())).then_some(hooks)
}

/// The documents to submit, with a warning for each such hook. Hooks that are given alone are meant to run.
pub fn without_undoing_hooks<'a>(documents: &'a [Document], warnings: &mut Vec<String>) -> Vec<&'a Document> {
    let are_alone = documents.iter().all(|document| undoing_hooks(document).is_some());
    let mut kept = Vec::new();
    for document in documents {
        if let Some(hooks) = undoing_hooks(document) {
            let fact = format!("{} is a Helm {} hook", title(&document.object), hooks.trim());
            if !are_alone {
                warnings.push(format!("{fact}, so it is left out; to run it, pass it without the rest of the chart"));
                continue;
            }
            warnings.push(format!("{fact}, and is submitted because the manifests hold nothing else"));
        }
        kept.push(document);
    }
    kept
}
