//! Installation tokens of a GitHub App, narrowed to one repository.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use ring::rand::SystemRandom;
use ring::signature::{RSA_PKCS1_SHA256, RsaKeyPair};
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use serde::Deserialize;
use serde_json::json;
use ureq::http::Method;

use super::Access;
use crate::api::Api;
use crate::http::unix_time;
use crate::text::without_bom;
use crate::token::{Token, read_secret};

/// What the read-only tools need beside `contents`.
const TOOL_PERMISSIONS: [&str; 5] = ["actions", "checks", "issues", "pull_requests", "statuses"];

/// A GitHub App.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AppConfig {
    pub id: u64,
    pub key_file: PathBuf,
    /// Whether a push may change `.github/workflows`.
    #[serde(default)]
    pub workflows: bool,
}

#[derive(Deserialize)]
struct Installation {
    id: u64,
    permissions: BTreeMap<String, String>,
}

#[derive(Deserialize)]
struct Issued {
    token: String,
}

pub(super) fn installation_token(
    app: &AppConfig,
    api: Api<'_>,
    access: Access,
    posts_status: bool,
) -> Result<Token, String> {
    let jwt = jwt(app.id, &read_key(&app.key_file)?)?;
    let api = Api { token: Some(&jwt), ..api };
    let (installation, moved) = api
        .get_following::<Installation>("installation")
        .map_err(|error| format!("{error} (is app {} installed on the repository?)", app.id))?;
    let url = api.root_url(&format!("app/installations/{}/access_tokens", installation.id));
    let mut permissions = installation.narrowed(access, posts_status);
    if let (Access::Write, true) = (access, app.workflows) {
        permissions.insert("workflows", "write");
    }
    // The redirect of a renamed repository leads to `repositories/ID/installation`.
    let body = match moved.and_then(|url| url.path_segments()?.nth_back(1)?.parse::<u64>().ok()) {
        Some(id) => json!({ "repository_ids": [id], "permissions": permissions }),
        None => {
            let name = api.repository.current().rsplit('/').next();
            json!({ "repositories": [name], "permissions": permissions })
        }
    };
    let issued: Issued = api.submit(Method::POST, &url, &body).map_err(|e| e.to_string())?;
    Token::parse(issued.token.as_bytes()).map_err(|cause| format!("the forge's token: {cause}"))
}

impl Installation {
    /// GitHub refuses a request for more than was granted, so a tool's permission is asked for only
    /// where the app has it. The map is never empty, which would mean everything.
    fn narrowed(&self, access: Access, posts_status: bool) -> BTreeMap<&'static str, &'static str> {
        let mut names = vec!["contents"];
        match access {
            Access::Write => {
                let may_post =
                    self.permissions.get("statuses").is_some_and(|level| level == "write");
                names.push("pull_requests");
                names.extend((posts_status && may_post).then_some("statuses"));
            }
            Access::Read => names.extend(
                TOOL_PERMISSIONS.into_iter().filter(|name| self.permissions.contains_key(*name)),
            ),
        }
        names.into_iter().map(|name| (name, access.name())).collect()
    }
}

fn read_key(path: &Path) -> Result<RsaKeyPair, String> {
    let key = match PrivateKeyDer::from_pem_slice(without_bom(&read_secret(path)?)) {
        Ok(PrivateKeyDer::Pkcs1(der)) => RsaKeyPair::from_der(der.secret_pkcs1_der()).ok(),
        Ok(PrivateKeyDer::Pkcs8(der)) => RsaKeyPair::from_pkcs8(der.secret_pkcs8_der()).ok(),
        _ => None,
    };
    key.ok_or_else(|| {
        format!("{} is no RSA private key; use the .pem file that GitHub made", path.display())
    })
}

/// GitHub allows ten minutes of life, and advises a start one minute back for clock drift.
fn jwt(app_id: u64, key: &RsaKeyPair) -> Result<Token, String> {
    let start = unix_time().saturating_sub(60);
    let header = json!({ "alg": "RS256", "typ": "JWT" });
    let claims = json!({ "iss": app_id, "iat": start, "exp": start + 600 });
    let message = [header, claims].map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string()));
    let message = message.join(".");
    let mut signature = vec![0; key.public().modulus_len()];
    key.sign(&RSA_PKCS1_SHA256, &SystemRandom::new(), message.as_bytes(), &mut signature)
        .map_err(|_| "cannot sign with the app's key")?;
    Ok(Token(format!("{message}.{}", BASE64_URL_SAFE_NO_PAD.encode(signature))))
}
