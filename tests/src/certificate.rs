//! Throwaway certificates.

use std::net::IpAddr;

use openssl::asn1::Asn1Time;
use openssl::bn::BigNum;
use openssl::ec::{EcGroup, EcKey};
use openssl::error::ErrorStack;
use openssl::hash::MessageDigest;
use openssl::nid::Nid;
use openssl::pkey::{PKey, Private};
use openssl::symm::Cipher;
use openssl::x509::extension::{BasicConstraints, SubjectAlternativeName};
use openssl::x509::{X509, X509Name};

/// A certificate, good for a day, and its key.
pub struct Certificate {
    certificate: X509,
    key: PKey<Private>,
}

impl Certificate {
    pub fn authority(name: &str) -> Self {
        Self::make(name, None).expect("make a certificate")
    }

    /// `name` is its common name, and the host name or IP address that it is for.
    pub fn issue(&self, name: &str) -> Self {
        Self::make(name, Some(self)).expect("make a certificate")
    }

    pub fn pem(&self) -> String {
        text(self.certificate.to_pem())
    }

    /// In PKCS #8.
    pub fn key_pem(&self) -> String {
        text(self.key.private_key_to_pem_pkcs8())
    }

    pub fn encrypted_key_pem(&self, password: &str) -> String {
        text(
            self.key
                .private_key_to_pem_pkcs8_passphrase(Cipher::aes_256_cbc(), password.as_bytes()),
        )
    }

    fn make(name: &str, issuer: Option<&Self>) -> Result<Self, ErrorStack> {
        let key = PKey::from_ec_key(EcKey::generate(&*EcGroup::from_curve_name(
            Nid::X9_62_PRIME256V1,
        )?)?)?;
        let (mut subject, mut draft) = (X509Name::builder()?, X509::builder()?);
        subject.append_entry_by_nid(Nid::COMMONNAME, name)?;
        let subject = subject.build();
        draft.set_version(2)?;
        draft.set_serial_number(&*BigNum::from_u32(fastrand::u32(1..))?.to_asn1_integer()?)?;
        draft.set_subject_name(&subject)?;
        draft
            .set_issuer_name(issuer.map_or(&subject, |issuer| issuer.certificate.subject_name()))?;
        draft.set_pubkey(&key)?;
        draft.set_not_before(&*Asn1Time::from_unix(0)?)?;
        draft.set_not_after(&*Asn1Time::days_from_now(1)?)?;
        let mut names = SubjectAlternativeName::new();
        let names = if name.parse::<IpAddr>().is_ok() {
            names.ip(name)
        } else {
            names.dns(name)
        };
        draft.append_extension(match issuer {
            None => BasicConstraints::new().critical().ca().build()?,
            Some(_) => names.build(&draft.x509v3_context(None, None))?,
        })?;
        draft.sign(
            issuer.map_or(&key, |issuer| &issuer.key),
            MessageDigest::sha256(),
        )?;
        Ok(Self {
            certificate: draft.build(),
            key,
        })
    }
}

fn text(pem: Result<Vec<u8>, ErrorStack>) -> String {
    String::from_utf8(pem.expect("write PEM")).expect("PEM is ASCII")
}
