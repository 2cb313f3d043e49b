use super::seeds;
use fastrand::Rng;
use std::collections::VecDeque;
use std::time::Duration;
use towline_protocol::{Decoder, Endpoint, Exit, Frame, HEARTBEAT_INTERVAL, Message, ProtocolError, Side, Stream};

/// One stream: all that is to cross, how much of it has been written, and what has been read.
struct Flow {
    stream: Stream,
    bytes: Vec<u8>,
    written: usize,
    read: Vec<u8>,
}

impl Flow {
    fn new(stream: Stream, random: &mut Rng) -> Self {
        let window = stream.window();
        let mut bytes = vec![0; random.choice([0, 1, 5000, window, 2 * window + 17]).unwrap()];
        random.fill(&mut bytes);
        Self { stream, bytes, written: 0, read: Vec::new() }
    }

    fn step(&mut self, sender: &mut Endpoint, receiver: &mut Endpoint, is_reading: bool, random: &mut Rng) {
        let end = self.bytes.len().min(self.written + random.usize(..200_000));
        self.written += sender.write(self.stream, &self.bytes[self.written..end]);
        if self.written == self.bytes.len() {
            sender.finish(self.stream);
        }
        if is_reading {
            let ready = receiver.peek(self.stream);
            let length = ready.len().min(random.usize(..200_000));
            self.read.extend(&ready[..length]);
            receiver.consume(self.stream, length);
        }
        assert!(self.written - self.read.len() <= self.stream.window(), "the sender was not held back");
        assert!(!receiver.is_drained(self.stream) || self.read.len() == self.bytes.len(), "the stream ended early");
    }
}

/// One direction of a connection, with the time at which each chunk arrives.
#[derive(Default)]
struct Wire(VecDeque<(Duration, Vec<u8>)>);

impl Wire {
    fn carry(
        &mut self,
        from: &mut Endpoint,
        to: &mut Endpoint,
        now: Duration,
        random: &mut Rng,
        heard: &mut Vec<Message>,
    ) -> Result<(), ProtocolError> {
        let mut out = Vec::new();
        for _ in 0..random.usize(..4) {
            from.transmit(&mut out, now);
        }
        if !out.is_empty() && random.u32(..300) == 0 {
            let position = random.usize(..out.len());
            out[position] ^= 1 << random.u8(..8);
        }
        let (first, second) = out.split_at(random.usize(..=out.len()));
        for chunk in [first, second] {
            self.0.push_back((now + Duration::from_millis(random.u64(..300)), chunk.to_vec()));
        }
        while let Some((_, chunk)) = self.0.pop_front_if(|(arrival, _)| *arrival <= now) {
            to.receive(&chunk, now, |message| heard.push(message))?;
        }
        Ok(())
    }
}

/// Gives how many connections it took.
fn run_session(seed: u64) -> u32 {
    let random = &mut Rng::with_seed(seed);
    let (client, agent) = (&mut Endpoint::new(Side::Client), &mut Endpoint::new(Side::Agent));
    let [mut stdin, mut stdout, mut stderr] =
        [Stream::Stdin, Stream::Stdout, Stream::Stderr].map(|stream| Flow::new(stream, random));
    let (mut up, mut down) = (Wire::default(), Wire::default());
    let exit = Message::Exit(Exit { code: 7, error: String::new() });
    let mut heard = Vec::new();
    let mut connections = 1;
    let mut is_silenced = false;
    let reads_from = Duration::from_secs(random.u64(..20));
    for step in 0..100_000 {
        let now = Duration::from_millis(step * 50);
        stdin.step(client, agent, random.bool(), random);
        stdout.step(agent, client, now >= reads_from, random);
        stderr.step(agent, client, true, random);
        if agent.is_drained(Stream::Stdin) {
            agent.say(exit.clone());
        }
        if heard.contains(&exit) && client.is_drained(Stream::Stdout) && client.is_drained(Stream::Stderr) {
            assert!([stdin, stdout, stderr].iter().all(|flow| flow.read == flow.bytes), "seed {seed}");
            return connections;
        }
        is_silenced |= random.u32(..150) == 0;
        let is_broken = !is_silenced
            && (up.carry(client, agent, now, random, &mut Vec::new()).is_err()
                || down.carry(agent, client, now, random, &mut heard).is_err());
        let seems_dead = [&client, &agent].iter().any(|side| now > side.last_heard() + 5 * HEARTBEAT_INTERVAL);
        if is_broken || seems_dead || random.u32(..40) == 0 {
            (up, down) = Default::default();
            client.connect(Decoder::default(), now);
            agent.connect(Decoder::default(), now);
            is_silenced = false;
            connections += 1;
        }
    }
    panic!("the session of seed {seed} never ended");
}

#[test]
fn cuts_delays_and_damage_lose_and_repeat_nothing() {
    let connections: u32 = seeds(30).map(run_session).sum();
    assert!(u64::from(connections) > 3 * seeds(30).end, "too few connections were cut");
}

#[test]
fn an_idle_session_sends_a_heartbeat_at_each_interval() {
    let (mut client, mut agent) = (Endpoint::new(Side::Client), Endpoint::new(Side::Agent));
    let mut beats = 0;
    for now in (0..100).map(|tenths| HEARTBEAT_INTERVAL * tenths / 10) {
        let mut out = Vec::new();
        agent.transmit(&mut out, now);
        beats += u32::from(!out.is_empty());
        client.receive(&out, now, drop).unwrap();
        assert!(now < client.last_heard() + HEARTBEAT_INTERVAL);
    }
    assert_eq!(beats, 10);
}

#[test]
fn a_side_that_breaks_the_rules_gets_an_error() {
    let receive = |bytes: &[u8]| Endpoint::new(Side::Client).receive(bytes, Duration::ZERO, drop);
    let data = |stream, offset, bytes| Frame::Data { stream, offset, bytes };
    let full = vec![0; Stream::Stderr.window()];
    let out_of_order = [
        vec![data(Stream::Stdout, 1, b"a")],
        vec![data(Stream::Stdin, 0, b"a")],
        vec![data(Stream::Stderr, 0, &full), data(Stream::Stderr, full.len() as u64, b"a")],
        vec![Frame::End { stream: Stream::Stdout, length: 1 }],
        vec![Frame::End { stream: Stream::Stdout, length: 0 }, data(Stream::Stdout, 0, b"a")],
        vec![Frame::Ack { stream: Stream::Stdin, length: 1 }],
    ];
    for (number, frames) in out_of_order.iter().enumerate() {
        let mut bytes = Vec::new();
        frames.iter().for_each(|frame| frame.encode(&mut bytes));
        assert_eq!(receive(&bytes), Err(ProtocolError::OutOfOrder), "case {number}");
    }
    assert_eq!(receive(b"y"), Err(ProtocolError::Version));
    assert_eq!(receive(b"\x01\xff\xff\xff1234"), Err(ProtocolError::TooLarge));
    assert_eq!(receive(b"\x01\x01\0\x001234x"), Err(ProtocolError::Damaged));
}
