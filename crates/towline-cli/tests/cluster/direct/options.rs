use crate::support::*;

#[test]
fn arguments_and_values_arrive_byte_for_byte() {
    let ns = Namespace::new();
    let awkward = "$$ $(HOME) $(TOWLINE_JOB) '\"\\ é\nsecond line $";
    let script = r#"printf '%s|' "$0" "$A" "$B" "$C""#;
    let mut command = ns.command("run -e B --secret C");
    command.env("B", awkward).env("C", awkward).args([
        "-e",
        &format!("A={awkward}"),
        "--",
        "sh",
        "-c",
        script,
        awkward,
    ]);
    Running::start(&mut command).finish().exits(0).prints(&format!("{awkward}|").repeat(4));
}

#[test]
fn any_prefix_gives_a_valid_unique_and_recognisable_name() {
    let ns = Namespace::new();
    let prefix = "My_Very long/Name… ".repeat(6);
    let [first, second] =
        [(); 2].map(|()| ns.towline_with("submit --kueue never --prefix", &[&prefix]).exits(0).stdout);
    assert!(first.starts_with("my-very-long-name-my-very") && first != second, "{first} {second}");
    assert!(ns.has(&format!("job/{}", first.trim())));
}

#[test]
fn variables_and_volumes_come_from_every_kind_of_source() {
    let ns = Namespace::new();
    ns.kubectl("create secret generic db --from-literal PASSWORD=sesame");
    ns.kubectl("create configmap app --from-literal MODE=fast");
    ns.write("vars.env", "\u{feff}# saved on Windows\r\nexport FILED=\"from file\"\r\nWINNER=file\r\n");
    let flags = "--env-file vars.env -e WINNER=flag --env-from configmap/app --secret-env KEY=db/PASSWORD --workdir /scratch \
        --volume secret/db:/etc/db --volume configmap/app:/etc/app --volume empty:/scratch --volume empty:/frozen:ro \
        --volume token/api://exchange:/run/token --volume host//etc:/host:ro --user 1000:2000 --fs-group 3000 --cap-drop ALL --shm-size 128Mi";
    let script = "echo $FILED $WINNER $MODE $KEY $TOWLINE_JOB $TOWLINE_IMAGE $PWD $(cat /etc/db/PASSWORD /etc/app/MODE) $(id -u) $(id -G); \
        touch a && ! touch /frozen/a 2>/dev/null && test -s /run/token/token && test -f /host/passwd && head -c 100000000 /dev/zero >/dev/shm/a";
    let expected = "from file flag fast sesame full busybox:1.35 /scratch sesamefast 1000 2000 3000\n";
    ns.towline(&format!("run --name full {flags} -- {script}")).exits(0).prints(expected);
}

#[test]
fn the_server_accepts_every_option_and_a_dry_run_creates_nothing() {
    let ns = Namespace::new();
    let flags = "--dry-run=server -o json --gpu 1 --spot --cpu 1:2 --memory 1Gi --disk :2G --node-selector a=b --tolerate a=b:NoExecute \
        --affinity cores>8 --affinity !old --affinity zone=a --volume claim/data:/data:ro --pull always --pull-secret key --kueue team \
        --retries 2 --deadline 1h --ttl never --label a=b --annotation a=b --cap-add net_admin --priority-class high --keep-entrypoint";
    let job = ns.towline(&format!("run {flags} -- true")).exits(0).json();
    assert_eq!(job["spec"]["template"]["spec"]["dnsPolicy"], "ClusterFirst", "the server filled in its defaults");
    assert!(!ns.has("jobs"));
}

#[test]
fn a_secret_belongs_to_its_job_and_no_value_is_stored_or_logged() {
    let mut ns = Namespace::new();
    ns.set("TOKEN", "tk-3f9a1c");
    let run = ns
        .towline("run -v -o json --name private --secret TOKEN -e PLAIN=pl-77b2e0 -- test ${#TOKEN}${#PLAIN} = 99")
        .exits(0)
        .says("POST /apis/batch");
    let told = [run.stdout, run.stderr, ns.towline("show private").stdout, ns.towline("events private -o json").stdout]
        .concat();
    for value in ["tk-3f9a1c", "pl-77b2e0"] {
        assert!(!told.contains(value) && !ns.store_holds(value), "{value}");
    }
    assert!(ns.store_holds("private") && !ns.kubectl("get job private -o json").contains("tk-3f9a1c"));
    assert!(ns.has("secrets"));
    ns.towline("delete private").exits(0);
    wait_until("the Secret goes with its job", || !ns.has("secrets"));
}

#[test]
fn a_key_gives_the_same_job_even_after_the_cluster_forgets_it() {
    let ns = Namespace::new();
    let racing = [(); 3].map(|()| ns.start("run --key nightly/2031 -- hostname"));
    let outputs = racing.map(|mut run| run.finish().exits(0).stdout);
    assert!(outputs.iter().all(|output| *output == outputs[0]));
    ns.kubectl("delete jobs --all");
    ns.towline("run --key nightly/2031 -- hostname").exits(0).prints(&outputs[0]);
    assert!(!ns.has("jobs"));
}

#[test]
fn a_taken_name_is_settled_by_if_exists() {
    let ns = Namespace::new();
    let work = format!("echo one; {AWAIT_RELEASE}");
    ns.towline(&format!("submit --name migrate -- {work}")).exits(0);
    assert_eq!(ns.towline("run --name migrate -o json -- true").exits(125).result()["reason"], "AlreadyRunning");
    ns.towline("run --name migrate --if-exists attach -- other work").exits(125).says("not the same work");
    let renamed =
        ns.towline("run --name migrate --if-exists rename -- echo $TOWLINE_JOB").exits(0).says("warning:").stdout;
    assert!(renamed.starts_with("migrate-") && renamed.trim().len() == "migrate-".len() + 5, "{renamed}");
    let mut attached = ns.start(&format!("run --name migrate --if-exists attach -- {work}"));
    attached.await_stdout("one");
    ns.release("migrate");
    attached.finish().exits(0);
    ns.towline("run --name migrate --if-exists fail -- true").exits(125).says("already exists");
    ns.towline("run --name migrate -- echo two").exits(0).prints("two\n");
}
