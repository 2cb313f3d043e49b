//! One object, created through a network that loses requests and replies, beside a rival for its name.

use fastrand::Rng;
use serde_json::{Value, json};
use std::time::{Duration, Instant};
use towline_core::lifecycle::creation::{Creation, Request, Step};
use towline_core::lifecycle::failure::Failure;
use towline_core::marks;

const PATIENCE: Duration = Duration::from_secs(40);
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(5);
const QUOTA_CONFLICT: &str = "Operation cannot be fulfilled on resourcequotas \"team\": the object has been modified";

fn object(kind: &str, submission: &str, ttl: Option<u64>) -> Value {
    let metadata = json!({"name": "job", "annotations": {marks::SUBMISSION: submission}});
    json!({"kind": kind, "metadata": metadata, "spec": {"ttlSecondsAfterFinished": ttl}})
}

struct Server {
    now: Instant,
    /// The object that has the name, and when it goes.
    stored: Option<(Value, Option<Instant>)>,
    ours: Value,
    times_created: u32,
    /// Whether a creation that the client has given up on is still on its way.
    has_straggler: bool,
    /// Out of 10.
    fault_rate: u8,
    has_rival: bool,
    may_read: bool,
    account_ready_at: Instant,
    /// How many more creations clash in a quota's bookkeeping.
    conflicts: u8,
    /// How many objects of its kind the namespace may have.
    quota: Option<usize>,
    /// What a webhook that is down, or that says no, makes of every creation.
    webhook: Option<Failure>,
}

impl Server {
    fn pass(&mut self, random: &mut Rng, milliseconds: std::ops::Range<u64>) {
        self.now += Duration::from_millis(random.u64(milliseconds));
        self.stored.take_if(|(_, expiry)| expiry.is_some_and(|expiry| expiry <= self.now));
        if self.has_rival && self.stored.is_none() && random.u8(..4) == 0 {
            let expiry = self.now + Duration::from_millis(random.u64(..3000));
            self.stored = Some((object("Job", "theirs", None), random.bool().then_some(expiry)));
        }
        if self.has_straggler && random.bool() {
            self.has_straggler = false;
            // Nobody waits for this reply.
            let _ = self.create(random);
        }
    }

    fn create(&mut self, random: &mut Rng) -> Result<Value, Failure> {
        if self.now < self.account_ready_at {
            return Err(Failure::status(403, "serviceaccount \"default\" not found"));
        }
        if let Some(refusal) = &self.webhook {
            return Err(refusal.clone());
        }
        if self.conflicts > 0 {
            self.conflicts -= 1;
            return Err(Failure::status(409, if random.bool() { QUOTA_CONFLICT } else { "a conflict" }));
        }
        if self.quota.is_some_and(|most| self.stored.iter().count() >= most) {
            return Err(Failure::status(403, "exceeded quota: team, requested: count/jobs.batch=1"));
        }
        if self.stored.is_some() {
            return Err(Failure::status(409, "jobs.batch \"job\" already exists"));
        }
        let life = Duration::from_millis(random.u64(1001..3000));
        let ttl = self.ours["spec"]["ttlSecondsAfterFinished"].as_u64().map(Duration::from_secs);
        self.stored = Some((self.ours.clone(), ttl.map(|ttl| self.now + life + ttl)));
        self.times_created += 1;
        Ok(self.ours.clone())
    }

    fn carry_out(&mut self, random: &mut Rng, request: Request) -> Result<Value, Failure> {
        match (request, &self.stored) {
            (Request::Create, _) => self.create(random),
            (Request::Read, _) if !self.may_read => Err(Failure::status(403, "it is forbidden")),
            (Request::Read, Some((found, _))) => Ok(found.clone()),
            (Request::Read, None) => Err(Failure::status(404, "jobs.batch \"job\" not found")),
        }
    }

