//! Encrypts what waits in the database, and makes digests that cannot be guessed back without the key.

use crate::error::{Problem, Result};
use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use ring::rand::{SecureRandom, SystemRandom};
use ring::{digest, hmac};
use serde::Serialize;
use serde::de::DeserializeOwned;
use towline_core::syntax::names;

pub struct Crypto {
    cipher: LessSafeKey,
    digests: hmac::Key,
}

fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    SystemRandom::new().fill(&mut bytes).expect("the system has a source of randomness");
    bytes
}

/// A fresh key, as base64.
pub fn new_key() -> String {
    STANDARD.encode(random::<32>())
}

pub fn new_token() -> String {
    format!("twl_{}", URL_SAFE_NO_PAD.encode(random::<32>()))
}

pub fn new_id() -> String {
    names::derived_id(&new_key())
}

/// What is stored of a token. Tokens are random, so a fast hash is enough.
pub fn token_hash(token: &str) -> String {
    URL_SAFE_NO_PAD.encode(digest::digest(&digest::SHA256, token.as_bytes()))
}

impl Crypto {
    /// None unless `key` is 32 bytes in base64.
    pub fn new(key: &str) -> Option<Self> {
        let key = STANDARD.decode(key.trim()).ok().filter(|key| key.len() == 32)?;
        let root = hmac::Key::new(hmac::HMAC_SHA256, &key);
        let cipher = UnboundKey::new(&CHACHA20_POLY1305, hmac::sign(&root, b"cipher").as_ref()).ok()?;
        let digests = hmac::Key::new(hmac::HMAC_SHA256, hmac::sign(&root, b"digests").as_ref());
        Some(Self { cipher: LessSafeKey::new(cipher), digests })
    }

    pub fn digest(&self, bytes: impl AsRef<[u8]>) -> String {
        URL_SAFE_NO_PAD.encode(hmac::sign(&self.digests, bytes.as_ref()))
    }

    /// Encrypts a value for the row `owner`, in whose place alone it can be decrypted.
    pub fn encrypt(&self, owner: &str, value: &impl Serialize) -> Result<Vec<u8>> {
        let nonce = random::<NONCE_LEN>();
        let mut bytes = serde_json::to_vec(value).map_err(std::io::Error::from)?;
        self.cipher
            .seal_in_place_append_tag(Nonce::assume_unique_for_key(nonce), Aad::from(owner), &mut bytes)
            .map_err(|_| Problem::invalid("the submission is too large to encrypt"))?;
        bytes.extend(nonce);
        Ok(bytes)
    }

    /// None if it is damaged or another's. The cause is not told, since it could quote the value.
    pub fn decrypt<T: DeserializeOwned>(&self, owner: &str, mut encrypted: Vec<u8>) -> Option<T> {
        let (bytes, nonce) = encrypted.split_last_chunk_mut::<NONCE_LEN>()?;
        let plain = self.cipher.open_in_place(Nonce::assume_unique_for_key(*nonce), Aad::from(owner), bytes).ok()?;
        serde_json::from_slice(plain).ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_encrypted_value_is_decrypted_only_with_its_key_and_in_its_place() {
        let (crypto, other) = (Crypto::new(&new_key()).unwrap(), Crypto::new(&new_key()).unwrap());
        let encrypted = crypto.encrypt("a", &"hunter2").unwrap();
        assert!(!encrypted.windows(7).any(|bytes| bytes == b"hunter2"));
        assert_eq!(crypto.decrypt("a", encrypted.clone()), Some("hunter2".to_owned()));
        assert_eq!(
            (crypto.decrypt::<String>("b", encrypted.clone()), other.decrypt::<String>("a", encrypted)),
            (None, None)
        );
        assert!(crypto.decrypt::<String>("a", vec![1]).is_none() && Crypto::new("c2hvcnQ=").is_none());
    }
}
