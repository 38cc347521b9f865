//! One repository on one forge, and its tokens.

use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use crate::api::{Api, Server};
use crate::mint::{Access, Mint};
use crate::name::Name;
use crate::{Error, Kind, Result, Token, WriteToken};

/// How long a read token is used before a new one is fetched.
const READ_TOKEN_REUSE: Duration = Duration::from_secs(300);

/// One checked table of the configuration.
pub(crate) struct Configured {
    pub(crate) server: Server,
    /// The port in the table's name.
    pub(crate) port: Option<u16>,
    pub(crate) commit_status: bool,
    pub(crate) read: Option<Mint>,
    pub(crate) write: Option<Mint>,
}

/// A repository on a configured forge. Keep one for an attempt; threads may share it.
pub struct Repository {
    pub(crate) forge: Arc<Configured>,
    name: Name,
    reading: Mutex<Reading>,
}

#[derive(Default)]
struct Reading {
    token: Option<(Token, Instant)>,
    /// GitHub may ban a client that keeps asking while it is limited, as an agent would.
    limited_until: Option<Instant>,
}

impl Repository {
    pub(crate) fn new(forge: Arc<Configured>, name: Name) -> Self {
        Self { forge, name, reading: Mutex::default() }
    }

    /// The host that git may send this repository's tokens to, without its port.
    pub fn host(&self) -> &str {
        &self.forge.server.host
    }

    /// `owner/name`.
    pub fn full_name(&self) -> &str {
        &self.name.given
    }

    /// Its new name, if it has been renamed and git must be told. Only Gitea redirects git.
    /// A failure here counts as no, since git's own error says more.
    pub fn renamed_for_git(&self) -> Option<&str> {
        if self.forge.server.kind == Kind::Gitea {
            let _ = self.api(self.read_token().ok()?.as_ref(), self.deadline()).learn_name();
            return self.name.renamed.get().map(String::as_str);
        }
        None
    }

    /// Whether it is known that a push with the write token cannot change a workflow.
    pub fn cannot_change_workflows(&self) -> bool {
        matches!(&self.forge.write, Some(Mint::App(app)) if !app.workflows)
    }

    /// The token to fetch with. `None` where none is configured, which suits a public repository.
    pub fn read_token(&self) -> Result<Option<Token>> {
        self.read_token_by(self.deadline())
    }

    /// Fetches a new token to push with. Nothing else in this crate fetches one.
    pub fn write_token(&self) -> Result<WriteToken> {
        let mint = self.forge.write.as_ref().ok_or_else(|| {
            let fix = "set write_token_command, write_token_file or app for its forge";
            self.token_error(Access::Write, fix.into())
        })?;
        self.fetch(mint, Access::Write, self.deadline()).map(WriteToken)
    }

    pub(crate) fn deadline(&self) -> Instant {
        Instant::now() + self.forge.server.client.timeout
    }

    pub(crate) fn api<'a>(&'a self, token: Option<&'a Token>, deadline: Instant) -> Api<'a> {
        Api { server: &self.forge.server, repository: &self.name, token, deadline }
    }

    /// Runs `read` under the read token, and once more under a new one if that has expired.
    pub(crate) fn read<T>(&self, read: impl Fn(&Api<'_>) -> Result<T>) -> Result<T> {
        let limited_until = self.reading().limited_until;
        if let Some(wait) = limited_until.and_then(|end| end.checked_duration_since(Instant::now()))
        {
            return Err(Error::RateLimited { wait });
        }
        let deadline = self.deadline();
        let once = || read(&self.api(self.read_token_by(deadline)?.as_ref(), deadline));
        let mut result = once();
        if result.as_ref().is_err_and(|error| error.status() == Some(401)) {
            self.reading().token = None;
            result = once();
        }
        if let Err(Error::RateLimited { wait }) = result {
            self.reading().limited_until = Some(Instant::now() + wait);
        }
        result
    }

    fn read_token_by(&self, deadline: Instant) -> Result<Option<Token>> {
        let Some(mint) = &self.forge.read else { return Ok(None) };
        let held = self.reading().token.clone();
        if let Some((token, _)) = held.filter(|(_, since)| since.elapsed() < READ_TOKEN_REUSE) {
            return Ok(Some(token));
        }
        let token = self.fetch(mint, Access::Read, deadline)?;
        self.reading().token = Some((token.clone(), Instant::now()));
        Ok(Some(token))
    }

    fn fetch(&self, mint: &Mint, access: Access, deadline: Instant) -> Result<Token> {
        mint.fetch(self.api(None, deadline), access, self.forge.commit_status)
            .map_err(|cause| self.token_error(access, cause))
    }

    fn token_error(&self, access: Access, cause: String) -> Error {
        Error::Token { access: access.name(), repository: self.to_string(), cause }
    }

    fn reading(&self) -> MutexGuard<'_, Reading> {
        self.reading.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl fmt::Display for Repository {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.host(), self.name.given)
    }
}

impl fmt::Debug for Repository {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Repository({self})")
    }
}
