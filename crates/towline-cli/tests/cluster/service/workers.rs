//! Tasks that the service deals to workers.

use super::fixture::*;
use crate::support::*;

#[test]
fn each_task_has_its_own_outcome_output_and_files() {
    let (ns, service) = (Namespace::new(), Service::on_cluster("", ""));
    let mut ana = service.member("ana", &ns);
    ana.set("TOWLINE_WORKERS", "3");
    shared_cases::an_array_counts_retries_by_index_and_exits_as_its_lowest_failure(&ana);
    shared_cases::outputs_are_the_last_attempts_and_an_arrays_go_by_index(&ana);
}

#[test]
fn a_running_task_can_be_entered_and_the_job_cancelled() {
    let (ns, service) = (Namespace::new(), Service::on_cluster("", ""));
    let mut ana = service.member("ana", &ns);
    agent_cases::exec_and_cp_look_inside_a_running_job(ana.set("TOWLINE_WORKERS", "2"));
    assert_eq!(ana.show("sweep")["unfinishedIndexes"], "3,5");
}

#[test]
fn workers_go_on_with_no_client_and_no_task_runs_twice_when_replicas_die() {
    let ns = Namespace::new();
    let mut service = Service::on_cluster(&shared_stores(), "lease = '2s'");
    let ana = service.member("ana", &ns);
    let script = "echo >>/tmp/runs-$TOWLINE_INDEX; echo $TOWLINE_INDEX $(wc -l </tmp/runs-$TOWLINE_INDEX)";
    ana.towline(&format!("submit --name sweep --workers 1 --array 0-89 -- {script}")).exits(0);
    for count in [10, 40] {
        wait_until("tasks have ended", || ana.show("sweep")["succeeded"].as_u64() >= Some(count));
        service.fail_over();
    }
    wait_until("it has ended", || ana.show("sweep")["state"] == "succeeded");
    let each_once: String = (0..90).map(|index| format!("{index} 1\n")).collect();
    ana.towline("logs sweep --raw").exits(0).prints(&each_once).never_says("gap");
    assert_pods_started(&ns, 1);
}

#[test]
fn the_policy_counts_workers_and_not_tasks() {
    let service = Service::stalled("policy.max-cpu = 4");
    let user = service.user(ADMIN);
    user.towline("submit --cpu 2 --array 0-99 --workers 2 -- true").exits(0);
    user.towline("submit --cpu 2 --array 0-99 --workers 3 -- true").exits(1).says("more cpu than 4");
    user.towline("submit --cpu 5 --warm -- true").exits(1).says("more cpu than 4");
}
