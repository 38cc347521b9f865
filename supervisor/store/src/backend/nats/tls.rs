//! TLS to NATS, from files that only the monitor may be able to open.

#![allow(deprecated, reason = "ring has no post-quantum key exchange, but it is our one provider")]

use std::path::PathBuf;
use std::sync::Arc;

use rustls::client::ResolvesClientCert;
use rustls::crypto::ring::default_provider;
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use rustls::sign::CertifiedKey;
use rustls::{ClientConfig, RootCertStore, SignatureScheme};

use crate::config::FleetConfig;

/// `fleet.tls_ca` takes the place of the system's authorities.
pub(super) fn client(config: &FleetConfig) -> Result<ClientConfig, String> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(match &config.tls_ca {
        Some(path) => ca_roots::extra(Some(path))?,
        None => ca_roots::system(),
    });
    let builder = ClientConfig::builder_with_provider(default_provider().into())
        .with_safe_default_protocol_versions();
    let builder = builder.map_err(|cause| cause.to_string())?.with_root_certificates(roots);
    let Some((certificate, key)) = config.tls_cert.clone().zip(config.tls_key.clone()) else {
        return Ok(builder.with_no_client_auth());
    };
    let identity = Identity { certificate, key };
    identity.read().map(|_| builder.with_client_cert_resolver(Arc::new(identity)))
}

/// It is read for each connection, so a renewed certificate needs no restart.
#[derive(Debug)]
struct Identity {
    certificate: PathBuf,
    key: PathBuf,
}

impl Identity {
    fn read(&self) -> Result<CertifiedKey, String> {
        let chain = ca_roots::extra(Some(&self.certificate))?;
        let pair = || -> Result<_, Box<dyn std::error::Error>> {
            let key = PrivateKeyDer::from_pem_slice(&monitor_client::read(&self.key)?)?;
            Ok(CertifiedKey::from_der(chain, key, &default_provider())?)
        };
        pair().map_err(|cause| format!("cannot use fleet.tls_key {}: {cause}", self.key.display()))
    }
}

impl ResolvesClientCert for Identity {
    fn resolve(&self, _: &[&[u8]], _: &[SignatureScheme]) -> Option<Arc<CertifiedKey>> {
        self.read().inspect_err(|why| tracing::warn!("{why}")).ok().map(Arc::new)
    }

    fn has_certs(&self) -> bool {
        true
    }
}
