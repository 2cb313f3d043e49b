//! Splits the kubelet's log stream, `TIMESTAMP TEXT\n` over and over, into lines.

use crate::output::nanoseconds_of;

/// A line longer than this is handed on in pieces, so that memory stays bounded.
pub const LONGEST_PIECE: usize = 2 << 20;
const LONGEST_STAMP: usize = 40;

/// One line of the stream.
#[derive(Debug, PartialEq)]
pub enum Piece<'a> {
    /// Output, with its time in nanoseconds.
    Line(i64, &'a [u8]),
    /// Text with no timestamp, which is an error from the node.
    Unstamped(&'a [u8]),
}

/// Holds the unfinished line between chunks.
#[derive(Debug, Default)]
pub struct Framer {
    held: Vec<u8>,
    /// The time of a long line whose start has been handed on.
    continued: Option<i64>,
    parser: LineParser,
}

impl Framer {
    /// Hands each line that `chunk` completes to `take`. The pieces don't depend on where chunks end.
    pub fn feed(&mut self, mut chunk: &[u8], take: &mut impl FnMut(Piece<'_>)) {
        while !chunk.is_empty() {
            let room = &chunk[..chunk.len().min(LONGEST_PIECE - self.held.len())];
            let end = memchr::memchr(b'\n', room).map(|newline| newline + 1);
            let (head, rest) = chunk.split_at(end.unwrap_or(room.len()));
            chunk = rest;
            if end.is_some() && self.held.is_empty() {
                take(self.parser.piece(head, &mut self.continued));
                continue;
            }
            self.held.extend_from_slice(head);
            if end.is_some() || self.held.len() == LONGEST_PIECE {
                take(self.parser.piece(&self.held, &mut self.continued));
                self.held.clear();
            }
        }
    }

    /// The line that has no newline yet.
    pub fn unfinished(&mut self) -> Option<Piece<'_>> {
        (!self.held.is_empty()).then(|| self.parser.piece(&self.held, &mut self.continued.clone()))
    }
}

/// Reads timestamps. Most share their second with the one before, so only the fraction is parsed.
#[derive(Debug, Default)]
struct LineParser {
    second: Option<([u8; 20], i64)>,
}

impl LineParser {
    fn piece<'a>(&mut self, line: &'a [u8], continued: &mut Option<i64>) -> Piece<'a> {
        let stamped = continued.map(|time| (time, line)).or_else(|| {
            let space = memchr::memchr(b' ', &line[..line.len().min(LONGEST_STAMP)])?;
            Some((self.read(&line[..space])?, &line[space + 1..]))
        });
        let Some((time, text)) = stamped else { return Piece::Unstamped(line) };
        *continued = if line.ends_with(b"\n") { None } else { Some(time) };
        Piece::Line(time, text)
    }

    /// None for what is not a timestamp, which makes its line [`Piece::Unstamped`].
    fn read(&mut self, stamp: &[u8]) -> Option<i64> {
        let parse = || std::str::from_utf8(stamp).ok()?.parse().ok().map(nanoseconds_of);
        let Some((head, [digits @ .., b'Z'])) = stamp.split_first_chunk::<20>() else { return parse() };
        if head[19] != b'.' || digits.len() != 9 || !digits.iter().all(u8::is_ascii_digit) {
            return parse();
        }
        let fraction = digits.iter().fold(0, |sum, digit| sum * 10 + i64::from(digit - b'0'));
        if let Some((known, second)) = self.second
            && known == *head
        {
            return second.checked_add(fraction);
        }
        let time: i64 = parse()?;
        self.second = time.checked_sub(fraction).map(|second| (*head, second));
        Some(time)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pieces(stream: &[u8], chunk: usize) -> Vec<(Option<i64>, Vec<u8>)> {
        let (mut framer, mut pieces) = (Framer::default(), Vec::new());
        let mut take = |piece: Piece<'_>| match piece {
            Piece::Line(time, text) => pieces.push((Some(time), text.to_vec())),
            Piece::Unstamped(text) => pieces.push((None, text.to_vec())),
        };
        for chunk in stream.chunks(chunk) {
            framer.feed(chunk, &mut take);
        }
        if let Some(piece) = framer.unfinished() {
            take(piece);
        }
        pieces
    }

    #[test]
    fn reads_every_form_of_timestamp_and_tells_errors_apart() {
        let stream = b"1970-01-01T00:00:01.000000002Z a\n1970-01-01T00:00:01.000000001Z \n1970-01-01T02:00:03.5+02:00 b c\nunable to retrieve";
        let expected = [
            (Some(1_000_000_002), &b"a\n"[..]),
            (Some(1_000_000_001), b"\n"),
            (Some(3_500_000_000), b"b c\n"),
            (None, b"unable to retrieve"),
        ];
        for chunk in [1, 7, 1000] {
            assert_eq!(pieces(stream, chunk), expected.map(|(time, text)| (time, text.to_vec())));
        }
    }

    #[test]
    fn an_endless_line_comes_in_bounded_pieces_that_join_up() {
        let text = [vec![b'x'; 2 * LONGEST_PIECE + 5], b"\n".to_vec()].concat();
        let stream = [&b"1970-01-01T00:00:01Z "[..], &text].concat();
        let whole = pieces(&stream, stream.len());
        assert_eq!(whole, pieces(&stream, 4097));
        assert!(whole.iter().all(|(time, piece)| *time == Some(1_000_000_000) && piece.len() <= LONGEST_PIECE));
        assert_eq!(whole.into_iter().flat_map(|(_, piece)| piece).collect::<Vec<_>>(), text);
    }
}
