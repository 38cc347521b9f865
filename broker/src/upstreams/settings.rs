//! What the operator decides about one upstream.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use gateway::Secret;
use serde::{Deserialize, Serialize};
use url::Url;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Upstream {
    pub name: String,
    pub setup_only: bool,
    pub destination: Destination,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Destination {
    Http(Site),
    Tcp { address: String, port: u16 },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Site {
    pub url: Url,
    /// Beside GET and HEAD.
    pub methods: Vec<String>,
    pub credential: Option<Credential>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Credential {
    pub header: String,
    pub value: Secret,
}

impl Credential {
    /// The value, and each part of it that is a secret by itself: the token after a scheme such as
    /// `Bearer`, and what a `Basic` one decodes to.
    pub fn secrets(&self) -> Vec<String> {
        let value = self.value.expose();
        let (scheme, token) = value.split_once(' ').unwrap_or(("", value));
        let pair =
            STANDARD.decode(token.trim()).ok().filter(|_| scheme.eq_ignore_ascii_case("basic"));
        let pair = String::from_utf8(pair.unwrap_or_default()).unwrap_or_default();
        // Some registries take a token in place of the user's name.
        let inner = pair
            .split_once(':')
            .map(|(user, password)| if password.is_empty() { user } else { password });
        let all = [value, token.trim(), &pair, inner.unwrap_or_default()].into_iter();
        all.filter(|part| part.len() >= evidence::Credentials::MIN_BYTES).map(Into::into).collect()
    }
}
