//! Many jobs or pods at once.

use crate::cost::*;
use crate::support::*;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::process::{Child, Command};

fn with(mut command: Command, arguments: &[&str]) -> Command {
    command.args(arguments);
    command
}

fn stern(ns: &Namespace) -> Command {
    with(ns.program("stern"), &[".", "-n", &ns.name, "--max-log-requests", "1000", "--qps", "-1", "--color", "never"])
}

/// Gives stern time for the last lines, and then ends it.
fn cost_of_stern(ns: &Namespace, stern: Child, start: Instant, lines: usize) -> Cost {
    let (wall, ended) = (start.elapsed().as_secs_f64(), Instant::now());
    wait_until("stern has all, or gets no more", || lines_of(ns, "stern") >= lines || ended.elapsed().as_secs() >= 5);
    rustix::process::kill_process(rustix::process::Pid::from_child(&stern), Signal::TERM).unwrap();
    Cost { wall, ..cost_of(stern, start) }
}

fn has_ended(ns: &Namespace, pods: usize) -> bool {
    ns.kubectl("get pods --field-selector status.phase=Succeeded -o name").lines().count() == pods
}

pub fn a_hundred_real_jobs() {
    // All namespaces go at the end, so that nobody shares the node with the clearing of another's pods.
    let spaces = [Namespace::new(), Namespace::new(), Namespace::new()];
    let lines = |ns, file| format!("{} of 2000 lines", lines_of(ns, file));
    let ours = measure(&spaces[0], with(spaces[0].example("fan_out"), &["100", "print", "seq", "20"]), "out");
    report("Towline, 100 jobs", ours, ours, &lines(&spaces[0], "out"));

    let launcher = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/peers/launcher.py");
    let python =
        measure(&spaces[1], with(spaces[1].program("python"), &[launcher, &spaces[1].name, "100", "seq", "20"]), "out");
    report("the Python launcher", python, ours, &lines(&spaces[1], "out"));

    let ns = &spaces[2];
    let job = |number| {
        Namespace::job(
            &format!("job-{number}"),
            json!({"containers": [{"name": "main", "image": "busybox:1.35", "command": ["seq", "20"]}]}),
            json!({}),
        )
    };
    let file = ns.write(
        "jobs.json",
        json!({"apiVersion": "v1", "kind": "List", "items": (0..100).map(job).collect::<Vec<_>>()}).to_string(),
    );
    let (start, following) = (Instant::now(), spawn(ns, stern(ns), "stern"));
    let steps =
        [format!("create -f {}", file.display()), "wait jobs --all --for condition=Complete --timeout 10m".into()];
    let kubectl = steps.iter().map(|step| measure(ns, kubectl_in(ns, step), "out")).fold(Cost::default(), Cost::then);
    let stern = cost_of_stern(ns, following, start, 2000);
    let both = Cost { wall: kubectl.wall, cpu: kubectl.cpu + stern.cpu, memory: kubectl.memory + stern.memory };
    report("kubectl create and wait, with stern", both, ours, &lines(ns, "stern"));
}

pub fn five_hundred_pods_logging() {
    const OPTIONS: &str = "--together 500 --lines 600 --seconds 60";
    let (own, other) = (Namespace::new(), Namespace::new());
    let _nodes = (SimulatedNode::serve(&own, OPTIONS), SimulatedNode::serve(&other, OPTIONS));
    let ours = measure(&own, own.command("run --array 0-499 -- true"), "out");
    report("towline run, 500 pods", ours, ours, &format!("{} of 300000 lines", lines_of(&own, "out")));

    let (start, following) = (Instant::now(), spawn(&other, stern(&other), "stern"));
    other.towline("submit --name theirs --array 0-499 -- true").exits(0);
    other.await_condition("theirs", "Complete");
    assert!(has_ended(&other, 500));
    let theirs = cost_of_stern(&other, following, start, 300_000);
    report("stern", theirs, ours, &format!("{} of 300000 lines", lines_of(&other, "stern")));
}

/// Towline's requests about a namespace, and the most watches that it had at once, from the server's audit log.
fn requests_about(ns: &Namespace) -> (usize, i32) {
    let folder = std::path::Path::new(&admin_kubeconfig()).with_file_name("log");
    let logs = folder.read_dir().expect("this needs the audit log of scripts/cluster").flatten();
    let logs = logs.filter(|log| log.file_name().to_string_lossy().starts_with("requests"));
    let lines = logs.flat_map(|log| BufReader::new(File::open(log.path()).unwrap()).lines().map_while(Result::ok));
    let (mut requests, mut changes) = (std::collections::HashSet::new(), Vec::new());
    for line in lines.filter(|line| line.contains("\"userAgent\":\"towline/") && line.contains(&ns.name)) {
        let entry: Value = serde_json::from_str(&line).unwrap();
        requests.insert(entry["auditID"].to_string());
        if entry["verb"] == "watch" {
            changes
                .push((entry["stageTimestamp"].to_string(), if entry["stage"] == "ResponseStarted" { 1 } else { -1 }));
        }
    }
    changes.sort();
    let open = changes.iter().scan(0, |open, (_, change)| {
        *open += change;
        Some(*open)
    });
    (requests.len(), open.max().unwrap_or_default())
}

pub fn jobs_tracked(count: usize) {
    let ns = Namespace::new();
    let _node = SimulatedNode::serve(&ns, &format!("--together {count}"));
    let tracking = with(ns.program("timeout"), &["30m", ns.example("fan_out").get_program().to_str().unwrap()]);
    let ours = measure(&ns, with(tracking, &[&count.to_string(), "skip", "true"]), "out");
    assert!(ns.read("stderr").contains(&format!("launched: {count}, unfinished: 0, failed: 0")));
    let (requests, watches) = requests_about(&ns);
    let each = ours.cpu * 1000.0 / count as f64;
    report(
        &format!("Towline, {count} jobs"),
        ours,
        ours,
        &format!("{requests} requests, {watches} watches, {each:.2} ms of CPU a job"),
    );

    let start = Instant::now();
    while ns.kubectl("get jobs --field-selector status.successful=1 -o name").lines().count() < count {
        assert!(start.elapsed().as_secs() < 900, "the Job controller did not catch up");
        std::thread::sleep(Duration::from_secs(5));
    }
    let thrice = |command: &dyn Fn() -> Command, file| median(&[(); 3].map(|()| measure(&ns, command(), file)));
    let (ours, theirs) = (thrice(&|| ns.command("list"), "ours"), thrice(&|| kubectl_in(&ns, "get jobs"), "theirs"));
    report("towline list", ours, ours, &format!("{} jobs", lines_of(&ns, "ours") - 1));
    report("kubectl get jobs", theirs, ours, &format!("{} jobs", lines_of(&ns, "theirs") - 1));
    // Deleting them one by one would take longer than the benchmark did.
    ns.kubectl(&format!("delete namespace {} --wait=false", ns.name));
    std::fs::remove_dir_all(ns.path("")).ok();
    std::mem::forget(ns);
}
