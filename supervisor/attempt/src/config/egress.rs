//! The `[egress]` table.

use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;

use ipnet::IpNet;
use policy::Hostname;
use proxy::UpstreamProxy;
use serde::de::Error;
use serde::{Deserialize, Deserializer};

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Egress {
    /// Empty means the system's.
    #[serde(deserialize_with = "nameservers")]
    pub nameservers: Vec<SocketAddr>,
    #[serde(deserialize_with = "ranges")]
    pub allow_ranges: Vec<IpNet>,
    pub setup_allow: Vec<Hostname>,
    pub platform_hosts: Vec<Hostname>,
    pub ca_file: Option<PathBuf>,
    pub upstream_proxy: Option<UpstreamProxy>,
}

fn nameservers<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<SocketAddr>, D::Error> {
    let parse = |text: &String| {
        text.parse().or_else(|_| text.parse().map(|ip: IpAddr| (ip, 53).into())).map_err(|_| {
            Error::custom(format!(
                "{text:?} is not an address; write \"192.0.2.1\" or \"192.0.2.1:53\""
            ))
        })
    };
    Vec::<String>::deserialize(input)?.iter().map(parse).collect()
}

fn ranges<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<IpNet>, D::Error> {
    let parse = |text: &String| {
        text.parse().map_err(|_| {
            Error::custom(format!(
                "{text:?} is not a range; write \"10.20.0.0/16\", or \"10.20.0.7/32\" for one address"
            ))
        })
    };
    Vec::<String>::deserialize(input)?.iter().map(parse).collect()
}
