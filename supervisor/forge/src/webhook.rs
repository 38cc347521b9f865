//! Webhooks to the control plane, signed as the Standard Webhooks specification lays down.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use ring::hmac;
use serde::Deserialize;
use ureq::http::Method;
use url::Url;

use crate::http::{Client, is_web, number, unix_time};
use crate::text::without_bom;
use crate::token::read_secret;
use crate::{Error, Network, Result};

const SECRET_BYTES: std::ops::RangeInclusive<usize> = 24..=64;
const TIMEOUT: Duration = Duration::from_secs(15);

/// Seconds from each failure to the next try.
const RETRY_DELAYS: [u64; 9] = [5, 30, 120, 600, 1800, 3600, 7200, 21_600, LONGEST_DELAY];
const LONGEST_DELAY: u64 = 43_200;

/// The `[webhook]` table of the configuration.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct WebhookConfig {
    pub url: Url,
    /// Holds 24 to 64 bytes in base64, with or without `whsec_` before them.
    pub secret_file: PathBuf,
}

impl WebhookConfig {
    /// Makes a relative path start at `folder`.
    pub fn resolve_paths(&mut self, folder: &Path) {
        self.secret_file = folder.join(&self.secret_file);
    }
}

/// How one try ended.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub enum Delivery {
    Delivered,
    /// Send the same id and body again, after [`retry_delay`] or `not_before` if that is longer.
    Retry {
        cause: String,
        not_before: Duration,
    },
    /// Another try cannot succeed.
    GiveUp {
        cause: String,
    },
}

/// The wait after a message's `failures`th failed try, counted from 1. `None` means give up.
pub fn retry_delay(failures: u32) -> Option<Duration> {
    RETRY_DELAYS.get(failures.saturating_sub(1) as usize).copied().map(Duration::from_secs)
}

/// A sender. Its caller keeps the queue, so that a message outlives a restart.
pub struct Webhook {
    url: Url,
    key: hmac::Key,
    client: Client,
}

impl Webhook {
    pub fn new(config: &WebhookConfig, network: &Network) -> Result<Self> {
        if !is_web(&config.url) {
            let problem = "webhook.url must be like https://example.com/hook, with no user";
            return Err(Error::Invalid(problem.into()));
        }
        let key = read_key(&config.secret_file)
            .map_err(|cause| Error::Invalid(format!("webhook.secret_file: {cause}")))?;
        Ok(Self { url: config.url.clone(), key, client: Client::new(network)? })
    }

    /// Posts a JSON body once, in 15 seconds at most. `id` lets the receiver drop repeats.
    pub fn send(&self, id: &str, body: &[u8]) -> Delivery {
        // A dot would let one signature fit another split of id, time and body.
        if id.is_empty() || !id.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'.') {
            return Delivery::GiveUp {
                cause: format!("the id {id:?} is not one word without dots"),
            };
        }
        let timestamp = unix_time().to_string();
        let headers = [
            ("content-type", "application/json"),
            ("webhook-id", id),
            ("webhook-timestamp", &timestamp),
            ("webhook-signature", &sign(&self.key, id, &timestamp, body)),
        ];
        let deadline = Instant::now() + TIMEOUT.min(self.client.timeout);
        // The URL's path and query may be secret.
        let host = self.url.authority();
        let (cause, pause) =
            match self.client.send(Method::POST, &self.url, &headers, body, deadline) {
                Ok(response) if response.status().is_success() => return Delivery::Delivered,
                Ok(response) if response.status() == 410 => {
                    return Delivery::GiveUp { cause: format!("{host} answered 410 Gone") };
                }
                Ok(response) => (
                    format!("{host} answered {}", response.status()),
                    number(&response, "retry-after"),
                ),
                Err(error) => (format!("cannot reach {host}: {error}"), None),
            };
        let not_before = Duration::from_secs(pause.unwrap_or(0).min(LONGEST_DELAY));
        Delivery::Retry { cause, not_before }
    }
}

fn read_key(path: &Path) -> Result<hmac::Key, String> {
    let mut secret = without_bom(&read_secret(path)?).to_vec();
    // Tools wrap base64 into lines.
    secret.retain(|byte| !byte.is_ascii_whitespace());
    let encoded = secret.strip_prefix(b"whsec_").unwrap_or(&secret);
    match BASE64_STANDARD.decode(encoded) {
        Ok(key) if SECRET_BYTES.contains(&key.len()) => Ok(hmac::Key::new(hmac::HMAC_SHA256, &key)),
        _ => Err(format!(
            "{} must hold 24 to 64 bytes in base64; make it with `openssl rand -base64 32`",
            path.display()
        )),
    }
}

fn sign(key: &hmac::Key, id: &str, timestamp: &str, body: &[u8]) -> String {
    let message = [id.as_bytes(), timestamp.as_bytes(), body].join(&b'.');
    format!("v1,{}", BASE64_STANDARD.encode(hmac::sign(key, &message)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_signature_matches_the_reference_libraries_test_vector() {
        let secret = BASE64_STANDARD.decode("MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw").unwrap();
        let key = hmac::Key::new(hmac::HMAC_SHA256, &secret);
        let body = br#"{"test": 2432232314}"#;
        let signature = sign(&key, "msg_p5jXN8AQM9LWM0D4loKWxJek", "1614265330", body);
        assert_eq!(signature, "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE=");
    }
}
