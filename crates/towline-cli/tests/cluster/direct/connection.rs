use crate::support::*;

/// Prints 1 to 100, waits, prints 101 to 200, and exits with 5.
fn two_halves(ns: &Namespace, flags: &str) -> Running {
    let mut run = ns.start(&format!("run --name job {flags} -- seq 100; {AWAIT_RELEASE}; seq 101 200; exit 5"));
    run.await_stdout("100\n");
    run
}

#[test]
fn connections_that_are_cut_again_and_again_cost_no_line() {
    let mut ns = Namespace::new();
    let proxy = Proxy::in_front_of(&mut ns);
    let mut run = ns.start("run -- for i in $(seq 0 59); do seq $((i*500+1)) $((i*500+500)); sleep 0.1; done");
    run.await_stdout("1\n");
    while run.is_running() {
        let seen = run.stdout().len();
        proxy.cut();
        wait_until("more comes", || run.stdout().len() > seen || !run.is_running());
    }
    run.finish().exits(0).prints(&numbers(1..=30_000)).never_says("gap");
    assert!(proxy.requests("/log?").len() > 5);
}

#[test]
fn an_outage_is_told_once_and_so_is_its_end() {
    let mut ns = Namespace::new();
    let proxy = Proxy::in_front_of(&mut ns);
    let mut run = two_halves(&ns, "");
    proxy.go_down();
    run.await_stderr("lost contact");
    ns.release("job");
    ns.await_condition("job", "Failed");
    ns.towline("show job").exits(1).says("does not answer");
    assert_eq!(ns.towline("wait job --timeout 1s -o json").exits(124).json()["state"], "running", "it is not lost");
    proxy.come_back();
    let run = run.finish().exits(5).prints(&numbers(1..=200)).never_says("gap");
    assert_eq!(
        (run.stderr.matches("lost contact").count(), run.stderr.matches("answers again").count()),
        (1, 1),
        "{}",
        run.stderr
    );
}

#[test]
fn connections_that_go_silent_are_replaced() {
    let mut ns = Namespace::new();
    let proxy = Proxy::in_front_of(&mut ns);
    let mut run =
        ns.start(&format!("run --name job -- seq 100; {AWAIT_RELEASE}; seq 101 200; {AWAIT_RELEASE}; exit 5"));
    run.await_stdout("100\n");
    proxy.silence();
    ns.release("job");
    run.await_stdout("200\n");
    proxy.silence();
    ns.release("job");
    run.finish().exits(5).prints(&numbers(1..=200)).never_says("gap");
}

#[test]
fn a_job_that_is_silent_past_every_timeout_repeats_nothing() {
    let mut ns = Namespace::new();
    let proxy = Proxy::in_front_of(&mut ns);
    let mut run = two_halves(&ns, "");
    wait_until("the silence has been checked on", || proxy.requests("tailLines=1&").len() >= 4);
    ns.release("job");
    run.finish().exits(5).prints(&numbers(1..=200)).never_says("warning");
}

#[test]
fn a_rotation_while_the_connection_is_down_is_a_gap() {
    let mut ns = Namespace::new();
    let proxy = Proxy::in_front_of(&mut ns);
    let mut run = ns.start(&format!(
        "run --name job -o json -- echo first; {AWAIT_RELEASE}; seq 300000; {AWAIT_RELEASE}; seq 300001 300002"
    ));
    run.await_stdout("\"first\"");
    proxy.go_down();
    ns.release("job");
    ns.await_rotation("job", "first");
    ns.release("job");
    proxy.come_back();
    let items = run.finish().exits(0).says("gap").json_lines();
    let items: Vec<_> = items.iter().filter(|item| item["type"] == "line" || item["type"] == "gap").collect();
    assert_eq!(
        (&items[0]["text"], &items[1]["type"], &items[1]["from"]),
        (&json!("first"), &json!("gap"), &items[0]["time"])
    );
    // If that gap was met before the command's end was known, its agent's count of lines confirms it afterwards.
    let (later_gaps, lines): (Vec<&Value>, Vec<_>) = items[2..].iter().partition(|item| item["type"] == "gap");
    assert!(later_gaps.iter().all(|gap| gap["certain"] == true), "{later_gaps:?}");
    // A rotation can fall in mid-line, so the first line after it may be only the end of one.
    let rest: String = lines[1..].iter().map(|item| format!("{}\n", item["text"].as_str().unwrap())).collect();
    assert!(!rest.is_empty() && numbers(1..=300_002).ends_with(&format!("\n{rest}")));
}

#[test]
fn a_pod_deleted_before_the_last_read_is_a_gap() {
    let mut ns = Namespace::new();
    let proxy = Proxy::in_front_of(&mut ns);
    let mut run = two_halves(&ns, "");
    proxy.go_down();
    ns.release("job");
    ns.await_condition("job", "Failed");
    ns.kubectl("delete pods --all");
    proxy.come_back();
    run.finish().exits(5).prints(&numbers(1..=100)).says("gap");
}

#[test]
fn a_lost_reply_to_a_create_makes_one_job() {
    for (flags, lost) in
        [("", Action::LoseReply), ("--name exact --if-exists fail", Action::LoseReply), ("", Action::Hang)]
    {
        let mut ns = Namespace::new();
        let proxy = Proxy::in_front_of(&mut ns);
        let mut lost = Some(lost);
        proxy.rule(move |request| lost.take_if(|_| request.creates_job()).unwrap_or(Action::Pass));
        ns.towline(&format!("run {flags} -- echo once")).exits(0).prints("once\n");
        assert_eq!(ns.kubectl("get jobs -o name").lines().count(), 1);
    }
}

