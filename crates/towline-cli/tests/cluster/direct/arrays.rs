use crate::support::*;

#[test]
fn an_array_counts_retries_by_index_and_exits_as_its_lowest_failure() {
    shared_cases::an_array_counts_retries_by_index_and_exits_as_its_lowest_failure(&Namespace::new());
}

#[test]
fn fields_arrive_as_data() {
    shared_cases::fields_arrive_as_data(&Namespace::new());
}

#[test]
fn fail_fast_stops_the_rest_and_rerun_takes_them_up() {
    shared_cases::fail_fast_stops_the_rest_and_rerun_takes_them_up(&Namespace::new());
}

#[test]
fn a_share_of_pods_is_followed_and_failed_ones_give_their_last_lines() {
    // Beside a mesh's proxy the failed pod is deleted, and the rest of its log with it.
    let ns = Namespace::plain();
    let script = "seq 30 | sed s/^/$TOWLINE_INDEX:/; [ $TOWLINE_INDEX != 2 ]";
    let lines = |index, first| (first..=30).map(move |number| format!("{index}:{number}"));
    let expected: Vec<_> = lines(0, 1).chain(lines(2, 11)).collect();
    let ended = ns.towline(&format!("run --name part --array 0-3 --log-fraction 0.1 --raw -- {script}")).exits(1);
    ended.prints_lines(&expected.iter().map(String::as_str).collect::<Vec<_>>()).never_says("gap");
    ns.towline("logs part --index 2 --raw").exits(0).prints(&lines(2, 1).map(|line| line + "\n").collect::<String>());
}

#[test]
fn an_array_is_one_indexed_job_that_runs_with_no_client() {
    let ns = Namespace::new();
    ns.write("items", "x\ny\n");
    ns.write("note", "sent");
    ns.towline(
        "submit --name detached --each items --send note -- echo $TOWLINE_ITEM $(cat note); exit $TOWLINE_INDEX",
    )
    .exits(0);
    ns.await_condition("detached", "Failed");
    let (job, secrets) = (ns.get("job/detached"), ns.get("secrets"));
    assert_eq!((&job["spec"]["completionMode"], &job["spec"]["backoffLimitPerIndex"]), (&json!("Indexed"), &json!(0)));
    assert_eq!(secrets["items"][0]["metadata"]["ownerReferences"][0]["uid"], job["metadata"]["uid"]);
    ns.towline("attach detached --raw").exits(1).prints_lines(&["x sent", "y sent"]);
    ns.towline("delete detached").exits(0);
    ns.towline("rerun detached --failed --raw").exits(1).prints("y sent\n");
    ns.write("note", "changed");
    let refused = ns.towline("rerun detached --failed").exits(2).says("yours have changed");
    ns.shell(&refused.suggestion("towline rerun")).exits(1).prints_part("y changed\n");
}

#[test]
fn a_sweep_speaks_of_its_rows_and_its_hint_runs_the_failed_ones() {
    everyday_cases::a_sweep_speaks_of_its_rows_and_its_hint_runs_the_failed_ones(&Namespace::new());
}

#[test]
fn another_machine_reads_a_sweeps_rows_from_the_cluster() {
    let mut ns = Namespace::plain();
    ns.write("sweep.csv", "rate\n1\n2\n3\n");
    ns.towline("submit --name rates --each sweep.csv --array 0,2 -- sleep 600").exits(0);
    let elsewhere = ns.path("elsewhere");
    ns.set("TOWLINE_STATE_DIR", elsewhere);
    ns.shell("towline tasks rates -o csv | cut -d, -f1,2").exits(0).prints("index,rate\n0,1\n2,3\n");
}
