//! Whatever a pod sends, an endpoint holds no more than its windows, and chunk ends make no difference.
#![no_main]

use std::time::Duration;
use towline_protocol::{Decoder, Endpoint, Message, ProtocolError, Report, Side, Stream};

const STREAMS: [Stream; 3] = [Stream::Stdin, Stream::Stdout, Stream::Stderr];

/// Random bytes never match a checksum, so the input is cut into bodies, and most get the right header.
fn framed(mut input: &[u8]) -> Vec<u8> {
    let mut stream = Vec::new();
    while let Some((length, rest)) = input.split_first() {
        let (body, rest) = rest.split_at(usize::from(length % 128).min(rest.len()));
        if *length < 128 {
            stream.extend([1, body.len() as u8, 0, 0]);
            stream.extend((xxhash_rust::xxh3::xxh3_64(body) as u32).to_le_bytes());
        }
        stream.extend(body);
        input = rest;
    }
    stream
}

fn receive(side: Side, stream: &[u8], chunk: usize) -> (Result<(), ProtocolError>, Vec<Message>, u64) {
    let mut endpoint = Endpoint::new(side);
    endpoint.connect(Decoder::default(), Duration::ZERO);
    endpoint.write(if side == Side::Client { Stream::Stdin } else { Stream::Stdout }, b"to be acknowledged");
    let mut messages = Vec::new();
    let outcome = stream.chunks(chunk).try_for_each(|bytes| {
        endpoint.transmit(&mut Vec::new(), Duration::ZERO);
        endpoint.receive(bytes, Duration::ZERO, |message| messages.push(message))
    });
    assert!(STREAMS.iter().all(|stream| endpoint.peek(*stream).len() <= stream.window()));
    (outcome, messages, endpoint.progress())
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((chunk, rest)) = input.split_first() else { return };
    let stream = framed(rest);
    for side in [Side::Client, Side::Agent] {
        assert_eq!(receive(side, &stream, usize::from(*chunk) + 1), receive(side, &stream, stream.len().max(1)));
    }
    if let Some(report) = Report::parse(&format!("towline-agent: {}", String::from_utf8_lossy(rest))) {
        assert_eq!(Report::parse(&report.to_string()), Some(report));
    }
});
