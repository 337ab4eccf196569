//! Client certificates, and the odd certificates that people make with openssl.

use std::time::{SystemTime, UNIX_EPOCH};

use base64::prelude::{BASE64_STANDARD, Engine};
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa, KeyPair,
    PublicKeyData, SigningKey, date_time_ymd,
};

use crate::Identity;

const NAME: &str = "authority";

pub struct Authority(CertifiedIssuer<'static, KeyPair>);

/// What is wrong with a server's certificate.
#[derive(Clone, Copy, Debug)]
pub enum Flaw {
    None,
    Expired,
    OtherName,
    OnlyForClients,
}

impl Authority {
    pub fn generate() -> Self {
        let mut params = named(NAME);
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        Self(CertifiedIssuer::self_signed(params, new_key()).expect("a certificate"))
    }

    pub fn pem(&self) -> String {
        self.0.pem()
    }

    pub fn client(&self, user: &str, expiry: SystemTime) -> Identity {
        let mut params = named(user);
        params.not_after = date_time_ymd(1970, 1, 1) + expiry.duration_since(UNIX_EPOCH).expect("a later time");
        self.sign(&params)
    }

    pub fn server(&self, flaw: Flaw) -> Identity {
        self.sign(&server(flaw))
    }

    /// What `openssl req -x509` makes: a server's certificate that is its own authority.
    pub fn self_signed(flaw: Flaw) -> Identity {
        let (mut params, key) = (server(flaw), new_key());
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let certificate = params.self_signed(&key).expect("a certificate").pem();
        Identity { authority: certificate.clone(), certificate, key: key.serialize_pem() }
    }

    /// What `openssl x509 -req` makes before 3.2, and rcgen cannot.
    pub fn version_1(&self, common_name: &str) -> Identity {
        let sequence = |parts: &[&[u8]]| der(0x30, &parts.concat());
        let name =
            |name: &str| sequence(&[&der(0x31, &sequence(&[&der(6, &[0x55, 4, 3]), &der(12, name.as_bytes())]))]);
        let ecdsa_with_sha256 = sequence(&[&der(6, &[0x2a, 0x86, 0x48, 0xce, 0x3d, 4, 3, 2])]);
        let validity = sequence(&[&der(0x17, b"200101000000Z"), &der(0x18, b"29990101000000Z")]);
        let (serial, key) = (der(2, &[1]), new_key());
        let public = key.subject_public_key_info();
        let signed = sequence(&[&serial, &ecdsa_with_sha256, &name(NAME), &validity, &name(common_name), &public]);
        let signature = [vec![0], self.0.key().sign(&signed).expect("a signature")].concat();
        let base64 = BASE64_STANDARD.encode(sequence(&[&signed, &ecdsa_with_sha256, &der(3, &signature)]));
        let certificate = format!("-----BEGIN CERTIFICATE-----\n{base64}\n-----END CERTIFICATE-----\n");
        Identity { authority: self.pem(), certificate, key: key.serialize_pem() }
    }

    fn sign(&self, params: &CertificateParams) -> Identity {
        let key = new_key();
        let certificate = params.signed_by(&key, &self.0).expect("a certificate").pem();
        Identity { authority: self.pem(), certificate, key: key.serialize_pem() }
    }
}

fn new_key() -> KeyPair {
    KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).expect("a key")
}

fn named(name: &str) -> CertificateParams {
    let mut params = CertificateParams::default();
    params.distinguished_name.push(DnType::CommonName, name);
    params
}

fn server(flaw: Flaw) -> CertificateParams {
    let mut params = CertificateParams::new(["127.0.0.1".to_owned()]).expect("an address");
    match flaw {
        Flaw::None => {}
        Flaw::Expired => params.not_after = date_time_ymd(2001, 1, 1),
        Flaw::OtherName => params = CertificateParams::new(["other.invalid".to_owned()]).expect("a name"),
        Flaw::OnlyForClients => params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth],
    }
    params
}

fn der(tag: u8, content: &[u8]) -> Vec<u8> {
    let head = match u16::try_from(content.len()).expect("a small value").to_be_bytes() {
        [0, short @ 0..0x80] => vec![tag, short],
        [0, low] => vec![tag, 0x81, low],
        [high, low] => vec![tag, 0x82, high, low],
    };
    [&head, content].concat()
}
