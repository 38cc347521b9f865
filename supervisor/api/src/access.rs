//! Who may call the API, as the configuration has it.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use attempt::config::Api;
use attempt::{Error, Result};
use nix::unistd::User;
use rustls::ServerConfig;
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use store::Role;
use tokio_rustls::TlsAcceptor;

pub(crate) struct Access {
    /// On the socket, by uid.
    pub(crate) users: HashMap<u32, Caller>,
    /// Present if there is a port.
    pub(crate) tls: Option<TlsAcceptor>,
}

#[derive(Clone)]
pub(crate) struct Caller {
    /// `root`, `user:NAME` or `token:NAME`, so that none can pass for another.
    pub(crate) name: String,
    pub(crate) role: Role,
    /// Empty for all.
    pub(crate) repos: Vec<String>,
}

impl From<store::Token> for Caller {
    fn from(token: store::Token) -> Self {
        Self { name: format!("token:{}", token.name), role: token.role, repos: token.repos }
    }
}

impl Caller {
    /// `location` is a repository's, as it is stored.
    pub(crate) fn may_see(&self, location: &str) -> bool {
        self.repos.is_empty() || git::repo_list::has(&self.repos, location)
    }
}

impl Access {
    pub(crate) fn new(api: &Api) -> Result<Self> {
        let mut users = HashMap::new();
        for (name, &role) in &api.users {
            let uid = name.parse().ok().or_else(|| Some(User::from_name(name).ok()??.uid.as_raw()));
            let uid =
                uid.ok_or_else(|| Error::Invalid(format!("api.users: there is no user {name:?}")))?;
            users.insert(uid, Caller { name: format!("user:{name}"), role, repos: Vec::new() });
        }
        users.insert(0, Caller { name: "root".into(), role: Role::Admin, repos: Vec::new() });
        let files = api.listen.and(api.tls_cert.as_ref().zip(api.tls_key.as_ref()));
        Ok(Self { users, tls: files.map(|(certificate, key)| tls(certificate, key)).transpose()? })
    }
}

/// Whether the daemon could serve with these as `api.tls_cert` and `api.tls_key`.
pub fn check_certificate(certificate: &Path, key: &Path) -> Result<()> {
    tls(certificate, key).map(drop)
}

#[allow(deprecated, reason = "ring has no post-quantum key exchange, but it is our one provider")]
fn tls(certificate: &Path, key: &Path) -> Result<TlsAcceptor> {
    let wrong = |setting: &str, path: &Path, cause: String| {
        Error::Invalid(format!("cannot use api.{setting} {} as PEM: {cause}", path.display()))
    };
    let read = |path| monitor_client::read(path).map_err(pem::Error::Io);
    let chain = read(certificate).and_then(|pem| CertificateDer::pem_slice_iter(&pem).collect());
    let chain = chain.map_err(|cause| wrong("tls_cert", certificate, cause.to_string()))?;
    let private = read(key)
        .and_then(|pem| PrivateKeyDer::from_pem_slice(&pem))
        .map_err(|cause| wrong("tls_key", key, cause.to_string()))?;
    let config =
        ServerConfig::builder_with_provider(rustls::crypto::ring::default_provider().into())
            .with_safe_default_protocol_versions()
            .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, private))
            .map_err(|cause| {
                Error::Invalid(format!("cannot use api.tls_cert with api.tls_key: {cause}"))
            })?;
    Ok(Arc::new(config).into())
}
