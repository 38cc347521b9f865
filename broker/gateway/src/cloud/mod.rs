//! Models behind a cloud account. A call is changed only on its way to the cloud and back.

mod bedrock;
mod bedrock_reply;
mod vertex;

use std::io;

use http::HeaderMap;
use http::request::Builder;

pub(crate) use self::bedrock_reply::Translator;
pub(crate) use self::vertex::Account;
use crate::json::{Json, Object};
use crate::refusal::{Refusal, quote};
use crate::route::{Api, Route};
use crate::screen::Screened;
use crate::settings::{Cloud, Provider, Secret, SettingsError};

/// A call's path and query from the base URL, and its body.
pub(crate) struct Outgoing {
    pub(crate) target: String,
    pub(crate) body: Vec<u8>,
}

impl Cloud {
    /// Azure has none, since each account has a host of its own.
    pub fn default_url(&self) -> Option<String> {
        match self {
            Self::Bedrock { region } => {
                Some(format!("https://bedrock-runtime.{region}.amazonaws.com"))
            }
            Self::Vertex { region, .. } => Some(vertex::default_url(region)),
            Self::Azure { .. } => None,
        }
    }

    /// The secrets in the text of a key file. It is an error if no call could be made with it.
    pub(crate) fn secrets(&self, key: &Secret) -> Result<Vec<String>, SettingsError> {
        match self {
            _ if key.is_token() => Ok(vec![key.0.clone()]),
            Self::Bedrock { .. } => bedrock::secrets(&key.0),
            Self::Vertex { .. } => vertex::secrets(&key.0),
            Self::Azure { .. } => Err(SettingsError::Secret),
        }
    }

    /// `headers` are the agent's.
    pub(crate) fn translate(
        &self,
        provider: &Provider,
        route: &Route,
        request: &Screened,
        headers: &HeaderMap,
    ) -> Result<Outgoing, Refusal> {
        let (mut body, model) = match route.api {
            Some(_) => (parse(&request.body)?, model_id(provider, &request.model)?),
            None => Default::default(),
        };
        let target = match self {
            Self::Azure { api_version } => azure(api_version.as_deref(), route, model, &mut body),
            _ if route.api.is_none() => {
                let why = "this cloud has no list of models; name one";
                return Err(Refusal::new(http::StatusCode::NOT_FOUND, why));
            }
            Self::Bedrock { .. } => {
                set_version(&mut body, headers, "bedrock-2023-05-31");
                bedrock::translate(route, model, request.stream, headers, &mut body)
            }
            Self::Vertex { region, project } => {
                set_version(&mut body, headers, "vertex-2023-10-16");
                let action = vertex::translate(route, model, request.stream, &mut body);
                format!(
                    "/projects/{project}/locations/{region}/publishers/anthropic/models/{action}"
                )
            }
        };
        let body = route.api.map(|_| serde_json::to_vec(&body).unwrap_or_default());
        Ok(Outgoing { target, body: body.unwrap_or_default() })
    }

    /// Also returns the secret that the request carries, which an error may repeat.
    pub(crate) async fn authorize(
        &self,
        request: Builder,
        (url, body): (&str, &[u8]),
        (key, account): (&Secret, &Account),
    ) -> io::Result<(Builder, Option<Secret>)> {
        let token = match self {
            Self::Azure { .. } => {
                return Ok((request.header("api-key", &key.0), Some(key.clone())));
            }
            _ if key.is_token() => key.clone(),
            Self::Bedrock { region } => return bedrock::sign(request, (url, body), region, &key.0),
            Self::Vertex { .. } => account.token(&key.0).await?,
        };
        Ok((request.header("authorization", format!("Bearer {}", token.0)), Some(token)))
    }
}

fn parse(body: &[u8]) -> Result<Object, Refusal> {
    match Json::parse(body) {
        Ok(Json::Object(body)) => Ok(body),
        _ => Err(Refusal::malformed("the request is not a JSON object")),
    }
}

/// A cloud takes the API's version in the body, and has a name of its own for that of 2023.
fn set_version(body: &mut Object, headers: &HeaderMap, own: &str) {
    let asked = headers.get("anthropic-version").and_then(|version| version.to_str().ok());
    let version = asked.filter(|version| *version != "2023-06-01").unwrap_or(own);
    body.set("anthropic_version", Json::String(version.into()));
}

/// It goes into a path, so an agent's own word must be a plain one.
fn model_id<'a>(provider: &'a Provider, model: &'a str) -> Result<&'a str, Refusal> {
    let is_plain = model.starts_with(|c: char| c.is_ascii_alphanumeric())
        && model.chars().all(|c| c.is_ascii_alphanumeric() || "-_.:@".contains(c));
    let listed = provider.model_ids.get(model).map(String::as_str);
    listed.or(is_plain.then_some(model)).ok_or_else(|| {
        Refusal::malformed(format!(
            "the model {} needs an entry in the operator's model_ids",
            quote(model)
        ))
    })
}

/// A model's id as one segment of a path.
fn escaped(model: &str) -> String {
    const KEPT: percent_encoding::AsciiSet = percent_encoding::NON_ALPHANUMERIC
        .remove(b'-')
        .remove(b'_')
        .remove(b'.')
        .remove(b':')
        .remove(b'@');
    percent_encoding::utf8_percent_encode(model, &KEPT).to_string()
}

/// The base URL is the account's endpoint, and a model's id is the name of a deployment.
fn azure(version: Option<&str>, route: &Route, model: &str, body: &mut Object) -> String {
    body.set("model", Json::String(model.into()));
    let path = route.target.split('?').next().unwrap_or_default();
    match (version, route.api) {
        (None, _) => format!("/openai/v1{}", route.target),
        (Some(version), Some(Api::Chat)) => {
            format!("/openai/deployments/{}{path}?api-version={version}", escaped(model))
        }
        (Some(version), _) => format!("/openai{path}?api-version={version}"),
    }
}
