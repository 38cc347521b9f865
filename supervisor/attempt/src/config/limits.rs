//! The `[limits]` and `[retention]` tables.

use std::time::Duration;

use bytesize::ByteSize;
use serde::de::Error;
use serde::{Deserialize, Deserializer};

use crate::error::{Result, invalid};

/// What one attempt may use. Each of its services may use as much again.
#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    #[serde(deserialize_with = "size")]
    pub memory: ByteSize,
    pub pids: u32,
    pub cpus: f64,
    #[serde(deserialize_with = "size")]
    pub disk: ByteSize,
    /// The files of the pinned commit, with its submodules and LFS files.
    #[serde(deserialize_with = "size")]
    pub checkout: ByteSize,
    #[serde(deserialize_with = "size")]
    pub output: ByteSize,
    /// The recording and the transcript together.
    #[serde(deserialize_with = "size")]
    pub recording: ByteSize,
    pub artifact_files: u32,
    /// All artifacts together.
    #[serde(deserialize_with = "size")]
    pub artifact_size: ByteSize,
    #[serde(deserialize_with = "duration")]
    pub timeout: Duration,
    /// Between SIGTERM and the kill, at a timeout, a cap or a cancel.
    #[serde(deserialize_with = "duration_or_zero")]
    pub grace: Duration,
    /// Tunnels at once.
    pub connections: u16,
    /// At once, in the daemon.
    pub attempts: u32,
    /// Waiting, in the daemon.
    pub queue: u32,
    /// The daemon accepts no attempt while the state directory has less.
    #[serde(deserialize_with = "size")]
    pub min_free_disk: ByteSize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            memory: ByteSize::gib(4),
            pids: 1024,
            cpus: 2.0,
            disk: ByteSize::gib(20),
            checkout: ByteSize::gib(200),
            output: ByteSize::mib(64),
            recording: ByteSize::mib(256),
            artifact_files: 1000,
            artifact_size: ByteSize::mib(100),
            timeout: Duration::from_secs(45 * 60),
            grace: Duration::from_secs(10),
            connections: 512,
            attempts: 8,
            queue: 1000,
            min_free_disk: ByteSize::gib(1),
        }
    }
}

impl Limits {
    pub(super) fn check(&self) -> Result<()> {
        let floors = [
            ("memory", self.memory >= ByteSize::mib(16), "\"16MiB\""),
            ("pids", self.pids >= 4, "4"),
            ("cpus", self.cpus.is_finite() && self.cpus >= 0.01, "0.01"),
            ("disk", self.disk >= ByteSize::mib(4), "\"4MiB\""),
            ("checkout", self.checkout >= ByteSize::mib(1), "\"1MiB\""),
            ("connections", self.connections >= 1, "1"),
            ("attempts", self.attempts >= 1, "1"),
            ("queue", self.queue >= 1, "1"),
        ];
        // The signed statement lists each, and a verifier reads only so much of it.
        if self.artifact_files > 10_000 {
            return Err(invalid("limits.artifact_files must be at most 10000"));
        }
        match floors.into_iter().find(|(_, met, _)| !met) {
            Some((key, _, floor)) => Err(invalid(format!("limits.{key} must be at least {floor}"))),
            None => Ok(()),
        }
    }
}

/// What `gc` keeps. Evidence stays for ever unless a key says otherwise.
#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Retention {
    /// Checkouts, snapshots and images together.
    #[serde(deserialize_with = "size")]
    pub cache_size: ByteSize,
    #[serde(deserialize_with = "age")]
    pub evidence_age: Option<Duration>,
    #[serde(deserialize_with = "some_size")]
    pub evidence_size: Option<ByteSize>,
}

impl Default for Retention {
    fn default() -> Self {
        Self { cache_size: ByteSize::gib(50), evidence_age: None, evidence_size: None }
    }
}

/// Reads a duration such as `90s`, `45m` or `1h 30m`.
pub fn parse_duration(text: &str) -> Result<Duration> {
    const CENTURY: Duration = Duration::from_secs(100 * 366 * 24 * 3600);
    let wrong = |why: &str| invalid(format!("{text:?} {why}; write it like 90s, 45m or 2h"));
    match humantime::parse_duration(text) {
        Ok(Duration::ZERO) => Err(wrong("is no time at all")),
        Ok(duration) if duration > CENTURY => Err(wrong("is over 100 years")),
        parsed => parsed.map_err(|_| wrong("is not a duration")),
    }
}

/// A number is read too, so that the message can say that it lacks a unit.
fn text<'de, D: Deserializer<'de>>(input: D) -> Result<String, D::Error> {
    Ok(match toml::Value::deserialize(input)? {
        toml::Value::String(text) => text,
        toml::Value::Integer(number) => number.to_string(),
        other => return Err(Error::custom(format!("expected a text, not a {}", other.type_str()))),
    })
}

fn duration<'de, D: Deserializer<'de>>(input: D) -> Result<Duration, D::Error> {
    parse_duration(&text(input)?).map_err(Error::custom)
}

fn duration_or_zero<'de, D: Deserializer<'de>>(input: D) -> Result<Duration, D::Error> {
    let text = text(input)?;
    match humantime::parse_duration(&text) {
        Ok(Duration::ZERO) => Ok(Duration::ZERO),
        _ => parse_duration(&text).map_err(Error::custom),
    }
}

/// Whoever writes "6m" here may mean months, and would lose all evidence.
fn age<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Duration>, D::Error> {
    let text = text(input)?;
    match text.trim().strip_suffix(['m', 'M']).and_then(|count| count.trim().parse::<f64>().ok()) {
        Some(count) => Err(Error::custom(format!(
            "{text:?} could mean two things; write \"{count}months\" or \"{count}minutes\""
        ))),
        None => parse_duration(&text).map(Some).map_err(Error::custom),
    }
}

fn size<'de, D: Deserializer<'de>>(input: D) -> Result<ByteSize, D::Error> {
    let text = text(input)?;
    text.parse().map_err(|_| {
        Error::custom(format!("{text:?} is not a size; write it like \"512MiB\" or \"1.5GB\""))
    })
}

fn some_size<'de, D: Deserializer<'de>>(input: D) -> Result<Option<ByteSize>, D::Error> {
    size(input).map(Some)
}
