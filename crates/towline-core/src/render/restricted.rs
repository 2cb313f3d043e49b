//! Makes a pod meet the `restricted` Pod Security Standard.

use crate::InputError;
use crate::json::{add_all, entry, put, remove};
use crate::object::{containers_in, for_each_container, items, pod_template};
use serde_json::{Value, json};

/// The user that a container gets if it may not be root and names none.
pub const NOBODY: u32 = 65534;

const VOLUME_FIELDS: [&str; 10] = [
    "name",
    "configMap",
    "csi",
    "downwardAPI",
    "emptyDir",
    "ephemeral",
    "image",
    "persistentVolumeClaim",
    "projected",
    "secret",
];

fn put_if_unset(root: &mut Value, path: &[&str], value: Value) {
    let slot = entry(root, path);
    if slot.is_null() {
        *slot = value;
    }
}

/// Sets what the standard needs and the Job or Pod leaves open. Says whether it had to choose a user.
pub fn restrict(object: &mut Value) -> bool {
    // With `runAsNonRoot` alone, the author counts on the image's own user.
    let settles_user = |context: &Value| !context["runAsUser"].is_null() || context["runAsNonRoot"] == true;
    let pod = entry(pod_template(object), &["spec"]);
    let pod_settles_user = settles_user(&pod["securityContext"]);
    put_if_unset(pod, &["securityContext", "runAsNonRoot"], true.into());
    put_if_unset(pod, &["securityContext", "seccompProfile"], json!({"type": "RuntimeDefault"}));
    let mut chose_user = false;
    for_each_container(object, |container| {
        put_if_unset(container, &["securityContext", "allowPrivilegeEscalation"], false.into());
        add_all(container, &["securityContext", "capabilities", "drop"], ["ALL".into()]);
        if !pod_settles_user && !settles_user(&container["securityContext"]) {
            put(container, &["securityContext", "runAsUser"], NOBODY);
            chose_user = true;
        }
    });
    chose_user
}

/// Takes [`NOBODY`] back, for a cluster that gives each pod a user itself.
pub fn leave_user_to_cluster(object: &mut Value) {
    for_each_container(object, |container| {
        if container["securityContext"]["runAsUser"] == NOBODY {
            remove(&mut container["securityContext"], "runAsUser");
        }
    });
}

/// Refuses a Job or Pod that asks for something which the standard forbids. The server finds the rarer cases.
pub fn check(object: &mut Value) -> Result<(), InputError> {
    match violation(&pod_template(object)["spec"]) {
        Some(violation) => {
            Err(InputError::new(format!("--restricted forbids {violation}")).hint("drop one of the two"))
        }
        None => Ok(()),
    }
}

fn violation(pod: &Value) -> Option<String> {
    if let Some(field) = ["hostNetwork", "hostPID", "hostIPC"].into_iter().find(|field| pod[*field] == true) {
        return Some(field.to_owned());
    }
    let mut volume_fields = items(&pod["volumes"]).filter_map(Value::as_object).flat_map(|volume| volume.keys());
    if let Some(kind) = volume_fields.find(|field| !VOLUME_FIELDS.contains(&field.as_str())) {
        return Some(format!("a volume of the type {kind}"));
    }
    containers_in(pod).chain([pod]).find_map(|owner| context_violation(&owner["securityContext"]))
}

fn context_violation(context: &Value) -> Option<String> {
    if let Some(capability) = items(&context["capabilities"]["add"]).find(|name| **name != "NET_BIND_SERVICE") {
        return Some(format!("adding the capability {capability}"));
    }
    let rules = [
        (context["runAsUser"] == 0 || context["runAsNonRoot"] == false, "running as root"),
        (context["privileged"] == true, "a privileged container"),
        (context["allowPrivilegeEscalation"] == true, "allowPrivilegeEscalation"),
        (context["seccompProfile"]["type"] == "Unconfined", "turning seccomp off"),
    ];
    rules.into_iter().find(|(is_broken, _)| *is_broken).map(|(_, what)| what.to_owned())
}
