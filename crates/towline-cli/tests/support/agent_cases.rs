//! What the agent gives alike on a cluster and with `--local`.

use super::{Signal, Terminal, User, Value, json, wait_until};
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};

/// Gives the job an empty working folder that any user may write to.
fn with_folder(user: &User) -> &'static str {
    user.write("seed", "");
    "--send seed"
}

pub fn a_job_with_stdin_is_a_filter(user: &User) {
    let noise = user.write_noise("noise", 5 << 20);
    let script = r#"towline run --name filter -i -- sh -c 'echo aside >&2; cat; printf "\r\nend"; exit 9' <noise"#;
    let ended = user.shell(script).exits(9).says("aside\n");
    assert!(ended.bytes == [&noise[..], b"\r\nend"].concat());
    // Stdout may be a database dump, so it is in no log.
    user.towline("logs filter").exits(0).prints("aside\n");
    user.towline("run -i -- wc -c").exits(0).prints("0\n");
    user.shell("towline run -q -i -- yes | head -1; exit ${PIPESTATUS[0]}").exits(141).prints("y\n");
    user.towline("rerun filter").exits(2).says("pass -i");
}

pub fn input_that_is_cut_short_never_looks_complete(user: &User) {
    let (mut run, mut stdin) = user.start_with_stdin("run --name load -i -- cat; echo committed >&2");
    stdin.write_all(b"half\n").unwrap();
    run.await_stdout("half\n").signal(Signal::INT);
    drop(stdin);
    run.finish().exits(130).never_says("committed");
    assert_eq!(user.show("load")["state"], "cancelled");
}

pub fn a_paused_reader_holds_the_command_back(user: &User) {
    let script = "echo start; until [ -e go ]; do sleep 0.1; done; \
        for i in $(seq 64); do head -c 1048576 /dev/zero; echo $i >count; done";
    let mut run = user.start(&format!("run --name held -i {} -- {script}", with_folder(user)));
    run.await_stdout("start\n").pause_reading(true);
    user.towline("exec held -- touch go").exits(0);
    // A command that nothing held back would have ended while this one counts.
    let count = user.towline("exec held -- sleep 2; cat count 2>/dev/null || echo 0").exits(0).stdout;
    assert!(count.trim().parse::<u32>().unwrap() < 16, "{count} MiB went nowhere");
    assert_eq!(run.finish().exits(0).bytes.len(), "start\n".len() + (64 << 20));
}

pub fn unread_stdin_is_told_of_once(user: &User) {
    user.write("data", "rows\n");
    let ended = user.shell("towline run -- cat <data").exits(0).prints("");
    assert_eq!(ended.stderr.matches("pass -i").count(), 1, "{}", ended.stderr);
    user.towline("run -- cat").exits(0).never_says("pass -i");
}

pub fn a_shell_has_a_terminal_that_resizes_and_takes_ctrl_c(user: &User) {
    let mut terminal = Terminal::start(user, "shell");
    terminal.await_raw_mode().press("stty size\r").await_text("30 100\r\n");
    terminal.resize(132, 43).press("until stty size | grep 132; do sleep 0.1; done\r").await_text("43 132\r\n");
    terminal.press("sh -c 'echo sleep$((1+1)); exec sleep 600'\r").await_text("sleep2").press("\x03").await_text("^C");
    terminal.press("echo code=$?\r").await_text("code=130").press("exit 7\r").exits(7);
    user.shell("echo 'echo $((6*7))' | towline shell").exits(0).prints("42\n");
}

pub fn the_terminal_is_restored_on_every_way_out(user: &User) {
    let start = |name: &str| {
        let mut terminal = Terminal::start(user, &format!("run --name {name} -it -- echo ready; exec sleep 600"));
        terminal.await_text("ready").await_raw_mode();
        terminal
    };
    start("typed").press("\x03").exits(130);
    start("terminated").signal(Signal::TERM).exits(143);
    start("hung-up").signal(Signal::HUP).exits(129);
    let mut cancelled = start("cancelled");
    let mut inside = Terminal::start(user, "exec -it cancelled -- echo inside; exec sleep 600");
    inside.await_text("inside").await_raw_mode().signal(Signal::QUIT).exits(131);
    user.towline("cancel cancelled").exits(0);
    cancelled.exits(125).await_text("Cancelled");
}

