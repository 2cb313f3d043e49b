//! Tokens, the listener, the policy and the limits.

use super::fixture::*;
use crate::support::*;

#[test]
fn every_route_of_the_api_needs_a_token_and_changes_need_a_role() {
    let service = Service::stalled("");
    let (reader, submitter) = (service.token("rita", "read", &[]), service.token("sam", "submit", &[]));
    let id = service.send(ADMIN, "POST /jobs", submission(json!({}))).is(201)["ids"][0].as_str().unwrap().to_owned();
    let document = service.request("GET //openapi.json", &[], "").is(200);
    let mut count = 0;
    for (path, operations) in document["paths"].as_object().unwrap() {
        let path = path.strip_prefix("/api/v1").unwrap().replace("{id}", &id).replace(['{', '}'], "");
        for method in operations.as_object().unwrap().keys() {
            let line = format!("{} {path}", method.to_uppercase());
            service.request(&line, &[], "").refuses(401, "no token");
            let body = match path.as_str() {
                _ if method != "post" && method != "put" => Value::Null,
                "/tokens" => json!({"name": "eve", "role": "admin"}),
                "/webhooks" => json!({"url": "http://127.0.0.1:1/"}),
                "/templates/name" => json!({"manifest": "kind: Job"}),
                _ => json!({}),
            };
            let is_for_admins = ["/tokens", "/webhooks", "/prune"].iter().any(|start| path.starts_with(start));
            if is_for_admins || (method != "get" && path.starts_with("/templates")) {
                service.send(&submitter, &line, body).refuses(403, "takes the role admin");
            } else if method != "get" {
                service.send(&reader, &line, body).refuses(403, "takes the role submit");
            }
            count += 1;
        }
    }
    assert!(count > 25);
}

#[test]
fn a_token_sees_only_its_namespaces_until_it_is_revoked() {
    let service = Service::stalled("");
    let admin = service.user(ADMIN);
    let token = admin.towline("token create ana --namespaces ml,etl").exits(0).stdout.trim().to_owned();
    admin.towline("token create ana").exits(1).says("has been given out");
    let ana = service.user(&token);
    let theirs = admin.towline("submit -n ops --name theirs -o json -- true").exits(0).json()["id"].clone();
    assert_eq!(ana.towline("submit --name mine -o json -- true").exits(0).json()["namespace"], "ml");
    ana.towline("list -A -o name").exits(0).prints("mine\n");
    ana.towline("show theirs -n ops").exits(1).says("may not use the namespace");
    for route in ["GET /jobs/ID", "GET /jobs/ID/logs", "GET /jobs/ID/outputs", "POST /jobs/ID/rerun", "DELETE /jobs/ID"]
    {
        service.send(&token, &route.replace("ID", theirs.as_str().unwrap()), Value::Null).refuses(404, "no job");
    }
    assert_eq!(service.send(&token, "GET /queue", Value::Null).is(200)["queued"], 1);

    let mut following = ana.start("attach mine");
    following.await_stderr("is down");
    admin.towline("token revoke ana").exits(0);
    following.finish().exits(123).says("revoked");
    ana.towline("list").exits(1).says("revoked");
    assert!(!admin.towline("token list").exits(0).prints_part("revoked").stdout.contains(&token));
}

#[test]
fn with_no_set_up_it_listens_on_loopback_and_prints_its_token_once() {
    let operator = User::new();
    let mut first = operator.start("serve --listen 127.0.0.1:0");
    let url = first.await_stderr("listening on").await_stdout("\n").stderr();
    let url = url.split("listening on ").nth(1).unwrap().trim().to_owned();
    operator
        .shell(&format!("{} towline token list --service {url}", first.stdout().trim()))
        .exits(0)
        .prints_part("admin");
    first.signal(Signal::TERM).finish().exits(0);
    let mut second = operator.start("serve --listen 127.0.0.1:0");
    second.await_stderr("listening on").signal(Signal::INT).finish().exits(0).prints("");
    operator.towline("serve --help").prints_part("127.0.0.1:8470]");
    operator.towline("serve --listen 0.0.0.0:0").exits(2).says("--tls-cert").says("--insecure");
    operator.write("bad.toml", "[policy]\nprivilegd = true");
    operator.towline("serve --config bad.toml").exits(2).says("line 2").says("privilegd");
}

#[test]
fn it_speaks_tls_to_a_client_that_trusts_its_certificate() {
    let mut service = Service::new("--local --tls-cert cert.pem --tls-key key.pem", "");
    service.make_certificate();
    service.start();
    let mut user = service.local_user();
    user.towline("list").exits(1).says("cannot be used");
    user.set("SSL_CERT_FILE", service.operator.path("cert.pem"));
    user.towline("run -- echo private").exits(0).prints("private\n");
    assert!(service.url.starts_with("https://"));
}

