//! The settings that are not job options.

use towline_core::option::{Definition, Property, Scope, Shape};

const fn setting(
    field: &'static str,
    shape: Shape,
    default: &'static str,
    help: &'static str,
) -> (Definition, &'static str) {
    (Definition { field, shape, scope: Scope::User, properties: &[], help }, default)
}

const fn with(properties: &'static [Property], setting: (Definition, &'static str)) -> (Definition, &'static str) {
    (Definition { properties, ..setting.0 }, setting.1)
}

/// Each setting with its default.
pub const SETTINGS: &[(Definition, &str)] = &[
    (
        Definition {
            field: "namespace",
            shape: Shape::Text,
            scope: Scope::Project,
            properties: &[],
            help: "The namespace; `{user}` stands for your login, made valid. The default is the context's",
        },
        "",
    ),
    with(
        &[Property::Path],
        setting(
            "kubeconfig",
            Shape::Text,
            "",
            "The kubeconfig file. The default is `KUBECONFIG`, then `~/.kube/config`, then the pod's own account",
        ),
    ),
    setting("context", Shape::Text, "", "The kubeconfig context"),
    setting(
        "cluster",
        Shape::Text,
        "",
        "The cluster or region, of those under `[clusters]`; `auto` picks one for each job",
    ),
    setting("service", Shape::Text, "", "The URL of a service that runs the jobs, in place of a cluster of your own"),
    with(&[Property::Confidential], setting("token", Shape::Text, "", "Your token for that service")),
    setting("local", Shape::Switch, "false", "Run jobs on this machine"),
    setting("profile", Shape::List, "", "Profiles that always apply"),
    setting("namespace_variable", Shape::Text, "", "A second variable that tells the container its namespace"),
    setting(
        "azure_workload_identity_namespaces",
        Shape::List,
        "",
        "Namespaces whose pods use Azure workload identity; `{user}` works here, and a last `*` matches any rest",
    ),
    setting(
        "azure_pod_identity",
        Shape::Text,
        "",
        "The pod-managed identity (`aadpodidbinding`) for pods in other namespaces",
    ),
    with(
        &[Property::Confidential],
        setting(
            "webhook_secret",
            Shape::Text,
            "",
            "The key (`whsec_` and base64) that signs the events of an HTTP sink",
        ),
    ),
    with(
        &[Property::Path],
        setting(
            "state_dir",
            Shape::Text,
            "",
            "Where records and output are kept. The default is `$XDG_STATE_HOME/towline`",
        ),
    ),
    setting("keep_for", Shape::Text, "30d", "How long the store keeps a job after it was last followed"),
    setting("keep_size", Shape::Text, "2Gi", "The most that the store's output may take up"),
    setting(
        "helper_image",
        Shape::Text,
        "busybox:1.35",
        "The BusyBox image of the containers that move a job's files and set its tasks' variables",
    ),
    setting(
        "create_limit",
        Shape::Text,
        "20",
        "How many jobs are being created at once, at most; fewer while the cluster answers 429",
    ),
    setting(
        "send_timeout",
        Shape::Text,
        "1m",
        "How long a pod waits for more of its files before it takes their sender for dead",
    ),
    setting("connect_timeout", Shape::Text, "5s", "How long connecting to the cluster may take"),
    setting("request_timeout", Shape::Text, "15s", "How long the cluster may take to answer a request"),
    setting(
        "idle_timeout",
        Shape::Text,
        "20s",
        "How long a log stream or watch may be silent before it is checked on a new connection",
    ),
    setting(
        "stall_timeout",
        Shape::Text,
        "5s",
        "How long the process that stores a job may stand still before others follow the cluster themselves",
    ),
];

pub fn definitions() -> impl Iterator<Item = &'static Definition> {
    let options = towline_core::spec::OPTIONS.iter().map(|(_, _, definition)| definition);
    SETTINGS.iter().map(|(definition, _)| definition).chain(options)
}
