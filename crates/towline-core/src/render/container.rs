//! The options that belong to the main container.

use super::context::Context;
use crate::json::{add_all, entry, list, put, remove, replace_by};
use crate::syntax::names;
use crate::syntax::values::{EnvSource, SecretKey, Sidecars};
use crate::syntax::volume::Volume;
use crate::{InputError, JobOptions, marks, quoted};
use serde_json::{Value, json};

pub fn apply(pod: &mut Value, options: &JobOptions, context: &Context) -> Result<(), InputError> {
    let mut volumes = Vec::new();
    let mut change = |container: &mut Value| {
        program(container, options)?;
        environment(container, options, context);
        resources(container, options);
        security(container, options);
        volumes = mounts(container, options);
        Ok(())
    };
    match main_container(pod, options) {
        Ok(position) => change(&mut list(pod, &["spec", "containers"])[position])?,
        Err(unclear) => {
            // Which one is main matters only if an option would change it.
            let mut blank = json!({});
            change(&mut blank)?;
            if blank != json!({}) || options.container.is_some() || options.sidecars == Some(Sidecars::Stop) {
                return Err(unclear);
            }
        }
    }
    if let Some(name) = options.container.as_ref().filter(|_| list(pod, &["spec", "containers"]).len() > 1) {
        put(pod, &["metadata", "annotations", marks::MAIN_CONTAINER], name.as_str());
    }
    replace_by(pod, &["spec", "volumes"], "name", volumes);
    Ok(())
}

pub fn main_container(pod: &Value, options: &JobOptions) -> Result<usize, InputError> {
    let containers = pod["spec"]["containers"].as_array().map_or(&[][..], Vec::as_slice);
    let known: Vec<_> = containers.iter().map(|container| container["name"].as_str().unwrap_or_default()).collect();
    let chosen = options.container.as_deref().or(pod["metadata"]["annotations"][marks::MAIN_CONTAINER].as_str());
    let problem = match chosen {
        Some(name) => match known.iter().position(|known| *known == name) {
            Some(position) => return Ok(position),
            None => format!("there is no container {}", quoted(name)),
        },
        None if known.len() == 1 => return Ok(0),
        None if known.is_empty() => return Err(InputError::new("the pod has no containers")),
        None => "it is unclear which container is the main one".to_owned(),
    };
    Err(InputError::new(problem).hint(format!("pass --container with one of: {}", known.join(", "))))
}

/// The kubelet expands `$(VAR)` and halves `$$`, so doubling every `$` keeps a value as it is.
pub fn literal(text: &str) -> String {
    text.replace('$', "$$")
}

fn program(container: &mut Value, options: &JobOptions) -> Result<(), InputError> {
    if let Some(image) = &options.image {
        put(container, &["image"], image.as_str());
    }
    if let Some(policy) = options.pull {
        put(container, &["imagePullPolicy"], policy);
    }
    if let Some(folder) = &options.workdir {
        if !folder.starts_with('/') {
            return Err(InputError::expected(folder, "an absolute path").within("--workdir"));
        }
        put(container, &["workingDir"], folder.as_str());
    }
    let words: Vec<_> = options.argv()?.iter().map(|word| literal(word)).collect();
    if !words.is_empty() {
        remove(container, "args");
        put(container, &[if options.keep_entrypoint == Some(true) { "args" } else { "command" }], words);
    }
    Ok(())
}

pub fn set_variables(container: &mut Value, variables: &[(String, String)]) {
    let variables = variables.iter().map(|(name, value)| json!({"name": name, "value": literal(value)}));
    replace_by(container, &["env"], "name", variables);
}

fn secret_variable(variable: &str, secret: &str, key: &str) -> Value {
    json!({"name": variable, "valueFrom": {"secretKeyRef": {"name": secret, "key": key}}})
}

