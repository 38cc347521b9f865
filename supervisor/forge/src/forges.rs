//! The configured forges, and which of them holds a repository.

use std::collections::BTreeMap;
use std::sync::Arc;

use url::Url;

use crate::api::Server;
use crate::http::{Client, is_web};
use crate::name::Name;
use crate::repository::Configured;
use crate::{Error, ForgeConfig, Network, Repository, Result};

/// Every forge of the configuration.
#[derive(Clone, Default)]
pub struct Forges(Vec<Arc<Configured>>);

impl Forges {
    /// Checks the tables, each named `HOST` or `HOST:PORT`. It reads no token and opens no socket.
    pub fn new(tables: &BTreeMap<String, ForgeConfig>, network: &Network) -> Result<Self> {
        let client = Arc::new(Client::new(network)?);
        let mut forges: Vec<Arc<Configured>> = Vec::new();
        for (name, config) in tables {
            let invalid = |problem: &str| Error::Invalid(format!("forges.{name:?}: {problem}"));
            let forge =
                Configured::new(name, config, &client).map_err(|problem| invalid(&problem))?;
            if forges
                .iter()
                .any(|other| (&other.server.host, other.port) == (&forge.server.host, forge.port))
            {
                return Err(invalid("another table names the same host; keep one"));
            }
            forges.push(Arc::new(forge));
        }
        Ok(Self(forges))
    }

    /// The repository at an HTTPS, SSH or `user@host:path` address. `None` for a local path, or an
    /// address on no configured forge.
    pub fn find(&self, address: &str) -> Result<Option<Repository>> {
        let Some(url) = parse_address(address) else { return Ok(None) };
        let Some((forge, path)) = self.0.iter().find_map(|f| Some((f, f.path_of(&url)?))) else {
            return Ok(None);
        };
        // The address is not quoted: it may hold a password.
        let invalid =
            |problem| Error::Invalid(format!("bad URL for {}: {problem}", forge.server.host));
        // URL parsers disagree about these, so git might take the token to another host.
        if !address.bytes().all(|byte| byte.is_ascii_graphic() && !b"\\?#".contains(&byte)) {
            return Err(invalid("write it in plain ASCII, with no space, `\\`, `?` or `#`"));
        }
        if url.scheme() == "http" && forge.server.api.scheme() != "http" {
            return Err(invalid("its tokens are not sent over plain HTTP; write https://"));
        }
        let name = Name::parse(path, forge.server.kind)
            .ok_or_else(|| invalid("its path must be OWNER/NAME"))?;
        Ok(Some(Repository::new(forge.clone(), name)))
    }
}

impl Configured {
    fn new(name: &str, config: &ForgeConfig, client: &Arc<Client>) -> Result<Self, String> {
        let site = Url::parse(&format!("https://{name}"))
            .ok()
            .filter(|site| is_web(site) && !name.contains(['/', '?', '#', '*']))
            .ok_or(
                "name the table for one host, like \"git.example.com\", with a port if needed",
            )?;
        Ok(Self {
            server: Server {
                host: host_of(&site),
                kind: config.kind,
                wire: config.kind.forge(),
                api: config.api(&site)?,
                client: client.clone(),
            },
            port: site.port(),
            commit_status: config.commit_status.unwrap_or(true),
            read: config.read_mint()?,
            write: config.write_mint()?,
        })
    }

    /// The URL's path from this forge's root, if it is on this forge. Another port or folder of the
    /// same host may be another service, which gets no token.
    fn path_of<'a>(&self, url: &'a Url) -> Option<&'a str> {
        let Server { host, api, .. } = &self.server;
        if host_of(url) != *host {
            return None;
        }
        if url.scheme() == "ssh" {
            return Some(url.path());
        }
        let api_is_here = host_of(api) == *host;
        let port = self.port.or(api.port().filter(|_| api_is_here));
        let folder = api.path().rsplit_once("/api/v").filter(|_| api_is_here);
        let path = url.path().strip_prefix(folder.map_or("", |(folder, _)| folder))?;
        let on_port = url.port() == port || url.port_or_known_default() == port;
        (on_port && path.starts_with('/')).then_some(path)
    }
}

fn host_of(url: &Url) -> String {
    url.host_str().unwrap_or_default().trim_end_matches('.').to_ascii_lowercase()
}

/// As git does, reads a colon before any slash as `host:path`.
fn parse_address(address: &str) -> Option<Url> {
    let url = match address.split_once(':')? {
        (head, _) if head.contains('/') => return None,
        (_, rest) if rest.starts_with("//") => Url::parse(address),
        (login, path) => Url::parse(&format!("ssh://{login}/{path}")),
    };
    url.ok().filter(|url| matches!(url.scheme(), "https" | "http" | "ssh"))
}
