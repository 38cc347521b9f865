//! The roots of trust for the broker's own HTTPS requests.

use std::io;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use rustls::{ClientConfig, RootCertStore};

/// PEM files, which are read on first use.
pub(crate) struct Roots {
    files: Vec<PathBuf>,
    client: OnceLock<Arc<ClientConfig>>,
}

impl Roots {
    pub(crate) fn new(files: Vec<PathBuf>) -> Self {
        Self { files, client: OnceLock::new() }
    }

    pub(crate) fn client(&self) -> io::Result<Arc<ClientConfig>> {
        if let Some(client) = self.client.get() {
            return Ok(client.clone());
        }
        #[allow(
            deprecated,
            reason = "ring has no post-quantum key exchange, but it is our one provider"
        )]
        let provider = rustls::crypto::ring::default_provider();
        let builder = ClientConfig::builder_with_provider(provider.into())
            .with_safe_default_protocol_versions();
        let client = builder
            .map_err(io::Error::other)?
            .with_root_certificates(self.load()?)
            .with_no_client_auth();
        Ok(self.client.get_or_init(|| client.into()).clone())
    }

    fn load(&self) -> io::Result<RootCertStore> {
        let mut roots = RootCertStore::empty();
        for file in &self.files {
            // System bundles tend to hold a few old roots that do not parse.
            roots.add_parsable_certificates(ca_roots::read(file).map_err(io::Error::other)?);
        }
        if roots.is_empty() {
            return Err(io::Error::other(
                "the runner trusts no certificate; install ca-certificates or set egress.ca_file",
            ));
        }
        Ok(roots)
    }
}