    fn answer(&mut self, random: &mut Rng, request: Request) -> Result<Value, Failure> {
        self.pass(random, 1..200);
        if random.u8(..10) >= self.fault_rate {
            let reply = self.carry_out(random, request);
            self.pass(random, 1..200);
            return reply;
        }
        let retry_after = Some(LONGEST_RETRY_AFTER).filter(|_| random.bool());
        let failure = match random.u8(..8) {
            0 => return Err(Failure::Connection { cause: "refused".into(), was_sent: false }),
            1 => return Err(Failure::Status { code: 429, message: "slow down".into(), retry_after }),
            2 => return Err(Failure::status(401, "")),
            3 => return Err(Failure::status(404, "a proxy knows no such page")),
            4 => Failure::status(504, "the request timed out"),
            _ => Failure::broken("the connection broke"),
        };
        match random.u8(..3) {
            // The reply is lost.
            0 => drop(self.carry_out(random, request)),
            // With a TTL, a request that is slower than the job's whole life cannot be guarded against.
            1 => {
                self.has_straggler |=
                    request == Request::Create && self.ours["spec"]["ttlSecondsAfterFinished"].is_null()
            }
            _ => {}
        }
        self.pass(random, 1..5000);
        Err(failure)
    }
}

pub fn case(random: &mut Rng) {
    let is_secret = random.u8(..4) == 0;
    let ttl = (!is_secret && random.bool()).then(|| random.u64(..4));
    let ours = object(if is_secret { "Secret" } else { "Job" }, "ours", ttl);
    let start = Instant::now();
    let mut server = Server {
        now: start,
        stored: None,
        ours: ours.clone(),
        times_created: 0,
        has_straggler: false,
        fault_rate: random.u8(..=10),
        has_rival: !is_secret && random.bool(),
        may_read: !is_secret || random.bool(),
        account_ready_at: start + Duration::from_secs(if random.u8(..5) == 0 { random.u64(..60) } else { 0 }),
        conflicts: random.u8(..3),
        webhook: match random.u8(..12) {
            0 => Some(Failure::status(500, "Internal error occurred: failed calling webhook \"policy\": refused")),
            1 => Some(Failure::status(random.u16(402..504), "admission webhook \"policy\" denied the request: no")),
            _ => None,
        },
        quota: (random.u8(..3) == 0).then(|| random.usize(..2)),
    };
    let is_healthy = server.fault_rate == 0 && server.account_ready_at < start + PATIENCE / 2;
    let mut creation = Creation::new(&ours, PATIENCE, start);
    let mut had_straggler = false;
    loop {
        assert!(server.now < start + PATIENCE * 3, "it does not end");
        let request = creation.send(server.now);
        let reply = server.answer(random, request);
        had_straggler |= server.has_straggler;
        assert!(server.times_created <= 1, "it was created twice");
        let failure = match reply {
            Ok(found) => return assert_eq!(creation.is_ours(&found), found == ours, "it mistook the owner"),
            Err(failure) => failure,
        };
        match creation.failed(&failure, server.now) {
            Step::Continue => {}
            Step::Pause | Step::BackOff => server.pass(random, 100..LONGEST_RETRY_AFTER.as_millis() as u64),
            Step::Exists => return assert_eq!(server.times_created, 1, "it is said to exist"),
            Step::Unknown(_) => return assert!(!is_healthy, "a healthy cluster left it in doubt"),
            Step::NoRoom(_) => {
                assert!(server.quota.is_some(), "there is no quota");
                let may_exist = !server.may_read || had_straggler;
                return assert!(server.times_created == 0 || may_exist, "it would wait for room that it fills itself");
            }
            Step::Failed if is_healthy && server.webhook.is_some() => {
                let latest = server.account_ready_at + LONGEST_RETRY_AFTER * 3;
                return assert!(server.now < latest, "a webhook's refusal was tried for too long");
            }
            Step::Failed => {
                assert!(!is_healthy, "it failed on a healthy cluster: {failure}");
                // A Secret is owned by its jobs, and goes when they are taken back.
                let may_exist = is_secret || had_straggler;
                return assert!(
                    server.times_created == 0 || may_exist,
                    "a job that was created is said to have failed"
                );
            }
        }
    }
}
