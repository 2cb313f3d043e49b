use super::{Namespace, Running, admin_kubeconfig};
use std::process::Command;

/// A node that runs nothing, but sets its pods' status and serves their logs. See `simulated_node.py`.
pub struct SimulatedNode {
    name: String,
    _process: Running,
}

impl SimulatedNode {
    /// Starts one with these options, and sends the user's jobs to it.
    pub fn serve(ns: &Namespace, options: &str) -> Self {
        let mut command = Command::new("python3");
        command.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/support/simulated_node.py")).arg(&ns.name);
        let mut process =
            Running::start(command.args(options.split_whitespace()).env("KUBECONFIG", admin_kubeconfig()));
        process.await_stdout("ready");
        let name = &ns.name;
        ns.configure(&format!(
            "image = 'busybox:1.35'\nnode-selector = ['simulated={name}']\ntolerate = ['simulated']\n"
        ));
        Self { name: name.clone(), _process: process }
    }
}

impl Drop for SimulatedNode {
    fn drop(&mut self) {
        super::kubectl().args(["delete", "node", &self.name, "--wait=false"]).output().ok();
    }
}
