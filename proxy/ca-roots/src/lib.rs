//! The certificate authorities that runnerd trusts: the system's, wherever OpenSSL would look for
//! them, and those of `egress.ca_file`. It trusts `SSL_CERT_FILE` and `SSL_CERT_DIR`.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

pub type Certificates = Vec<CertificateDer<'static>>;

/// The system's bundle, for another process to read. Root finds it, before it gives that up.
pub fn system_file() -> Option<PathBuf> {
    static FOUND: OnceLock<Option<PathBuf>> = OnceLock::new();
    FOUND.get_or_init(|| std::path::absolute(openssl_probe::probe().cert_file?).ok()).clone()
}

/// That bundle and the folders beside it. It reads a hundred files or more.
pub fn system() -> Certificates {
    let found = rustls_native_certs::load_native_certs();
    let closed =
        system_file().filter(|_| !found.errors.is_empty()).and_then(|path| read(&path).ok());
    [found.certs, closed.unwrap_or_default()].concat()
}

/// The certificates of a PEM file, which may hold none.
pub fn read(path: &Path) -> Result<Certificates, String> {
    let pem = monitor_client::read(path).map_err(|cause| unusable(path, cause))?;
    // A byte order mark would hide the first certificate's opening line.
    let pem = pem.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&pem);
    let all: Result<_, _> = CertificateDer::pem_slice_iter(pem).collect();
    all.map_err(|cause| unusable(path, cause))
}

/// The operator's certificates. A file with none is a mistake.
pub fn extra(ca_file: Option<&Path>) -> Result<Certificates, String> {
    let Some(path) = ca_file else { return Ok(Vec::new()) };
    let found = Some(read(path)?).filter(|found| !found.is_empty());
    found.ok_or_else(|| unusable(path, "it holds no certificate in PEM"))
}

fn unusable(path: &Path, cause: impl std::fmt::Display) -> String {
    format!("cannot use {}: {cause}", path.display())
}
