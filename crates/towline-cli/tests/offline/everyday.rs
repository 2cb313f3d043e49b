use crate::support::*;

#[test]
fn commands_take_the_latest_job_and_suggest_the_nearest_name() {
    everyday_cases::commands_take_the_latest_job_and_suggest_the_nearest_name(&User::local());
}

#[test]
fn a_sweep_speaks_of_its_rows_and_its_hint_runs_the_failed_ones() {
    everyday_cases::a_sweep_speaks_of_its_rows_and_its_hint_runs_the_failed_ones(&User::local());
}

#[test]
fn a_projects_file_makes_the_daily_command_short() {
    everyday_cases::a_projects_file_makes_the_daily_command_short(&User::local());
}

#[test]
fn the_hint_to_rerun_repeats_how_variables_were_read_and_never_their_values() {
    let mut user = User::new();
    user.set("KEY", "hunter2").write("towline.toml", "env = ['MODE=fast']");
    user.write("my.env", "RATE=3");
    let script = "echo $MODE $RATE ${#KEY}; exit $TOWLINE_INDEX";
    let failed = user.towline(&format!("run --local --array 0-1 --secret KEY --env-file my.env -- {script}")).exits(1);
    user.shell(&failed.suggestion("towline rerun")).exits(1).prints("fast 3 7\n");
    let typed = user.towline("run --local --array 0-1 -e PIN=hunter3 -- false").exits(1);
    typed.says("give the values of -e PIN again").never_says("hunter3");
}

#[test]
fn parallel_is_the_limit_of_an_array_from_a_flag_a_setting_or_a_rerun() {
    let user = User::local();
    let limit_of = |line: &str| user.towline(line).exits(0).result()["parallelism"].clone();
    assert_eq!(limit_of("run -o json --name wide --array 1-4 --parallel 1 -- true"), 1);
    assert_eq!(limit_of("rerun wide -o json --parallel 2"), 2);
    user.towline("tasks -o name").prints("1\n2\n3\n4\n");
    user.write("towline.toml", "parallel = 2");
    assert_eq!(limit_of("run -o json --array 0-3 -- true"), 2);
    assert_eq!(limit_of("run -o json --array 0-3%1 -- true"), 1);
    user.towline("run --name single -- true").exits(0);
    user.towline("tasks single").exits(2).says("is no array");
    user.towline("list -o csv").exits(2).says("only the command tasks");
    for (flags, cause) in [("", "no indexes"), ("--array 0-9%3", "different limits")] {
        user.towline(&format!("run --parallel 2 {flags} -- true")).exits(2).says(cause);
    }
    user.towline("run --array 0-1 --parallel 0 -- true").exits(2).says("--parallel");
}

#[test]
fn a_list_fits_80_columns_with_whole_names() {
    let user = User::local();
    for length in [5, 30, 45, 63] {
        let name = "n".repeat(length);
        user.towline_with(&format!("run --name {name}"), &["--", "/etc/passwd"]).exits(126);
        let list = user.towline("list").exits(0).prints_part(&format!("{name} ")).prints_part("failed");
        assert_eq!(list.stdout.lines().find(|line| line.len() > 80), None);
    }
    user.towline("list -o wide").prints_part("ACTIVE").prints_part("CommandNotExecutable");
}
