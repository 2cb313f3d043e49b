use crate::support::*;

#[test]
fn following_from_before_the_pod_exists_gives_every_line() {
    let ns = Namespace::new();
    ns.create(Namespace::job(
        "late",
        json!({"containers": [Namespace::container("main", "seq 5; exit 1")]}),
        json!({"suspend": true}),
    ));
    let mut logs = ns.start("logs -f late");
    logs.await_stderr("suspended");
    ns.kubectl(r#"patch job late -p {"spec":{"suspend":false}}"#);
    logs.finish().exits(0).prints(&numbers(1..=5));
}

#[test]
fn a_job_that_ends_at_once_gives_every_line() {
    let ns = Namespace::new();
    for mut run in [(); 3].map(|()| ns.start("run -- seq 20")) {
        run.finish().exits(0).prints(&numbers(1..=20)).never_says("gap");
    }
}

#[test]
fn awkward_bytes_arrive_unchanged() {
    let ns = Namespace::new();
    let script = r"printf '\n\nsame\nsame\n'; head -c 1048576 /dev/zero | tr '\0' x; printf '\na\rb\n\377\376\n2025-01-01T00:00:00Z x\n'; sleep 2; printf end";
    let expected =
        [&b"\n\nsame\nsame\n"[..], &vec![b'x'; 1 << 20], b"\na\rb\n\xff\xfe\n2025-01-01T00:00:00Z x\nend"].concat();
    assert!(ns.towline(&format!("run --name bytes -- {script}")).exits(0).never_says("gap").bytes == expected);
    assert!(ns.towline("logs bytes").bytes == expected, "from the store");
    assert!(
        Running::start(ns.command("logs bytes").env("TOWLINE_STATE_DIR", ns.path("fresh"))).finish().bytes == expected,
        "from the node"
    );
    let lines = ns.towline("logs bytes -o json").json_lines();
    assert_eq!(
        (&lines[6]["bytes"], &lines[6]["text"], &lines[8]["text"]),
        (&json!("//4="), &Value::Null, &json!("end"))
    );
}

#[test]
fn a_container_that_restarts_in_place_gives_each_run_once() {
    let ns = Namespace::new();
    let mut main = Namespace::container(
        "main",
        // The node keeps a run's log only until the next has ended, so the first two wait to have been read.
        &format!(
            "echo x >>/state/runs; n=$(wc -l </state/runs); echo run $n; echo same; [ $n != 3 ] || exit 0; {AWAIT_RELEASE}; exit 1"
        ),
    );
    main["volumeMounts"] = json!([{"name": "state", "mountPath": "/state"}]);
    let pod =
        json!({"restartPolicy": "OnFailure", "containers": [main], "volumes": [{"name": "state", "emptyDir": {}}]});
    ns.create(Namespace::job("again", pod, json!({"backoffLimit": 5})));
    let mut attached = ns.start("attach again");
    for run in ["run 1\n", "run 2\n"] {
        attached.await_stdout(run);
        ns.release("again");
    }
    attached.finish().exits(0).prints("run 1\nsame\nrun 2\nsame\nrun 3\nsame\n").never_says("gap");
}

#[test]
fn a_job_that_gives_up_on_restarts_exits_with_the_last_failure() {
    let ns = Namespace::new();
    let pod = json!({"restartPolicy": "OnFailure", "containers": [Namespace::container("main", "echo try; sleep 3; exit 6")]});
    ns.create(Namespace::job("hopeless", pod, json!({"backoffLimit": 1})));
    ns.towline("attach hopeless").exits(6).prints_part("try\n");
}

#[test]
fn parallel_pods_give_whole_lines_with_prefixes() {
    let ns = Namespace::new();
    let pod = json!({"containers": [Namespace::container("main", &format!("seq 5000; {LET_LOG_FLUSH}"))]});
    ns.create(Namespace::job("many", pod, json!({"parallelism": 3, "completions": 3, "completionMode": "Indexed"})));
    let mut by_pod = std::collections::BTreeMap::<_, String>::new();
    for line in ns.towline("attach many").exits(0).stdout.lines() {
        let (pod, number) = line.split_once("] [main] ").expect(line);
        by_pod.entry(pod.strip_prefix("[many-").expect(line).to_owned()).or_default().push_str(&format!("{number}\n"));
    }
    assert_eq!(by_pod.into_values().collect::<Vec<_>>(), vec![numbers(1..=5000); 3]);
    ns.towline("logs many --index 1 --raw --tail 2").prints("4999\n5000\n");
}

#[test]
fn an_old_job_of_the_same_name_leaves_no_trace() {
    let ns = Namespace::new();
    ns.towline("run --name twice -- echo old; exit 3").exits(3);
    ns.kubectl("delete job twice --cascade=orphan");
    let events = ns.towline("run --name twice -o json -- echo new").exits(0).json_lines();
    assert!(events.iter().all(|event| !event["type"].as_str().unwrap().ends_with("failed")));
    ns.towline("logs twice").prints("new\n");
    assert_eq!(ns.show("twice")["attempts"].as_array().unwrap().len(), 1);
}

#[test]
fn a_closed_stdout_ends_the_command_and_not_the_job() {
    let ns = Namespace::new();
    let pipeline =
        "towline run --name piped -- sh -c 'while echo line; do sleep 0.1; done' | head -1; exit ${PIPESTATUS[0]}";
    ns.shell(pipeline).exits(123).prints("line\n").never_says("panic").says("towline attach piped");
    assert_eq!(ns.show("piped")["state"], "running");
}

#[test]
fn logs_are_narrowed_and_labelled_on_request() {
    let ns = Namespace::new();
    let pod = json!({"initContainers": [Namespace::container("first", "echo ready")], "containers": [Namespace::container("main", &format!("seq 5; {AWAIT_RELEASE}; echo 6"))]});
    ns.create(Namespace::job("two", pod, json!({})));
    let pod = ns.running_pod("two");
    wait_until("it has written", || ns.towline("logs two --raw").exits(0).stdout == "ready\n1\n2\n3\n4\n5\n");
    ns.towline(&format!("logs pod/{pod} -c first")).prints(&format!("[{pod}] [first] ready\n"));
    ns.towline("logs two -c mian").prints("").says("none from that container");
    ns.towline("logs two --since 1ms").prints("");
    let stamped = ns.towline("logs two --timestamps --tail 1 --since 1h").stdout;
    assert_eq!(&stamped[19..], format!("+00:00 [{pod}] [main] 5\n"));
    let mut tail = ns.start("logs -f two --tail 2 --raw");
    tail.await_stdout("5");
    ns.release("two");
    tail.finish().exits(0).prints("4\n5\n6\n");
}

#[test]
fn output_that_rotated_away_before_the_first_read_is_a_gap() {
    let ns = Namespace::new();
    let script = format!(
        "echo first; {AWAIT_RELEASE}; sleep 2; seq 300000; {AWAIT_RELEASE}; seq 300001 330000; {LET_LOG_FLUSH}"
    );
    ns.towline(&format!("submit --name rotated -- {script}")).exits(0);
    wait_until("it has begun", || ns.try_kubectl("logs job/rotated").stdout == "first\n");
    ns.release("rotated");
    ns.await_rotation("rotated", "first");
    ns.release("rotated");
    ns.await_condition("rotated", "Complete");
    let logs = ns.towline("logs rotated").exits(0).says("gap").says("before it was first read");
    // A rotation can fall in mid-line, so the first line may be only the end of one.
    assert!(logs.stdout.lines().count() >= 30_000 && numbers(1..=330_000).ends_with(&logs.stdout));
}

#[test]
fn a_job_that_is_quiet_at_first_gets_no_false_alarm() {
    let ns = Namespace::new();
    ns.towline(&format!("submit --name quiet -- sleep 4; seq 1000; {LET_LOG_FLUSH}")).exits(0);
    ns.await_condition("quiet", "Complete");
    ns.towline("logs quiet").exits(0).prints(&numbers(1..=1000)).never_says("gap");
}
