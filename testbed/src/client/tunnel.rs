//! Lets the plain-text clients reach an HTTPS listener.

use std::net::SocketAddr;
use std::sync::Arc;

use tokio::net::TcpListener;
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::crypto::ring;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, ServerName};
use tokio_rustls::rustls::{ClientConfig, RootCertStore};

use super::dial;
use crate::{Authority, LOOPBACK};

/// A loopback address whose connections go on to `to` over TLS, for as long as the runtime lives.
/// The server must have a certificate for `name` from `authority`.
pub async fn tls_tunnel(to: SocketAddr, name: &str, authority: &Authority) -> SocketAddr {
    let mut roots = RootCertStore::empty();
    let root = CertificateDer::from_pem_slice(authority.pem().as_bytes()).expect("PEM");
    roots.add(root).expect("a root certificate");
    #[expect(deprecated, reason = "the other provider takes minutes to compile")]
    let config = ClientConfig::builder_with_provider(ring::default_provider().into())
        .with_safe_default_protocol_versions()
        .expect("TLS versions")
        .with_root_certificates(roots)
        .with_no_client_auth();
    let connector = TlsConnector::from(Arc::new(config));
    let name = ServerName::try_from(name.to_owned()).expect("a host name");

    let listener = TcpListener::bind(LOOPBACK).await.expect("a free port");
    let addr = listener.local_addr().expect("a bound socket");
    tokio::spawn(async move {
        while let Ok((mut plain, _)) = listener.accept().await {
            let secured = connector.connect(name.clone(), dial(to).await).await;
            let mut secured = secured.unwrap_or_else(|e| panic!("no TLS to {to}: {e}"));
            tokio::spawn(
                async move { tokio::io::copy_bidirectional(&mut plain, &mut secured).await },
            );
        }
    });
    addr
}
