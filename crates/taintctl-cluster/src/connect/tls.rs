//! kube's TLS settings, and the certificates that only Go would take.

use std::sync::Arc;

use kube::Config;
use kube::client::ConfigExt;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WebPkiServerVerifier, verify_server_name};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, InconsistentKeys, RootCertStore, SignatureScheme};

use super::kubeconfig::unusable;
use crate::error::{Error, root_cause};

/// A client certificate and its key, as PEM.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct Identity {
    pub(super) certificate: Vec<u8>,
    pub(super) key: Vec<u8>,
}

pub(super) fn authorities(pem: &[u8]) -> Result<Vec<Vec<u8>>, Error> {
    let found: Vec<_> = CertificateDer::pem_slice_iter(pem).flatten().map(|der| der.to_vec()).collect();
    if found.is_empty() { Err(unusable("the certificate authority holds no PEM certificate")) } else { Ok(found) }
}

pub(super) fn client_config(config: &Config, identity: Option<&Identity>) -> Result<ClientConfig, Error> {
    let mut anonymous = config.clone();
    anonymous.auth_info = Default::default();
    let mut tls = anonymous.rustls_client_config().map_err(|error| unusable(root_cause(&error)))?;
    if let Some(identity) = identity {
        tls.client_auth_cert_resolver = Arc::new(SingleCertAndKey::from(certified_key(identity, &tls)?));
    }
    // A pod's authority is in a file, which kube's own verifier reads again.
    if let (Some(roots), None, false) = (&config.root_cert, &config.root_cert_file, config.accept_invalid_certs) {
        let mut store = RootCertStore::empty();
        store.add_parsable_certificates(roots.iter().map(|der| CertificateDer::from(der.as_slice())));
        let usual = WebPkiServerVerifier::builder_with_provider(Arc::new(store), Arc::clone(tls.crypto_provider()));
        let verifier = Verifier { usual: usual.build().map_err(unusable)?, roots: roots.clone() };
        tls.dangerous().set_certificate_verifier(Arc::new(verifier));
    }
    Ok(tls)
}

/// rustls cannot parse X.509 v1, but only the server has to. The PEM parser's messages may quote the key.
fn certified_key(identity: &Identity, tls: &ClientConfig) -> Result<CertifiedKey, Error> {
    let chain: Vec<_> = CertificateDer::pem_slice_iter(&identity.certificate).flatten().collect();
    let key = PrivateKeyDer::from_pem_slice(&identity.key).map_err(|_| unusable("the client key is not PEM"))?;
    let key = tls.crypto_provider().key_provider.load_private_key(key);
    let key = key.map_err(|_| unusable("the client key is not RSA of 2048 to 4096 bits, P-256, P-384 or Ed25519"))?;
    let certified = CertifiedKey::new(chain, key);
    match certified.keys_match() {
        Err(rustls::Error::NoCertificatesPresented) => Err(unusable("the client certificate is not PEM")),
        Err(rustls::Error::InconsistentKeys(InconsistentKeys::KeyMismatch)) => {
            Err(unusable("the client key does not belong to the client certificate"))
        }
        _ => Ok(certified),
    }
}

/// As in Go, a server's certificate that is itself listed as an authority needs no issuer.
#[derive(Debug)]
struct Verifier {
    usual: Arc<WebPkiServerVerifier>,
    roots: Vec<Vec<u8>>,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        match self.usual.verify_server_cert(certificate, intermediates, name, ocsp, now) {
            Err(rustls::Error::InvalidCertificate(fault))
                if self.roots.iter().any(|root| **root == **certificate)
                    && is_only_about_trust(&fault, certificate) =>
            {
                verify_server_name(&ParsedCertificate::try_from(certificate)?, name)?;
                Ok(ServerCertVerified::assertion())
            }
            verdict => verdict,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.usual.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.usual.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.usual.supported_verify_schemes()
    }
}

/// webpki checks the dates, then that it is no authority, then its purposes, and then its issuer.
fn is_only_about_trust(fault: &CertificateError, certificate: &[u8]) -> bool {
    const EXTENDED_KEY_USAGE: &[u8] = &[6, 3, 0x55, 0x1d, 0x25];
    const SERVER_AUTH: &[u8] = &[6, 8, 0x2b, 6, 1, 5, 5, 7, 3, 1];
    // A search for the encoded OIDs is enough in a certificate that the user has chosen to trust.
    let has = |oid: &[u8]| certificate.windows(oid.len()).any(|bytes| bytes == oid);
    match fault {
        CertificateError::UnknownIssuer => true,
        CertificateError::Other(other) => {
            matches!(other.0.downcast_ref(), Some(webpki::Error::CaUsedAsEndEntity))
                && (!has(EXTENDED_KEY_USAGE) || has(SERVER_AUTH))
        }
        _ => false,
    }
}

/// Why a connection failed, with rustls's bare names for a refused certificate spelt out.
pub(crate) fn cause_of(error: &kube::Error) -> String {
    let cause = root_cause(error);
    let meanings = [
        ("UnsupportedCertVersion", "it is X.509 v1, which cannot name a server; issue one with a subjectAltName"),
        ("CaUsedAsEndEntity", "it is marked as an authority; if you trust it, name it as the certificate-authority"),
        ("UnknownIssuer", "it is signed by an unknown authority; name that as the certificate-authority"),
    ];
    let meaning = meanings.iter().find(|(name, _)| cause.contains(name));
    meaning.map_or(cause, |(_, meaning)| format!("invalid peer certificate: {meaning}"))
}
