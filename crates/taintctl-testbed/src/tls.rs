//! Certificates, and a bare HTTPS connection for requests that no library would send.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::sync::Arc;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{ClientConfig, ClientConnection, RootCertStore, ServerConfig, StreamOwned};

/// That of the Service `kubernetes`.
pub(crate) const SERVICE_ADDRESS: &str = "192.0.2.1";

/// A certificate for 127.0.0.1 and the Service `default/gate`, its key, and the authority that signed it, as PEM.
#[derive(Clone)]
pub struct Identity {
    pub authority: String,
    pub certificate: String,
    pub key: String,
}

impl Identity {
    pub fn generate() -> Self {
        let generate = || {
            let mut params = CertificateParams::default();
            params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
            params.distinguished_name.push(DnType::CommonName, "testbed");
            let (authority, key) = (CertifiedIssuer::self_signed(params, KeyPair::generate()?)?, KeyPair::generate()?);
            let certificate =
                CertificateParams::new(["127.0.0.1", SERVICE_ADDRESS, "gate.default.svc"].map(str::to_owned))?
                    .signed_by(&key, &authority)?;
            Ok::<_, rcgen::Error>(Self {
                authority: authority.pem(),
                certificate: certificate.pem(),
                key: key.serialize_pem(),
            })
        };
        generate().expect("certificates")
    }

    pub(crate) fn server_config(&self) -> Arc<ServerConfig> {
        let chain = vec![CertificateDer::from_pem_slice(self.certificate.as_bytes()).expect("a certificate")];
        let key = PrivateKeyDer::from_pem_slice(self.key.as_bytes()).expect("a key");
        #[expect(deprecated, reason = "the process has one provider, which the client has installed")]
        let builder = ServerConfig::builder().with_no_client_auth();
        // `with_single_cert` would refuse X.509 v1.
        let key = builder.crypto_provider().key_provider.load_private_key(key).expect("a key");
        Arc::new(builder.with_cert_resolver(Arc::new(SingleCertAndKey::from(CertifiedKey::new(chain, key)))))
    }
}

/// To a port on loopback. The handshake comes with the first write.
pub(crate) fn connect(port: u16, authority: &str) -> io::Result<StreamOwned<ClientConnection, TcpStream>> {
    crate::http::enable_tls();
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(CertificateDer::from_pem_slice(authority.as_bytes()));
    #[expect(deprecated, reason = "the process has one provider, which has just been installed")]
    let config = ClientConfig::builder().with_root_certificates(roots).with_no_client_auth();
    let stream = TcpStream::connect(("127.0.0.1", port))?;
    stream.set_nodelay(true)?;
    let tls = ClientConnection::new(Arc::new(config), stream.peer_addr()?.ip().into()).map_err(io::Error::other)?;
    Ok(StreamOwned::new(tls, stream))
}

pub struct Connection(BufReader<StreamOwned<ClientConnection, TcpStream>>);

impl Connection {
    pub fn open(port: u16, authority: &str) -> io::Result<Self> {
        Ok(Self(BufReader::new(connect(port, authority)?)))
    }

    /// Sends any bytes, and returns the status code and the body of the answer.
    pub fn exchange(&mut self, request: &str) -> io::Result<(u16, String)> {
        self.0.get_mut().write_all(request.as_bytes())?;
        let lines = self.0.by_ref().lines().map_while(Result::ok);
        let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
        let code = head.first().and_then(|line| line.split(' ').nth(1)?.parse().ok());
        let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
        let mut body = String::new();
        self.0.by_ref().take(length.unwrap_or(0)).read_to_string(&mut body)?;
        Ok((code.ok_or(io::ErrorKind::UnexpectedEof)?, body))
    }

    pub fn post(&mut self, path: &str, body: &str) -> io::Result<(u16, String)> {
        self.exchange(&format!("POST {path} HTTP/1.1\r\nHost: webhook\r\nContent-Length: {}\r\n\r\n{body}", body.len()))
    }
}
