use crate::support::*;

/// A cluster whose logs are shipped to a log group of its own, in moto.
struct LogGroup {
    group: String,
    endpoint: String,
}

impl LogGroup {
    fn of(ns: &mut Namespace) -> Self {
        let endpoint = std::env::var("TOWLINE_TEST_AWS_ENDPOINT").expect("these tests need moto: run scripts/test");
        ns.set("AWS_ENDPOINT_URL", &endpoint).set("AWS_EC2_METADATA_DISABLED", "true");
        ns.set("AWS_ACCESS_KEY_ID", "test").set("AWS_SECRET_ACCESS_KEY", "test");
        let (name, context) = (&ns.name, &ns.kubeconfig()["current-context"]);
        ns.configure(&format!("image = 'busybox:1.35'\ncluster = '{name}'\n[clusters.{name}]\ncontext = {context}\nregion = 'eu-west-1'\ncloudwatch = true"));
        Self { group: format!("/aws/containerinsights/{name}/application"), endpoint }
    }

    fn call(&self, user: &User, action: &str, mut body: Value) {
        body["logGroupName"] = self.group.clone().into();
        user.write("request.json", body.to_string());
        let scope = "Authorization: AWS4-HMAC-SHA256 Credential=test/20310101/eu-west-1/logs/aws4_request, SignedHeaders=host, Signature=0";
        let headers = format!(
            "-H '{scope}' -H 'X-Amz-Target: Logs_20140328.{action}' -H 'Content-Type: application/x-amz-json-1.1'"
        );
        user.shell(&format!("curl -sS --fail-with-body {headers} --data-binary @request.json {}", self.endpoint))
            .exits(0);
    }

    fn put_events(&self, user: &User, stream: &str, hours_ago: i64, messages: &[String]) {
        self.call(user, "CreateLogStream", json!({"logStreamName": stream}));
        let start = jiff::Timestamp::now().as_millisecond() - hours_ago * 3_600_000 - messages.len() as i64;
        let events: Vec<_> = messages
            .iter()
            .zip(start..)
            .map(|(message, time)| json!({"timestamp": time, "message": message}))
            .collect();
        events
            .chunks(4000)
            .for_each(|events| self.call(user, "PutLogEvents", json!({"logStreamName": stream, "logEvents": events})));
    }
}

fn log_record(namespace: &str, pod: &str, text: &str) -> String {
    json!({"log": format!("{text}\n"), "kubernetes": {"pod_name": pod, "namespace_name": namespace, "container_name": "main"}}).to_string()
}

#[test]
fn a_job_that_is_gone_is_read_from_cloudwatch_and_no_other_is() {
    let mut ns = Namespace::new();
    let log_group = LogGroup::of(&mut ns);
    log_group.call(&ns, "CreateLogGroup", json!({}));
    let mut lines: Vec<_> =
        (1..=10_500).map(|number| log_record(&ns.name, "train-x7k2p", &number.to_string())).collect();
    lines.push("not an envelope".into());
    log_group.put_events(
        &ns,
        &format!("node-application.var.log.containers.train-x7k2p_{}_main-1f.log", ns.name),
        1,
        &lines,
    );
    log_group.put_events(
        &ns,
        "any-name",
        0,
        &[
            log_record(&ns.name, "train-2-bbbbb", "other job"),
            log_record("other", "train-ccccc", "other namespace"),
            log_record(&ns.name, "train-ddddd", "retry"),
        ],
    );
    log_group.put_events(&ns, "old", 30, &[log_record(&ns.name, "train-fffff", "yesterday")]);
    let expected = numbers(1..=10_500) + "not an envelope\nretry\n";
    ns.towline("logs train").exits(0).prints(&expected).says("this is from CloudWatch Logs");
    ns.towline("logs train --tail 3").prints("10500\nnot an envelope\nretry\n");
    ns.towline("logs train --since 2d").prints(&format!("yesterday\n{expected}"));
    ns.towline("logs train-2").prints("other job\n");
}

#[test]
fn the_cluster_comes_first_then_the_store_then_cloudwatch() {
    let mut ns = Namespace::new();
    let log_group = LogGroup::of(&mut ns);
    ns.towline("logs absent")
        .exits(1)
        .says("the cluster: there is no job")
        .says("the store:")
        .says("does not exist")
        .says("lag by minutes");
    log_group.call(&ns, "CreateLogGroup", json!({}));
    log_group.put_events(
        &ns,
        "stream",
        0,
        &["read", "unread"].map(|job| log_record(&ns.name, &format!("{job}-bbbbb"), "shipped")),
    );
    for job in ["read", "unread"] {
        ns.towline(&format!("run --name {job} --no-logs -- echo own")).exits(0);
    }
    ns.towline("logs read").prints("own\n").says("from the cluster");
    ns.kubectl("delete pods --all");
    ns.towline("logs unread").exits(0).prints("shipped\n").says("CloudWatch").never_says("gap");
    ns.kubectl("delete jobs --all");
    ns.towline("logs read").prints("own\n").says("from the store");
    ns.towline("logs absent").exits(1).says("no lines of the job");
}

#[test]
fn an_arrays_lines_are_found_without_labels() {
    let mut ns = Namespace::new();
    let log_group = LogGroup::of(&mut ns);
    log_group.call(&ns, "CreateLogGroup", json!({}));
    let lines = [("sweep-0-bbbbb", "a"), ("sweep-12-ccccc", "b"), ("sweep-0-ddddd", "c"), ("sweep-x-fffff", "other")];
    log_group.put_events(&ns, "stream", 0, &lines.map(|(pod, text)| log_record(&ns.name, pod, text)));
    let items = ns.towline("logs sweep -o json").exits(0).json_lines();
    let found: Vec<_> = items.iter().map(|item| json!([item["text"], item["index"], item["attempt"]])).collect();
    assert_eq!(found, [json!(["a", 0, 1]), json!(["b", 12, 1]), json!(["c", 0, 2])]);

    ns.towline("run --name single --no-logs -- true").exits(0);
    ns.kubectl("delete jobs --all --cascade=foreground");
    log_group.put_events(&ns, "later", 0, &[log_record(&ns.name, "single-2-bbbbb", "of the job single-2")]);
    assert_eq!(ns.towline("logs single").stdout, "", "the store knows that it was no array");
}
