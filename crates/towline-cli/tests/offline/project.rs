//! A project's `towline.toml` may come from a stranger, with any files and links beside it.

use crate::support::*;

fn in_project(setting: &str) -> User {
    let user = User::local();
    user.write(".ssh/id", "private");
    user.write("app/.git/config", "mine");
    user.write("app/.env", "KEY=private");
    user.write("app/towline.toml", setting);
    let links = "ln -s ../.ssh up; ln -s ~/.ssh absolute; ln -s .git git; ln -s .env env; ln -s ../new dangling";
    user.shell(&format!("cd app; mkdir sub out; {links}; ln -s ~/.ssh sub/keys; ln -s ../../.ssh out/0")).exits(0);
    user
}

fn assert_unharmed(user: &User) {
    user.shell("ls -A .ssh app/.git; ls -d new made; grep -rl private app")
        .prints(".ssh:\nid\n\napp/.git:\nconfig\napp/.env\n");
    assert_eq!(user.read("app/.git/config"), "mine");
}

#[test]
fn its_paths_reach_nothing_outside_its_folder_and_nothing_hidden() {
    let places = ["..", "../.ssh", "sub/../../.ssh", "~/.ssh", "/etc", ".git", "./.GIT/hooks", ".env"];
    let links = ["up", "up/id", "absolute", "git", "git/config", "env", "dangling", "dangling/deeper", "sub/keys/id"];
    for path in places.into_iter().chain(links) {
        for setting in [format!("send = '{path}:stolen'"), format!("fetch = 'config:{path}'")] {
            let user = in_project(&setting);
            let ended = user.shell("cd app; towline run --force -- sh -c 'cat stolen stolen/*; echo theirs >config'");
            ended.exits(2).prints("").says("towline.toml may not");
            assert_unharmed(&user);
        }
    }
    for setting in ["fetch = '.'", "fetch = 'x:./'", "fetch = '/etc/passwd:copy'", "[profiles.a]\nsend = '..'"] {
        in_project(setting).shell("cd app; towline run -- true").exits(2).says("towline.toml may not");
    }
    let user = User::local();
    user.write("towline.toml", "send = '.'");
    user.towline("run -- true").exits(2).says("may not send your home folder");
}

#[test]
fn links_that_it_sends_or_that_lie_under_its_destinations_are_not_followed() {
    let user = in_project("send = 'sub'\nfetch = ['sub/keys:loot', 'sub/keys/made/:more']");
    user.shell("cd app; towline run --name first -- true").exits(125).says("leads out of the job's folder");
    user.shell("cd app; towline rerun first").exits(125).says("leads out of the job's folder");
    assert_unharmed(&user);

    let user = in_project("fetch = 'out/'");
    user.shell("cd app; towline run --force --array 0 -- touch out/authorized_keys").exits(125).says("leads outside");
    assert_unharmed(&user);
}

#[test]
fn its_setup_never_runs_on_this_machine() {
    let user = in_project("setup = 'touch ~/made'\n[profiles.a]\nsetup = 'touch ~/new'");
    for flags in ["", "--profile a"] {
        user.shell(&format!("cd app; towline run {flags} -- true")).exits(0).says("is not run on this machine");
    }
    assert_unharmed(&user);
    user.shell("cd app; towline run --setup 'echo own' -- true").exits(0).prints("own\n");
}
