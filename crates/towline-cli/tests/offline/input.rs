use crate::support::*;
use std::net::TcpListener;

#[test]
fn bad_input_exits_2_and_names_the_value_and_the_form() {
    let user = User::new();
    for (flag, value, remedy) in [
        ("--memory", "512m", "512Mi"),
        ("--memory", "2GB", "write 2G"),
        ("--memory", "2Gi:1Gi", "at most the limit"),
        ("--cpu", "two", "500m"),
        ("--disk", "lots", "512Mi"),
        ("--name", "My_Job", "lower-case"),
        ("--namespace", "../x", "lower-case"),
        ("--label", "novalue", "KEY=VALUE"),
        ("--deadline", "90", "90s"),
        ("--ttl", "forever", "3d"),
        ("--affinity", "zone of (a)", "zone in (a,b)"),
        ("--volume", "nfs/x:/a", "KIND[/SOURCE]:PATH"),
        ("--user", "ana", "UID"),
        ("--if-exists", "skip", "replace, rename, attach, fail"),
        ("--env", "UNSET_VARIABLE", "is not set"),
        ("--env-file", "absent.env", "no such file"),
        ("--env-file", "/dev/zero", "larger than the limit"),
        ("--env-from", "vault/x", "secret/NAME"),
        ("--result-file", "absent/result.json", "cannot write"),
        ("--profile", "absent", "[profiles.NAME]"),
        ("--retries", "-1", "--retries"),
    ] {
        for place in ["run --image busybox", "submit --local"] {
            user.towline_with(place, &[flag, value, "--", "touch", "ran"]).exits(2).says(value).says(remedy).prints("");
        }
    }
    assert!(!user.path("ran").exists());
    user.towline("run -- true").exits(2).says("--image");
    user.towline("run --image busybox --pod --retries 1").exits(2).says("bare Pod");
    user.towline("run --local echo hello").exits(2).says("goes after --");
    user.towline("logs deployment/x").exits(2).says("job/NAME");
}

#[test]
fn an_error_never_repeats_the_value_of_a_variable() {
    let user = User::local();
    user.write("broken.env", "A=\"hunter2\n");
    user.write("pieces.env", "A=-----BEGIN\nhunter2\n");
    for flags in [
        "--secret A=hunter2",
        "--secret-env A=hunter2",
        "-e 1A=hunter2",
        "--env-file broken.env",
        "--env-file pieces.env",
    ] {
        user.towline(&format!("run {flags} -- true")).exits(2).never_says("hunter2");
    }
    user.configure("[env]\nA = \"hunter2");
    user.towline("run -- true").exits(2).says("line 2").never_says("hunter2");
}

fn point_at(user: &User, port: u16) {
    let config = format!(
        "current-context: a\ncontexts: [{{name: a, context: {{cluster: a, user: a}}}}]\nusers: [{{name: a, user: {{token: t}}}}]\n\
         clusters: [{{name: a, cluster: {{server: 'https://127.0.0.1:{port}', insecure-skip-tls-verify: true}}}}]"
    );
    user.write(".kube/config", config);
}

#[test]
fn no_cluster_at_the_address_says_what_was_tried_and_what_to_do() {
    let user = User::new();
    user.towline("run --image busybox").exits(125).says(".kube/config").says("hint: set KUBECONFIG");
    // One port accepts and never answers; the other is closed.
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let closed = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    for port in [silent.local_addr().unwrap().port(), closed] {
        point_at(&user, port);
        let job = user
            .towline("run --image busybox -o json")
            .exits(125)
            .says(&format!("127.0.0.1:{port}"))
            .says("hint:")
            .result();
        assert_eq!(job["reason"], "Unreachable");
    }
    user.towline("wait anything").exits(123);
}

#[test]
fn the_reference_is_current() {
    let written = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/reference.md")).unwrap();
    User::new().towline("reference").exits(0).prints(&written);
}

#[test]
fn refused_input_leaves_no_earlier_result() {
    let user = User::local();
    for line in ["run --cpu two", "run --no-such-flag", "submit --cpu two", "wait a/b", "attach --timeout x a"] {
        user.towline("run --result-file result.json -- true").exits(0);
        user.towline("run --result-file result.json --dry-run -- true").exits(0);
        assert!(user.read("result.json").contains("succeeded"));
        user.towline(&format!("{line} --result-file result.json")).exits(2);
        assert!(!user.path("result.json").exists(), "{line}");
    }
}

#[test]
fn an_error_in_a_setting_names_its_file_and_key() {
    let mut user = User::new();
    for (settings, place) in [
        ("memory = 'lots'", "config.toml: memory: "),
        ("workdir = 'relative'", "config.toml: workdir: "),
        ("label = ['novalue']", "config.toml: label: "),
        ("env = ['1A=b']", "config.toml: env: "),
        ("env-file = ['absent.env']", "config.toml: env-file: "),
        ("request-timeout = 'soon'", "config.toml: request-timeout: "),
        ("profile = ['big']\n[profiles.big]\ncpu = 'many'", "config.toml: cpu: "),
        ("[clusters.east]\nregion = 3", "config.toml: cluster east: region: "),
    ] {
        user.configure(settings);
        user.towline("run --dry-run --image busybox -l a=b -e A=b").exits(2).says(place);
    }
    user.configure("memory = '1Gi'");
    user.towline("run --dry-run --image busybox --memory lots").exits(2).says("--memory: ").never_says("config.toml");
    user.write("service.toml", "[limits]\nbody-size = 'big'");
    user.towline("serve --config service.toml").exits(2).says("service.toml: line 2: limits.body-size: ");
    user.set("TOWLINE_TTL", "forever").towline("run --dry-run --image busybox").exits(2).says("TOWLINE_TTL: ");
}
