//! The fields of an X.509 certificate that Go's verifier looks at and rustls does not expose.

use x509_cert::certificate::{CertificateInner, Raw, Version};
use x509_cert::der::oid::ObjectIdentifier;
use x509_cert::der::oid::db::rfc5280;
use x509_cert::der::{self, Decode, Encode, EncodeValue};
use x509_cert::ext::pkix::{BasicConstraints, ExtendedKeyUsage, KeyUsage};
use x509_cert::spki::AlgorithmIdentifierOwned;

/// The extensions that Go understands. Any other must not be critical.
const UNDERSTOOD: [ObjectIdentifier; 12] = [
    rfc5280::ID_CE_SUBJECT_KEY_IDENTIFIER,
    rfc5280::ID_CE_KEY_USAGE,
    rfc5280::ID_CE_SUBJECT_ALT_NAME,
    rfc5280::ID_CE_BASIC_CONSTRAINTS,
    rfc5280::ID_CE_NAME_CONSTRAINTS,
    rfc5280::ID_CE_CRL_DISTRIBUTION_POINTS,
    rfc5280::ID_CE_CERTIFICATE_POLICIES,
    rfc5280::ID_CE_POLICY_MAPPINGS,
    rfc5280::ID_CE_AUTHORITY_KEY_IDENTIFIER,
    rfc5280::ID_CE_POLICY_CONSTRAINTS,
    rfc5280::ID_CE_EXT_KEY_USAGE,
    rfc5280::ID_CE_INHIBIT_ANY_POLICY,
];
const SERVER_PURPOSES: [ObjectIdentifier; 2] = [rfc5280::ID_KP_SERVER_AUTH, rfc5280::ANY_EXTENDED_KEY_USAGE];

/// Names and algorithms are in DER.
#[derive(Debug)]
pub struct Certificate {
    pub issuer: Vec<u8>,
    pub subject: Vec<u8>,
    /// Both are in RFC 3339, in UTC and to the second, so that they compare as text.
    pub not_before: String,
    pub not_after: String,
    pub key_algorithm: Vec<u8>,
    pub public_key: Vec<u8>,
    pub signed_part: Vec<u8>,
    pub signature_algorithm: Vec<u8>,
    pub signature: Vec<u8>,
    pub is_authority: bool,
    pub forbids_signing: bool,
    pub forbids_servers: bool,
    pub limits_names: bool,
    pub has_unknown_critical_extension: bool,
    pub most_intermediates: Option<usize>,
}

/// rustls names an algorithm by the contents of its sequence.
fn algorithm_id(algorithm: &AlgorithmIdentifierOwned) -> der::Result<Vec<u8>> {
    let mut buffer = vec![0; usize::try_from(algorithm.value_len()?)?];
    algorithm.encode_value(&mut der::SliceWriter::new(&mut buffer))?;
    Ok(buffer)
}

impl Certificate {
    pub fn parse(der: &[u8]) -> Option<Self> {
        Self::read(&CertificateInner::from_der(der).ok()?).ok()
    }

    fn read(certificate: &CertificateInner<Raw>) -> der::Result<Self> {
        let fields = &certificate.tbs_certificate;
        let key = &fields.subject_public_key_info;
        let constraints = fields.get::<BasicConstraints>()?.map(|(_, constraints)| constraints);
        let key_usage = fields.get::<KeyUsage>()?;
        let purposes = fields.get::<ExtendedKeyUsage>()?;
        let extensions = fields.extensions.as_deref().unwrap_or_default();
        Ok(Self {
            issuer: fields.issuer.to_der()?,
            subject: fields.subject.to_der()?,
            not_before: fields.validity.not_before.to_string(),
            not_after: fields.validity.not_after.to_string(),
            key_algorithm: algorithm_id(&key.algorithm)?,
            public_key: key.subject_public_key.raw_bytes().to_vec(),
            signed_part: fields.to_der()?,
            signature_algorithm: algorithm_id(&certificate.signature_algorithm)?,
            signature: certificate.signature.raw_bytes().to_vec(),
            // Version 1 has no way to say either.
            is_authority: constraints.as_ref().map_or(fields.version == Version::V1, |constraints| constraints.ca),
            forbids_signing: key_usage.is_some_and(|(_, usage)| !usage.key_cert_sign()),
            forbids_servers: purposes.is_some_and(|(_, all)| !all.0.iter().any(|one| SERVER_PURPOSES.contains(one))),
            limits_names: extensions.iter().any(|extension| extension.extn_id == rfc5280::ID_CE_NAME_CONSTRAINTS),
            has_unknown_critical_extension: extensions
                .iter()
                .any(|extension| extension.critical && !UNDERSTOOD.contains(&extension.extn_id)),
            most_intermediates: constraints.and_then(|constraints| constraints.path_len_constraint).map(usize::from),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use rustls::pki_types::CertificateDer;
    use rustls::pki_types::pem::PemObject;

    /// Made by OpenSSL with `CA:TRUE,pathlen:2`, `digitalSignature` and `clientAuth`, for a hundred years.
    const SAMPLE: &str = "-----BEGIN CERTIFICATE-----
MIIBADCBs6ADAgECAgEBMAUGAytlcDAMMQowCAYDVQQDDAFhMCAXDTI2MTIyNjEw
MTMwOVoYDzIxMjYxMjAyMTAxMzA5WjAMMQowCAYDVQQDDAFhMCowBQYDK2VwAyEA
rr1SxhFBY2Dtmng0jEa0nT4WO0WwhQ59zYa4pyYRtzejODA2MBIGA1UdEwEB/wQI
MAYBAf8CAQIwCwYDVR0PBAQDAgeAMBMGA1UdJQQMMAoGCCsGAQUFBwMCMAUGAytl
cANBAPlXS7conPWKkO8Vo3p8MQ48K+SouuYkzgDqCgCzrIhHlJx+ErnqGHdmm7s8
mE7ewPUT9oN841lXuzIgw8J0rws=
-----END CERTIFICATE-----";

    #[test]
    fn both_forms_of_time_and_the_limits_are_read() {
        let sample = Certificate::parse(&CertificateDer::from_pem_slice(SAMPLE.as_bytes()).unwrap()).unwrap();
        assert_eq!([sample.not_before, sample.not_after], ["2026-12-26T10:13:09Z", "2126-12-02T10:13:09Z"]);
        assert!(sample.is_authority && sample.forbids_signing && sample.forbids_servers && !sample.limits_names);
        assert_eq!(sample.most_intermediates, Some(2));
    }

    #[test]
    fn a_damaged_certificate_causes_no_panic() {
        let sample = CertificateDer::from_pem_slice(SAMPLE.as_bytes()).unwrap().to_vec();
        for length in 0..sample.len() {
            assert!(Certificate::parse(&sample[..length]).is_none());
        }
        assert!(Certificate::parse(&[[0x30, 0x88].as_slice(), &[0xff; 8]].concat()).is_none());
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let mut damaged = sample.clone();
            for _ in 0..3 {
                damaged[random.usize(..sample.len())] = random.u8(..);
            }
            assert!(Certificate::parse(&damaged).is_none_or(|read| read.not_after.len() == 20));
        }
    }
}
