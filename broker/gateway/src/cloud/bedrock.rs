//! Requests to Anthropic's models on Amazon Bedrock.

use std::collections::BTreeMap;
use std::io;
use std::time::SystemTime;

use aws_credential_types::Credentials;
use aws_sigv4::http_request::{SignableBody, SignableRequest, SigningSettings};
use aws_sigv4::sign::v4::SigningParams;
use base64::prelude::{BASE64_STANDARD, Engine};
use http::HeaderMap;
use http::request::Builder;

use super::escaped;
use crate::json::{Json, Object};
use crate::route::Route;
use crate::settings::{Secret, SettingsError};

/// Counting takes a whole request, so it needs a `max_tokens` above any budget for thinking.
const LEAST_MAX_TOKENS: u64 = 1024;

pub(super) fn translate(
    route: &Route,
    model: &str,
    stream: bool,
    headers: &HeaderMap,
    body: &mut Object,
) -> String {
    body.remove("model");
    body.remove("stream");
    let lists = headers.get_all("anthropic-beta").iter().filter_map(|list| list.to_str().ok());
    let betas: Vec<_> =
        lists.flat_map(|list| list.split(',')).map(|it| Json::String(it.trim().into())).collect();
    if !betas.is_empty() {
        body.set("anthropic_beta", Json::Array(betas));
    }
    let action = match (route.metered, stream) {
        (true, true) => "invoke-with-response-stream",
        (true, false) => "invoke",
        (false, _) => {
            wrap_for_counting(body);
            "count-tokens"
        }
    };
    format!("/model/{}/{action}", escaped(model))
}

fn wrap_for_counting(body: &mut Object) {
    let thinking = serde_json::json!(body.get("thinking"));
    let budget = thinking["budget_tokens"].as_u64().unwrap_or_default();
    body.set("max_tokens", Json::Number(LEAST_MAX_TOKENS.max(budget.saturating_add(1)).into()));
    let inner = BASE64_STANDARD.encode(serde_json::to_vec(body).unwrap_or_default());
    let within = |key: &str, value| Object(vec![(key.into(), value)]);
    let invoke = within("invokeModel", Json::Object(within("body", Json::String(inner))));
    *body = within("input", Json::Object(invoke));
}

pub(super) fn secrets(file: &str) -> Result<Vec<String>, SettingsError> {
    let found = credentials(file)?;
    Ok([found.secret_access_key()]
        .into_iter()
        .chain(found.session_token())
        .map(Into::into)
        .collect())
}

/// One profile of `~/.aws/credentials`, or the variables that `aws configure export-credentials` prints.
fn credentials(file: &str) -> Result<Credentials, SettingsError> {
    let mut values = BTreeMap::new();
    for (name, value) in file.lines().filter_map(|line| line.split_once('=')) {
        let name = name.trim().trim_start_matches("export ").to_lowercase();
        let value = value.trim().trim_matches(['"', '\'']).to_owned();
        if name.starts_with("aws_") && values.insert(name, value).is_some() {
            return Err(SettingsError::KeyFile("has several profiles; keep one"));
        }
    }
    match ["aws_access_key_id", "aws_secret_access_key", "aws_session_token"]
        .map(|name| values.remove(name))
    {
        [Some(id), Some(secret), token] => {
            Ok(Credentials::new(id, secret, token, None, "key_file"))
        }
        _ => Err(SettingsError::KeyFile(
            "must hold a Bedrock API key, or lines for aws_access_key_id and aws_secret_access_key",
        )),
    }
}

/// Signs the headers that the request has so far.
pub(super) fn sign(
    mut request: Builder,
    (url, body): (&str, &[u8]),
    region: &str,
    file: &str,
) -> io::Result<(Builder, Option<Secret>)> {
    let credentials = credentials(file).map_err(io::Error::other)?;
    let (token, identity) = (credentials.session_token().map(Secret::from), credentials.into());
    let params = SigningParams::builder()
        .identity(&identity)
        .region(region)
        .name("bedrock")
        .time(SystemTime::now())
        .settings(SigningSettings::default());
    let params = params.build().map_err(io::Error::other)?.into();
    let headers = request.headers_ref().cloned().unwrap_or_default();
    let headers =
        headers.iter().filter_map(|(name, value)| Some((name.as_str(), value.to_str().ok()?)));
    let signed = SignableRequest::new("POST", url, headers, SignableBody::Bytes(body))
        .and_then(|signable| aws_sigv4::http_request::sign(signable, &params));
    for (name, value) in signed.map_err(io::Error::other)?.output().headers() {
        request = request.header(name, value);
    }
    Ok((request, token))
}
