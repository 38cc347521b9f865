//! How a server is configured.

use std::collections::BTreeMap;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use serde::Deserialize;

/// What a program needs to run and to download its package. No provider's key is among them.
const INHERITED: &str = "HOME LANG LC_ALL LOGNAME PATH SHELL TERM TMPDIR TZ USER \
    HTTP_PROXY HTTPS_PROXY NO_PROXY http_proxy https_proxy no_proxy \
    NODE_EXTRA_CA_CERTS SSL_CERT_DIR SSL_CERT_FILE";

/// One entry of `mcp_servers`. It is not `Debug`, since `env` often holds a token.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Server {
    pub command: String,
    #[serde(default)]
    pub args: Vec<String>,
    /// The server gets these, and of our own variables only `PATH`, `HOME` and a few like them.
    #[serde(default)]
    pub env: BTreeMap<String, String>,
}

impl Server {
    pub(crate) fn command(&self) -> Command {
        let inherited =
            INHERITED.split(' ').filter_map(|name| Some((name, std::env::var_os(name)?)));
        let mut command = Command::new(&self.command);
        command.args(&self.args).env_clear().envs(inherited).envs(&self.env);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        // In a group of its own, it does not get the Ctrl-C that is meant for one turn.
        command.process_group(0);
        command
    }
}
