//! Where tokens come from.

mod app;
mod command;

use std::path::PathBuf;

use monitor_client::NamedCommand;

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
    Command(NamedCommand),
    File(PathBuf),
    App(AppConfig),
}

impl Mint {
    pub(crate) fn fetch(
        &self,
        api: Api<'_>,
        access: Access,
        posts_status: bool,
    ) -> Result<Token, String> {
        match self {
            Self::File(path) => Token::read(path),
            Self::App(config) => app::installation_token(config, api, access, posts_status),
            Self::Command(command) => {
                let program = command.program.display();
                let forge = (api.server.host.clone(), api.repository.given.clone());
                let output = command::output(command, forge, api.deadline)
                    .map_err(|cause| format!("`{program}`: {cause}"))?;
                Token::parse(&output).map_err(|cause| format!("output of `{program}`: {cause}"))
            }
        }
    }
}
