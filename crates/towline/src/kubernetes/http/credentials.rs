//! A kubeconfig's tokens and client certificates, which kube reads more strictly than kubectl does.

use super::certificate::Certificate;
use super::pem;
use crate::files;
use crate::task::lock;
use http::HeaderValue;
use kube::config::AuthInfo;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use rustls::sign::CertifiedKey;
use secrecy::ExposeSecret;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

/// A `token` or a `tokenFile`. The file wins, and is read for each request, since its token is replaced in time.
#[derive(Clone)]
pub struct BearerToken {
    file: Option<PathBuf>,
    latest: Arc<Mutex<HeaderValue>>,
}

fn header_of(token: &str) -> Result<HeaderValue, &'static str> {
    if token.trim().is_empty() {
        return Err("is empty");
    }
    let header = HeaderValue::try_from(format!("Bearer {}", token.trim()));
    let mut header = header.map_err(|_| "has a line break or another control character in it")?;
    header.set_sensitive(true);
    Ok(header)
}

fn header_from_file(path: &Path) -> Result<HeaderValue, String> {
    let token = files::read_text(path, files::SMALL_FILE).map_err(|error| format!("tokenFile {error}"))?;
    header_of(&token).map_err(|fault| format!("tokenFile {} {fault}", path.display()))
}

impl BearerToken {
    pub fn of(user: &AuthInfo) -> Result<Option<Self>, String> {
        let file = user.token_file.as_ref().map(PathBuf::from);
        let first = match (&user.token, &file) {
            (Some(token), _) => header_of(token.expose_secret()).map_err(|fault| format!("the token {fault}"))?,
            (None, Some(path)) => header_from_file(path)?,
            (None, None) => return Ok(None),
        };
        // A pipe can be read only once.
        let file = file.filter(|path| path.is_file());
        Ok(Some(Self { file, latest: Arc::new(Mutex::new(first)) }))
    }

    /// The value of the `Authorization` header.
    pub fn header(&self) -> HeaderValue {
        let mut latest = lock(&self.latest);
        // While the file is being replaced, or after it was removed, the last token serves.
        if let Some(Ok(header)) = self.file.as_deref().map(header_from_file) {
            *latest = header;
        }
        latest.clone()
    }
}

/// The user's certificate with its key. It may be of X.509 version 1, which `openssl x509 -req` makes.
pub fn client_certificate(user: &AuthInfo, provider: &CryptoProvider) -> Result<Option<CertifiedKey>, String> {
    let chain =
        pem::read("client-certificate", user.client_certificate_data.as_deref(), user.client_certificate.as_deref());
    let Some(chain) = chain? else { return Ok(None) };
    let chain = pem::certificates("client-certificate", &chain)?;
    let key_data = user.client_key_data.as_ref().map(|data| data.expose_secret());
    let key = pem::read("client-key", key_data, user.client_key.as_deref())?;
    let key = key.ok_or("client-certificate needs a client-key")?;
    let key = PrivateKeyDer::from_pem_slice(&key).map_err(|_| "client-key has no unencrypted key in PEM form")?;
    let key = provider.key_provider.load_private_key(key).map_err(
        |_| "client-key is not of a supported type: RSA with 2048 to 4096 bits, ECDSA on P-256 or P-384, or Ed25519",
    )?;
    let own = chain.first().and_then(|der| Certificate::parse(der)).ok_or("client-certificate is damaged")?;
    // The key's description ends with the key itself.
    if key.public_key().is_some_and(|description| !description.as_ref().ends_with(&own.public_key)) {
        return Err("client-key is not the key of client-certificate".to_owned());
    }
    Ok(Some(CertifiedKey::new(chain, key)))
}
