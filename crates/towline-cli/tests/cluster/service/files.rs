//! Arrays and files through the service.

use super::fixture::*;
use crate::support::*;

#[test]
fn fields_arrive_as_data() {
    as_member(shared_cases::fields_arrive_as_data);
}

#[test]
fn files_go_in_and_come_out() {
    as_member(shared_cases::files_go_in_and_come_out);
}

#[test]
fn outputs_are_the_last_attempts_and_a_missing_one_turns_only_a_success_into_125() {
    as_member(|user| {
        shared_cases::outputs_are_the_last_attempts_and_an_arrays_go_by_index(user);
        user.shell("rm -r out").exits(0);
        shared_cases::missing_outputs_turn_only_a_success_into_125(user);
    });
}

#[test]
fn the_service_holds_the_files_of_a_detached_array() {
    let ns = Namespace::new();
    let mut service =
        Service::on_cluster(&shared_stores(), "lease = '3s'\ncaps.per-namespace = 0\nlimits.files-size = '20Mi'");
    let ana = service.member("ana", &ns);
    ana.shell("head -c 12M /dev/urandom >big; head -c 21M /dev/urandom >huge").exits(0);
    ana.towline("submit --send huge -- true").exits(2).says("larger than the limit");
    let script = "mkdir out; cp big out; echo $TOWLINE_INDEX >out/index";
    ana.towline(&format!("submit --name sweep --array 0-1 --send big --fetch out -- {script}")).exits(0);
    service.restart_with("lease = '3s'");
    ana.towline("wait sweep").exits(0);
    ns.kubectl("delete job sweep");
    ana.towline("fetch sweep there").exits(0).prints("there/out/0\nthere/out/1\n");
    ana.shell("cmp big there/out/0/big && cmp big there/out/1/big && cat there/out/*/index").exits(0).prints("0\n1\n");
    service.member("bob", &ns).towline("rerun sweep").exits(2).says("--send PATH");
    ana.towline("rerun sweep --array 1").exits(0);
    ana.shell("cmp big out/1/big").exits(0);
}

#[test]
fn fetching_an_array_again_is_refused_before_anything_is_copied() {
    as_member(|user| {
        user.towline("run --name twice --array 0-1 --fetch out -- mkdir out; touch out/a").exits(0);
        user.towline("fetch twice").exits(1).says("out/0 is already there");
        user.shell("ls -A | grep towline-fetch").exits(1);
    });
}
