//! Whatever the node sends, the lines don't depend on where the chunks end.
#![no_main]

use jiff::Timestamp;
use towline_core::cursor::{Close, Cursor, Delivery, Position};
use towline_core::output::Source;

fn read(stream: &[u8], chunk: usize) -> (Vec<Delivery>, Position) {
    let now = Timestamp::UNIX_EPOCH;
    let mut cursor = Cursor::new(Source::default(), now, Position::default());
    for how in [Close::Ended, Close::Complete] {
        cursor.open(now);
        stream.chunks(chunk).for_each(|chunk| drop(cursor.feed(chunk, now)));
        cursor.probe(stream);
        cursor.close(how, now);
    }
    (cursor.take(), cursor.position().clone())
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((chunk, template)) = input.split_first() else { return };
    // Random bytes rarely spell a timestamp, so each of the first eight byte values stands for one.
    let expand = |byte: &u8| match byte {
        0..8 => format!("2031-01-01T00:00:0{}.00000000{}Z ", byte / 2, byte % 2).into_bytes(),
        _ => vec![*byte],
    };
    let stream: Vec<u8> = template.iter().flat_map(expand).collect();
    assert_eq!(read(&stream, usize::from(*chunk) + 1), read(&stream, stream.len().max(1)));
});
