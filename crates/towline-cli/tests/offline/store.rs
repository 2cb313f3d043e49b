use crate::support::*;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;

#[test]
fn twenty_runs_share_one_new_store() {
    let user = User::local();
    for mut run in [(); 20].map(|()| user.start("run -- seq 2000")) {
        run.finish().exits(0).prints(&numbers(1..=2000)).never_says("warning");
    }
    assert_eq!(user.towline("list --state succeeded -o name").stdout.lines().count(), 20);
    user.shell("find .local/state/towline -perm /077").exits(0).prints("");
}

#[test]
fn a_writer_killed_at_any_moment_leaves_no_repeat_or_hole() {
    let seed = fastrand::u64(..);
    let mut random = fastrand::Rng::with_seed(seed);
    let user = User::local();
    let mut lines = 0;
    let rounds = if std::env::var_os("TOWLINE_TEST_THOROUGH").is_some() { 200 } else { 20 };
    for round in 0..rounds {
        // The job kills its own supervisor, from the side, while that is storing its output.
        let delay = f64::from(random.u32(0..120)) / 1000.0;
        user.towline(&format!("submit --name k{round} -- (sleep {delay}; kill -9 {SUPERVISOR}) & seq 100000000"))
            .code
            .filter(|code| *code <= 1)
            .unwrap();
        let logs = user.towline(&format!("attach k{round}")).exits(123).never_says("store in");
        let count = logs.stdout.lines().count() as u32;
        assert!(logs.stdout == numbers(1..=count), "seed {seed}, round {round}");
        lines += count;
    }
    assert!(lines > rounds, "the kills came too early to test anything");
    assert_eq!(user.towline("list --state lost -o name").exits(0).stdout.lines().count() as u32, rounds);
}

#[test]
fn pruning_goes_by_age_then_size_and_spares_running_jobs() {
    let user = User::local();
    user.towline("submit --name running -- sleep 600").exits(0);
    for name in ["old", "new"] {
        user.towline(&format!("run --name {name} -- head -c 300000 /dev/urandom")).exits(0);
    }
    assert_eq!(user.towline("prune -o json").json()["removed"], 0);
    assert_eq!(user.towline("prune --max-size 400Ki --dry-run -o json").json()["removed"], 1);
    user.towline("list -o name").prints("running\nold\nnew\n");
    user.towline("prune --max-size 400Ki").exits(0);
    user.towline("list -o name").prints("running\nnew\n");
    user.towline("prune --older-than 0").exits(0);
    user.towline("list -o name").prints("running\n");
    user.towline("cancel running").exits(0);
}

#[test]
fn the_store_keeps_to_its_size_unasked() {
    let mut user = User::local();
    user.set("TOWLINE_KEEP_SIZE", "1Mi");
    for _ in 0..6 {
        user.towline("run -- head -c 300000 /dev/urandom").exits(0).never_says("warning");
    }
    wait_until("the oldest are gone", || user.towline("list -o name").stdout.lines().count() == 3);
    assert_eq!(user.towline("run -- head -c 5000000 /dev/urandom").exits(0).says("keep-size").bytes.len(), 5_000_000);
}

#[test]
fn a_store_that_cannot_be_written_costs_a_warning_and_not_the_job() {
    let user = User::local();
    let script = "trap '' XFSZ; ulimit -f 150; towline run --name big -- sh -c 'seq 500000; exit 3'";
    user.shell(script).exits(3).prints(&numbers(1..=500_000)).says("are not kept");
    user.towline("attach big").exits(3).says("gap");
    user.shell("rm .local/state/towline/index.db*; mkdir .local/state/towline/index.db").exits(0);
    user.towline("run -- echo a; exit 3").exits(3).prints("a\n").says("are not kept");
    user.start("run -- echo up; sleep 600").await_stdout("up").signal(Signal::INT).finish().exits(130);
    user.towline("list").exits(1).says("cannot be used");
}

#[test]
fn a_read_only_store_is_still_read_and_jobs_still_run() {
    let user = User::local();
    user.towline("run --name before -- echo kept").exits(0);
    std::fs::copy(env!("CARGO_BIN_EXE_towline"), user.path("towline")).unwrap();
    let holders = format!("find /proc/[0-9]*/fd -lname '{}/*' 2>/dev/null", user.store().display());
    wait_until("the supervisor has left the store", || user.shell(&holders).stdout.is_empty());
    user.shell("chmod -R a+rX,a-w .").exits(0);
    let as_reader = |line: &str| {
        let mut command = user.program("./towline");
        // File modes don't bind root.
        if rustix::process::geteuid().is_root() {
            command.uid(65534).gid(65534);
        }
        Running::start(command.args(words(line))).finish()
    };
    as_reader("run -- echo a; exit 3").exits(3).prints("a\n").says("are not kept");
    as_reader("logs before").exits(0).prints("kept\n");
    std::fs::set_permissions(user.path(""), PermissionsExt::from_mode(0o700)).unwrap();
    user.shell("chmod -R u+w .").exits(0);
}

#[test]
fn a_store_of_format_1_opens_whole() {
    let user = User::new();
    let fixture = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/stores/format-1");
    user.shell(&format!(
        "mkdir -p .local/state && cp -r {fixture}/store .local/state/towline && cp {fixture}/kubeconfig ."
    ))
    .exits(0);
    user.gets_recorded_answers(&format!("{fixture}/expected.jsonl"));
}
