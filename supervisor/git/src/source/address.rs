//! Repository URLs.

use percent_encoding::percent_decode_str;
use url::{Host, Url};

use super::Token;
use crate::{Error, Result};

/// A repository on another host.
#[derive(Clone, Debug)]
pub(crate) struct Address {
    /// Without a password or token. An scp-like address is held as its `ssh://` twin.
    pub(super) url: Url,
    /// What git is given.
    pub(crate) location: String,
    /// What the URL carried.
    pub(super) token: Option<Token>,
    /// Whether the path starts at the ssh user's home.
    from_home: bool,
}

/// The message never repeats the input, which may hold a password.
pub(super) fn invalid(fault: impl std::fmt::Display) -> Error {
    Error::Invalid(format!(
        "bad repository URL: {fault}; write https://HOST/PATH, ssh://HOST/PATH or USER@HOST:PATH"
    ))
}

fn decode(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

impl Address {
    pub(super) fn from_url(mut url: Url) -> Result<Self> {
        let mut token = None;
        match url.scheme() {
            "https" | "http" if url.username().is_empty() && url.password().is_none() => {}
            "https" | "http" => {
                let (username, secret) =
                    (decode(url.username()), decode(url.password().unwrap_or_default()));
                token = Some(Token {
                    host: url.host_str().unwrap_or_default().into(),
                    username,
                    secret,
                });
                url.set_username("")
                    .and(url.set_password(None))
                    .map_err(|()| invalid("it has no host"))?;
            }
            "ssh" if url.password().is_some() => {
                return Err(invalid("ssh takes a key, not a password"));
            }
            "ssh" => {}
            other => return Err(invalid(format_args!("{other}:// is not supported"))),
        }
        let host = url
            .host_str()
            .filter(|host| !host.is_empty())
            .ok_or_else(|| invalid("it has no host"))?;
        if [host, url.username(), url.path().trim_start_matches('/')]
            .iter()
            .any(|part| decode(part).starts_with('-'))
        {
            return Err(invalid("a part of it looks like an option"));
        }
        if url.query().is_some() || url.fragment().is_some() {
            return Err(invalid("it has a query or a fragment"));
        }
        // Some servers decode a path before they resolve it, which would lead out of an allowed prefix.
        if decode(url.path()).split(['/', '\\']).any(|name| name == "..") {
            return Err(invalid("its path has `..`"));
        }
        Ok(Self { location: url.to_string(), url, token, from_home: false })
    }

    /// Reads `user@host:path`, already split at the colon.
    pub(super) fn from_scp(login: &str, path: &str) -> Result<Self> {
        if path.split('/').next().is_some_and(|first| first.contains('@')) {
            return Err(invalid("ssh takes a key, not a password"));
        }
        if path.contains('%') || path.split('/').any(|name| name == "..") {
            return Err(invalid("its path has `..` or `%`"));
        }
        let url = Url::parse(&format!("ssh://{login}/{}", path.trim_start_matches('/')))
            .map_err(invalid)?;
        Ok(Self {
            location: format!("{login}:{path}"),
            from_home: !path.starts_with(['/', '~']),
            ..Self::from_url(url)?
        })
    }

    pub(super) fn host(&self) -> String {
        self.url.host_str().unwrap_or_default().trim_end_matches('.').to_ascii_lowercase()
    }

    /// The path without its slashes and `.git`.
    pub(super) fn path(&self) -> String {
        let path = decode(self.url.path())
            .split('/')
            .filter(|name| !name.is_empty())
            .collect::<Vec<_>>()
            .join("/");
        path.strip_suffix(".git").unwrap_or(&path).trim_end_matches('/').to_owned()
    }

    /// The same for every spelling of one repository.
    pub(super) fn canonical(&self) -> String {
        let host = self.host();
        let path =
            if host == "github.com" { self.path().to_ascii_lowercase() } else { self.path() };
        let port = self.url.port().filter(|&port| port != 22 || self.url.scheme() != "ssh");
        let port = port.map(|port| format!(":{port}")).unwrap_or_default();
        // Forges serve one tree to the user `git` and over HTTPS. Any other user has files of their own.
        match self.url.username() {
            user if user == "git" || self.url.scheme() != "ssh" => format!("{host}{port}/{path}"),
            user => format!("{user}@{host}{port}/{}{path}", if self.from_home { "~/" } else { "" }),
        }
    }

    /// Whether nobody on the way could read a token.
    pub(super) fn is_private(&self) -> bool {
        self.url.scheme() == "https"
            || match self.url.host() {
                Some(Host::Ipv4(address)) => address.is_loopback(),
                Some(Host::Ipv6(address)) => address.is_loopback(),
                host => host == Some(Host::Domain("localhost")),
            }
    }
}
