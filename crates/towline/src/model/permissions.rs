//! The rights that Towline needs in a namespace.

/// Each API group and resource with its verbs, and what needs them if it is not every job.
pub const PERMISSIONS: [(&str, &str, &[&str], Option<&str>); 10] = [
    ("batch", "jobs", &["create", "get", "list", "watch", "patch", "delete"], None),
    ("", "pods", &["get", "list", "watch"], None),
    ("", "pods/log", &["get"], None),
    ("", "events", &["list", "watch"], None),
    ("", "pods", &["create", "patch", "delete"], Some("--pod")),
    ("", "secrets", &["create"], Some("--secret, --send and --each")),
    ("", "pods/exec", &["create", "get"], Some("--fetch, a large --send, -i, -t, --warm, --workers, exec, cp and top")),
    ("", "configmaps", &["create", "get"], Some("the agent")),
    ("", "pods/portforward", &["create", "get"], Some("--port and port-forward")),
    ("batch", "cronjobs", &["get"], Some("cronjob/NAME")),
];
