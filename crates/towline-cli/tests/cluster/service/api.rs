//! The routes that have no command of their own.

use super::fixture::*;
use crate::support::*;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

#[test]
fn jobs_are_listed_in_pages_and_deleted_in_bulk() {
    let service = Service::stalled("");
    for number in 0..7 {
        let options = json!({"name": format!("j{number}"), "label": [format!("half={}", number % 2)]});
        service.send(ADMIN, "POST /jobs", submission(options)).is(201);
    }
    let rendered = service.send(ADMIN, "POST /jobs?dryRun=client", submission(json!({}))).is(200);
    assert_eq!(rendered["objects"][0]["kind"], "Job");
    let names = |page: &Value| texts(page["jobs"].as_array().unwrap(), "name");
    let first = service.call("GET /jobs?selector=half%3D0&limit=3").is(200);
    let second = service.call(&format!("GET /jobs?selector=half%3D0&limit=3&cursor={}", first["next"])).is(200);
    assert_eq!([names(&first), names(&second)].concat(), ["j6", "j4", "j2", "j0"]);
    assert!(second["next"].is_null());
    service.call("GET /jobs?state=sleepy").refuses(422, "one of queued");

    service.call("DELETE /jobs").refuses(422, "filter");
    service.call("DELETE /jobs?selector=").refuses(422, "filter");
    assert_eq!(names(&service.call("DELETE /jobs?selector=half%3D0&dryRun=true").is(202)).len(), 4);
    assert_eq!(names(&service.call("DELETE /jobs?selector=half%3D1").is(202)), ["j5", "j3", "j1"]);
    wait_until("they are deleted", || names(&service.call("GET /jobs").is(200)) == ["j6", "j4", "j2", "j0"]);
    assert_eq!(names(&service.call("GET /jobs?history=true&state=cancelled").is(200)).len(), 3);
    assert_eq!(service.user(ADMIN).towline("prune --older-than 0 -o json").exits(0).json()["removed"], 3);
    assert_eq!(names(&service.call("GET /jobs?history=true").is(200)).len(), 4);
    assert_eq!((service.metric("jobs_accepted_total"), service.metric("jobs_queued{target=\"down\"}")), (7.0, 4.0));
    assert_eq!(
        ["healthz", "readyz"].map(|probe| service.request(&format!("GET //{probe}"), &[], "").status),
        [200, 200]
    );
}

#[test]
fn logs_and_events_resume_after_any_item() {
    let service = Service::local("");
    let body = json!({"job": {"command": ["sh", "-c", "seq 3; sleep 0.5; seq 4 6"]}, "local": true});
    let job = format!("/jobs/{}", service.send(ADMIN, "POST /jobs", body).is(201)["ids"][0].as_str().unwrap());
    let lines = service.call(&format!("GET {job}/logs?follow=true")).lines();
    assert_eq!(lines.last().unwrap()["job"]["state"], "succeeded");
    let all = texts(&lines, "text");
    assert_eq!(all, ["1", "2", "3", "4", "5", "6"]);
    for (position, cursor) in texts(&lines, "cursor").iter().enumerate() {
        assert_eq!(
            texts(&service.call(&format!("GET {job}/logs?after={cursor}")).lines(), "text"),
            all[position + 1..]
        );
    }
    let events = texts(&service.call(&format!("GET {job}/events")).lines(), "id");
    assert!(events.len() >= 6);
    assert_eq!(texts(&service.call(&format!("GET {job}/events?after={}", events[2])).lines(), "id"), events[3..]);
    service.call(&format!("GET {job}/events?after=none")).refuses(404, "to start after");
    service.call(&format!("GET {job}/logs?after=none")).refuses(422, "cursor");

    let again = service.call(&format!("POST {job}/rerun")).is(201)["ids"][0].as_str().unwrap().to_owned();
    assert_eq!(texts(&service.call(&format!("GET /jobs/{again}/logs?follow=true")).lines(), "text"), all);
    service.user(ADMIN).towline("delete --state succeeded --purge").exits(0);
    service.operator.shell("find .local/state/towline/service/logs -name '*.log'").prints("");
}

