//! Another cluster answers at a job's address, as when a tunnel is pointed elsewhere.

use crate::support::*;

#[test]
fn only_its_own_cluster_can_declare_a_job_lost() {
    for (kind, name) in [("", "long"), ("--pod", "pod/long")] {
        let mut ns = Namespace::new();
        let proxy = Proxy::in_front_of(&mut ns);
        ns.towline(&format!("submit --name long {kind} -- {AWAIT_RELEASE}; exit 4")).exits(0);
        wait_until("it runs", || ns.show(name)["state"] == "running");

        proxy.point_at(&second_kubeconfig());
        ns.towline(&format!("show {name}")).exits(1).says("another cluster");
        ns.towline(&format!("cancel {name}")).exits(1).says("another cluster");
        let listed = ns.towline("list --history -o json").exits(0).stdout;
        assert!(listed.contains("may be out of date") && !listed.contains("lost"), "{listed}");

        proxy.point_at(&admin_kubeconfig());
        assert_eq!(ns.show(name)["state"], "running");
        let pod = ns.kubectl("get pods -o name");
        ns.try_kubectl(&format!("exec {} -- touch /tmp/go", pod.trim()));
        ns.towline(&format!("wait {name}")).exits(4);
    }
}

#[test]
fn a_follower_rides_out_the_time_in_which_another_cluster_answers() {
    let mut ns = Namespace::new();
    let proxy = Proxy::in_front_of(&mut ns);
    let mut run = ns.start(&format!("run --name long -- echo before; {AWAIT_RELEASE}; echo after; exit 4"));
    run.await_stdout("before");
    proxy.point_at(&second_kubeconfig());
    run.await_stderr("another cluster");
    proxy.point_at(&admin_kubeconfig());
    ns.release("long");
    run.finish().exits(4).prints("before\nafter\n").never_says("gap");
}

#[test]
fn the_record_of_a_job_whose_cluster_is_gone_can_be_purged() {
    let mut ns = Namespace::new();
    let proxy = Proxy::in_front_of(&mut ns);
    ns.towline("submit --name stranded --kueue never").exits(0);
    proxy.point_at(&second_kubeconfig());
    ns.towline("delete stranded").exits(1).says("--purge");
    ns.towline("delete stranded --purge").exits(0).says("only the record");
    ns.towline("list --history -o name").exits(0).prints("");
    assert!(ns.has("job/stranded"));
}
