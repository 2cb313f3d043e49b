//! The rules for a pod, its containers and its volumes.

use super::review::{Review, is_on, items, text};
use serde_json::Value;
use std::path::{Component, Path};

/// An image's name with the registry that a node would take it from.
fn qualified(image: &str) -> String {
    match image.split_once('/') {
        Some((host, _)) if host.contains(['.', ':']) || host == "localhost" => image.to_owned(),
        Some(_) => format!("docker.io/{image}"),
        None => format!("docker.io/library/{image}"),
    }
}

pub fn check_pod(review: &mut Review<'_>, pod: &Value) {
    let policy = review.policy;
    for field in ["hostNetwork", "hostPID", "hostIPC"] {
        if is_on(&pod[field]) && !policy.host_namespaces {
            review.deny(format_args!("it sets {field}"), "host-namespaces");
        }
    }
    for account in ["serviceAccountName", "serviceAccount"].map(|field| &pod[field]) {
        if !["", "default"].contains(&text(account)) && !policy.service_accounts.has(text(account)) {
            review.deny(format_args!("the service account {account} is not allowed"), "service-accounts");
        }
    }
    let class = &pod["priorityClassName"];
    if !text(class).is_empty() && !policy.priority_classes.has(text(class)) {
        review.deny(format_args!("the priority class {class} is not allowed"), "priority-classes");
    }
    check_confinement(review, "the pod", &pod["securityContext"]);
    let annotations = [&review.object["metadata"], &review.object["spec"]["template"]["metadata"]]
        .into_iter()
        .filter_map(|metadata| metadata["annotations"].as_object());
    for (name, value) in annotations.flatten() {
        if name.starts_with("container.apparmor.") && value == "unconfined" && !policy.privileged {
            review.deny("an annotation turns AppArmor off", "privileged");
        }
    }
    for secret in items(&pod["imagePullSecrets"]) {
        review.check_reference("Secret", &secret["name"]);
    }
    for claim in items(&pod["resourceClaims"]) {
        review.check_reference("ResourceClaim", &claim["resourceClaimName"]);
        review.check_reference("ResourceClaimTemplate", &claim["resourceClaimTemplateName"]);
    }
    for list in ["initContainers", "containers", "ephemeralContainers"] {
        for container in items(&pod[list]) {
            check_container(review, container);
        }
    }
    for (kind, source) in items(&pod["volumes"]).filter_map(Value::as_object).flatten() {
        check_volume(review, kind, source);
    }
}

fn check_container(review: &mut Review<'_>, container: &Value) {
    let policy = review.policy;
    let who = format!("container {}", container["name"]);
    check_image(review, &who, &container["image"]);
    check_confinement(review, &who, &container["securityContext"]);
    for capability in items(&container["securityContext"]["capabilities"]["add"]) {
        if !policy.capabilities.has(text(capability)) {
            review.deny(format_args!("{who} adds the capability {capability}"), "capabilities");
        }
    }
    if items(&container["ports"]).any(|port| is_on(&port["hostPort"])) && !policy.host_namespaces {
        review.deny(format_args!("{who} takes a port of the host"), "host-namespaces");
    }
    for source in items(&container["env"]).map(|variable| &variable["valueFrom"]) {
        review.check_reference("Secret", &source["secretKeyRef"]["name"]);
        review.check_reference("ConfigMap", &source["configMapKeyRef"]["name"]);
    }
    for source in items(&container["envFrom"]) {
        review.check_reference("Secret", &source["secretRef"]["name"]);
        review.check_reference("ConfigMap", &source["configMapRef"]["name"]);
    }
}

fn check_image(review: &mut Review<'_>, who: &str, image: &Value) {
    let Some(registries) = &review.policy.registries else { return };
    let full = qualified(text(image));
    let is_under = |prefix: &String| {
        let rest = full.strip_prefix(prefix.trim_end_matches('/'));
        // After a bare host a colon starts a port, which is another registry.
        rest.is_some_and(|rest| {
            rest.is_empty() || rest.starts_with('/') || (prefix.contains('/') && rest.starts_with([':', '@']))
        })
    };
    if !registries.iter().any(is_under) {
        review.deny(format_args!("{who} has the image {image}, from a registry that is not allowed"), "registries");
    }
}

/// Finds all that lifts a container's isolation as `privileged` does.
fn check_confinement(review: &mut Review<'_>, who: &str, context: &Value) {
    let lifted = [
        (is_on(&context["privileged"]), "is privileged"),
        (is_on(&context["windowsOptions"]["hostProcess"]), "is a host process"),
        (context["procMount"] == "Unmasked", "unmasks /proc"),
        (context["seccompProfile"]["type"] == "Unconfined", "turns seccomp off"),
        (context["appArmorProfile"]["type"] == "Unconfined", "turns AppArmor off"),
        (is_on(&context["seLinuxOptions"]["type"]), "chooses its SELinux type"),
    ];
    for (_, how) in lifted.into_iter().filter(|(is_lifted, _)| *is_lifted && !review.policy.privileged) {
        review.deny(format_args!("{who} {how}"), "privileged");
    }
}

fn check_volume(review: &mut Review<'_>, kind: &str, source: &Value) {
    match kind {
        "name" | "emptyDir" | "downwardAPI" => {}
        "secret" => review.check_reference("Secret", &source["secretName"]),
        "configMap" => review.check_reference("ConfigMap", &source["name"]),
        "persistentVolumeClaim" => review.check_reference("PersistentVolumeClaim", &source["claimName"]),
        "image" => check_image(review, "a volume", &source["reference"]),
        "projected" => {
            for part in items(&source["sources"]) {
                review.check_reference("Secret", &part["secret"]["name"]);
                review.check_reference("ConfigMap", &part["configMap"]["name"]);
            }
        }
        "hostPath" => {
            let path = Path::new(text(&source["path"]));
            let climbs = path.components().any(|part| part == Component::ParentDir);
            if climbs || !review.policy.host_paths.iter().any(|allowed| path.starts_with(allowed)) {
                review.deny(format_args!("it mounts the host path {}", source["path"]), "host-paths");
            }
        }
        // These reach storage, and often Secrets, in ways of their own.
        _ if review.policy.volume_types.has(kind) => {}
        _ => review.deny(format_args!("a volume has the type {kind:?}"), "volume-types"),
    }
}
