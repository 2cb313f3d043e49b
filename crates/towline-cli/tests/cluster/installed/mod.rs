//! Towline as a newcomer meets it: the manual's commands, the kubectl plugin, and the binary in a pod.

mod in_a_pod;
mod manual;

use crate::support::*;

#[test]
fn it_is_a_kubectl_plugin() {
    let ns = Namespace::new();
    ns.shell(&format!("unset TOWLINE_NAMESPACE; kubectl towline run -n {} -- sh -c 'echo hello; exit 7'", ns.name))
        .exits(7)
        .prints("hello\n");
    ns.shell("kubectl towline logs --help").exits(0).prints_part("Usage: kubectl towline logs");
}