pub fn a_terminal_needs_no_stdin(user: &User) {
    let script = "[ -t 0 ] && [ -t 1 ] && [ -t 2 ] && echo terminal; cat; exit 4";
    user.towline(&format!("run --name coloured -t -- {script}")).exits(4).prints("terminal\r\n");
    user.towline("logs coloured").exits(0).prints_part("terminal");
}

pub fn exec_and_cp_look_inside_a_running_job(user: &User) {
    let script = "echo task $TOWLINE_INDEX >own; echo up; exec sleep 600";
    let mut run = user.start(&format!("run --name sweep --array 3,5 -e MODE=x {} -- {script}", with_folder(user)));
    wait_until("both run", || run.stdout().matches("up\n").count() == 2);
    user.towline("exec sweep -- true").exits(2).says("--index with one of 3,5");
    let inside = user.towline("exec sweep --index 5 -- cat own; echo $MODE $TOWLINE_INDEX; echo aside >&2; exit 6");
    inside.exits(6).prints("task 5\nx 5\n").says("aside");
    user.towline_with("exec sweep --index 3", &["--", "no-such-program"]).exits(127).says("no-such-program");
    user.shell("echo piped | towline exec -i sweep --index 3 -- cat").exits(0).prints("piped\n");

    let noise = user.write_noise("data/deep/a b", 3 << 20);
    user.towline("cp data sweep:copy --index 3").exits(0);
    user.towline("cp sweep:copy back --index 3").exits(0);
    assert!(std::fs::read(user.path("back/deep/a b")).unwrap() == noise);
    user.towline("cp sweep:own back --index 5").exits(0);
    assert_eq!(user.read("back/own"), "task 5\n");
    user.towline("cp sweep:copy none --index 5").exits(1).says("no such file or folder");
    assert!(!user.path("none").exists());
    run.signal(Signal::INT).finish().exits(130);
    user.towline("exec sweep --index 3 -- true").exits(125).says("has ended");
}

pub fn a_failed_job_is_kept_for_a_look_inside(user: &User) {
    let options = format!("--keep-failed 1h {}", with_folder(user));
    user.towline(&format!("run --name kept {options} -- echo clue >core; echo last; exit 3"))
        .exits(3)
        .prints("last\n")
        .says("towline exec");
    assert_eq!(user.show("kept")["state"], "failed");
    user.towline("exec kept -- cat core").exits(0).prints("clue\n");
    user.towline("cp kept:core .").exits(0);
    assert_eq!(user.read("core"), "clue\n");
    user.towline("delete kept").exits(0);
    user.towline(&format!("run --name good {options} -- true")).exits(0);
    user.towline("exec good -- true").exits(125).says("has ended");
}

pub fn usage_is_recorded_and_shown_live(user: &User) {
    // `tail` holds a line with no end in memory. The count ends the loop where a failed test leaves it running.
    let busy = "until [ -e go ] || [ $((i += 1)) -gt 100000000 ]; do :; done";
    let script = format!("(head -c 40000000 /dev/zero; echo filled >&2; {busy}) | tail >/dev/null");
    let mut run = user.start(&format!("run --name busy --memory 190Mi {} -o json -- {script}", with_folder(user)));
    run.await_stdout("filled");
    let number = |value: &Value| value.as_f64().unwrap();
    wait_until("it is seen at work", || {
        let pod = user.towline("top busy -o json").exits(0).json();
        number(&pod["memoryBytes"]) > 35e6 && number(&pod["cpus"]) > 0.05 && number(&pod["cpuSeconds"]) > 0.3
    });
    user.towline("top").exits(0).prints_part("PEAK").prints_part("busy");
    user.towline("exec busy -- touch go");
    let job = run.finish().exits(0).result();
    assert!((35e6..200e6).contains(&number(&job["usage"]["peakMemoryBytes"])), "{job}");
    assert!(number(&job["usage"]["cpuSeconds"]) > 0.3 && job["usage"] == job["attempts"][0]["usage"], "{job}");
    user.towline("show busy").exits(0).prints_part("Peak memory").prints_part("CPU time");
}

