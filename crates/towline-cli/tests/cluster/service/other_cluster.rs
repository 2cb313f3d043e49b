//! A cluster's name is pointed at another cluster for a while.

use super::fixture::*;
use crate::support::*;

fn restart_on(service: &mut Service, kubeconfig: &str) {
    service.operator.configure(&format!("[clusters.main]\nkubeconfig = '{kubeconfig}'"));
    service.restart_with("");
}

#[test]
fn a_job_is_not_lost_while_its_clusters_name_leads_elsewhere() {
    let ns = Namespace::new();
    let mut service = Service::new("", "");
    service.operator.configure(&format!("[clusters.main]\nkubeconfig = '{}'", admin_kubeconfig()));
    service.start();
    let ana = service.member("ana", &ns);
    let mut run = ana.start(&format!("run --name long -- echo before; {AWAIT_RELEASE}; echo after; exit 4"));
    ana.towline("submit --name unwanted -- sleep 600").exits(0);
    run.await_stdout("before");
    ns.running_pod("unwanted");

    restart_on(&mut service, &second_kubeconfig());
    wait_until("it says so", || ana.show("long")["warnings"].to_string().contains("another cluster answers"));
    assert_eq!(ana.show("long")["state"], "running");
    ana.towline("delete unwanted").exits(0);

    restart_on(&mut service, &admin_kubeconfig());
    ns.release("long");
    run.finish().exits(4).prints("before\nafter\n");
}
