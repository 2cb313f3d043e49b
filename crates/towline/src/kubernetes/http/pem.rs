//! Reads the certificates and keys that a kubeconfig holds or names.

use crate::files;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use std::path::Path;

/// A bundle of all public authorities has a twentieth of this.
const LARGEST_FILE: u64 = 8 << 20;

/// The PEM text of `field`, from its `-data` form or its file; none if it has neither.
pub fn read(field: &str, data: Option<&str>, file: Option<&str>) -> Result<Option<Vec<u8>>, String> {
    match (data, file) {
        (Some(_), Some(_)) => Err(format!("it has both {field} and {field}-data")),
        (Some(data), None) => {
            let unwrapped: String = data.split_whitespace().collect();
            STANDARD.decode(unwrapped).map(Some).map_err(|_| format!("{field}-data is not base64"))
        }
        (None, Some(file)) => match files::read_text(Path::new(file), LARGEST_FILE) {
            Ok(text) => Ok(Some(text.into_bytes())),
            Err(error) => Err(format!("{field} {error}")),
        },
        (None, None) => Ok(None),
    }
}

/// The certificates in the text of `field`. Like Go, it passes over a block that is damaged.
pub fn certificates(field: &str, text: &[u8]) -> Result<Vec<CertificateDer<'static>>, String> {
    let text = String::from_utf8_lossy(text);
    let blocks = text.split_inclusive("-----END CERTIFICATE-----");
    let found: Vec<_> = blocks.filter_map(|block| CertificateDer::from_pem_slice(block.as_bytes()).ok()).collect();
    if found.is_empty() {
        return Err(format!("{field} has no certificate in PEM form"));
    }
    Ok(found)
}
