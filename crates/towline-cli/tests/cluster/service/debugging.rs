//! The routes that the page debugs a job with.

use super::fixture::*;
use crate::support::*;

#[test]
fn a_search_finds_any_part_of_a_name_and_takes_no_wildcards() {
    for stores in [String::new(), shared_stores()] {
        let service = Service::stalled_on(&stores);
        for name in ["train-resnet", "eval-resnet-2", "report"] {
            service.send(ADMIN, "POST /jobs", submission(json!({"name": name}))).is(201);
        }
        let found = |query: &str| {
            texts(service.call(&format!("GET /jobs?{query}")).is(200)["jobs"].as_array().unwrap(), "name")
        };
        assert_eq!(found("search=ResNet"), ["eval-resnet-2", "train-resnet"]);
        assert_eq!(found("search=re&state=queued&limit=1"), ["report"]);
        for wildcard in ["%25", "r_port", "!", "%5C"] {
            assert_eq!(found(&format!("search={wildcard}")), [""; 0]);
        }
        service.call("DELETE /jobs?search=%20").refuses(422, "not empty");
    }
}

#[test]
fn each_task_has_its_row_its_reason_and_its_own_lines() {
    let (ns, service) = (Namespace::new(), Service::on_cluster("", ""));
    let ana = service.member("ana", &ns);
    ana.write("grid.csv", "rate,note\n0.1,it's <b>\n0.2,\n0.3,last\n");
    let script = "seq 30; echo $rate; [ $rate != 0.2 ] || exit 4";
    let ended =
        ana.towline(&format!("run --name sweep --each grid.csv --workers 1 -o json -- {script}")).exits(4).result();
    assert_eq!(ended["command"], json!(["sh", "-c", script]));
    let get = |route: &str| service.call(&format!("GET /jobs/{}/{route}", ended["id"].as_str().unwrap()));

    let page = get("tasks").is(200);
    assert_eq!(
        (&page["columns"], &page["tasks"][0]["values"]),
        (&json!(["rate", "note"]), &json!(["0.1", "it's <b>"]))
    );
    assert_eq!(texts(page["tasks"].as_array().unwrap(), "state"), ["succeeded", "failed", "succeeded"]);
    let failed = get("tasks?state=failed").is(200);
    let task = &failed["tasks"][0];
    assert_eq!((&failed["total"], &task["index"], &task["exitCode"]), (&json!(1), &json!(1), &json!(4)));
    assert!(
        task["values"] == json!(["0.2", ""])
            && task["durationSeconds"].is_number()
            && task["peakMemoryBytes"].is_number()
    );
    assert_eq!(get("tasks?offset=2&limit=1").is(200)["tasks"][0]["values"][1], "last");

    let own = get("logs?index=1").lines();
    assert_eq!(texts(&own, "text").join("\n"), numbers(1..=30) + "0.2");
    let resumed = get(&format!("logs?index=1&after={}", own[29]["cursor"].as_str().unwrap())).lines();
    assert_eq!(texts(&resumed, "text"), ["0.2"]);
    assert_eq!(texts(get("tail").is(200).as_array().unwrap(), "text").join("\n"), numbers(12..=30) + "0.3");

    // The service has the table, though the cluster no longer does.
    ana.towline("delete sweep").exits(0);
    ana.towline("rerun sweep --failed --raw").exits(4).prints(&(numbers(1..=30) + "0.2\n"));
}

#[test]
fn usage_is_sampled_while_a_job_runs_and_kept_beside_its_limits() {
    let (ns, service) = (Namespace::new(), Service::on_cluster("", ""));
    let mut ana = service.member("ana", &ns);
    ana.set("WORD", "hunter2");
    ana.towline("submit --name busy --memory 64Mi --cpu 10m:2 --secret WORD -- sleep 600; echo hunter2").exits(0);
    let route = format!("GET /jobs/{}", ana.show("busy")["id"].as_str().unwrap());
    wait_until("there is a sample", || service.call(&format!("{route}/usage")).is(200)["samples"][0].is_object());
    ana.towline("cancel busy").exits(0);
    let usage = service.call(&format!("{route}/usage")).is(200);
    assert_eq!((&usage["memoryLimitBytes"], &usage["cpuLimit"]), (&json!(64 << 20), &json!(2.0)));
    assert!((1..64 << 20).contains(&usage["samples"][0]["memoryBytes"].as_u64().unwrap()), "{usage}");
    assert!(!service.call(&route).text.contains("hunter2"));
    service.call(&format!("{route}/tasks")).refuses(422, "no array");
}
