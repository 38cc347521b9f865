//! A certificate authority that lives for one test.

use std::net::TcpStream;
use std::sync::Arc;

use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa,
    KeyPair, KeyUsagePurpose,
};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::{ClientConfig, ClientConnection, RootCertStore, ServerConfig, StreamOwned};

/// A root with a fresh key. Its certificates carry the extensions that strict verifiers ask for.
pub struct Ca(CertifiedIssuer<'static, KeyPair>);

impl Ca {
    pub fn generate() -> Self {
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, "Sealed test root");
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
        let key = KeyPair::generate().expect("generate a key");
        Self(CertifiedIssuer::self_signed(params, key).expect("sign the root"))
    }

    /// The root certificate, for `--cacert`, `SSL_CERT_FILE` or `egress.ca_file`.
    pub fn pem(&self) -> String {
        self.0.pem()
    }

    /// A certificate for `names` and its private key, as PEM, for a server that is another program.
    pub fn issue_pem(&self, names: &[&str]) -> (String, String) {
        let (certificate, key) = self.issue(names);
        (certificate.pem(), key.serialize_pem())
    }

    /// A server's configuration with a certificate for `names`.
    pub fn server_config(&self, names: &[&str]) -> Arc<ServerConfig> {
        let (certificate, key) = self.issue(names);
        let key = PrivatePkcs8KeyDer::from(key.serialize_der()).into();
        let config = ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(vec![certificate.into()], key);
        Arc::new(config.expect("use the certificate"))
    }

    /// A client's configuration that trusts this root alone.
    pub fn client_config(&self) -> Arc<ClientConfig> {
        let mut roots = RootCertStore::empty();
        roots.add(self.0.der().clone()).expect("trust the root");
        let config = ClientConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .unwrap();
        Arc::new(config.with_root_certificates(roots).with_no_client_auth())
    }

    /// A TLS client for `name` over `stream`. The handshake happens on first use.
    pub fn client(
        &self,
        name: &str,
        stream: TcpStream,
    ) -> StreamOwned<ClientConnection, TcpStream> {
        let name = name.to_owned().try_into().expect("a server name");
        StreamOwned::new(
            ClientConnection::new(self.client_config(), name).expect("start TLS"),
            stream,
        )
    }

    fn issue(&self, names: &[&str]) -> (rcgen::Certificate, KeyPair) {
        let names: Vec<String> = names.iter().map(|&name| name.into()).collect();
        let mut params = CertificateParams::new(names).expect("valid names");
        params.distinguished_name.push(DnType::CommonName, "Sealed test server");
        params.use_authority_key_identifier_extension = true;
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        let key = KeyPair::generate().expect("generate a key");
        (params.signed_by(&key, &self.0).expect("sign the certificate"), key)
    }
}

#[allow(deprecated, reason = "ring has no post-quantum key exchange, but it is our one provider")]
fn provider() -> Arc<CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}
