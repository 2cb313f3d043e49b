//! A store that something has harmed.

use crate::support::*;
use std::path::PathBuf;

const LAST: u32 = 6000;

/// A user whose job `kept` has printed the numbers up to `LAST` in several frames, and exited with 3.
fn with_a_job() -> User {
    let user = User::local();
    user.towline(&format!("run --name kept -- {}; exit 3", bursts(LAST / 1000))).exits(3);
    let holders = format!("find /proc/[0-9]*/fd -lname '{}/*' 2>/dev/null", user.store().display());
    wait_until("the supervisor has left the store", || user.shell(&holders).stdout.is_empty());
    user
}

fn journal(user: &User) -> PathBuf {
    files_under(&user.store(), "*.log").remove(0)
}

#[test]
fn a_flipped_bit_costs_its_frame_and_reading_changes_nothing() {
    let user = with_a_job();
    let mut bytes = std::fs::read(journal(&user)).unwrap();
    let middle = bytes.len() / 2;
    bytes[middle] ^= 4;
    std::fs::write(journal(&user), &bytes).unwrap();
    let logs = user.towline("logs kept").exits(0).says("gap").says("the stored output is damaged, at bytes");
    assert!(
        logs.stdout.starts_with("1\n") && logs.stdout.ends_with("6000\n") && is_part_of_numbers(&logs.stdout, LAST)
    );
    user.towline("wait kept").exits(3);
    assert_eq!(std::fs::read(journal(&user)).unwrap(), bytes);

    bytes[middle] ^= 4;
    std::fs::write(journal(&user), &bytes).unwrap();
    user.towline("logs kept").exits(0).prints(&numbers(1..=LAST)).never_says("gap");
}

#[test]
fn a_lost_index_is_rebuilt_with_outcomes_and_recipes() {
    let user = with_a_job();
    for harm in
        ["rm index.db*; yes | head -c 9000 >index.db", "rm index.db*", "rm -f index.db-*; truncate -s 5000 index.db"]
    {
        user.shell(&format!("cd {}; {harm}", user.store().display())).exits(0);
        user.towline("logs kept").exits(0).prints(&numbers(1..=LAST)).never_says("make room");
        user.towline("wait kept").exits(3).never_says("warning");
        user.towline("rerun kept --dry-run").exits(0).prints_part("exit 3");
    }
}

#[test]
fn no_damage_gives_a_wrong_line_or_erases_a_good_byte() {
    let user = with_a_job();
    user.shell(&format!("cp -a {} pristine", user.store().display())).exits(0);
    let seeds = if std::env::var_os("TOWLINE_TEST_THOROUGH").is_some() { 300 } else { 30 };
    for seed in 0..seeds {
        user.shell(&format!("rm -r {0} && cp -a pristine {0}", user.store().display())).exits(0);
        let random = &mut fastrand::Rng::with_seed(seed);
        let pattern = ["*.log", "*.record", "index.db"][seed as usize % 3];
        let damage = Damage::ALL[seed as usize / 3 % Damage::ALL.len()];
        let path = journal(&user);
        damage.apply(&files_under(&user.store(), pattern)[0], random);
        let before = std::fs::read(&path).unwrap_or_default();

        let logs = user.towline("logs kept");
        let context = format!("seed {seed}: {damage:?} in {pattern}: {}", logs.stderr);
        assert!(matches!(logs.code, Some(0 | 1)) && is_part_of_numbers(&logs.stdout, LAST), "{context}");
        let is_whole = logs.stdout == numbers(1..=LAST);
        match pattern {
            "*.log" => assert!(is_whole || logs.stderr.contains("gap"), "{context}"),
            "*.record" => assert!(is_whole, "{context}"),
            _ => assert!(is_whole || logs.code == Some(1), "{context}"),
        }
        assert!(user.towline("wait kept").code != Some(0), "{context}");
        // What is left of a frame that has lost its end holds nothing that can be read.
        if pattern != "*.log" || matches!(damage, Damage::FlipBit | Damage::ZeroPart) {
            assert!(std::fs::read(&path).unwrap().starts_with(&before), "{context}");
        }
        assert_eq!(user.towline("logs kept").stdout, logs.stdout, "{context}");
    }
}

#[test]
fn the_tail_of_a_very_long_line_says_that_it_is_a_piece() {
    let user = User::local();
    user.towline("run --name long --no-logs -- head -c 9000000 /dev/zero | tr '\\0' x; echo; echo end").exits(0);
    user.towline("logs long --tail 2").exits(0).says("starts in mid-line");
    user.towline("logs long --tail 1").exits(0).prints("end\n").never_says("mid-line");
}
