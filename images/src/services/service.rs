//! A located service: all that is needed to run it.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;

use super::locate::Location;
use super::table::{Argv, Definition, Origin, Variables};
use super::template::{Password, Values};
use crate::digest::Digest;
use crate::error::Result;
use crate::image::Image;

const QUOTED_OUTPUT_CHARS: usize = 200;

/// A service whose programs were found. It keeps its image in the store.
#[derive(Debug, Clone)]
pub struct Service {
    pub(super) name: String,
    pub(super) definition: Definition,
    pub(super) location: Location,
}

/// A command for the service's sandbox. Both fields may hold the password.
#[derive(Clone)]
pub struct Command {
    /// Never empty. The program is to be looked up on the `PATH` of `env`.
    pub argv: Vec<String>,
    /// The image's variables and the service's own.
    pub env: BTreeMap<String, String>,
}

impl fmt::Debug for Command {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Command(…)")
    }
}

impl Service {
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The port on 127.0.0.1, for the service and for the agent.
    pub fn port(&self) -> u16 {
        self.definition.port
    }

    /// The root file system to run on.
    pub fn image(&self) -> &Image {
        &self.location.image
    }

    /// A host folder to bind read-only at the same place, unless the image shows the programs.
    pub fn bind(&self) -> Option<&Path> {
        let prefix = Path::new(&self.location.prefix);
        let shown = matches!(self.definition.origin, Origin::Image(_))
            || self.image().entries.iter().any(|entry| prefix.starts_with(entry.inside()));
        (!shown).then_some(prefix)
    }

    /// 64 hex digits that change with the programs and with what `version` and `init` do: the
    /// key for a passed version check and for the template.
    pub fn fingerprint(&self) -> String {
        let parts = (
            (&self.name, &self.location.identity, &self.definition.version_contains),
            self.version().argv,
            self.init().map(|init| (init.argv, init.env)),
        );
        Digest::of(serde_json::json!(parts).to_string().as_bytes()).hex()
    }

    /// Prints the version, for [`Service::check_version`].
    pub fn version(&self) -> Command {
        self.command(&self.definition.version, None)
    }

    /// Whether the output of [`Service::version`] shows the major version of the service's name.
    pub fn check_version(&self, output: &str) -> Result<()> {
        let expected = &self.definition.version_contains;
        if output.contains(expected) {
            return Ok(());
        }
        let said: String = output.trim().chars().take(QUOTED_OUTPUT_CHARS).collect();
        let problem = format!(
            "the version under {:?} of the image {:?} is {said:?}, not {expected:?}",
            self.location.prefix,
            self.image().name
        );
        Err(super::unavailable(&self.name, &self.definition, problem))
    }

    /// Fills an empty `/data` with what every attempt starts from. It gets no password.
    pub fn init(&self) -> Option<Command> {
        self.definition.init.as_ref().map(|init| self.command(init, None))
    }

    /// The server, which stays in the foreground.
    pub fn start(&self, password: &Password) -> Command {
        self.command(&self.definition.start, Some(password))
    }

    /// To be repeated in the server's sandbox until it exits 0, after an authenticated query.
    pub fn ready(&self, password: &Password) -> Command {
        self.command(&self.definition.ready, Some(password))
    }

    /// The variables that tell the agent how to connect.
    pub fn variables(&self, password: &Password) -> BTreeMap<String, String> {
        render(&self.definition.variables, &self.values(Some(password))).collect()
    }

    fn command(&self, argv: &Argv, password: Option<&Password>) -> Command {
        let values = self.values(password);
        let mut env = self.image().env.clone();
        env.extend(render(&self.definition.env, &values));
        Command { argv: argv.iter().filter_map(|word| word.render(&values)).collect(), env }
    }

    fn values<'a>(&'a self, password: Option<&'a Password>) -> Values<'a> {
        Values { port: self.port(), prefix: &self.location.prefix, password }
    }
}

/// Without a password, the variables that need one are left out.
fn render(variables: &Variables, values: &Values) -> impl Iterator<Item = (String, String)> {
    variables.iter().filter_map(|(name, value)| Some((name.clone(), value.render(values)?)))
}
