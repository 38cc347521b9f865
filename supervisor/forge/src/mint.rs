//! Where tokens come from.

mod app;
mod command;

use std::path::{Path, PathBuf};
use std::process::Command;

pub use self::app::AppConfig;
use crate::Token;
use crate::api::Api;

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
    pub(crate) fn fetch(&self, api: Api<'_>, access: Access) -> Result<Token, String> {
        match self {
            Self::File(path) => Token::read(path),
            Self::App(config) => app::installation_token(config, api, access),
            Self::Command { program, arguments, folder } => {
                let mut command = Command::new(program);
                command.args(arguments).current_dir(folder.as_deref().unwrap_or(Path::new(".")));
                command.env("RUNNERD_FORGE_HOST", &api.server.host);
                command.env("RUNNERD_REPOSITORY", api.repository);
                let program = program.display();
                let output = command::output(&mut command, api.deadline)
                    .map_err(|cause| format!("`{program}`: {cause}"))?;
                Token::parse(&output).map_err(|cause| format!("output of `{program}`: {cause}"))
            }
        }
    }
}
