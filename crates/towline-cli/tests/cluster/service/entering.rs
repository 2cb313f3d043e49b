//! Who may get into a job.

use super::fixture::*;
use crate::support::*;

/// Starts a job that waits, and gives its id and its pod.
fn waiting_job(user: &User) -> (String, String) {
    user.towline("submit --name target --array 0 -- sleep 600").exits(0);
    user.towline("exec target -- true").exits(0);
    let pod = user.towline("top target -o json").exits(0).json()["pod"].as_str().unwrap().to_owned();
    (user.show("target")["id"].as_str().unwrap().to_owned(), pod)
}

#[test]
fn each_new_route_answers_each_role_as_it_should() {
    let (ns, service) = (Namespace::new(), Service::on_cluster("", ""));
    let submitter = service.token("ana", "submit", &[&ns.name]);
    let (id, pod) = waiting_job(&service.user(&submitter));
    let tokens = [
        submitter,
        ADMIN.to_owned(),
        service.token("colleague", "submit", &[&ns.name]),
        service.token("reader", "read", &[&ns.name]),
        service.token("stranger", "submit", &["elsewhere"]),
    ];
    // A request that is let in, and is no WebSocket, gets 426.
    let for_owners = |granted| [granted, granted, 403, 403, 404];
    let for_readers = [200, 200, 200, 200, 404];
    let routes = [
        ("GET /jobs/ID/containers", for_owners(200)),
        ("GET /jobs/ID/agent?container=POD", for_owners(426)),
        ("GET /jobs/ID/exec?container=POD", for_owners(426)),
        ("GET /jobs/ID/port?container=POD&port=80", for_owners(426)),
        ("GET /jobs/ID/exec?container=another-pod", for_owners(410)),
        ("POST /jobs/ID/finish", for_owners(422)),
        ("GET /jobs/ID/top", for_readers),
        ("GET /jobs/ID/usage", for_readers),
        ("GET /jobs/ID/tasks", for_readers),
        ("GET /jobs/ID/tail", for_readers),
        ("GET /jobs/ID/entries", for_readers),
        ("GET /entries", [403, 200, 403, 403, 403]),
        ("GET /warm-pods?namespace=NS", [200, 200, 200, 200, 403]),
        ("DELETE /warm-pods/none?namespace=NS", [404, 404, 404, 403, 403]),
    ];
    for (route, expected) in routes {
        let line = route.replace("ID", &id).replace("POD", &pod).replace("NS", &ns.name);
        assert_eq!(tokens.each_ref().map(|token| service.send(token, &line, Value::Null).status), expected, "{route}");
    }
    service.user(&tokens[2]).towline("exec target -- env").exits(125).says("only its submitter ana and administrators");
    let in_url = format!("GET /jobs/{id}/exec?container={pod}&token={ADMIN}");
    service.request(&in_url, &[], "").refuses(401, "no token");
}

#[test]
fn each_entry_is_recorded_and_revoking_a_token_ends_its_sessions() {
    let (ns, service) = (Namespace::new(), Service::on_cluster("", "limits.sockets = 2"));
    let ana = service.member("ana", &ns);
    let (id, pod) = waiting_job(&ana);
    ana.towline("cp target:/etc/hostname .").exits(0);
    let mut admin = service.user(ADMIN);
    admin.set("TOWLINE_NAMESPACE", &ns.name);
    let mut administrator = admin.start(&format!("exec target -- echo in; {AWAIT_RELEASE}"));
    administrator.await_stdout("in");
    // The socket of a command that has ended may take a moment to close.
    let open = || {
        let mut session = None;
        wait_until("there is room", || {
            let mut exec = ana.start("exec target -- echo in; sleep 600");
            wait_until("it has an answer", || exec.stdout() == "in\n" || !exec.is_running());
            session = exec.is_running().then_some(exec);
            session.is_some()
        });
        session.unwrap()
    };
    let sessions = [open(), open()];
    ana.towline("exec target -- true").exits(125).says("limit of 2 open connections");

    admin.towline("token revoke ana").exits(0);
    for mut session in sessions {
        session.finish().exits(125).says("revoked");
    }
    ns.release("target");
    administrator.finish().exits(0);

    admin.towline("delete target --purge").exits(0);
    let entries = service.call("GET /entries").is(200);
    let entries = entries.as_array().unwrap();
    assert_eq!(texts(entries, "by"), ["ana", "ana", "admin", "ana", "ana"]);
    assert_eq!(texts(entries, "action"), ["exec", "exec", "exec", "copy-from", "exec"]);
    assert!(entries.iter().all(|entry| entry["job"] == *id && entry["pod"] == *pod && entry["at"].is_string()));
}

#[test]
fn the_policy_can_keep_everybody_out() {
    let (ns, service) = (Namespace::new(), Service::on_cluster("", "policy.enter = false"));
    let mut admin = service.user(ADMIN);
    admin.set("TOWLINE_NAMESPACE", &ns.name);
    for flags in ["-i", "-t", "--port 0:80", "--keep-failed 1m", "--fetch out --sync 1s"] {
        admin.towline(&format!("run {flags} -- true")).exits(125).says("(policy.enter)");
    }
    let mut run = admin.start("run --name closed -- echo up; sleep 600");
    run.await_stdout("up");
    for command in ["exec closed -- env", "cp closed:/etc/hostname .", "port-forward closed 0:80"] {
        let refused = admin.towline(command).says("(policy.enter)");
        assert_ne!(refused.code, Some(0));
    }
    admin.towline("top closed").exits(0).prints_part("closed");
    assert_eq!(service.call("GET /entries").is(200), json!([]));
}
