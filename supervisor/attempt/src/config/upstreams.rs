//! The `[upstreams.NAME]` tables.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::path::{Path, PathBuf};

use broker::protocol::{Credential, Destination, Site, Upstream};
use evidence::Credentials;
use serde::Deserialize;
use url::{Host, Url};

use super::repos::Repos;
use super::secret::read_secret;
use crate::error::{Result, invalid};
use crate::request::check_variable;

/// Not TRACE, whose purpose is to echo a request, nor CONNECT.
const METHODS: [&str; 7] = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"];

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct UpstreamTable {
    pub(crate) repos: Repos,
    url: Option<String>,
    header: Option<String>,
    pub(super) value_file: Option<PathBuf>,
    #[serde(default)]
    methods: Vec<String>,
    address: Option<String>,
    port: Option<u16>,
    #[serde(default)]
    setup_only: bool,
    #[serde(default)]
    variables: BTreeMap<String, String>,
}

impl UpstreamTable {
    pub(super) fn check(&self, name: &str, folder: &Path) -> Result<()> {
        let check = || {
            policy::check_name(name).map_err(invalid)?;
            self.repos.check("repos", folder)?;
            let is_tcp = matches!(self.destination().map_err(invalid)?, Destination::Tcp { .. });
            for (variable, value) in &self.variables {
                check_variable(variable, value)?;
                if is_tcp && value.contains("{url}") {
                    return Err(invalid(format!(
                        "{variable} has {{url}}, but a TCP upstream has only {{port}}"
                    )));
                }
            }
            Ok(())
        };
        check().map_err(|why| invalid(format!("in [upstreams.{name:?}]: {why}")))
    }

    /// Without the credential.
    fn destination(&self) -> Result<Destination, String> {
        let has_http_keys =
            self.header.is_some() || self.value_file.is_some() || !self.methods.is_empty();
        match (&self.url, &self.address, self.port) {
            (Some(url), None, None) => self.site(url).map(Destination::Http),
            (None, Some(_), Some(_)) if has_http_keys => {
                Err("a TCP upstream adds nothing to what it carries; remove header, value_file and methods".into())
            }
            (None, Some(address), Some(port @ 1..)) => match address.parse::<IpAddr>().is_ok() || Host::parse(address).is_ok() {
                true => Ok(Destination::Tcp { address: address.clone(), port }),
                false => Err("address must be a host's name or IP address, with no port".into()),
            },
            _ => Err("write either url, or address and a port from 1 to 65535".into()),
        }
    }

    /// No error quotes the URL, which may hold a password by mistake.
    fn site(&self, url: &str) -> Result<Site, String> {
        let url = Url::parse(url).map_err(|cause| format!("url is not a URL ({cause})"))?;
        let is_loopback = match url.host() {
            Some(Host::Ipv4(ip)) => ip.is_loopback(),
            Some(Host::Ipv6(ip)) => ip.is_loopback(),
            name => name == Some(Host::Domain("localhost")),
        };
        let is_word = |name: &String| {
            !name.is_empty()
                && name.bytes().all(|it| it.is_ascii_alphanumeric() || b"-_".contains(&it))
        };
        let methods: Vec<_> = self.methods.iter().map(|method| method.to_uppercase()).collect();
        let mistake = if url.scheme() != "https" && !(url.scheme() == "http" && is_loopback) {
            "url must be HTTPS, or HTTP to this host's loopback".into()
        } else if !url.username().is_empty() || url.password().is_some() {
            "url holds a user name or password, which belongs in value_file".into()
        } else if url.query().or(url.fragment()).is_some() {
            "url has a query or fragment".into()
        } else if self.header.is_some() != self.value_file.is_some() {
            "header and value_file go together; write both or neither".into()
        } else if !self.header.iter().all(is_word) {
            "header must be only a name, such as \"Authorization\"; its value belongs in value_file"
                .into()
        } else if let Some(method) = methods.iter().find(|it| !METHODS.contains(&it.as_str())) {
            format!("methods has {method:?}; choose from {}", METHODS.join(", "))
        } else {
            return Ok(Site { url, methods, credential: None });
        };
        Err(mistake)
    }

    /// Reads the credential for each attempt, so that a new one needs no restart.
    pub fn read(&self, name: &str) -> Result<Upstream> {
        let mut destination = self.destination().map_err(invalid)?;
        if let (Destination::Http(site), Some(header), Some(file)) =
            (&mut destination, &self.header, &self.value_file)
        {
            let key = format!("upstreams.{name}.value_file");
            let value = read_secret(&key, file)?;
            let is_printable = value.bytes().all(|byte| matches!(byte, b' '..=b'~'));
            if !is_printable
                || !(Credentials::MIN_BYTES..=Credentials::MAX_BYTES).contains(&value.len())
            {
                return Err(invalid(format!(
                    "{key} {} must hold the header's whole value, such as `Bearer TOKEN`, as one line \
                     of {} to {} ASCII characters",
                    file.display(),
                    Credentials::MIN_BYTES,
                    Credentials::MAX_BYTES
                )));
            }
            site.credential = Some(Credential { header: header.clone(), value: value.into() });
        }
        Ok(Upstream { name: name.into(), setup_only: self.setup_only, destination })
    }

    /// The table's variables, given where the attempt finds the upstream.
    pub(crate) fn variables(&self, url: &str, port: u16) -> impl Iterator<Item = (String, String)> {
        // `{url}/simple/` and `{url}simple/` both mean what they seem to.
        let bare = url.trim_end_matches('/');
        self.variables.iter().map(move |(name, value)| {
            let value = value.replace("{url}/", "{url}").replace("{url}", &format!("{bare}/"));
            (name.clone(), value.replace("{port}", &port.to_string()))
        })
    }
}
