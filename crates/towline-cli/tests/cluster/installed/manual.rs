use crate::support::*;

/// These install Towline or run these very tests; `scripts/check-install` covers the former.
const SKIPPED: [&str; 4] = ["cargo install", "cargo test", "pip install", "scripts/"];

/// The page's shell blocks as one script. A line must exit with 0, unless its comment ends in `exits N`.
fn script_of(page: &str) -> String {
    let text = std::fs::read_to_string(in_repository(page)).unwrap().replace("\\\n", "");
    let blocks = text.split("```sh\n").skip(1).map(|rest| rest.split("```").next().unwrap());
    let lines = blocks
        .flat_map(str::lines)
        .filter(|line| !line.is_empty() && !SKIPPED.iter().any(|start| line.starts_with(start)));
    let checked = lines.map(|line| {
        let code = line.rsplit_once("exits ").and_then(|(_, code)| code.parse().ok()).unwrap_or(0);
        format!("{line}\ncode=$?; [ $code = {code} ] || {{ echo \"line $LINENO exited with $code\" >&2; exit 1; }}\n")
    });
    format!("trap 'kill $(jobs -p) 2>/dev/null' EXIT\n{}", checked.collect::<String>())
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
fn the_terminal_pages_commands_run() {
    let ns = Namespace::new();
    run_commands_of("docs/terminal.md", &ns).prints("core\n");
    ns.shell("zcat numbers.gz; cat core").prints(&format!("{}clue\n", numbers(1..=1000)));
}

#[test]
fn the_commands_for_warm_pods_and_workers_run() {
    let ns = Namespace::new();
    run_commands_of("docs/warm.md", &ns).prints_part("first\nsecond\n").prints_part("[task 200] task 200\n");
}

#[test]
fn the_guides_commands_run() {
    let ns = Namespace::new();
    run_commands_of("docs/guide.md", &ns).prints_part("task 3\n").prints_part("the nightly report\n");
    assert_eq!(ns.read("results/rows"), "4\n");
}
