//! The server's certificate, read again when its files change.

use std::convert::Infallible;
use std::path::{Path, PathBuf};
use std::sync::{Arc, PoisonError, RwLock};
use std::time::Duration;

use rustls::ServerConfig;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use tracing::{info, warn};

const POLL_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub(super) struct Certificate {
    chain: PathBuf,
    key: PathBuf,
    current: RwLock<Arc<CertifiedKey>>,
}

fn provider() -> CryptoProvider {
    #[expect(deprecated, reason = "ring lacks post-quantum key exchange, and is what kube uses")]
    rustls::crypto::ring::default_provider()
}

fn read(chain: &Path, key: &Path) -> Result<CertifiedKey, String> {
    let about = |path: &Path, cause: &dyn std::fmt::Display| format!("{}: {cause}", path.display());
    let bytes = |path| std::fs::read(path).map_err(|error| about(path, &error));
    let certificates = CertificateDer::pem_slice_iter(&bytes(chain)?).collect::<Result<Vec<_>, _>>().ok();
    let certificates =
        certificates.filter(|all| !all.is_empty()).ok_or_else(|| about(chain, &"it holds no PEM certificate"))?;
    let private =
        PrivateKeyDer::from_pem_slice(&bytes(key)?).map_err(|_| about(key, &"it holds no PEM private key"))?;
    CertifiedKey::from_der(certificates, private, &provider())
        .map_err(|error| about(key, &format_args!("it cannot be used with {}: {error}", chain.display())))
}

impl Certificate {
    pub(super) fn load(chain: PathBuf, key: PathBuf) -> Result<Arc<Self>, String> {
        let current = RwLock::new(Arc::new(read(&chain, &key)?));
        Ok(Arc::new(Self { chain, key, current }))
    }

    pub(super) fn into_config(self: Arc<Self>) -> ServerConfig {
        let versions = ServerConfig::builder_with_provider(provider().into()).with_safe_default_protocol_versions();
        versions.expect("ring has the default versions").with_no_client_auth().with_cert_resolver(self)
    }

    fn current(&self) -> Arc<CertifiedKey> {
        Arc::clone(&self.current.read().unwrap_or_else(PoisonError::into_inner))
    }

    /// The two files do not change at the same instant, so a pair that does not fit leaves the old one in use.
    pub(super) async fn keep_current(&self) -> Infallible {
        let mut complaint = None;
        loop {
            tokio::time::sleep(POLL_INTERVAL).await;
            match read(&self.chain, &self.key) {
                Ok(new) if new.cert == self.current().cert => {}
                Ok(new) => {
                    *self.current.write().unwrap_or_else(PoisonError::into_inner) = Arc::new(new);
                    complaint = None;
                    info!("loaded a new certificate");
                }
                Err(error) if complaint.as_ref() == Some(&error) => {}
                Err(error) => warn!(error = complaint.insert(error).as_str(), "keeping the old certificate"),
            }
        }
    }
}

impl ResolvesServerCert for Certificate {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        Some(self.current())
    }
}
