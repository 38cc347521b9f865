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
    pub memory: ByteSize,
    pub pids: u32,
    pub cpus: f64,
    pub disk: ByteSize,
    pub output: ByteSize,
    #[serde(deserialize_with = "duration")]
    pub timeout: Duration,
    /// Tunnels at once.
    pub connections: u16,
    /// At once, in the daemon.
    pub attempts: u32,
    /// Waiting, in the daemon.
    pub queue: u32,
    /// The daemon accepts no attempt while the state directory has less.
    pub min_free_disk: ByteSize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            memory: ByteSize::gib(4),
            pids: 1024,
            cpus: 2.0,
            disk: ByteSize::gib(20),
            output: ByteSize::mib(64),
            timeout: Duration::from_secs(45 * 60),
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
            ("connections", self.connections >= 1, "1"),
            ("attempts", self.attempts >= 1, "1"),
            ("queue", self.queue >= 1, "1"),
        ];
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
    pub cache_size: ByteSize,
    #[serde(deserialize_with = "some_duration")]
    pub evidence_age: Option<Duration>,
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

fn duration<'de, D: Deserializer<'de>>(input: D) -> Result<Duration, D::Error> {
    parse_duration(&String::deserialize(input)?).map_err(Error::custom)
}

fn some_duration<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Duration>, D::Error> {
    duration(input).map(Some)
}