#[test]
fn a_templates_parameters_stay_values() {
    let service = Service::stalled("");
    let manifest = "apiVersion: batch/v1\nkind: Job\nmetadata: {generateName: greet-}\nspec:\n  parallelism: {{COUNT}}\n  \
        template:\n    spec:\n      restartPolicy: Never\n      containers:\n      - name: main\n        image: busybox:1.35\n        \
        args: [{{WORD}}]";
    service
        .send(ADMIN, "PUT /templates/greet", json!({"manifest": manifest, "parameters": {"WORD": null}}))
        .refuses(422, "COUNT");
    let template = json!({"manifest": manifest, "parameters": {"WORD": null, "COUNT": "2"}});
    service.send(ADMIN, "PUT /templates/greet", template).is(200);
    assert_eq!(service.call("GET /templates").is(200)["greet"], service.call("GET /templates/greet").is(200));

    let (user, awkward) = (service.user(ADMIN), "x]\n      hostPID: true");
    let job = user
        .towline_with("run --from template/greet --dry-run -o json --set", &[&format!("WORD={awkward}")])
        .exits(0)
        .json();
    assert_eq!(
        (&job["spec"]["parallelism"], &job["spec"]["template"]["spec"]["containers"][0]["args"]),
        (&json!(2), &json!([awkward]))
    );
    user.towline("submit --from template/greet").exits(2).says("needs a value for WORD");
    user.towline("submit --from template/greet --set WORD=a --set WROD=b").exits(2).says("no parameter");
    user.towline("submit --from template/greet --set WORD=a").exits(0).prints_part("greet-");
    service.call("DELETE /templates/greet").is(204);
    user.towline("submit --from template/greet --set WORD=a").exits(1).says("no template");
}

/// Each request's headers and body.
type Received = Arc<Mutex<Vec<(String, String)>>>;

/// Takes requests for as long as the test runs, and refuses them until `is_open`.
pub fn receiver(is_open: impl Fn() -> bool + Send + 'static) -> (String, Received) {
    let (listener, received) = (TcpListener::bind("127.0.0.1:0").unwrap(), Received::default());
    let (url, taken) = (format!("http://{}/private-path", listener.local_addr().unwrap()), received.clone());
    std::thread::spawn(move || {
        for mut caller in listener.incoming().flatten().map(BufReader::new) {
            let head: Vec<_> =
                caller.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
            let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
            let mut body = vec![0; length.unwrap_or_default()];
            let is_taken = length.is_some() && caller.read_exact(&mut body).is_ok() && is_open();
            taken.lock().unwrap().extend(is_taken.then(|| (head.join("\n"), String::from_utf8(body).unwrap())));
            let status = if is_taken { 200 } else { 500 };
            write!(caller.get_mut(), "HTTP/1.1 {status} X\r\nconnection: close\r\ncontent-length: 0\r\n\r\n").ok();
        }
    });
    (url, received)
}

#[test]
fn a_webhook_gets_every_event_signed_and_in_order_across_a_crash() {
    let mut service = Service::local("");
    let flag = service.operator.path("open");
    let (url, received) = receiver(move || flag.exists());
    service.send(ADMIN, "POST /webhooks", json!({"url": "file:///tmp/events"})).refuses(422, "starts with http");
    let webhook = service
        .send(ADMIN, "POST /webhooks", json!({"url": url, "namespace": "default", "secret": "whsec_a2V5"}))
        .is(201);
    let user = service.local_user();
    user.towline("run -n other -- true").exits(0);
    let events = user.towline("run -o json -- exit 3").exits(3).json_lines();
    let ids = texts(&events, "id");
    let listed = service.call("GET /webhooks").is(200);
    assert_eq!(listed[0]["undelivered"], ids.len());
    assert!(!listed.to_string().contains("private-path") && !service.operator.store_holds("private-path"));

    service.kill();
    service.operator.write("open", "");
    service.start();
    wait_until("all are delivered", || service.call("GET /webhooks").is(200)[0]["undelivered"] == 0);
    let received = received.lock().unwrap().clone();
    let mut got =
        texts(&received.iter().map(|(_, body)| serde_json::from_str(body).unwrap()).collect::<Vec<_>>(), "id");
    got.dedup();
    assert_eq!(got, ids);
    let (head, body) = &received[0];
    let header = |name: &str| head.lines().find_map(|line| line.strip_prefix(name)).unwrap();
    user.write("signed", format!("{}.{}.{body}", header("webhook-id: "), header("webhook-timestamp: ")));
    user.shell("openssl dgst -sha256 -hmac key -binary signed | base64")
        .prints(&format!("{}\n", header("webhook-signature: v1,")));
    service.call(&format!("DELETE /webhooks/{}", webhook["id"].as_str().unwrap())).is(204);
}

#[test]
fn a_misspelt_parameter_or_field_is_refused_and_widens_nothing() {
    let service = Service::stalled("");
    let id = service.send(ADMIN, "POST /jobs", submission(json!({}))).is(201)["ids"][0].as_str().unwrap().to_owned();
    service.call("DELETE /jobs?state=queued&dryrun=true").refuses(422, "dryrun");
    service.call(&format!("POST /jobs/{id}/cancel?dryRun=true")).refuses(422, "dryRun");
    assert_eq!(service.call(&format!("GET /jobs/{id}")).is(200)["state"], "queued");
    let token = json!({"name": "ana", "role": "submit", "namespace": ["ml"]});
    service.send(ADMIN, "POST /tokens", token).refuses(422, "namespace");
    assert_eq!(texts(service.call("GET /tokens").is(200).as_array().unwrap(), "name"), ["admin"]);
}
