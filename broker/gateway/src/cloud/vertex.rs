//! Requests to Anthropic's models on Google's Vertex AI.

use std::io;

use google_cloud_auth::credentials::{AccessTokenCredentials, service_account};
use serde_json::Value;
use tokio::sync::OnceCell;

use super::escaped;
use crate::json::{Json, Object};
use crate::route::Route;
use crate::settings::{Secret, SettingsError};

pub(super) fn default_url(region: &str) -> String {
    match region {
        "global" => "https://aiplatform.googleapis.com/v1".into(),
        "us" | "eu" => format!("https://aiplatform.{region}.rep.googleapis.com/v1"),
        _ => format!("https://{region}-aiplatform.googleapis.com/v1"),
    }
}

/// Returns the last segment of the path.
pub(super) fn translate(route: &Route, model: &str, stream: bool, body: &mut Object) -> String {
    if !route.metered {
        body.set("model", Json::String(model.into()));
        return "count-tokens:rawPredict".into();
    }
    body.remove("model");
    let action = if stream { "streamRawPredict" } else { "rawPredict" };
    format!("{}:{action}", escaped(model).replace(':', "%3A"))
}

pub(super) fn secrets(file: &str) -> Result<Vec<String>, SettingsError> {
    let key: Value = serde_json::from_str(file).unwrap_or_default();
    match key["private_key"].as_str().filter(|_| key["type"] == "service_account") {
        // Without the lines that every PEM key has, or any such key would be taken for this one.
        Some(pem) => Ok(vec![
            pem.lines().filter(|line| !line.starts_with("-----")).collect::<Vec<_>>().join("\n"),
        ]),
        None => Err(SettingsError::KeyFile(
            "must hold an access token, or a service account's key in JSON",
        )),
    }
}

/// A service account. It signs its own tokens, so nothing but Vertex is called.
#[derive(Default)]
pub(crate) struct Account(OnceCell<AccessTokenCredentials>);

impl Account {
    pub(super) async fn token(&self, file: &str) -> io::Result<Secret> {
        let open = async || {
            #[allow(deprecated, reason = "ring is our one provider")]
            let _ = rustls::crypto::ring::default_provider().install_default();
            let builder = service_account::Builder::new(serde_json::from_str(file)?);
            builder.build_access_token_credentials().map_err(io::Error::other)
        };
        let token = self.0.get_or_try_init(open).await?.access_token().await;
        Ok(token.map_err(io::Error::other)?.token.into())
    }
}
