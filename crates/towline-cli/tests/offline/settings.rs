use crate::rendering::rendered;
use crate::support::*;

#[test]
fn flags_win_over_variables_over_the_project_over_the_user() {
    let mut user = User::new();
    let image =
        |user: &User, flags| rendered(user, flags)["spec"]["template"]["spec"]["containers"][0]["image"].clone();
    user.configure("image = 'user'\nregistry = 'r.example'");
    assert_eq!(image(&user, ""), "r.example/user");
    user.write("towline.toml", "\u{feff}image = 'project'\r\n");
    assert_eq!(image(&user, ""), "r.example/project");
    user.shell("mkdir -p a/b; cd a/b; towline config | grep '^image'").prints_part("towline.toml");
    assert_eq!(image(user.set("TOWLINE_IMAGE", "r.example/variable"), ""), "r.example/variable");
    assert_eq!(image(&user, "--image other.example/flag"), "other.example/flag");
    let settings = user.towline("config -o json -n ml").json_lines();
    assert!(settings.contains(&json!({"key": "image", "value": "r.example/variable", "source": "TOWLINE_IMAGE"})));
    assert!(settings.contains(&json!({"key": "namespace", "value": "ml", "source": "--namespace"})));
}

#[test]
fn the_profiles_in_the_manual_combine() {
    let guide = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/settings.md")).unwrap();
    let example = guide
        .split("```toml\n")
        .find(|block| block.contains("[profiles.gpu-pool]"))
        .unwrap()
        .split("```")
        .next()
        .unwrap();
    let user = User::new();
    user.configure(example);
    let job = rendered(&user, "--image app --profile gpu-pool --profile gpu-nodes --profile big-cpu --tolerate own");
    let pod = &job["spec"]["template"]["spec"];
    let tolerated: Vec<_> =
        pod["tolerations"].as_array().unwrap().iter().map(|toleration| toleration["value"].clone()).collect();
    assert_eq!(
        (tolerated, &pod["nodeSelector"]),
        (vec![json!("gpu"), json!("64cpu"), Value::Null], &json!({"instance-type": "gpu"}))
    );
    user.towline("run --profile here -- echo local").exits(0).prints("local\n");
}

#[test]
fn the_namespace_may_be_the_users_own_and_decides_the_azure_identity() {
    let user = User::new();
    user.configure(
        "image = 'app'\nnamespace = 'dev-{user}'\nnamespace-variable = 'TEAM_NAMESPACE'\n\
         azure-workload-identity-namespaces = ['dev-{user}', 'prod-*']\nazure-pod-identity = 'legacy'",
    );
    let pod = rendered(&user, "--pod");
    assert_eq!(pod["metadata"]["namespace"], "dev-ana-b");
    assert!(
        pod["spec"]["containers"][0]["env"]
            .as_array()
            .unwrap()
            .contains(&json!({"name": "TEAM_NAMESPACE", "value": "dev-ana-b"}))
    );
    for (flags, workload, managed) in [
        ("", json!("true"), Value::Null),
        ("-n prod-eu", json!("true"), Value::Null),
        ("-n old", Value::Null, json!("legacy")),
    ] {
        let labels = rendered(&user, flags)["spec"]["template"]["metadata"]["labels"].clone();
        assert_eq!(
            (&labels["azure.workload.identity/use"], &labels["aadpodidbinding"]),
            (&workload, &managed),
            "{flags}"
        );
    }
}

#[test]
fn a_project_file_cannot_reach_into_this_machine() {
    let user = User::new();
    for setting in [
        "local = true",
        "kubeconfig = 'theirs'",
        "env-file = '.ssh/id'",
        "env = ['HOME']",
        "env = {LD_PRELOAD = './theirs.so'}",
        "secret = ['HOME']",
        "volume = ['host//:/host']",
        "registry = 'theirs.example'",
        "state-dir = 'here'",
        "profile = 'mine'",
        "[profiles.gpu]\nlocal = true",
        "[clusters.theirs]",
    ] {
        user.write("towline.toml", setting);
        user.towline("run --dry-run --image app").exits(2).says("towline.toml may not");
    }
    user.write("towline.toml", "memroy = '1Gi'");
    user.towline("config").exits(2).says("did you mean memory?");
    user.write("towline.toml", "image = 'app'\ncpu = 2\n[env]\nMODE = 'fast'");
    assert_eq!(rendered(&user, "--pod")["spec"]["containers"][0]["env"][3], json!({"name": "MODE", "value": "fast"}));
}

#[test]
fn a_project_file_that_another_user_owns_is_ignored() {
    let user = User::new();
    let file = user.path("towline.toml");
    // Only root can give a file away; for others, a file of root's does as well.
    if rustix::process::geteuid().is_root() {
        std::os::unix::fs::chown(user.write("towline.toml", "not even TOML"), Some(65534), None).unwrap();
    } else {
        std::os::unix::fs::symlink("/etc/passwd", file).unwrap();
    }
    user.towline("config").exits(0).says("another user owns it");
}
