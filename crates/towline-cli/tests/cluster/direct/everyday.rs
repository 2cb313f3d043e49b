use crate::support::*;

#[test]
fn commands_take_the_latest_job_and_suggest_the_nearest_name() {
    everyday_cases::commands_take_the_latest_job_and_suggest_the_nearest_name(&Namespace::new());
}

#[test]
fn a_copy_tells_that_the_files_have_changed() {
    everyday_cases::a_copy_tells_that_the_files_have_changed(&Namespace::new());
}

#[test]
fn a_projects_file_makes_the_daily_command_short() {
    everyday_cases::a_projects_file_makes_the_daily_command_short(&Namespace::new());
}

#[test]
fn a_projects_setup_runs_in_the_pod() {
    let ns = Namespace::new();
    ns.write("towline.toml", "setup = 'echo ready >/tmp/note'");
    ns.towline("run -- cat /tmp/note").exits(0).prints("ready\n");
    ns.towline("run --setup= -- cat /tmp/note").exits(1);
}

#[test]
fn hints_name_the_namespace_and_the_kind_and_work_as_they_are() {
    let mut ns = Namespace::new();
    let run = format!("run -n {}", ns.name);
    ns.set("TOWLINE_NAMESPACE", "default");
    let slow = format!("{run} --name slow --pod --grace 1s");
    let left = ns.towline(&format!("{slow} --timeout 1s -- echo up; sleep 600")).exits(124);
    let mut attached = Running::start(ns.program("bash").args(["-c", &left.suggestion("towline attach")]));
    attached.await_stdout("up\n");
    let taken = ns.towline(&format!("{slow} -- true")).exits(125);
    ns.shell(&taken.suggestion("towline cancel")).exits(0);
    attached.finish().exits(125);

    let kept = ns.towline(&format!("{run} --keep-failed 2m --grace 1s -- echo clue >/tmp/core; exit 1")).exits(1);
    let mut terminal = Terminal::start(&ns, &kept.suggestion("towline exec")["towline ".len()..]);
    terminal.press("cat /tmp/core; exit\n").await_text("clue");

    let submitted = ns.towline(&format!("{} --fetch out -- echo made >out", run.replace("run", "submit"))).exits(0);
    ns.shell(&submitted.suggestion("towline fetch")).exits(0);
    assert_eq!(ns.read("out"), "made\n");

    let warm = ns.towline(&format!("{run} --warm -- true")).exits(0);
    ns.shell(&warm.suggestion("towline warm stop")).exits(0);
    assert!(!ns.has("pods -l towline.dev/warm"));

    ns.set_quota("count/jobs.batch=0");
    let full = ns.towline(&format!("{run} --start-timeout 1s -- true"));
    ns.shell(&full.suggestion("towline delete")).exits(0);
}
