//! The options that belong to the main container.

use super::json::{add, entry, list, put, remove, replace_by};
use super::{Context, command, flag};
use crate::syntax::{choice, names, quantity, volume};
use crate::{InputError, JobSpec, marks, quoted};
use serde_json::{Value, json};

pub fn apply(pod: &mut Value, spec: &JobSpec, context: &Context) -> Result<(), InputError> {
    let mut volumes = Vec::new();
    let mut change = |container: &mut Value| {
        program(container, spec)?;
        environment(container, spec, context)?;
        resources(container, spec)?;
        security(container, spec)?;
        volumes = mounts(container, spec)?;
        Ok(())
    };
    match main_container(pod, spec) {
        Ok(position) => change(&mut list(pod, &["spec", "containers"])[position])?,
        Err(unclear) => {
            // Which one is main matters only if an option would change it.
            let mut blank = json!({});
            change(&mut blank)?;
            if blank != json!({}) || spec.container.is_some() || spec.sidecars.as_deref() == Some("stop") {
                return Err(unclear);
            }
        }
    }
    if let Some(name) = spec.container.as_ref().filter(|_| list(pod, &["spec", "containers"]).len() > 1) {
        put(pod, &["metadata", "annotations", marks::MAIN_CONTAINER], name.as_str());
    }
    for volume in volumes {
        replace_by(pod, &["spec", "volumes"], "name", volume);
    }
    Ok(())
}

