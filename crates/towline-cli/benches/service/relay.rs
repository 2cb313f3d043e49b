//! What the service adds to the way between a client and a job's command.

use crate::fixture::*;
use crate::median;
use crate::memory::peak_memory;
use crate::support::*;
use std::io::{Read, Write};
use std::process::Stdio;

const ROUNDS: usize = 5;
const ROUND_TRIPS: usize = 2000;
const TRANSFER_MIB: usize = 256;

/// Through `cat` in a new job: the median seconds for one byte's round trip, and the MiB a second each way.
fn through_cat(user: &User) -> (f64, f64) {
    let mut command = user.command("run -i -- exec cat");
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let (mut stdin, mut stdout) = (child.stdin.take().unwrap(), child.stdout.take().unwrap());
    let round_trip = |_| {
        let start = Instant::now();
        stdin.write_all(b"a").and_then(|()| stdout.read_exact(&mut [0])).unwrap();
        start.elapsed().as_secs_f64()
    };
    let latency = median((0..ROUND_TRIPS).map(round_trip).collect());

    let mut noise = vec![0; 1 << 20];
    fastrand::fill(&mut noise);
    let mut back = noise.clone();
    let start = Instant::now();
    std::thread::scope(|scope| {
        scope.spawn(|| (0..TRANSFER_MIB).for_each(|_| stdin.write_all(&noise).unwrap()));
        for _ in 0..TRANSFER_MIB {
            stdout.read_exact(&mut back).unwrap();
            assert!(back == noise);
        }
    });
    let rate = TRANSFER_MIB as f64 / start.elapsed().as_secs_f64();
    drop(stdin);
    assert!(child.wait().unwrap().success());
    (latency, rate)
}

pub fn beside_the_direct_way() {
    let (ns, mut service) = (Namespace::new(), Service::on_cluster("", ""));
    let member = service.member("ana", &ns);
    let rounds: Vec<_> = (0..ROUNDS).map(|_| [through_cat(&ns), through_cat(&member)]).collect();
    println!("| way | round trip | MiB/s each way |\n|---|---|---|");
    for (way, name) in ["direct", "through the service"].into_iter().enumerate() {
        let (latencies, rates) = rounds.iter().map(|round| round[way]).unzip();
        println!("| {name} | {:.2} ms | {:.0} |", median(latencies) * 1e3, median(rates));
    }
    println!("The service's peak memory: {:.0} MiB", peak_memory(service.process().id()));
}