/// Makes a checkpoint on SIGTERM, and takes its time over it.
pub const CHECKPOINTING: &str =
    "mkdir -p out; trap 'sleep 1; echo saved >out/state; exit 0' TERM; echo training; sleep 600 & wait";

pub fn a_checkpoint_written_on_sigterm_is_fetched(user: &User) {
    let start = |name: &str, flags: &str| {
        let mut run =
            user.start(&format!("run --name {name} --grace 1m --fetch out:{name} {flags} -- {CHECKPOINTING}"));
        run.await_stdout("training");
        run
    };
    start("interrupted", "").signal(Signal::INT).finish().exits(130);
    let mut cancelled = start("cancelled", "");
    user.towline("cancel cancelled").exits(0);
    cancelled.finish().exits(125);
    start("late", "--deadline 20s").finish().exits(124);
    for name in ["interrupted", "cancelled", "late"] {
        assert_eq!(user.read(&format!("{name}/state")), "saved\n");
    }
}

pub fn sync_keeps_whole_checkpoints(user: &User) {
    let script = "mkdir -p out; echo one >out/state; until [ -e go ]; do sleep 0.1; done; \
        exec 3>out/state; echo half >&3; echo >out/marker; until [ -e end ]; do sleep 0.1; done; echo whole >&3";
    let mut run = user.start(&format!("run --name train --fetch out --sync 1s -- {script}"));
    wait_until("the first is here", || user.path("out/state").exists());
    user.towline("exec train -- touch go").exits(0);
    wait_until("a later round has come", || user.path("out/marker").exists());
    assert_eq!(user.read("out/state"), "one\n");
    user.towline("exec train -- touch end");
    run.finish().exits(0);
    assert_eq!(user.read("out/state"), "half\nwhole\n");
    user.shell("ls -A . out | grep towline-fetch").exits(1);
}

pub fn setup_runs_first_and_its_failure_is_named(user: &User) {
    user.write("needs", "numpy\n");
    let run = |setup| user.towline_with("run --send needs -o json --setup", &[setup, "--", "cat", "installed"]);
    run("echo $(cat needs) >installed").exits(0).prints_part("numpy");
    let failed = run("echo no such package; exit 4").exits(125).prints_part("no such package");
    let job = failed.says("--setup failed").says("code 4").result();
    assert_eq!((&job["reason"], &job["state"]), (&json!("SetupFailed"), &json!("failed")));
}

pub fn ports_are_forwarded_on_loopback(user: &User) {
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let busybox = "exec httpd -f -p 127.0.0.1:$PORT";
    let script = format!(
        "echo hello >index.html; command -v python3 >/dev/null || {busybox}; exec python3 -m http.server -b 127.0.0.1 $PORT"
    );
    let mut run =
        user.start(&format!("run --name web --port 0:{port} -e PORT={port} {} -- {script}", with_folder(user)));
    let said = run.await_stderr(&format!("port {port}")).stderr();
    let local_port = said.split("127.0.0.1:").nth(1).unwrap().split(|next: char| !next.is_ascii_digit()).next();
    let local_port: u16 = local_port.unwrap().parse().unwrap();
    wait_until("it answers", || get_page(local_port).ends_with("hello\n"));
    assert!(TcpStream::connect(("127.0.0.2", local_port)).is_err(), "it listens on every address");

    let mut forward = user.start(&format!("port-forward web 0:{port} -o json"));
    let item: Value = serde_json::from_str(&forward.await_stdout("\n").stdout()).unwrap();
    assert!(get_page(item["localPort"].as_u64().unwrap() as u16).ends_with("hello\n"));
    user.towline(&format!("run --name second --port {local_port}:{port} -- true")).exits(2).says("in use");
    user.towline("show second").exits(1);
    run.signal(Signal::INT).finish().exits(130);
    forward.finish().exits(0).says("has ended");
}

/// Empty while nothing listens in the job.
fn get_page(port: u16) -> String {
    let mut connection = TcpStream::connect(("127.0.0.1", port)).unwrap();
    let mut page = String::new();
    connection.write_all(b"GET / HTTP/1.0\r\n\r\n").and_then(|()| connection.read_to_string(&mut page)).ok();
    page
}
