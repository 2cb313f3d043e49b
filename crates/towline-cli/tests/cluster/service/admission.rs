//! The service in namespaces with quotas and policies.

use super::fixture::*;
use crate::support::*;

#[test]
fn a_job_stays_queued_while_its_quota_is_full_and_holds_up_no_other_namespace() {
    let service = Service::on_cluster("", "");
    let full = Namespace::new();
    let free = Namespace::new();
    full.set_quota("count/jobs.batch=0");
    let ana = service.member("ana", &full);
    let mut run = ana.start("run --name patient -- echo ran");
    run.await_stderr("exceeded quota: team");
    assert_eq!(ana.show("patient")["state"], "queued");
    service.member("ben", &free).towline("run -- true").exits(0);
    full.kubectl("delete quota team");
    run.finish().exits(0).prints("ran\n");
}

#[test]
fn a_job_is_fitted_to_a_restricted_namespace() {
    let service = Service::on_cluster("", "");
    let ns = Namespace::new();
    ns.set_pod_security("enforce");
    let ana = service.member("ana", &ns);
    ana.towline("run -- id -u").exits(0).prints("65534\n").says("enforces the restricted");
    ana.towline("run --fetch /out -- id -u >/out/user").exits(0);
    assert_eq!(ana.read("out/user"), "65534\n");
}
