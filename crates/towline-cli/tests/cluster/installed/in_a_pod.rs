//! The test cluster routes no service addresses, so these pods reach it through the host's loopback.

use crate::support::*;
use std::path::Path;

const PROGRAM: &str = "/opt/towline/towline";

/// A patch that lets a pod template reach the API server.
fn on_the_hosts_network(ns: &Namespace, container: &str) -> Value {
    let server = ns.kubeconfig()["clusters"][0]["cluster"]["server"].as_str().unwrap().to_owned();
    let (host, port) = server.trim_start_matches("https://").split_once(':').unwrap();
    let variables =
        json!([{"name": "KUBERNETES_SERVICE_HOST", "value": host}, {"name": "KUBERNETES_SERVICE_PORT", "value": port}]);
    let containers = json!([{"name": container, "env": variables}]);
    json!({"spec": {"template": {"spec": {"hostNetwork": true, "containers": containers, "volumes": []}}}})
}

/// Adds the binary and this machine's libraries to such a patch.
fn with_the_binary(mut patch: Value) -> Value {
    let built = Path::new(env!("CARGO_BIN_EXE_towline")).parent().unwrap().to_str().unwrap();
    let libraries = ["/lib", "/lib64", "/usr/lib"].into_iter().filter(|path| Path::new(path).exists());
    let places = libraries.map(|path| (path, path)).chain([(built, "/opt/towline")]).enumerate();
    let mount = |(number, (from, to))| {
        let name = format!("host-{number}");
        (json!({"name": name, "hostPath": {"path": from}}), json!({"name": name, "mountPath": to, "readOnly": true}))
    };
    let (volumes, mounts): (Vec<_>, Vec<_>) = places.map(mount).unzip();
    let pod = &mut patch["spec"]["template"]["spec"];
    pod["volumes"] = volumes.into();
    pod["containers"][0]["volumeMounts"] = mounts.into();
    patch
}

#[test]
fn a_job_launches_a_job_with_its_pods_credentials_and_the_smallest_role() {
    let ns = Namespace::new();
    ns.shell(&format!("towline doctor --role | kubectl -n {} create -f -", ns.name)).exits(0);
    ns.kubectl("create serviceaccount launcher");
    ns.kubectl(&format!("create rolebinding launcher --role towline --serviceaccount {}:launcher", ns.name));
    ns.write("pod.json", with_the_binary(on_the_hosts_network(&ns, "main")).to_string());
    let inner = format!("{PROGRAM} run -q --name inner -- sh -c 'echo from $TOWLINE_JOB; exit 5' 2>/dev/null");
    ns.towline(&format!("run --service-account launcher --patch pod.json -- {inner}")).exits(5).prints("from inner\n");
    assert_eq!(ns.show("inner")["exitCode"], 5);
}

#[test]
fn the_deployed_service_runs_jobs_with_its_role() {
    let mut ns = Namespace::new();
    let address = format!("127.{}.{}.{}", fastrand::u8(1..), fastrand::u8(..), fastrand::u8(1..255));
    let certificate = format!(
        "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=towline -addext subjectAltName=IP:{address} \
         -addext basicConstraints=critical,CA:FALSE"
    );
    let secrets =
        "--from-literal admin-token=first-administrator --from-literal encryption-key=$(openssl rand -base64 32)";
    ns.shell(&format!("openssl req -x509 {certificate} -keyout key.pem -out cert.pem")).exits(0);
    ns.shell(&format!("kubectl -n {} create secret tls towline-tls --cert cert.pem --key key.pem", ns.name)).exits(0);
    ns.shell(&format!("kubectl -n {} create secret generic towline {secrets}", ns.name)).exits(0);
    // `scripts/check-image` names Towline's image. Without it, the binary is mounted into another.
    let image = std::env::var("TOWLINE_TEST_IMAGE").ok();
    let folder = in_repository("deploy");
    let deploy = format!("run -f {} --set IMAGE={}", folder.display(), image.as_deref().unwrap_or("busybox:1.35"));
    let objects = ns.towline(&format!("{deploy} --dry-run=server -o json")).exits(0).json_lines();
    let deployment = objects.iter().find(|object| object["kind"] == "Deployment").unwrap();
    let arguments = deployment["spec"]["template"]["spec"]["containers"][0]["args"].to_string();

    let mut patch = on_the_hosts_network(&ns, "towline");
    if image.is_none() {
        patch = with_the_binary(patch);
        patch["spec"]["template"]["spec"]["containers"][0]["command"] = json!([PROGRAM]);
    }
    let pod = &mut patch["spec"]["template"]["spec"];
    // Nothing provides volumes here.
    pod["volumes"].as_array_mut().unwrap().push(json!({"name": "data", "persistentVolumeClaim": null, "emptyDir": {}}));
    pod["containers"][0]["args"] = serde_json::from_str(&arguments.replace("0.0.0.0", &address)).unwrap();
    pod["containers"][0]["readinessProbe"] = json!({"httpGet": {"host": address}, "periodSeconds": 1});
    patch["kind"] = "Deployment".into();
    ns.write("patch.json", patch.to_string());
    ns.towline(&format!("{deploy} --patch patch.json")).exits(0);
    ns.kubectl("rollout status deployment/towline --timeout 170s");

    let trusted = ns.path("cert.pem");
    ns.set("TOWLINE_SERVICE", format!("https://{address}:8443")).set("TOWLINE_TOKEN", "first-administrator");
    ns.set("SSL_CERT_FILE", trusted).set("KUBECONFIG", "none").set("KEY", "hidden").write("note", "sent");
    ns.towline("run --secret KEY --send note --fetch out -- echo $KEY $(cat note) | tee out; exit 4")
        .exits(4)
        .prints("hidden sent\n");
    assert_eq!(ns.read("out"), "hidden sent\n");
}
