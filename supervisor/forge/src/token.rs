//! Tokens, and the bounded reading of secrets.

use std::fmt;
use std::io::Read;
use std::path::Path;

use crate::text::without_bom;

/// The user name that goes with a token in git's basic authentication. Gitea takes any.
pub const GIT_USERNAME: &str = "x-access-token";

const MAX_SECRET_BYTES: usize = 16 << 10;

/// A secret of printable ASCII that does not print itself.
#[derive(Clone)]
pub struct Token(pub(crate) String);

/// A token that can push. Only [`crate::Repository::write_token`] makes one.
#[derive(Debug)]
pub struct WriteToken(pub(crate) Token);

impl Token {
    pub fn expose(&self) -> &str {
        &self.0
    }

    /// Reads one word, as a command prints it or an editor saves it.
    pub(crate) fn parse(bytes: &[u8]) -> Result<Self, &'static str> {
        let word = without_bom(bytes).trim_ascii();
        match str::from_utf8(word) {
            Ok("") => Err("it is empty"),
            Ok(word) if word.bytes().all(|byte| byte.is_ascii_graphic()) => Ok(Self(word.into())),
            _ => Err("it must be the secret alone, as one line of ASCII with no spaces"),
        }
    }

    pub(crate) fn read(path: &Path) -> Result<Self, String> {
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

pub(crate) fn read_secret(path: &Path) -> Result<Vec<u8>, String> {
    let mut bytes = Vec::new();
    let read = monitor_client::open(path).and_then(|mut file| read_bounded(&mut file, &mut bytes));
    read.map(|()| bytes).map_err(|error| format!("{}: {error}", path.display()))
}

/// Appends to `bytes`, which keeps what was read also when the source would block.
pub(crate) fn read_bounded(source: &mut impl Read, bytes: &mut Vec<u8>) -> std::io::Result<()> {
    let room = (MAX_SECRET_BYTES + 1).saturating_sub(bytes.len());
    source.take(room as u64).read_to_end(bytes)?;
    if bytes.len() > MAX_SECRET_BYTES {
        let limit = MAX_SECRET_BYTES >> 10;
        return Err(std::io::Error::other(format!("more than {limit} KiB is no secret")));
    }
    Ok(())
}
