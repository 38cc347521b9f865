//! Tokens, and where they come from.

mod app;
mod command;

use std::fmt;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use crate::text::without_bom;
use crate::{AppConfig, Repository};

/// The user name that goes with a token in git's basic authentication. Gitea takes any.
pub const GIT_USERNAME: &str = "x-access-token";

const MAX_SECRET_BYTES: usize = 16 << 10;

/// A secret of printable ASCII that does not print itself.
#[derive(Clone)]
pub struct Token(String);

/// A token that can push. Only [`Repository::write_token`] makes one.
#[derive(Debug)]
pub struct WriteToken(pub(crate) Token);

impl Token {
    pub fn expose(&self) -> &str {
        &self.0
    }

    /// Reads one word, as a command prints it or an editor saves it.
    fn parse(bytes: &[u8]) -> Result<Self, &'static str> {
        let word = without_bom(bytes).trim_ascii();
        match str::from_utf8(word) {
            Ok("") => Err("it is empty"),
            Ok(word) if word.bytes().all(|byte| byte.is_ascii_graphic()) => Ok(Self(word.into())),
            _ => Err("it must be the secret alone, as one line of ASCII with no spaces"),
        }
    }

    fn read(path: &Path) -> Result<Self, String> {
        Self::parse(&read_secret(path)?).map_err(|cause| format!("{}: {cause}", path.display()))
    }
}

impl WriteToken {
    pub fn expose(&self) -> &str {
        self.0.expose()
    }
}

impl fmt::Debug for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Token(..)")
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Access {
    Read,
    Write,
}

impl Access {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Read => "read",
            Self::Write => "write",
        }
    }
}

/// A source of tokens. It is asked each time, so a rotated secret needs no restart.
pub(crate) enum Mint {
    Command { program: PathBuf, arguments: Vec<String>, folder: Option<PathBuf> },
    File(PathBuf),
    App(AppConfig),
}

impl Mint {
    pub(crate) fn fetch(
        &self,
        repository: &Repository,
        access: Access,
        deadline: Instant,
    ) -> Result<Token, String> {
        match self {
            Self::File(path) => Token::read(path),
            Self::App(config) => app::installation_token(config, repository, access, deadline),
            Self::Command { program, arguments, folder } => {
                let mut command = Command::new(program);
                command.args(arguments).current_dir(folder.as_deref().unwrap_or(Path::new(".")));
                command.env("RUNNERD_FORGE_HOST", repository.host());
                command.env("RUNNERD_REPOSITORY", repository.full_name());
                let program = program.display();
                let output = command::output(&mut command, deadline)
                    .map_err(|cause| format!("`{program}`: {cause}"))?;
                Token::parse(&output).map_err(|cause| format!("output of `{program}`: {cause}"))
            }
        }
    }
}

pub(crate) fn read_secret(path: &Path) -> Result<Vec<u8>, String> {
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|mut file| read_bounded(&mut file, &mut bytes));
    read.map(|()| bytes).map_err(|error| format!("{}: {error}", path.display()))
}

/// Appends to `bytes`, which keeps what was read also when the source would block.
fn read_bounded(source: &mut impl Read, bytes: &mut Vec<u8>) -> std::io::Result<()> {
    let room = (MAX_SECRET_BYTES + 1).saturating_sub(bytes.len());
    source.take(room as u64).read_to_end(bytes)?;
    if bytes.len() > MAX_SECRET_BYTES {
        let limit = MAX_SECRET_BYTES >> 10;
        return Err(std::io::Error::other(format!("more than {limit} KiB is no secret")));
    }
    Ok(())
}
