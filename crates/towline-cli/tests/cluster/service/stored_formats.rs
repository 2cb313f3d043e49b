//! What a service of each released format has stored.

use super::fixture::*;
use crate::support::*;

#[test]
fn a_data_folder_of_format_1_opens_whole_and_its_queued_job_runs() {
    let fixture = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/stores/service-format-1");
    let mut service = Service::new("--data-dir data", "keep-for = '3650d'");
    service.operator.shell(&format!("cp -r {fixture}/data .")).exits(0);
    service.operator.configure(&format!("[clusters.main]\nkubeconfig = '{}'", admin_kubeconfig()));
    let mut ns = Namespace::missing();
    ns.name = "stored-format-1".into();
    ns.try_kubectl(&format!("delete namespace {}", ns.name));
    ns.kubectl(&format!("create namespace {}", ns.name));
    service.start();

    let token = std::fs::read_to_string(format!("{fixture}/token")).unwrap();
    let ana = service.user(token.trim());
    ana.gets_recorded_answers(&format!("{fixture}/expected.jsonl"));
    ana.towline("fetch ended there").exits(0);
    assert_eq!(ana.read("there/out"), "result\n");
    ana.towline("attach waiting").exits(0).prints("fast hunter2 sent\n");
    ana.towline("rerun ended --name again --force").exits(3).prints("1\n2\n3\n");
    ana.towline("run --from template/greet --set WORD=hello").exits(0).prints("hello\n");
    assert_eq!(texts(service.call("GET /webhooks").is(200).as_array().unwrap(), "origin"), ["http://127.0.0.1:1"]);
}
