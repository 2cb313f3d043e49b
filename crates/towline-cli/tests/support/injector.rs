use super::{Namespace, Running, Value, json, wait_until};
use std::process::Command;

/// A webhook that adds containers to the pods of one namespace. See `injector.py`.
pub struct Injector {
    name: String,
    _process: Running,
}

impl Injector {
    /// Puts a container named `proxy` before each pod's own, as Linkerd does.
    pub fn of_proxy(ns: &Namespace, script: &str) -> Self {
        Self::serve(ns, &[("containers", Namespace::container("proxy", script))])
    }

    /// Puts each container first in the list of the pod's spec that is named with it.
    pub fn serve(ns: &Namespace, containers: &[(&str, Value)]) -> Self {
        let step = |(list, container): &(&str, Value)| (format!("/spec/{list}/0"), container.clone());
        let added = format!("\"name\": {}", containers[0].1["name"]);
        Self::adding(ns, containers.iter().map(step).collect(), &added)
    }

    /// Adds each value at its path in the pod, and waits until a pod's JSON then has `sign`.
    pub fn adding(ns: &Namespace, values: Vec<(String, Value)>, sign: &str) -> Self {
        ns.shell(
            "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 -subj /CN=injector \
             -addext subjectAltName=IP:127.0.0.1 -keyout injector.key -out injector.crt",
        )
        .exits(0);
        let patch: Value =
            values.iter().map(|(path, value)| json!({"op": "add", "path": path, "value": value})).collect();
        let mut command = Command::new("python3");
        command.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/support/injector.py"));
        command.args([ns.path("injector.crt"), ns.path("injector.key")]).arg(patch.to_string());
        let mut process = Running::start(&mut command);
        let port = process.await_stdout("ready").stdout().split(' ').next().unwrap().to_owned();

        let authority = ns.shell("openssl base64 -A -in injector.crt").exits(0).stdout;
        ns.create(json!({
            "apiVersion": "admissionregistration.k8s.io/v1",
            "kind": "MutatingWebhookConfiguration",
            "metadata": {"name": ns.name},
            "webhooks": [{
                "name": "injector.example.com",
                "admissionReviewVersions": ["v1"],
                "sideEffects": "None",
                "clientConfig": {"url": format!("https://127.0.0.1:{port}/"), "caBundle": authority.trim()},
                "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": ns.name}},
                "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}],
            }],
        }));
        let injector = Self { name: ns.name.clone(), _process: process };
        wait_until("the webhook is in force", || {
            ns.try_kubectl("run probe --image busybox:1.35 --dry-run=server -o json").stdout.contains(sign)
        });
        injector
    }
}

impl Drop for Injector {
    fn drop(&mut self) {
        // One that stays is for a namespace that is gone.
        super::kubectl().args(["delete", "mutatingwebhookconfiguration", &self.name]).output().ok();
    }
}