pub fn main_container(pod: &Value, spec: &JobSpec) -> Result<usize, InputError> {
    let containers = pod["spec"]["containers"].as_array().map_or(&[][..], Vec::as_slice);
    let known: Vec<_> = containers.iter().map(|container| container["name"].as_str().unwrap_or_default()).collect();
    let chosen = spec.container.as_deref().or(pod["metadata"]["annotations"][marks::MAIN_CONTAINER].as_str());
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

fn program(container: &mut Value, spec: &JobSpec) -> Result<(), InputError> {
    if let Some(image) = &spec.image {
        put(container, &["image"], flag("image", image, |image| names::image(image, spec.registry.as_deref()))?);
    }
    if let Some(policy) = &spec.pull {
        let spelling = if policy == "missing" { "IfNotPresent".to_owned() } else { policy.replace('-', "") };
        let policy = flag("pull", &spelling, |policy| choice(policy, &["Always", "IfNotPresent", "Never"]))?;
        put(container, &["imagePullPolicy"], policy);
    }
    if let Some(folder) = &spec.workdir {
        if !folder.starts_with('/') {
            return Err(InputError::expected(folder, "an absolute path").within("--workdir"));
        }
        put(container, &["workingDir"], folder.as_str());
    }
    let words: Vec<_> = command(spec)?.iter().map(|word| literal(word)).collect();
    if !words.is_empty() {
        remove(container, "args");
        put(container, &[if spec.keep_entrypoint == Some(true) { "args" } else { "command" }], words);
    }
    Ok(())
}

pub fn set_variable(container: &mut Value, key: &str, value: &str) {
    replace_by(container, &["env"], "name", json!({"name": key, "value": literal(value)}));
}

fn environment(container: &mut Value, spec: &JobSpec, context: &Context) -> Result<(), InputError> {
    let has_own_image =
        container["env"].as_array().is_some_and(|all| all.iter().any(|variable| variable["name"] == "TOWLINE_IMAGE"));
    if let Some(image) =
        container["image"].as_str().filter(|_| has_own_image && spec.image.is_some()).map(str::to_owned)
    {
        set_variable(container, "TOWLINE_IMAGE", &image);
    }
    for (key, value) in &context.variables {
        set_variable(container, key, value);
    }
    let mut from_secret = |variable: &str, secret: &str, key: &str| {
        let source = json!({"secretKeyRef": {"name": secret, "key": key}});
        replace_by(container, &["env"], "name", json!({"name": variable, "valueFrom": source}));
    };
    for text in &spec.secret_env {
        let (variable, secret, key) = flag("secret-env", text, |text| {
            let parts = text.split_once('=').and_then(|(variable, source)| Some((variable, source.split_once('/')?)));
            // The text stays out of the message: it may be a value, passed here by mistake.
            let (variable, (secret, key)) = parts
                .filter(|(_, (secret, key))| {
                    names::object_name(secret).is_ok() && names::variable(&format!("_{key}")).is_ok() && !key.is_empty()
                })
                .ok_or_else(|| {
                    InputError::new(format!(
                        "{} is not set as K=SECRET/KEY",
                        quoted(text.split('=').next().unwrap_or(text))
                    ))
                })?;
            Ok((names::variable(variable)?, secret, key))
        })?;
        from_secret(variable, secret, key);
    }
    for (variable, _) in &context.secrets {
        from_secret(variable, &context.secret_name(), variable);
    }
    for text in &spec.env_from {
        let source = flag("env-from", text, |text| match text.split_once('/') {
            Some(("secret", name)) => Ok(json!({"secretRef": {"name": names::object_name(name)?}})),
            Some(("configmap", name)) => Ok(json!({"configMapRef": {"name": names::object_name(name)?}})),
            _ => Err(InputError::expected(text, "secret/NAME or configmap/NAME")),
        })?;
        add(container, &["envFrom"], source);
    }
    Ok(())
}

fn resources(container: &mut Value, spec: &JobSpec) -> Result<(), InputError> {
    for (option, resource, text) in
        [("cpu", "cpu", &spec.cpu), ("memory", "memory", &spec.memory), ("disk", "ephemeral-storage", &spec.disk)]
    {
        let Some(text) = text else { continue };
        let read = if resource == "cpu" { quantity::cpus } else { quantity::bytes };
        let bounds = flag(option, text, |text| quantity::bounds(text, read))?;
        let limit = bounds.limit.or(bounds.request.filter(|_| resource == "memory"));
        for (side, amount) in [("requests", bounds.request), ("limits", limit)] {
            if let Some(amount) = amount {
                put(container, &["resources", side, resource], amount);
            }
        }
    }
    // Zero matters only to a manifest that asks for some.
    if let Some(count) =
        spec.gpu.filter(|count| *count > 0 || container["resources"]["limits"]["nvidia.com/gpu"] != Value::Null)
    {
        for side in ["requests", "limits"] {
            put(container, &["resources", side, "nvidia.com/gpu"], count.to_string());
        }
    }
    Ok(())
}

fn security(container: &mut Value, spec: &JobSpec) -> Result<(), InputError> {
    for (side, capabilities) in [("add", &spec.cap_add), ("drop", &spec.cap_drop)] {
        for text in capabilities.iter().flat_map(|text| text.split(',')) {
            let upper = text.to_ascii_uppercase();
            let name = upper.strip_prefix("CAP_").unwrap_or(&upper);
            if name.is_empty() || !name.chars().all(|c| c.is_ascii_uppercase() || c == '_') {
                return Err(
                    InputError::expected(text, "a capability such as SYS_PTRACE").within(format_args!("--cap-{side}"))
                );
            }
            add(container, &["securityContext", "capabilities", side], name.into());
        }
    }
    if let Some(text) = &spec.user {
        for (field, number) in ["runAsUser", "runAsGroup"].into_iter().zip(text.splitn(2, ':')) {
            let id = number.parse::<i32>().ok().filter(|id| *id >= 0);
            let id = id.ok_or_else(|| InputError::expected(text, "UID or UID:GID in numbers").within("--user"))?;
            put(container, &["securityContext", field], id);
        }
    }
    Ok(())
}

/// Mounts the volumes, and returns them for the pod.
fn mounts(container: &mut Value, spec: &JobSpec) -> Result<Vec<Value>, InputError> {
    let mut wanted: Vec<_> =
        spec.volume.iter().map(|text| flag("volume", text, volume::parse)).collect::<Result<_, _>>()?;
    let mounted = container["volumeMounts"].as_array().into_iter().flatten();
    let has_shm = mounted.into_iter().any(|mount| mount["mountPath"] == "/dev/shm")
        || wanted.iter().any(|volume| volume.path == "/dev/shm");
    // Data loaders pass tensors through /dev/shm, whose default of 64 MiB is too small for them.
    if spec.shm_size.is_some() || (spec.gpu.is_some_and(|count| count > 0) && !has_shm) {
        let mut source = json!({"emptyDir": {"medium": "Memory"}});
        if let Some(size) = &spec.shm_size {
            flag("shm-size", size, quantity::bytes)?;
            put(&mut source, &["emptyDir", "sizeLimit"], size.as_str());
        }
        wanted.push(volume::Volume { source, path: "/dev/shm".into(), read_only: false });
    }
    let mount = |mut volume: volume::Volume| {
        let name = names::with_suffix(&volume.path, &volume.path, 5);
        let mut mount = json!({"name": name, "mountPath": volume.path});
        if volume.read_only {
            mount["readOnly"] = true.into();
        }
        replace_by(container, &["volumeMounts"], "mountPath", mount);
        *entry(&mut volume.source, &["name"]) = name.into();
        volume.source
    };
    Ok(wanted.into_iter().map(mount).collect())
}
