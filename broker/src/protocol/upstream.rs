//! What the operator decides about one upstream.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use gateway::Secret;
use serde::{Deserialize, Serialize};
use url::Url;

const MIN_BYTES: usize = evidence::Credentials::MIN_BYTES;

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
        // Some registries take a token as the user's name, with a placeholder for the password.
        let inner = pair.split_once(':').map(|(user, password)| {
            let is_placeholder = password.len() < MIN_BYTES || password == "x-oauth-basic";
            if is_placeholder { user } else { password }
        });
        let all = [value, token.trim(), &pair, inner.unwrap_or_default()].into_iter();
        all.filter(|part| part.len() >= MIN_BYTES).map(Into::into).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_secret_half_of_a_basic_login_is_found_and_the_other_is_left() {
        for login in
            ["deploy-robot:the-secret", "the-secret:", "the-secret:X", "the-secret:x-oauth-basic"]
        {
            let value = format!("Basic {}", STANDARD.encode(login)).into();
            assert_eq!(
                Credential { header: String::new(), value }.secrets()[2..],
                [login, "the-secret"]
            );
        }
    }
}
