//! The `[fleet]` table of the configuration.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use async_nats::ServerAddr;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytesize::ByteSize;
use evidence::DataKey;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize};

use crate::error::{Error, Result, invalid};
use crate::names::is_word;

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct FleetConfig {
    pub servers: Vec<String>,
    /// Holds 32 bytes in base64, the same on every host.
    pub key_file: PathBuf,
    pub replicas: usize,
    #[serde(deserialize_with = "lease")]
    pub lease: Duration,
    /// How often an attempt may start, counting the first time.
    pub max_tries: u32,
    /// Of the bundles and commits that all hosts share.
    pub evidence_size: Option<ByteSize>,
    /// Starts the name of every stream, so that fleets can share an account.
    pub name: String,
    /// This host's name in the fleet. The default is the system's.
    pub host: Option<String>,
    pub labels: Labels,
    /// A NATS `.creds` file.
    pub credentials_file: Option<PathBuf>,
    pub user: Option<String>,
    pub password_file: Option<PathBuf>,
    pub tls_ca: Option<PathBuf>,
    pub tls_cert: Option<PathBuf>,
    pub tls_key: Option<PathBuf>,
}

impl Default for FleetConfig {
    fn default() -> Self {
        Self {
            servers: Vec::new(),
            key_file: "fleet.key".into(),
            replicas: 3,
            lease: Duration::from_secs(30),
            max_tries: 3,
            evidence_size: None,
            name: "runnerd".into(),
            host: None,
            labels: Labels::default(),
            credentials_file: None,
            user: None,
            password_file: None,
            tls_ca: None,
            tls_cert: None,
            tls_key: None,
        }
    }
}

impl FleetConfig {
    /// Makes relative paths start at `folder`.
    pub fn resolve_paths(&mut self, folder: &Path) {
        let optional = [
            &mut self.credentials_file,
            &mut self.password_file,
            &mut self.tls_ca,
            &mut self.tls_cert,
            &mut self.tls_key,
        ];
        for path in optional.into_iter().flatten().chain([&mut self.key_file]) {
            *path = folder.join(&path);
        }
    }

    /// Reads no file, and dials nothing.
    pub fn check(&self) -> Result<()> {
        let mistakes = [
            (
                self.servers.is_empty(),
                "fleet.servers is empty; list them like nats://nats.example.com:4222",
            ),
            (!(1..=5).contains(&self.replicas), "fleet.replicas must be from 1 to 5"),
            (self.max_tries == 0, "fleet.max_tries must be at least 1"),
            (
                !is_word(&self.name) || self.name.len() > 32,
                "fleet.name takes 1 to 32 letters, digits, - or _",
            ),
            (
                self.user.is_some() != self.password_file.is_some(),
                "fleet.user and fleet.password_file go together",
            ),
            (
                self.tls_cert.is_some() != self.tls_key.is_some(),
                "fleet.tls_cert and fleet.tls_key go together",
            ),
        ];
        match mistakes.into_iter().find(|(made, _)| *made) {
            Some((_, message)) => invalid(message),
            None => self.server_addresses().map(drop),
        }
    }

    /// Files that no sandbox may see.
    pub fn secret_files(&self) -> impl Iterator<Item = &PathBuf> {
        [&self.credentials_file, &self.password_file, &self.tls_key]
            .into_iter()
            .flatten()
            .chain([&self.key_file])
    }

    /// An error does not quote the address, which may hold a password.
    pub(crate) fn server_addresses(&self) -> Result<Vec<ServerAddr>> {
        let parse = |(n, text): (u32, &String)| match text.parse::<ServerAddr>() {
            Ok(address) if !address.has_user_pass() => Ok(address),
            Ok(_) => invalid(format!(
                "server {n} of fleet.servers has a user; set fleet.user and fleet.password_file"
            )),
            Err(_) => invalid(format!(
                "server {n} of fleet.servers is not like nats://HOST:4222 or tls://HOST:4222"
            )),
        };
        (1..).zip(&self.servers).map(parse).collect()
    }

    /// The key that stands in for the host's own data key.
    pub fn data_key(&self) -> Result<DataKey> {
        let text = read_text("fleet.key_file", &self.key_file)?;
        match BASE64_STANDARD.decode(text.trim()).ok().and_then(|key| key.try_into().ok()) {
            Some(key) => Ok(DataKey::from_bytes(&key)),
            None => invalid(format!(
                "fleet.key_file {} must hold 32 bytes in base64; make it once with `openssl rand \
                 -base64 32` and copy it to every host",
                self.key_file.display()
            )),
        }
    }
}

/// A file's text, less a byte order mark and its last line end.
pub(crate) fn read_text(setting: &str, path: &Path) -> Result<String> {
    match monitor_client::read_to_string(path) {
        Ok(text) => Ok(text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']).into()),
        Err(cause) => invalid(format!("cannot read {setting} {}: {cause}", path.display())),
    }
}

fn lease<'de, D: Deserializer<'de>>(parser: D) -> Result<Duration, D::Error> {
    match humantime::parse_duration(&String::deserialize(parser)?).map_err(D::Error::custom)? {
        lease if (1..=3600).contains(&lease.as_secs()) => Ok(lease),
        _ => Err(D::Error::custom("a lease lasts from 1s to 1h")),
    }
}

/// What a host offers, or what an attempt needs of its host.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Vec<String>")]
pub struct Labels(BTreeSet<String>);

impl Labels {
    pub fn iter(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(String::as_str)
    }

    pub fn are_among(&self, offered: &Self) -> bool {
        self.0.is_subset(&offered.0)
    }
}

impl TryFrom<Vec<String>> for Labels {
    type Error = Error;

    fn try_from(labels: Vec<String>) -> Result<Self> {
        let plain = |c: char| matches!(c, 'a'..='z' | '0'..='9' | '-' | '_');
        let wrong = |label: &&String| !(1..=24).contains(&label.len()) || !label.chars().all(plain);
        match labels.iter().find(wrong) {
            Some(label) => invalid(format!(
                "{label:?} is not a label; use 1 to 24 lowercase letters, digits, - or _"
            )),
            None => Ok(Self(labels.into_iter().collect())),
        }
    }
}
