//! The rules for a pod, its containers and its volumes.

use super::{Review, is_on, items, text};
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

impl Review<'_> {
    pub(super) fn pod(&mut self, pod: &Value) {
        let policy = self.policy;
        for field in ["hostNetwork", "hostPID", "hostIPC"] {
            if is_on(&pod[field]) && !policy.host_namespaces {
                self.deny(format_args!("it sets {field}"), "host-namespaces");
            }
        }
        for account in ["serviceAccountName", "serviceAccount"].map(|field| &pod[field]) {
            if !["", "default"].contains(&text(account)) && !policy.service_accounts.has(text(account)) {
                self.deny(format_args!("the service account {account} is not allowed"), "service-accounts");
            }
        }
        let class = &pod["priorityClassName"];
        if !text(class).is_empty() && !policy.priority_classes.has(text(class)) {
            self.deny(format_args!("the priority class {class} is not allowed"), "priority-classes");
        }
        self.confinement("the pod", &pod["securityContext"]);
        let annotations = [&self.object["metadata"], &self.object["spec"]["template"]["metadata"]]
            .into_iter()
            .filter_map(|metadata| metadata["annotations"].as_object());
        for (name, value) in annotations.flatten() {
            if name.starts_with("container.apparmor.") && value == "unconfined" && !policy.privileged {
                self.deny("an annotation turns AppArmor off", "privileged");
            }
        }
        items(&pod["imagePullSecrets"]).for_each(|secret| self.reference("Secret", &secret["name"]));
        for claim in items(&pod["resourceClaims"]) {
            self.reference("ResourceClaim", &claim["resourceClaimName"]);
            self.reference("ResourceClaimTemplate", &claim["resourceClaimTemplateName"]);
        }
        for list in ["initContainers", "containers", "ephemeralContainers"] {
            items(&pod[list]).for_each(|container| self.container(container));
        }
        for (kind, source) in items(&pod["volumes"]).filter_map(Value::as_object).flatten() {
            self.volume(kind, source);
        }
    }

    fn container(&mut self, container: &Value) {
        let (policy, who) = (self.policy, format!("container {}", container["name"]));
        self.image(&who, &container["image"]);
        self.confinement(&who, &container["securityContext"]);
        for capability in items(&container["securityContext"]["capabilities"]["add"]) {
            if !policy.capabilities.has(text(capability)) {
                self.deny(format_args!("{who} adds the capability {capability}"), "capabilities");
            }
        }
        if items(&container["ports"]).any(|port| is_on(&port["hostPort"])) && !policy.host_namespaces {
            self.deny(format_args!("{who} takes a port of the host"), "host-namespaces");
        }
        for source in items(&container["env"]).map(|variable| &variable["valueFrom"]) {
            self.reference("Secret", &source["secretKeyRef"]["name"]);
            self.reference("ConfigMap", &source["configMapKeyRef"]["name"]);
        }
        for source in items(&container["envFrom"]) {
            self.reference("Secret", &source["secretRef"]["name"]);
            self.reference("ConfigMap", &source["configMapRef"]["name"]);
        }
    }

    fn image(&mut self, who: &str, image: &Value) {
        let Some(registries) = &self.policy.registries else { return };
        let full = qualified(text(image));
        let is_under = |prefix: &String| {
            let rest = full.strip_prefix(prefix.trim_end_matches('/'));
            // After a bare host a colon starts a port, which is another registry.
            rest.is_some_and(|rest| {
                rest.is_empty() || rest.starts_with('/') || (prefix.contains('/') && rest.starts_with([':', '@']))
            })
        };
        if !registries.iter().any(is_under) {
            self.deny(format_args!("{who} has the image {image}, from a registry that is not allowed"), "registries");
        }
    }

    /// Finds all that lifts a container's isolation as `privileged` does.
    fn confinement(&mut self, who: &str, context: &Value) {
        let lifted = [
            (is_on(&context["privileged"]), "is privileged"),
            (is_on(&context["windowsOptions"]["hostProcess"]), "is a host process"),
            (context["procMount"] == "Unmasked", "unmasks /proc"),
            (context["seccompProfile"]["type"] == "Unconfined", "turns seccomp off"),
            (context["appArmorProfile"]["type"] == "Unconfined", "turns AppArmor off"),
            (is_on(&context["seLinuxOptions"]["type"]), "chooses its SELinux type"),
        ];
        for (_, how) in lifted.into_iter().filter(|(is_lifted, _)| *is_lifted && !self.policy.privileged) {
            self.deny(format_args!("{who} {how}"), "privileged");
        }
    }

    fn volume(&mut self, kind: &str, source: &Value) {
        match kind {
            "name" | "emptyDir" | "downwardAPI" => {}
            "secret" => self.reference("Secret", &source["secretName"]),
            "configMap" => self.reference("ConfigMap", &source["name"]),
            "persistentVolumeClaim" => self.reference("PersistentVolumeClaim", &source["claimName"]),
            "image" => self.image("a volume", &source["reference"]),
            "projected" => items(&source["sources"]).for_each(|part| {
                self.reference("Secret", &part["secret"]["name"]);
                self.reference("ConfigMap", &part["configMap"]["name"]);
            }),
            "hostPath" => {
                let path = Path::new(text(&source["path"]));
                let climbs = path.components().any(|part| part == Component::ParentDir);
                if climbs || !self.policy.host_paths.iter().any(|allowed| path.starts_with(allowed)) {
                    self.deny(format_args!("it mounts the host path {}", source["path"]), "host-paths");
                }
            }
            // These reach storage, and often Secrets, in ways of their own.
            _ if self.policy.volume_types.has(kind) => {}
            _ => self.deny(format_args!("a volume has the type {kind:?}"), "volume-types"),
        }
    }
}