fn environment(container: &mut Value, options: &JobOptions, context: &Context) {
    let mut variables = container["env"].as_array().into_iter().flatten();
    if let Some(image) = &options.image
        && variables.any(|variable| variable["name"] == "TOWLINE_IMAGE")
    {
        set_variables(container, &[("TOWLINE_IMAGE".to_owned(), image.clone())]);
    }
    set_variables(container, &context.variables);

    let own_secret = context.secret_name();
    let named =
        options.secret_env.iter().map(|SecretKey { variable, secret, key }| secret_variable(variable, secret, key));
    let own = context.secrets.iter().map(|(variable, _)| secret_variable(variable, &own_secret, variable));
    replace_by(container, &["env"], "name", named.chain(own));

    let sources = options.env_from.iter().map(|source| match source {
        EnvSource::Secret(name) => json!({"secretRef": {"name": name}}),
        EnvSource::ConfigMap(name) => json!({"configMapRef": {"name": name}}),
    });
    add_all(container, &["envFrom"], sources);
}

fn resources(container: &mut Value, options: &JobOptions) {
    for (resource, bounds) in [("cpu", &options.cpu), ("memory", &options.memory), ("ephemeral-storage", &options.disk)]
    {
        let Some(bounds) = bounds else { continue };
        let request = bounds.request.as_deref();
        let limit = bounds.limit.as_deref().or(request.filter(|_| resource == "memory"));
        for (side, amount) in [("requests", request), ("limits", limit)] {
            if let Some(amount) = amount {
                put(container, &["resources", side, resource], amount);
            }
        }
    }
    // Zero matters only to a manifest that asks for some.
    let has_gpus = !container["resources"]["limits"]["nvidia.com/gpu"].is_null();
    if let Some(count) = options.gpu.filter(|count| *count > 0 || has_gpus) {
        for side in ["requests", "limits"] {
            put(container, &["resources", side, "nvidia.com/gpu"], count.to_string());
        }
    }
}

fn security(container: &mut Value, options: &JobOptions) {
    for (side, capabilities) in [("add", &options.cap_add), ("drop", &options.cap_drop)] {
        let names = capabilities.iter().flatten().map(|name| name.as_str().into());
        add_all(container, &["securityContext", "capabilities", side], names);
    }
    if let Some(user) = options.user {
        put(container, &["securityContext", "runAsUser"], user.uid);
        if let Some(gid) = user.gid {
            put(container, &["securityContext", "runAsGroup"], gid);
        }
    }
}

/// Mounts the volumes, and returns them for the pod.
fn mounts(container: &mut Value, options: &JobOptions) -> Vec<Value> {
    let mut wanted = options.volume.clone();
    let mut mounted = container["volumeMounts"].as_array().into_iter().flatten();
    let has_shm =
        mounted.any(|mount| mount["mountPath"] == "/dev/shm") || wanted.iter().any(|volume| volume.path == "/dev/shm");
    // Data loaders pass tensors through /dev/shm, whose default of 64 MiB is too small for them.
    if options.shm_size.is_some() || (options.gpu.is_some_and(|count| count > 0) && !has_shm) {
        let mut source = json!({"emptyDir": {"medium": "Memory"}});
        if let Some(size) = &options.shm_size {
            put(&mut source, &["emptyDir", "sizeLimit"], size.as_str());
        }
        wanted.push(Volume { source, path: "/dev/shm".into(), read_only: false });
    }
    let mount = |mut volume: Volume| {
        let name = names::with_suffix(&volume.path, &volume.path, 5);
        let mut mount = json!({"name": name, "mountPath": volume.path});
        if volume.read_only {
            mount["readOnly"] = true.into();
        }
        *entry(&mut volume.source, &["name"]) = name.into();
        (mount, volume.source)
    };
    let (mounts, volumes): (Vec<_>, _) = wanted.into_iter().map(mount).unzip();
    replace_by(container, &["volumeMounts"], "mountPath", mounts);
    volumes
}
