use crate::support::*;

#[test]
fn a_deleted_job_answers_from_the_store_and_says_so() {
    let ns = Namespace::new();
    ns.towline("run --name past -l team=ml -- seq 3; exit 4").exits(4);
    let (status, events) = (ns.show("past"), ns.towline("events past").stdout);
    ns.kubectl("delete job past --cascade=foreground");
    ns.towline("logs past").exits(0).prints(&numbers(1..=3)).says("from the store").never_says("gap");
    ns.towline("wait past").exits(4).says("from the store");
    ns.towline("events past").exits(0).prints(&events).says("from the store");
    assert_eq!(ns.towline("show past -o json").exits(0).says("from the store").json(), status);
    ns.towline("list -o name").prints("");
    ns.towline("list --history -l team=ml -o name").prints("past\n");
    ns.towline("list --history -l team=other -o name").prints("");
    ns.towline("delete past --purge").exits(0);
    ns.towline("logs past").exits(1).says("none in the store");
}

#[test]
fn deleting_a_job_that_nothing_followed_stores_its_output_first() {
    let ns = Namespace::new();
    ns.towline("submit --name unread -- seq 3").exits(0);
    ns.await_condition("unread", "Complete");
    ns.towline("delete unread").exits(0);
    ns.towline("attach unread").exits(0).prints(&numbers(1..=3)).never_says("gap");
}

#[test]
fn a_job_that_vanished_unwatched_is_lost() {
    let ns = Namespace::new();
    ns.towline("submit --name unseen -- echo a").exits(0);
    ns.await_condition("unseen", "Complete");
    ns.kubectl("delete job unseen --cascade=foreground");
    ns.towline("list --history --state lost -o name").prints("unseen\n");
    assert_eq!(ns.show("unseen")["state"], "lost");
    ns.towline("attach unseen").exits(123).says("(Vanished)").says("gap");
}

#[test]
fn after_a_kill_attach_gives_even_the_output_that_has_rotated_away() {
    let ns = Namespace::new();
    let mut run = ns.start(&format!("run --name killed -- echo first; {AWAIT_RELEASE}; seq 300000; {AWAIT_RELEASE}; echo more; {AWAIT_RELEASE}; echo last; exit 5"));
    run.await_stdout("first");
    ns.release("killed");
    ns.await_rotation("killed", "first");
    ns.release("killed");
    let seen = run.await_stdout("more").signal(Signal::KILL).finish().stdout;
    assert!(seen.starts_with("first\n1\n2\n") && seen.ends_with("more\n"));
    ns.release("killed");
    ns.towline("attach killed").exits(5).prints(&format!("{seen}last\n"));
}

#[test]
fn followers_killed_in_mid_stream_hand_over_without_a_repeat_or_hole() {
    let ns = Namespace::new();
    ns.towline("submit --name relay -- for i in $(seq 0 199); do seq $((i*100+1)) $((i*100+100)); sleep 0.05; done")
        .exits(0);
    for line in (500..20_000).step_by(1000) {
        ns.start("logs -f relay").await_stdout(&format!("\n{}\n", line + fastrand::u32(..400)));
    }
    ns.towline("attach relay").exits(0).prints(&numbers(1..=20_000)).never_says("gap");
}

#[test]
fn logs_joins_the_stored_and_live_parts_without_a_seam() {
    let ns = Namespace::new();
    ns.start(&format!("run --name joined -- yes same | head -700; {AWAIT_RELEASE}; yes same | head -700; sleep 600"))
        .await_stdout(&"same\n".repeat(700))
        .signal(Signal::KILL);
    ns.release("joined");
    wait_until("it has written", || ns.kubectl("logs job/joined").lines().count() == 1400);
    ns.towline("logs joined").exits(0).prints(&"same\n".repeat(1400)).never_says("gap");
}

#[test]
fn readers_and_a_prune_carry_on_when_the_writer_is_killed_or_stopped() {
    for signal in [Signal::KILL, Signal::STOP] {
        let mut ns = Namespace::new();
        ns.set("TOWLINE_STALL_TIMEOUT", "1s");
        let mut writer = ns.start(&format!(
            "run --name shared -- seq 100; {AWAIT_RELEASE}; seq 101 200; {AWAIT_RELEASE}; seq 201 300"
        ));
        writer.await_stdout("100\n");
        let mut readers = [(); 2].map(|()| ns.start("logs -f shared"));
        for reader in &mut readers {
            reader.await_stdout("100\n");
        }
        writer.signal(signal);
        ns.release("shared");
        for reader in &mut readers {
            reader.await_stdout("200\n");
        }
        ns.towline("prune --older-than 0").exits(0).prints_part("removed 0 jobs").never_says("lock");
        ns.release("shared");
        for mut reader in readers {
            reader.finish().exits(0).prints(&numbers(1..=300)).never_says("warning");
        }
        if signal == Signal::STOP {
            writer.signal(Signal::CONT).finish().exits(0).prints(&numbers(1..=300));
        }
        ns.towline("logs shared").prints(&numbers(1..=300));
    }
}

#[test]
fn a_store_that_cannot_be_used_or_fills_up_costs_only_a_warning() {
    let mut ns = Namespace::new();
    let script = format!("trap '' XFSZ; ulimit -f 150; towline run -- sh -c 'seq 100000; {LET_LOG_FLUSH}; exit 3'");
    ns.shell(&script).exits(3).prints(&numbers(1..=100_000)).says("are not kept");
    let not_a_folder = ns.write("file", "");
    ns.set("TOWLINE_STATE_DIR", not_a_folder)
        .towline("run -- seq 3; exit 3")
        .exits(3)
        .prints(&numbers(1..=3))
        .says("are not kept");
}

#[test]
fn a_stored_job_goes_by_its_clusters_present_name() {
    let ns = Namespace::new();
    ns.towline("run --name early -- true").exits(0);
    let context = ns.kubeconfig()["current-context"].clone();
    ns.configure(&format!("cluster = 'eu'\n[clusters.eu]\ncontext = {context}\nregion = 'west'"));
    for job in [ns.show("early"), ns.towline("list -o json").exits(0).json()] {
        assert_eq!((&job["cluster"], &job["region"]), (&json!("eu"), &json!("west")));
    }
    ns.towline("run --local --name here -- true").exits(0);
    ns.towline("rerun here").exits(125).says("add --local");
}
