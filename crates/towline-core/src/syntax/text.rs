//! Text files, however an editor saved them.

use crate::InputError;
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};

/// Decodes UTF-8, UTF-16 or Windows-1252, and makes every line end in `\n`.
pub fn decode(bytes: &[u8]) -> Result<String, InputError> {
    let (encoding, mark) = Encoding::for_bom(bytes).unwrap_or_else(|| (guess(bytes), 0));
    let text = encoding
        .decode_without_bom_handling_and_without_replacement(&bytes[mark..])
        .ok_or_else(|| InputError::new(format!("it is not valid {} text", encoding.name())))?;
    if text.contains('\0') {
        return Err(InputError::new("it holds NUL characters, so it is not text").hint("save it as UTF-8"));
    }
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}

fn guess(bytes: &[u8]) -> &'static Encoding {
    // One well-formed sequence marks the file as UTF-8, which is then damaged rather than legacy text.
    let is_legacy = || bytes.utf8_chunks().all(|chunk| chunk.valid().is_ascii()) && !bytes.is_ascii();
    match bytes {
        [1..=127, 0, ..] => UTF_16LE,
        [0, 1..=127, ..] => UTF_16BE,
        _ if is_legacy() => WINDOWS_1252,
        _ => UTF_8,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_usual_encoding_gives_the_same_text() {
        let utf16: Vec<u8> = "\u{feff}A=é\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in ["A=é\n".as_bytes(), "\u{feff}A=é\r".as_bytes(), b"A=\xe9\r\n", &utf16, &utf16[2..]] {
            assert_eq!(decode(bytes).unwrap(), "A=é\n");
        }
        assert!(decode(b"A=\xc3\xa9\xff").is_err());
        assert!(decode(b"\x7fELF\0\0").is_err());
    }
}
