//! Submissions by SQS, with moto for it.

use super::fixture::*;
use crate::support::*;

/// Someone who can reach SQS, and neither a cluster nor the service.
struct Sender {
    user: User,
    endpoint: String,
}

impl Sender {
    fn new() -> Self {
        let mut user = User::new();
        user.configure("image = 'busybox:1.35'");
        Self { endpoint: use_moto(&mut user), user }
    }

    fn call(&self, action: &str, body: Value) -> Value {
        self.user.write("request.json", body.to_string());
        let scope = "Authorization: AWS4-HMAC-SHA256 Credential=test/20310101/us-east-1/sqs/aws4_request, SignedHeaders=host, Signature=0";
        let headers =
            format!("-H '{scope}' -H 'X-Amz-Target: AmazonSQS.{action}' -H 'Content-Type: application/x-amz-json-1.0'");
        self.user
            .shell(&format!("curl -sS --fail-with-body {headers} --data-binary @request.json {}", self.endpoint))
            .exits(0)
            .json()
    }

    fn queue(&self, attributes: Value) -> String {
        self.call("CreateQueue", json!({"QueueName": unique("queue"), "Attributes": attributes}))["QueueUrl"]
            .as_str()
            .unwrap()
            .to_owned()
    }

    fn attributes(&self, queue: &str) -> Value {
        self.call("GetQueueAttributes", json!({"QueueUrl": queue, "AttributeNames": ["All"]}))["Attributes"].take()
    }

    fn length(&self, queue: &str) -> u32 {
        let attributes = self.attributes(queue);
        let count = |name: &str| attributes[name].as_str().unwrap().parse::<u32>().unwrap();
        count("ApproximateNumberOfMessages") + count("ApproximateNumberOfMessagesNotVisible")
    }

    fn receive(&self, queue: &str) -> Value {
        let request = json!({"QueueUrl": queue, "MessageAttributeNames": ["All"], "VisibilityTimeout": 0});
        self.call("ReceiveMessage", request)["Messages"][0].take()
    }
}

#[test]
fn submit_sends_the_agreed_message_and_refuses_what_cannot_go() {
    let mut sender = Sender::new();
    let queue = sender.queue(json!({}));
    let printed = sender.user.towline(&format!("submit --sqs {queue} -n ml --priority 7 -- true")).exits(0).stdout;
    let message = sender.receive(&queue);
    let body: Value = serde_json::from_str(message["Body"].as_str().unwrap()).unwrap();
    let keys: Vec<_> = body.as_object().unwrap().keys().collect();
    assert_eq!(keys, ["job_id", "manifests", "namespace", "priority", "submitted_at"]);
    assert_eq!(
        (&body["manifests"][0]["kind"], &body["namespace"], &body["priority"]),
        (&json!("Job"), &json!("ml"), &json!(7))
    );
    let attribute = |name: &str| message["MessageAttributes"][name]["StringValue"].clone();
    assert_eq!((attribute("Priority"), attribute("JobId")), (json!("7"), body["job_id"].clone()));
    assert_eq!(printed, format!("{} {}\n", body["job_id"].as_str().unwrap(), message["MessageId"].as_str().unwrap()));

    let user = sender.user.set("PASSWORD", "hunter2");
    user.configure(&format!("image = 'busybox:1.35'\n[clusters.far]\nsqs = '{queue}'"));
    user.towline("submit --cluster far -o json -- true").exits(0).prints_part("messageId");
    user.write("large.json", json!({"metadata": {"annotations": {"filler": "x".repeat(1 << 20)}}}).to_string());
    user.towline("submit --cluster far --patch large.json -- true").exits(2).says("too large for SQS");
    user.towline("submit --cluster far --secret PASSWORD -- true").exits(2).says("cannot have --secret");
    user.towline(&format!("submit --sqs {queue}-missing -- true")).exits(1).says("does not exist");
    assert_eq!(sender.length(&queue), 2);

    let fifo = json!({"QueueName": unique("queue") + ".fifo", "Attributes": {"FifoQueue": "true"}});
    let fifo = sender.call("CreateQueue", fifo)["QueueUrl"].as_str().unwrap().to_owned();
    sender.user.towline(&format!("submit --sqs {fifo} -- true")).exits(0);
    assert_eq!(sender.length(&fifo), 1);
}

#[test]
fn the_service_queues_each_message_once_by_priority_and_leaves_bad_ones() {
    let (ns, sender) = (Namespace::new(), Sender::new());
    let dead = sender.queue(json!({}));
    let redrive =
        json!({"deadLetterTargetArn": sender.attributes(&dead)["QueueArn"], "maxReceiveCount": 4}).to_string();
    let queue = sender.queue(json!({"VisibilityTimeout": "3", "RedrivePolicy": redrive}));
    let submit = |line: &str| {
        sender.user.towline(&format!("submit --sqs {queue} -n {} -o json {line}", ns.name)).exits(0).json()
    };
    let low = submit("--name low -- echo low");
    let repeat = sender.receive(&queue)["Body"].clone();
    submit("--name high --priority 90 -- echo high");
    submit("--name nosy --cap-add SYS_ADMIN -- true");
    submit("--name astray -n default -- true");
    for body in [repeat, json!("not JSON")] {
        sender.call("SendMessage", json!({"QueueUrl": queue, "MessageBody": body}));
    }

    let config = format!("queues = [{{url = '{queue}', principal = 'pipeline', namespaces = ['{}']}}]\n", ns.name);
    let mut service = Service::new("", &format!("{config}caps.per-cluster = 0"));
    use_moto(service.operator.set("KUBECONFIG", admin_kubeconfig()));
    service.start();
    for reason in ["SYS_ADMIN", "pipeline may not use the namespace", "not a JSON object"] {
        service.process().await_stderr(reason);
    }
    wait_until("the bad messages are set aside", || sender.length(&queue) == 0);
    assert_eq!(sender.length(&dead), 3);
    let lanes = service.call("GET /queue").is(200)["lanes"].take();
    assert_eq!(texts(lanes[0]["next"].as_array().unwrap(), "name"), ["high", "low"]);

    service.restart_with(&config);
    let (ana, id) = (service.member("ana", &ns), low["jobId"].as_str().unwrap());
    ana.towline(&format!("attach {id}")).exits(0).prints("low\n");
    assert_eq!(ana.show(id)["submitter"], "pipeline");
}
