use crate::support::*;

/// These install Towline or run these very tests; `scripts/check-install` covers the former.
const SKIPPED: [&str; 4] = ["cargo install", "cargo test", "pip install", "scripts/"];

/// The page's shell blocks as one script. A line must exit with 0, unless its comment ends in `exits N`.
fn script_of(page: &str) -> String {
    let text = std::fs::read_to_string(in_repository(page)).unwrap().replace("\\\n", "");
    let blocks = text.split("```sh\n").skip(1).map(|rest| rest.split("```").next().unwrap());
    let mut script = String::from("trap 'kill $(jobs -p) 2>/dev/null' EXIT\n");
    let mut is_in_file = false;
    for line in blocks.flat_map(str::lines).filter(|line| !SKIPPED.iter().any(|start| line.starts_with(start))) {
        script += &format!("{line}\n");
        is_in_file = line.ends_with("<<'END'") || (is_in_file && line != "END");
        if !is_in_file {
            let code = line.rsplit_once("exits ").and_then(|(_, code)| code.parse().ok()).unwrap_or(0);
            script +=
                &format!("code=$?; [ $code = {code} ] || {{ echo \"line $LINENO exited with $code\" >&2; exit 1; }}\n");
        }
    }
    script
}

fn run_commands_of(page: &str, ns: &Namespace) -> Ended {
    ns.configure("");
    ns.write("page.sh", script_of(page));
    ns.shell(&format!("cp -r '{}' . && bash -v page.sh", in_repository("examples").display())).exits(0)
}

#[test]
fn the_readmes_commands_do_what_it_says() {
    let mut ns = Namespace::new();
    let second =
        std::env::var("TOWLINE_TEST_SECOND_KUBECONFIG").expect("this needs a second cluster: run scripts/test");
    let other = ns.kubectl(&format!("--kubeconfig {second} config view --minify --flatten -o json"));
    let (mut config, other): (_, Value) = (ns.kubeconfig(), serde_json::from_str(&other).unwrap());
    for part in ["cluster", "user"] {
        let list = format!("{part}s");
        config[&list] =
            json!([{"name": "eu", part: config[&list][0][part]}, {"name": "us", part: other[&list][0][part]}]);
    }
    config["contexts"] =
        json!(["eu", "us"].map(|name| json!({"name": name, "context": {"cluster": name, "user": name}})));
    config["current-context"] = "eu".into();
    let path = ns.write("both.kubeconfig", config.to_string());
    ns.set("KUBECONFIG", path);
    ns.kubectl(&format!("--kubeconfig {second} create namespace {}", ns.name));
    let ended = run_commands_of("README.md", &ns);
    ns.kubectl(&format!("--kubeconfig {second} delete namespace {} --wait=false", ns.name));
    let expected = [
        "migrating shop to v2\n",
        "only monday\n",
        "went over its memory limit of 32Mi",
        "loading\n",
        "hello from us\n",
    ];
    expected.into_iter().fold(ended, Ended::prints_part);
    assert_eq!(ns.read("examples/out/2/loss.txt"), "0.04\n");
}

#[test]
fn the_tutorials_commands_run() {
    let ended = run_commands_of("docs/tutorial.md", &Namespace::new());
    ended.prints_part("training with rate 2\n50\n").prints_part("25\n0\n20\n").says("task 1: rate=0\n");
}

#[test]
fn the_commands_for_running_a_job_and_for_its_files_run() {
    let ns = Namespace::new();
    run_commands_of("docs/install.md", &ns);
    run_commands_of("docs/guide.md", &ns)
        .prints_part("mode fast\n1\n2\n3\n")
        .prints_part("14 characters\nready\nhello\n");
    run_commands_of("docs/files.md", &ns).prints("4\nreport.txt\nfirst\nfirst\nsecond\n").says("yours have changed");
    run_commands_of("docs/settings.md", &ns).prints_part("TOWLINE_MEMORY");
}

#[test]
fn the_commands_for_ci_run() {
    let ended = run_commands_of("docs/ci.md", &Namespace::new());
    ended
        .prints_part("migrating shop to v3\n")
        .prints_part("the nightly report\nonly monday\n")
        .says("the existing job");
}

#[test]
fn the_commands_for_sweeps_run() {
    let ended = run_commands_of("docs/sweeps.md", &Namespace::new());
    ended.prints_part("0.2\n0.02\n0.04\n").prints_part("\n0.01 4\n").says("task 2: rate=0.01 layers=4\n");
}

#[test]
fn the_commands_for_debugging_run() {
    let ns = Namespace::new();
    run_commands_of("docs/debugging.md", &ns).prints_part("mended\ncore\n").says("so this is from the store");
    assert_eq!(ns.read("core"), "clue\n");
}

#[test]
fn the_commands_for_interactive_work_and_for_events_run() {
    let ns = Namespace::new();
    run_commands_of("docs/terminal.md", &ns).prints_part("numbers.gz\nPOD");
    ns.shell("zcat numbers.gz").prints(&numbers(1..=1000));
    run_commands_of("docs/events.md", &ns).prints_part("towline.job.succeeded  told");
}

#[test]
fn the_commands_for_warm_pods_and_workers_run() {
    let ns = Namespace::new();
    run_commands_of("docs/warm.md", &ns).prints_part("first\nsecond\n").prints_part("[task 200] task 200\n");
}
