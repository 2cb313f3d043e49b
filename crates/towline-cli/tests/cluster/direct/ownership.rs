//! Files for a command that does not run as root, and whose user Towline is not told.

use crate::support::*;

fn sends_and_fetches_as(ns: &Namespace, flags: &str, user: u32) {
    ns.write("app/data.txt", "sent\n");
    let script = "stat -c %u app app/data.txt; echo more >>app/data.txt; mkdir app/new; chmod 600 app/data.txt; \
                  umask 077; mkdir /out/private; cp app/data.txt /out/private/copy";
    let ended = ns.towline(&format!("run {flags} --send app --fetch /out -- {script}")).exits(0);
    ended.prints(&format!("{user}\n{user}\n"));
    assert_eq!(ns.read("out/private/copy"), "sent\nmore\n");
}

#[test]
fn the_user_that_the_image_names_owns_the_sent_files_and_all_its_outputs_arrive() {
    sends_and_fetches_as(&Namespace::plain(), "--image nonroot:1", 1234);
}

#[test]
fn so_it_is_with_a_user_that_the_cluster_chooses() {
    let ns = Namespace::plain();
    let context = json!({"runAsUser": 1_000_660_000});
    let _policy = Injector::adding(&ns, vec![("/spec/securityContext".into(), context)], "1000660000");
    sends_and_fetches_as(&ns, "", 1_000_660_000);
}
