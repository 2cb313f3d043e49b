use crate::support::*;

fn commands(user: &User) -> Vec<String> {
    let help = user.towline("--help").exits(0).stdout;
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let names = listed.filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    names.filter(|name| !["", "help"].contains(name)).map(str::to_owned).collect()
}

#[test]
fn every_help_leads_with_examples_and_fits_80_columns() {
    let mut user = User::new();
    user.set("COLUMNS", "80");
    let commands = commands(&user);
    assert!(commands.len() >= 19, "{commands:?}");
    for command in commands.iter().map(String::as_str).chain([""]) {
        let help = user.towline(&format!("{command} --help")).exits(0).stdout;
        assert!(help.starts_with("Examples:\n  "), "{command}:\n{help}");
        assert_eq!(help.lines().find(|line| line.chars().count() > 80), None, "{command}");
        let examples = help.lines().skip(1).take_while(|line| !line.is_empty());
        assert_eq!(
            examples.into_iter().find(|line| !line.starts_with("  ")),
            None,
            "an example of {command} was wrapped"
        );
    }
}

#[test]
fn the_short_help_has_a_dozen_options_and_points_to_the_rest() {
    let user = User::new();
    let options = |help: Ended| help.stdout.lines().filter(|line| line.trim_start().starts_with('-')).count();
    for command in ["run", "submit", "rerun", "shell"] {
        let short = user.towline(&format!("{command} -h")).exits(0).prints_part("--memory").prints_part("--help`");
        assert!((10..=14).contains(&options(short)), "{command}");
        assert!(options(user.towline(&format!("{command} --help")).exits(0).prints_part("--dns-policy")) > 80);
    }
    user.towline_with("run --local", &["--", "echo", "-h"]).exits(0).prints("-h\n");
}

#[test]
fn each_command_has_a_man_page() {
    let user = User::new();
    user.towline("man").exits(0).prints_part(".TH towline 1");
    user.towline("man pages").exits(0).prints("");
    commands(&user)
        .iter()
        .for_each(|command| assert!(user.read(&format!("pages/towline-{command}.1")).contains("Examples:")));
    assert!(user.read("pages/towline-run.1").contains(r"\-\-array"));
}

#[test]
fn bash_completes_commands_flags_and_job_names() {
    let user = User::new();
    ["train-a", "train-b", "other"]
        .iter()
        .for_each(|name| drop(user.towline(&format!("run --local --name {name} -- true")).exits(0)));
    let complete = |line: &str| {
        let set_up = "source <(towline completions bash); function=$(complete -p towline | awk '{print $(NF-1)}')";
        let call =
            r#"COMP_CWORD=$((${#COMP_WORDS[@]} - 1)) COMP_TYPE=9; $function towline "${COMP_WORDS[-1]}" 2>/dev/null"#;
        user.shell(&format!(r#"{set_up}; COMP_WORDS=({line}); {call}; printf '%s\n' "${{COMPREPLY[@]}}""#)).exits(0)
    };
    complete("towline fet").prints("fetch\n");
    complete("towline run --fail-").prints("--fail-fast\n");
    complete("towline run --if-exists re").prints("replace\nrename\n");
    complete("towline run --agent o").prints("on\noff\n");
    complete("towline ls --state f").prints("failed\n");
    complete("towline tasks -o c").prints("csv\n");
    complete("towline logs --local tr").prints("train-a\ntrain-b\n");
    ["zsh", "fish", "elvish", "powershell"]
        .iter()
        .for_each(|shell| drop(user.towline(&format!("completions {shell}")).prints_part("_TOWLINE_COMPLETE")));
}

#[test]
fn each_test_that_the_guarantees_name_exists() {
    let page = std::fs::read_to_string(in_repository("docs/guarantees.md")).unwrap();
    let last_cells = page.lines().filter_map(|row| row.strip_suffix(" |")?.rsplit(" | ").next());
    let names: Vec<_> = last_cells.flat_map(|cell| cell.split('`').skip(1).step_by(2)).collect();
    let search =
        format!("grep -rhoE --include '*.rs' --include '*.py' '(fn|def) \\w+' '{}'", in_repository("crates").display());
    let defined = User::new().shell(&search).exits(0).stdout;
    let missing: Vec<_> = names.iter().filter(|name| !defined.contains(&format!(" {name}\n"))).collect();
    assert!(names.len() > 50 && missing.is_empty(), "{missing:?}");
}

/// The anchor that GitHub gives a heading.
fn anchor_of(heading: &str) -> String {
    let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
    words.chars().filter(|c| c.is_alphanumeric() || *c == '-').collect()
}

#[test]
fn each_link_in_the_manual_leads_somewhere() {
    let pages = in_repository("docs").read_dir().unwrap().map(|entry| entry.unwrap().path());
    for page in pages.filter(|path| path.extension().unwrap() == "md").chain([in_repository("README.md")]) {
        let text = std::fs::read_to_string(&page).unwrap();
        let links = text.split("](").skip(1).map(|rest| rest.split(')').next().unwrap());
        for link in links.filter(|link| !link.contains("://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let contents = String::from_utf8_lossy(&std::fs::read(target).unwrap_or_default()).into_owned();
            let mut headings = contents.lines().filter(|line| line.starts_with('#'));
            let is_there =
                !contents.is_empty() && (anchor.is_empty() || headings.any(|line| anchor_of(line) == anchor));
            assert!(is_there, "{} links to {link}", page.display());
        }
    }
}
