use crate::support::*;

/// A cluster whose logs are shipped to a log group of its own, in moto.
struct Archive {
    group: String,
    endpoint: String,
}

impl Archive {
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

    fn ship(&self, user: &User, stream: &str, hours_ago: i64, messages: &[String]) {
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

fn envelope(namespace: &str, pod: &str, text: &str) -> String {
    json!({"log": format!("{text}\n"), "kubernetes": {"pod_name": pod, "namespace_name": namespace, "container_name": "main"}}).to_string()
}

#[test]
fn a_job_that_is_gone_is_read_from_cloudwatch_and_no_other_is() {
    let mut ns = Namespace::new();
    let archive = Archive::of(&mut ns);
    archive.call(&ns, "CreateLogGroup", json!({}));
    let mut lines: Vec<_> = (1..=10_500).map(|number| envelope(&ns.name, "train-x7k2p", &number.to_string())).collect();
    lines.push("not an envelope".into());
    archive.ship(&ns, &format!("node-application.var.log.containers.train-x7k2p_{}_main-1f.log", ns.name), 1, &lines);
    archive.ship(
        &ns,
        "any-name",
        0,
        &[
            envelope(&ns.name, "train-2-bbbbb", "other job"),
            envelope("other", "train-ccccc", "other namespace"),
            envelope(&ns.name, "train-ddddd", "retry"),
        ],
    );
    archive.ship(&ns, "old", 30, &[envelope(&ns.name, "train-fffff", "yesterday")]);
    let expected = numbers(1..=10_500) + "not an envelope\nretry\n";
    ns.towline("logs train").exits(0).prints(&expected).says("this is from CloudWatch Logs");
    ns.towline("logs train --tail 3").prints("10500\nnot an envelope\nretry\n");
    ns.towline("logs train --since 2d").prints(&format!("yesterday\n{expected}"));
    ns.towline("logs train-2").prints("other job\n");
}

#[test]
fn the_cluster_comes_first_then_the_store_then_cloudwatch() {
    let mut ns = Namespace::new();
    let archive = Archive::of(&mut ns);
    ns.towline("logs absent")
        .exits(1)
        .says("the cluster: there is no job")
        .says("the store:")
        .says("does not exist")
        .says("lag by minutes");
    archive.call(&ns, "CreateLogGroup", json!({}));
    archive.ship(
        &ns,
        "stream",
        0,
        &["read", "unread"].map(|job| envelope(&ns.name, &format!("{job}-bbbbb"), "shipped")),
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
