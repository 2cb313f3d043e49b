//! A Job controller whose pods get a container from a webhook, and a follower that releases held pods.

use fastrand::Rng;
use jiff::Timestamp;
use serde_json::{Value, json};
use towline_core::status::{Reason, State};
use towline_core::syntax::indexes;
use towline_core::tracker::{JobRef, Observation, Question, Tracker};
use towline_core::view::{ApiJob, ApiPod};

/// The seconds that the Job controller waits before it replaces a failed pod.
const BACK_OFF: i64 = 10;

/// An exit code, with the second at which it comes.
type End = (i32, i64);

struct Pod {
    task: usize,
    created: i64,
    own: End,
    proxy: Option<End>,
    proxy_is_first: bool,
    deleted: Option<i64>,
}

struct World {
    is_array: bool,
    retries: usize,
    parallelism: usize,
    /// For each task, the exit code of each attempt.
    codes: Vec<Vec<i32>>,
    pods: Vec<Pod>,
    now: i64,
}

fn time(second: i64) -> Timestamp {
    Timestamp::from_second(1_000_000 + second).unwrap()
}

impl Pod {
    /// Whether Kubernetes has seen it end, and if so, whether well.
    fn counted(&self, now: i64) -> Option<bool> {
        let (proxy_code, proxy_end) = self.proxy?;
        (self.own.1.max(proxy_end) <= now).then_some(self.own.0 == 0 && proxy_code == 0)
    }
}

impl World {
    fn pods_of(&self, task: usize) -> impl Iterator<Item = &Pod> {
        self.pods.iter().filter(move |pod| pod.task == task)
    }

    fn counts(&self, task: usize, success: bool) -> usize {
        self.pods_of(task).filter(|pod| pod.counted(self.now) == Some(success)).count()
    }

    fn listed(&self, success: bool) -> Vec<u32> {
        let is_listed = |task: &usize| self.counts(*task, success) > if success { 0 } else { self.retries };
        (0..self.codes.len()).filter(is_listed).map(|task| task as u32).collect()
    }

    fn start_pods(&mut self, random: &mut Rng, proxy: Option<i32>) {
        for task in 0..self.codes.len() {
            let active = self.pods.iter().filter(|pod| pod.counted(self.now).is_none()).count();
            let attempts = self.pods_of(task).count();
            let is_due = self.pods_of(task).all(|pod| pod.counted(self.now - BACK_OFF) == Some(false));
            if active < self.parallelism && is_due && attempts <= self.retries {
                self.pods.push(Pod {
                    task,
                    created: self.now,
                    own: (self.codes[task][attempts], self.now + random.i64(1..5)),
                    proxy: proxy.map(|code| (code, self.now + random.i64(1..5))),
                    proxy_is_first: random.bool(),
                    deleted: None,
                });
            }
        }
    }

    fn job(&self) -> Observation {
        let write = |success| indexes::write(&self.listed(success));
        let mut job = json!({
            "metadata": {"uid": "job", "creationTimestamp": time(0), "annotations": {"towline.dev/submission": "s"}},
            "spec": {"backoffLimit": self.retries, "template": {"spec": {"containers": [{"name": "main"}]}}},
        });
        if self.is_array {
            job["spec"]["completionMode"] = "Indexed".into();
            job["spec"]["completions"] = self.codes.len().into();
            job["spec"]["parallelism"] = self.parallelism.into();
            job["spec"]["backoffLimitPerIndex"] = self.retries.into();
            job["status"] = json!({"completedIndexes": write(true), "failedIndexes": write(false)});
        }
        Observation::Job(serde_json::from_value::<ApiJob>(job).unwrap().into())
    }

