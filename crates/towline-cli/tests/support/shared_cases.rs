//! What must hold alike on a cluster and with `--local`.

use super::{User, json};
use std::os::unix::fs::{MetadataExt, PermissionsExt};

pub fn an_array_counts_retries_by_index_and_exits_as_its_lowest_failure(user: &User) {
    let script = "echo task $TOWLINE_INDEX; case $TOWLINE_INDEX in 1) exit 7;; 2|3) exit $CODE;; esac";
    let ended =
        user.towline(&format!("run --name sweep --array 0-3%3 --retries 1 -e CODE=5 --raw -- {script}")).exits(7);
    let ended = ended.prints_lines(&["task 0", "task 1", "task 1", "task 2", "task 2", "task 3", "task 3"]);
    ended
        .says("3 of 4 tasks failed")
        .says("1 failed (Error, exit code 7): 1\n")
        .says("2 failed (Error, exit code 5): 2-3\n");
    let job = user.show("sweep");
    assert_eq!((&job["failedIndexes"], &job["parallelism"]), (&json!([1, 2, 3]), &json!(3)));
    assert_eq!(job["tasks"], json!({"waiting": 0, "running": 0, "succeeded": 1, "failed": 3}));
    user.towline("logs sweep --index 2 --raw").exits(0).prints("task 2\ntask 2\n");

    let again = user.towline("rerun sweep --failed --name second --retries 0 -e CODE=0 --raw").exits(7);
    again.prints_lines(&["task 1", "task 2", "task 3"]);
    assert_eq!(user.show("second")["failedIndexes"], json!([1]));
    user.towline("logs second --index 3 --raw").exits(0).prints("task 3\n");
}

pub fn fields_arrive_as_data(user: &User) {
    let hostile = "$(touch x) `id` '\"; exit 9 \\n %s $HOME é\nnext";
    user.write(
        "sweep.csv",
        format!("\u{feff}rate;Model name;key\r\n0,5;\"{}\";hunter2\r\n;;\r\n2;b\r\n", hostile.replace('"', "\"\"")),
    );
    let script = r#"printf '%s|%s|%s\n' "$TOWLINE_INDEX" "$rate" "$Model_name"; [ "$rate" != 2 ]"#;
    user.towline(&format!("run --name table --each sweep.csv --array %1 --raw -- {script}")).exits(1);
    user.towline("logs table --index 0 --raw").exits(0).prints(&format!("0|0,5|{hostile}\n"));
    user.towline("rerun table --failed --raw").exits(1).prints("1|2|b\n");

    user.write("items.txt", "a b\r\n\r\n-n\r\n");
    user.towline_with("run --each items.txt --raw", &["--", "env"])
        .exits(0)
        .prints_part("TOWLINE_ITEM=a b\n")
        .prints_part("TOWLINE_ITEM=-n\n");
    user.towline_with("run --each items.txt --array 0", &["--", "no-such-program"]).exits(127);
}

pub fn fail_fast_stops_the_rest_and_rerun_takes_them_up(user: &User) {
    let script = "[ $TOWLINE_INDEX != 1 ] || exit 4; sleep 600";
    let ended = user.towline(&format!("run --name fast --array 0-9%2 --fail-fast --grace 1s -- {script}")).exits(4);
    ended.says("1 of 10 tasks failed").says("9 did not finish: 0,2-9");
    assert_eq!(user.show("fast")["failedIndexes"], json!([1]));
    user.towline("run --array 0-1 --task-deadline 5s --grace 1s -- sleep 600").exits(124).says("--task-deadline");
}

pub fn files_go_in_and_come_out(user: &User) {
    user.write("app/.gitignore", "*.log\nbuild/\n");
    for name in
        ["app/a b.txt", "app/sub/.hidden", "app/x.log", "app/build/y", "app/.git/HEAD", "app/.env", "named/.env"]
    {
        user.write(name, name);
    }
    let tool = user.write("app/tool.sh", "#!/bin/sh\necho tool ran\n");
    std::fs::set_permissions(tool, PermissionsExt::from_mode(0o750)).unwrap();
    std::os::unix::fs::symlink("a b.txt", user.path("app/link")).unwrap();
    let script = "find . -type f | sort; cat app/link; echo; app/tool.sh; stat -c %a app/tool.sh; \
        mkdir -p out/deep; cp -p app/tool.sh out/deep; ln -s /etc/passwd out/leak; echo 1 >score.txt; exit 3";
    let line = format!("--send app --send named/.env:conf/ --fetch out:results --fetch score.txt -- {script}");
    let sent =
        "./app/.gitignore\n./app/a b.txt\n./app/sub/.hidden\n./app/tool.sh\n./conf/.env\napp/a b.txt\ntool ran\n750\n";
    user.towline(&format!("run {line}")).exits(3).prints(sent).says("out/leak");
    assert_eq!(user.path("results/deep/tool.sh").metadata().unwrap().permissions().mode() & 0o777, 0o750);
    assert!(user.read("score.txt") == "1\n" && user.path("results/leak").symlink_metadata().is_err());

    user.write("results/mine", "kept");
    user.write("score.txt", "old");
    user.towline(&format!("run {line}")).exits(2).prints("").says("results is already there").says("--force");
    user.towline(&format!("run --force {line}")).exits(3);
    assert_eq!((user.read("results/mine"), user.read("score.txt")), ("kept".into(), "1\n".into()));
    user.shell("ls -A | grep towline-fetch").exits(1);
}

pub fn outputs_are_the_last_attempts_and_an_arrays_go_by_index(user: &User) {
    user.write("seed", "7");
    let script = "mkdir out; mktemp out/XXXXXX; echo $TOWLINE_INDEX $(cat seed) >out/result; [ $TOWLINE_INDEX = 3 ]";
    let ended =
        user.towline(&format!("run --array 3,5 --retries 1 --send seed --fetch out -o json -- {script}")).exits(1);
    assert_eq!((user.read("out/3/result"), user.read("out/5/result")), ("3 7\n".into(), "5 7\n".into()));
    let lines = ended.json_lines();
    let last = lines.iter().find(|line| line["index"] == 5 && line["attempt"] == 2).unwrap()["text"].as_str().unwrap();
    user.shell("ls out/5").prints_lines(&[&last[4..], "result"]);
}

pub fn missing_outputs_turn_only_a_success_into_125(user: &User) {
    let job = user.towline("run --fetch out -o json -- true").exits(125).says("it wrote no out to fetch").result();
    assert_eq!(job["reason"], "FetchFailed");
    user.towline("run --fetch out -- exit 6").exits(6).says("it wrote no out to fetch");
    user.write("here.txt", "mine");
    user.towline("run --fetch out:. -- mkdir out; echo theirs >out/here.txt").exits(125).says("--force was not given");
    user.shell("cat here.txt .towline-fetch-*/out/here.txt").prints("minetheirs\n");
}

pub fn a_detached_job_keeps_its_outputs_for_fetch(user: &User) {
    user.towline("submit --name kept --deadline 1h --fetch out -- mkdir out; echo done >out/a; exit 4")
        .exits(0)
        .says("towline fetch kept");
    user.towline("wait kept").exits(4);
    user.towline("fetch kept there").exits(0).prints("there/out\n");
    assert_eq!(user.read("there/out/a"), "done\n");
    user.towline("submit --array 0-1 --fetch out -- true").exits(2).says("needs a client that stays");
    user.towline("submit --name plain -- true").exits(0);
    user.towline("fetch plain").exits(1).says("it has no outputs");
}
