//! Exact DNS names, as people write them and as clients send them.

use std::fmt;
use std::net::Ipv6Addr;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

const MAX_NAME: usize = 253;
const MAX_LABEL: usize = 63;

/// A lowercase ASCII DNS name with no trailing dot, which no resolver reads as an address.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Hostname(String);

/// Why a name that a client sent is not a [`Hostname`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum WireError {
    #[error("an IP address, not a host name")]
    AddressLiteral,
    #[error("not a well-formed host name")]
    Malformed,
}

/// Why a name that a person wrote is not a [`Hostname`], and what to write.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{written:?} {advice}")]
pub struct HostnameError {
    written: String,
    advice: String,
}

impl Hostname {
    /// Reads a name from a policy or configuration file, where only the exact form is accepted.
    pub fn parse(text: &str) -> Result<Self, HostnameError> {
        match Self::from_wire(text) {
            Ok(host) if host.0 == text => Ok(host),
            _ => Err(HostnameError { written: text.to_owned(), advice: advice(text) }),
        }
    }

    /// Reads a name that a client sent, without its port: any letter case, one trailing dot.
    pub fn from_wire(name: impl AsRef<[u8]>) -> Result<Self, WireError> {
        let name = str::from_utf8(name.as_ref()).map_err(|_| WireError::Malformed)?;
        let name = name.strip_suffix('.').unwrap_or(name);
        if name.len() > MAX_NAME {
            return Err(WireError::Malformed);
        }
        let name = name.to_ascii_lowercase();
        if is_ipv6(&name) {
            Err(WireError::AddressLiteral)
        } else if !name.split('.').all(is_label) {
            Err(WireError::Malformed)
        } else if ends_in_number(&name) {
            Err(WireError::AddressLiteral)
        } else {
            Ok(Self(name))
        }
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

/// Underscores break the rules for host names, but DNS and TLS libraries carry them.
fn is_label(label: &str) -> bool {
    (1..=MAX_LABEL).contains(&label.len())
        && !label.starts_with('-')
        && !label.ends_with('-')
        && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
}

fn is_ipv6(name: &str) -> bool {
    let bare = name.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(name);
    before(bare, &['%']).parse::<Ipv6Addr>().is_ok()
}

/// `inet_aton` and URL parsers read `127.1`, `2130706433` and `0x7f.1` as addresses.
fn ends_in_number(name: &str) -> bool {
    let last = after(name, ".");
    match last.strip_prefix("0x") {
        Some(digits) => digits.bytes().all(|byte| byte.is_ascii_hexdigit()),
        None => last.bytes().all(|byte| byte.is_ascii_digit()),
    }
}

fn advice(text: &str) -> String {
    const ADDRESS: &str = "is an IP address; write the host's DNS name";
    if text.contains('*') {
        return "has a wildcard; list each host by its exact name, like \"docs.example.com\""
            .into();
    }
    if is_ipv6(text) {
        return ADDRESS.into();
    }
    match Hostname::from_wire(host_part(text.trim())) {
        Ok(host) => format!("is not a bare lowercase host name; write \"{host}\""),
        Err(WireError::AddressLiteral) => ADDRESS.into(),
        Err(WireError::Malformed) if !text.is_ascii() => {
            "is not ASCII; write an international name in its \"xn--\" form".into()
        }
        Err(WireError::Malformed) => {
            "is not a host name; write one exact DNS name, like \"docs.example.com\"".into()
        }
    }
}

/// What is left of a URL without its scheme, user, port and path. Only advice relies on it.
fn host_part(url: &str) -> &str {
    let rest = url.split_once("://").map_or(url, |(_, rest)| rest);
    let authority = after(before(rest, &['/', '?', '#']), "@");
    match authority.rsplit_once(':') {
        Some((host, port)) if port.bytes().all(|byte| byte.is_ascii_digit()) => host,
        _ => authority,
    }
}

fn before<'a>(text: &'a str, ends: &[char]) -> &'a str {
    text.split_once(ends).map_or(text, |(head, _)| head)
}

fn after<'a>(text: &'a str, start: &str) -> &'a str {
    text.rsplit_once(start).map_or(text, |(_, tail)| tail)
}

impl fmt::Display for Hostname {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

impl FromStr for Hostname {
    type Err = HostnameError;

    fn from_str(text: &str) -> Result<Self, HostnameError> {
        Self::parse(text)
    }
}

impl TryFrom<String> for Hostname {
    type Error = HostnameError;

    fn try_from(text: String) -> Result<Self, HostnameError> {
        Self::parse(&text)
    }
}