    fn pod(&self, number: usize) -> Value {
        let pod = &self.pods[number];
        let status = |name: &str, end: Option<End>| match end.filter(|(_, at)| *at <= self.now) {
            Some((code, at)) => {
                json!({"name": name, "state": {"terminated": {"exitCode": code, "startedAt": time(pod.created), "finishedAt": time(at)}}})
            }
            None => json!({"name": name, "state": {"running": {"startedAt": time(pod.created)}}}),
        };
        let names = if pod.proxy_is_first { ["proxy", "main"] } else { ["main", "proxy"] };
        let index = self.is_array.then(|| json!({"batch.kubernetes.io/job-completion-index": pod.task.to_string()}));
        let phase = pod.counted(self.now).map_or("Running", |success| if success { "Succeeded" } else { "Failed" });
        json!({
            "metadata": {
                "name": number.to_string(), "uid": number.to_string(), "labels": {"controller-uid": "job"},
                "creationTimestamp": time(pod.created), "deletionTimestamp": pod.deleted.map(time), "annotations": index,
            },
            "spec": {"restartPolicy": "Never", "containers": names.map(|name| json!({"name": name}))},
            "status": {"phase": phase, "containerStatuses": [status("main", Some(pod.own)), status("proxy", pod.proxy)]},
        })
    }

    fn show_to(&self, tracker: &mut Tracker, random: &mut Rng) {
        let view = |number| serde_json::from_value::<ApiPod>(self.pod(number)).unwrap().into();
        let mut observations = [self.job(), Observation::Pods((0..self.pods.len()).map(view).collect(), None)];
        random.shuffle(&mut observations);
        for observation in observations {
            tracker.observe(observation);
        }
        for question in tracker.questions() {
            if let Question::Evictions(uids) = question {
                tracker.observe(Observation::EvictionsChecked(uids));
            }
        }
    }
}

pub fn case(random: &mut Rng) {
    let is_array = random.bool();
    let tasks = if is_array { random.usize(1..5) } else { 1 };
    let retries = random.usize(0..3);
    let mut codes_of_a_task = || (0..=retries).map(|_| [0, 0, 3, 4][random.usize(0..4)]).collect();
    let codes = (0..tasks).map(|_| codes_of_a_task()).collect();
    let mut world = World { is_array, retries, parallelism: random.usize(1..=tasks), codes, pods: Vec::new(), now: 0 };
    // A proxy that fails by itself makes Kubernetes repeat an array's tasks, and nothing can prevent that.
    let proxy = [None, Some(0), Some(if is_array && retries > 0 { 0 } else { 9 })][random.usize(0..3)];
    let mut tracker = Tracker::new(JobRef { uid: "job".into(), ..JobRef::default() }, &Default::default());
    let mut last = None;
    while world.now < 200 && tracker.result().is_none() {
        world.start_pods(random, proxy);
        world.show_to(&mut tracker, random);
        last = tracker.step(time(world.now)).report.or(last);
        for held in tracker.pods_to_release() {
            let pod = &mut world.pods[held.uid.parse::<usize>().unwrap()];
            assert!(pod.own.1 <= world.now, "a pod was released while it worked");
            pod.deleted = Some(world.now + 1);
            pod.proxy = Some(([0, 137][random.usize(0..2)], world.now + 2));
        }
        world.now += 1;
    }

    for task in 0..tasks {
        assert!(world.pods_of(task).filter(|pod| pod.own.0 == 0).count() <= 1, "a success was repeated");
    }
    let status = last.unwrap().status;
    if !status.state.is_final() {
        assert!(is_array && retries > 0 && world.parallelism < tasks && proxy.is_none(), "{status:?}");
        assert_eq!(status.reason, Some(Reason::SidecarRunning));
        return;
    }
    let failed: Vec<_> = (0..tasks).filter(|task| !world.codes[*task].contains(&0)).collect();
    let code = failed.first().map_or(0, |task| world.codes[*task][retries]);
    assert_eq!((status.state == State::Succeeded, status.exit_code), (failed.is_empty(), Some(code)), "{status:?}");
    if is_array {
        assert_eq!(status.failed_indexes, failed.iter().map(|task| *task as u32).collect::<Vec<_>>());
    }
}
