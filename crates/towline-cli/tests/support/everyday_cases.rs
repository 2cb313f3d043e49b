//! The conveniences of every day, which must hold alike on a cluster, through a service and with `--local`.

use super::{User, json};

pub fn commands_take_the_latest_job_and_suggest_the_nearest_name(user: &User) {
    user.towline("logs").exits(1).says("you have started none");
    user.towline("run --name first -- echo one").exits(0);
    user.towline("run --name training -- echo two; exit 3").exits(3);
    let told = "your latest job is training";
    user.towline("logs").exits(0).prints("two\n").says(told);
    user.towline("attach").exits(3).prints("two\n").says(told);
    user.towline("show").exits(0).prints_part("sh -c 'echo two; exit 3'").says(told);
    assert_eq!(user.show("training")["command"], json!(["sh", "-c", "echo two; exit 3"]));
    assert!(!user.towline("events").exits(0).says(told).stdout.contains("first"));
    user.towline("events --all").exits(0).prints_part("first").prints_part("training");
    for list in ["ls", "ps"] {
        user.towline(&format!("{list} -o name")).exits(0).prints_lines(&["first", "training"]);
    }
    for command in ["logs", "show", "attach", "wait", "cancel", "delete", "rerun", "fetch", "tasks", "top"] {
        user.towline(&format!("{command} trainnig")).says("did you mean training?");
    }
    let unknown = user.towline("show zzz").exits(1).never_says("did you mean");
    user.shell(&unknown.suggestion("towline list")).exits(0).prints_part("training");
}

pub fn a_sweep_speaks_of_its_rows_and_its_hint_runs_the_failed_ones(user: &User) {
    user.write("sweep.csv", "rate,model\n0.1,small\n-2,large v2\n0.3,=cmd|x\n");
    user.write("code", "5");
    let script = "mkdir out; cp code out; [ $rate != -2 ] || exit $(cat code)";
    let line = format!("run --name rates --each sweep.csv --parallel 2 --send code --fetch out -- {script}");
    let failed = user.towline(&line).exits(5).says("task 1: rate=-2 model=\"large v2\"\n").never_says("small");
    assert_eq!(user.show("rates")["parallelism"], 2);

    let tasks = user.towline("tasks rates -o json").exits(0).json_lines();
    assert_eq!(tasks[2]["columns"], json!({"rate": "0.3", "model": "=cmd|x"}));
    assert_eq!(
        (&tasks[1]["index"], &tasks[1]["state"], &tasks[1]["exitCode"]),
        (&json!(1), &json!("failed"), &json!(5))
    );
    assert!(tasks.iter().all(|task| task["durationSeconds"].is_number() && task["peakMemoryBytes"].is_number()));
    let csv = "index,rate,model,state,exit_code\n0,0.1,small,succeeded,0\n1,-2,large v2,failed,5\n2,0.3,'=cmd|x,succeeded,0\n";
    user.shell("towline tasks rates -o csv | cut -d, -f1-5").prints(csv);
    user.towline("tasks").exits(0).prints_part("INDEX   rate   model      STATE       EXIT");

    // The failed indexes keep their rows, whatever has become of the file.
    user.write("sweep.csv", "rate,model\n7,a\n8,b\n9,c\n");
    user.write("out/0/code", "kept");
    user.write("out/1/code", "stale");
    user.shell(&failed.suggestion("towline rerun rates --failed")).exits(5).says("1 of 1 tasks failed");
    assert_eq!((user.read("out/0/code"), user.read("out/1/code")), ("kept".into(), "5".into()));
}

pub fn a_copy_tells_that_the_files_have_changed(user: &User) {
    user.write("my src/note", "old\n");
    user.towline_with("run --name first", &["--send", "my src", "--fetch", "my src:copy", "--", "cat", "my src/note"])
        .exits(0);
    user.towline("rerun first --force").exits(0).prints("old\n").never_says("have changed");
    user.write("my src/note", "new\n");
    for folder in [".", "elsewhere"] {
        let go = format!("mkdir -p {folder}; cd {folder}");
        let again =
            user.shell(&format!("{go}; towline rerun first --force")).exits(0).prints("old\n").says("have changed");
        let with_new = user.shell(&format!("{go}; {}", again.suggestion("towline rerun"))).exits(0);
        with_new.prints("new\n").never_says("have changed");
    }
}

pub fn a_projects_file_makes_the_daily_command_short(user: &User) {
    user.write("app/towline.toml", "send = ['.']\nfetch = ['out/']\n");
    user.write("app/src/train.sh", "echo $1 >out/model; mkdir out/.Git; touch out/.Git/config");
    user.shell("cd app; towline run -- sh src/train.sh 1").exits(0).says("part of a Git repository");
    user.shell("cd app/src; towline run -- sh src/train.sh 2").exits(0);
    user.shell("ls -A app/out; cat app/out/model").prints("model\n2\n");
    let bare = user.shell("cd app; towline run --send= --fetch= --dry-run -- true").exits(0).stdout;
    assert!(!bare.contains("towline.dev/cargo"), "{bare}");

    // What Towline did not put there is the user's.
    user.write("app/towline.toml", "fetch = ['out/:src']\n");
    user.shell("cd app; towline run -- true").exits(2).says("src is already there");
}
