//! Checks a server's certificate against a kubeconfig's authorities, by the rules of Go's `crypto/x509`.
//!
//! rustls builds the chain. It differs from Go at both ends: it takes an authority on trust, even one that has
//! expired or may not sign, and it refuses a server's certificate that is itself trusted or is marked as an authority.

use super::certificate::Certificate;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};

#[derive(Debug)]
pub struct Verifier {
    authorities: Vec<(CertificateDer<'static>, Certificate)>,
    algorithms: WebPkiSupportedAlgorithms,
}

/// What a server presented, and when.
struct Presented<'a> {
    parsed: ParsedCertificate<'a>,
    fields: Certificate,
    intermediates: Vec<CertificateDer<'a>>,
    now: UnixTime,
}

/// Checks what every certificate of a chain must meet. `subject` names it in the error.
fn check_usable(certificate: &Certificate, subject: &str, now: UnixTime) -> Result<(), Error> {
    let now = jiff::Timestamp::from_second(now.as_secs() as i64).map_err(|_| Error::FailedToGetCurrentTime)?;
    let now = now.to_string();
    let fault = if now < certificate.not_before {
        format!("is not valid before {}", certificate.not_before)
    } else if now > certificate.not_after {
        format!("expired at {}", certificate.not_after)
    } else if certificate.forbids_servers {
        "is not meant for servers".to_owned()
    } else if certificate.has_unknown_critical_extension {
        "has a critical extension that is not understood".to_owned()
    } else {
        return Ok(());
    };
    Err(Error::General(format!("{subject} {fault}")))
}

impl Verifier {
    /// Like Go, it passes over an authority that it cannot read.
    pub fn new(authorities: &[Vec<u8>], algorithms: WebPkiSupportedAlgorithms) -> Self {
        let read = |der: &Vec<u8>| Some((CertificateDer::from(der.clone()), Certificate::parse(der)?));
        Self { authorities: authorities.iter().filter_map(read).collect(), algorithms }
    }

    fn is_signed_by(&self, certificate: &Certificate, issuer: &Certificate) -> bool {
        certificate.issuer == issuer.subject
            && self.algorithms.all.iter().any(|algorithm| {
                algorithm.signature_alg_id().as_ref() == certificate.signature_algorithm.as_slice()
                    && algorithm.public_key_alg_id().as_ref() == issuer.key_algorithm.as_slice()
                    && algorithm
                        .verify_signature(&issuer.public_key, &certificate.signed_part, &certificate.signature)
                        .is_ok()
            })
    }

    fn check_chain(&self, server: &Presented, der: &CertificateDer, authority: &Certificate) -> Result<(), Error> {
        if server.fields.is_authority && !authority.limits_names {
            // `openssl req -x509 -CA` marks a server's certificate as an authority unless it is told not to.
            if !self.is_signed_by(&server.fields, authority) {
                return Err(CertificateError::UnknownIssuer.into());
            }
        } else {
            let mut roots = RootCertStore::empty();
            // An authority that rustls cannot read has signed nothing that it could check.
            roots.add(der.clone()).map_err(|_| CertificateError::UnknownIssuer)?;
            // A server sends its chain in order, so a chain of an allowed length is among the first.
            let allowed = authority.most_intermediates.unwrap_or(usize::MAX).min(server.intermediates.len());
            let intermediates = &server.intermediates[..allowed];
            verify_server_cert_signed_by_trust_anchor(
                &server.parsed,
                &roots,
                intermediates,
                server.now,
                self.algorithms.all,
            )?;
        }
        if !authority.is_authority || authority.forbids_signing {
            return Err(Error::General("its signer is not allowed to sign certificates".to_owned()));
        }
        check_usable(authority, "its authority", server.now)
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        end_entity: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        server_name: &ServerName<'_>,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let may_sign = |der: &&CertificateDer| Certificate::parse(der).is_some_and(|fields| !fields.forbids_signing);
        let server = Presented {
            parsed: ParsedCertificate::try_from(end_entity)?,
            fields: Certificate::parse(end_entity).ok_or(CertificateError::BadEncoding)?,
            intermediates: intermediates.iter().filter(may_sign).cloned().collect(),
            now,
        };
        check_usable(&server.fields, "it", now)?;
        verify_server_name(&server.parsed, server_name)?;
        let mut refusal = Error::from(CertificateError::UnknownIssuer);
        for (der, authority) in &self.authorities {
            if der.as_ref() == end_entity.as_ref() {
                return Ok(ServerCertVerified::assertion());
            }
            match self.check_chain(&server, der, authority) {
                Ok(()) => return Ok(ServerCertVerified::assertion()),
                Err(Error::InvalidCertificate(CertificateError::UnknownIssuer)) => {}
                Err(error) => refusal = error,
            }
        }
        Err(refusal)
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

/// Why the server's certificate was refused, if that is what `error` comes from.
pub fn certificate_fault(error: &(dyn std::error::Error + 'static)) -> Option<String> {
    if let Some(error) = error.downcast_ref::<std::io::Error>() {
        // Its `source` skips the error that it wraps.
        return certificate_fault(error.get_ref()?);
    }
    match error.downcast_ref::<Error>() {
        Some(Error::General(fault)) => Some(fault.clone()),
        Some(Error::InvalidCertificate(CertificateError::UnknownIssuer | CertificateError::BadSignature)) => {
            Some("no trusted authority has signed it".to_owned())
        }
        Some(Error::InvalidCertificate(fault)) => Some(fault.to_string()),
        Some(_) => None,
        None => certificate_fault(error.source()?),
    }
}