#[test]
fn a_create_that_cannot_be_checked_is_an_unknown_outcome() {
    let mut ns = Namespace::new();
    let proxy = Proxy::in_front_of(&mut ns);
    let mut is_down = false;
    proxy.rule(move |request| match request.creates_job() {
        true => (is_down = true, Action::LoseReply).1,
        false if is_down => Action::Close,
        false => Action::Pass,
    });
    ns.set("TOWLINE_REQUEST_TIMEOUT", "1s").towline("run -- true").exits(123).says("may or may not have been created");
}

#[test]
fn an_expired_watch_gives_the_true_outcome_or_says_that_it_is_unknown() {
    for (is_deleted, code) in [(false, 5), (true, 123)] {
        let mut ns = Namespace::new();
        let proxy = Proxy::in_front_of(&mut ns);
        let mut run = two_halves(&ns, "");
        proxy.go_down();
        ns.release("job");
        ns.await_condition("job", "Failed");
        if is_deleted {
            ns.kubectl("delete job job --cascade=foreground");
        }
        let expired = json!({"type": "ERROR", "object": {"kind": "Status", "code": 410, "reason": "Expired", "message": "too old resource version"}});
        proxy.rule(move |request| {
            if request.line.contains("watch=true") { Action::Reply(format!("{expired}\n")) } else { Action::Pass }
        });
        run.finish().exits(code);
        assert_eq!(ns.show("job")["state"], if is_deleted { "lost" } else { "failed" });
    }
}

#[test]
fn throttling_is_waited_out_as_long_as_the_server_asks() {
    let mut ns = Namespace::new();
    let proxy = Proxy::in_front_of(&mut ns);
    let mut refusals = 0..2;
    proxy.rule(move |request| match request.creates_job() && refusals.next().is_some() {
        true => Action::Refuse(429, "retry-after: 2\r\n"),
        false => Action::Pass,
    });
    ns.towline("run -- echo a").exits(0).prints("a\n").says("429");
    let creates: Vec<_> = proxy.requests("").into_iter().filter(ProxiedRequest::creates_job).collect();
    assert!(
        creates.len() == 3 && creates.windows(2).all(|pair| pair[1].at - pair[0].at >= Duration::from_secs(2)),
        "{creates:?}"
    );
}

#[test]
fn bursts_of_server_errors_are_ridden_out() {
    let mut ns = Namespace::new();
    let proxy = Proxy::in_front_of(&mut ns);
    let mut tries = std::collections::HashMap::<String, u32>::new();
    proxy.rule(move |request| {
        let count = tries.entry(request.line.split('?').next().unwrap().to_owned()).or_default();
        *count += 1;
        if *count <= 3 { Action::Refuse(500, "") } else { Action::Pass }
    });
    ns.towline("run -- seq 3; exit 4").exits(4).prints(&numbers(1..=3));
    assert_eq!(ns.kubectl("get jobs -o name").lines().count(), 1);
}

#[test]
fn an_expired_token_is_loaded_again_from_its_file_or_plugin() {
    let plugin = r#"printf '{"apiVersion":"client.authentication.k8s.io/v1","kind":"ExecCredential","status":{"token":"%s"}}' $(cat token)"#;
    let exec = json!({"apiVersion": "client.authentication.k8s.io/v1", "command": "sh", "args": ["-c", plugin], "interactiveMode": "Never"});
    for credentials in [json!({"tokenFile": "token"}), json!({"exec": exec})] {
        let mut ns = Namespace::new();
        let proxy = Proxy::in_front_of(&mut ns);
        ns.write("token", "old");
        proxy.log_in(&mut ns, credentials);
        let mut run = two_halves(&ns, "");
        proxy.rule(|request| if request.token == "new" { Action::Pass } else { Action::Refuse(401, "") });
        proxy.cut();
        run.await_stderr("does not accept your credentials");
        ns.write("token", "new");
        ns.release("job");
        run.finish().exits(5).prints(&numbers(1..=200));
    }
}

#[test]
fn a_timeout_covers_looking_for_the_job_and_leaves_no_stale_result() {
    let mut ns = Namespace::new();
    let proxy = Proxy::in_front_of(&mut ns);
    ns.set("TOWLINE_REQUEST_TIMEOUT", "1h");
    proxy.rule(|_| Action::Hang);
    for command in ["wait", "attach"] {
        ns.write("result.json", r#"{"exitCode":0}"#);
        ns.towline(&format!("{command} job --timeout 1s --result-file result.json")).exits(124);
        assert!(ns.read("result.json").contains(r#""exitCode":124"#));
    }
    proxy.log_in(
        &mut ns,
        json!({"exec": {"apiVersion": "client.authentication.k8s.io/v1", "command": "./absent-plugin"}}),
    );
    ns.towline("list").exits(1).says("absent-plugin cannot be run");
}

#[test]
fn the_outcome_comes_with_a_gap_when_no_log_can_be_had() {
    let mut ns = Namespace::new();
    let proxy = Proxy::in_front_of(&mut ns);
    proxy.rule(|request| if request.line.contains("/log?") { Action::Refuse(500, "") } else { Action::Pass });
    let run = ns.towline("run -- echo unseen; exit 4").exits(4).prints("");
    run.says("gap in the output").says("the cluster cannot get the log from its node");
}