#[test]
fn local_processes_need_the_flag_and_an_administrator_and_get_a_clean_environment() {
    Service::stalled("").local_user().towline("run -- true").exits(2).says("--local");
    let service = Service::local("");
    service.user(&service.token("ana", "submit", &[])).towline("run --local -- true").exits(125).says("role admin");
    let user = service.local_user();
    let variables = user.towline_with("run --name first -e MODE=fast", &["--", "env"]).exits(0).stdout;
    let mut names: Vec<_> = variables.lines().map(|line| line.split('=').next().unwrap()).collect();
    names.sort_unstable();
    assert_eq!(names, ["MODE", "PATH", "PWD", "TOWLINE_JOB", "TOWLINE_NAMESPACE"]);
    user.towline("rerun first -e MODE=slow").exits(0).prints_part("MODE=slow");
    for (options, words) in [
        (json!({"env": ["TOWLINE_ADMIN_TOKEN"]}), "KEY=VALUE"),
        (json!({"secret": ["TOWLINE_ADMIN_TOKEN"]}), "only the caller can read"),
        (json!({"env-file": ["service.toml"]}), "only the caller can read"),
        (json!({"filename": ["service.toml"]}), "only the caller can read"),
        (json!({"send": ["service.toml"]}), "only the caller can read"),
    ] {
        service.send(ADMIN, "POST /jobs?dryRun=client", json!({"job": options, "local": true})).refuses(422, words);
    }
}

#[test]
fn the_policy_judges_the_final_objects_and_lists_every_violation() {
    let mut service = Service::stalled("policy.privileged = true");
    let user = service.user(ADMIN);
    let change = json!({"containers": [{"name": "main", "securityContext": {"privileged": true}}]});
    user.write("patch.json", json!({"spec": {"template": {"spec": change}}}).to_string());
    user.towline("submit --name earlier --cpu 1 --patch patch.json -- true").exits(0);
    let template = Namespace::job("t", json!({"containers": [{"name": "main", "image": "{{IMAGE}}"}]}), json!({}));
    service
        .send(ADMIN, "PUT /templates/any", json!({"manifest": template.to_string(), "parameters": {"IMAGE": null}}))
        .is(200);

    service
        .restart_with("[policy]\nmax-cpu = 4\nregistries = ['docker.io/library']\nnamespaces = ['default', 'team-*']");
    user.towline("submit --cpu 2 --array 0-9%2 -n team-a --send patch.json --fetch out -- true")
        .exits(1)
        .says("more cpu than 4");
    user.towline("submit --cpu 1 --array 0-9%2 -n team-a --send patch.json --fetch out -- true").exits(0);
    user.towline("submit --cpu 1 --patch patch.json -- true").exits(1).says("is privileged");
    user.towline("rerun earlier").exits(125).says("is privileged");
    user.towline("submit --from template/any --set IMAGE=other.example/app --cpu 1").exits(1).says("policy.registries");
    let options = json!({"cpu": "8", "cap-add": ["SYS_ADMIN"], "volume": ["host//etc:/host"], "env-from": ["secret/db"], "service-account": "ops"});
    let mut body = submission(options);
    body["namespace"] = "kube-system".into();
    let problem = service.send(ADMIN, "POST /jobs?dryRun=client", body).refuses(403, "policy refuses");
    assert_eq!(problem["violations"].as_array().unwrap().len(), 6, "{problem}");
    assert_eq!(service.call("GET /queue").is(200)["queued"], 2);
}

#[test]
fn the_limits_give_413_422_and_429() {
    let mut service = Service::stalled("[limits]\nbody-size = '64Ki'\nnesting = 20\nqueue-length = 2");
    let header = [format!("Authorization: Bearer {ADMIN}")];
    let large = submission(json!({"command": ["x".repeat(70_000)]})).to_string();
    service.request("POST /jobs", &header, &large).refuses(413, "65536 bytes");
    service
        .request("POST /jobs", &[header[0].clone(), "Transfer-Encoding: chunked".into()], &large)
        .refuses(413, "65536 bytes");
    service
        .request("POST /jobs", &header, &format!("{{\"manifests\": {}", "[".repeat(60_000)))
        .refuses(422, "20 levels");
    let mistyped = service.request("POST /jobs", &header, r#"{"job": {"env": "A=hunter2"}}"#).refuses(422, "job.env");
    assert!(!mistyped.to_string().contains("hunter2"));
    service.call("GET /nothing").refuses(404, "route");
    service.call("PUT /jobs").refuses(405, "method");
    let user = service.user(ADMIN);
    user.towline("submit --name a -- true").exits(0);
    user.towline("submit -- true").exits(0);
    service.send(ADMIN, "POST /jobs", submission(json!({}))).refuses(429, "limit of 2 jobs");
    user.towline("cancel a").exits(0);
    user.towline("submit -- true").exits(0);

    service.restart_with("limits.requests-per-second = 1");
    wait_until("the rate is over the limit", || service.call("GET /whoami").status == 429);
    user.towline("show a").exits(0);
}
