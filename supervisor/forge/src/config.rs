//! The `[forges."HOST"]` table of the configuration.

use std::path::{Path, PathBuf};

use monitor_client::NamedCommand;
use serde::Deserialize;
use url::Url;

use crate::Kind;
use crate::http::is_web;
use crate::mint::{AppConfig, Mint};

/// One forge, as the operator describes it. [`crate::Forges::new`] checks it.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ForgeConfig {
    pub kind: Kind,
    pub api_url: Option<Url>,
    pub read_token_command: Option<Vec<String>>,
    pub read_token_file: Option<PathBuf>,
    pub write_token_command: Option<Vec<String>>,
    pub write_token_file: Option<PathBuf>,
    /// Gives each token that has no command or file.
    pub app: Option<AppConfig>,
    /// The default is `true`.
    pub commit_status: Option<bool>,
    #[serde(skip)]
    folder: Option<PathBuf>,
}

impl ForgeConfig {
    /// Makes relative paths start at `folder`, and token commands run there.
    pub fn resolve_paths(&mut self, folder: &Path) {
        // A command changes to the folder first, so a relative one would count twice.
        let folder = std::path::absolute(Path::new(".").join(folder)).unwrap_or(folder.into());
        let key_file = self.app.as_mut().map(|app| &mut app.key_file);
        let files = [self.read_token_file.as_mut(), self.write_token_file.as_mut(), key_file];
        for file in files.into_iter().flatten() {
            *file = folder.join(&*file);
        }
        self.folder = Some(folder);
    }

    /// Each program is a whole path, or a name to look for on `PATH`.
    pub fn token_commands(&self) -> impl Iterator<Item = NamedCommand> {
        [self.read_mint(), self.write_mint()].into_iter().filter_map(|mint| match mint {
            Ok(Some(Mint::Command(command))) => Some(command),
            _ => None,
        })
    }

    /// `site` is the root of the host that the table is named for.
    pub(crate) fn api(&self, site: &Url) -> Result<Url, String> {
        let default = self.kind.forge().default_api(site.host_str().unwrap_or_default());
        let api = self.api_url.clone().or_else(|| site.join(default).ok());
        api.filter(|api| is_web(api) && api.query().is_none()).ok_or_else(|| {
            "api_url must be like https://git.example.com/api/v1, with no user or query".into()
        })
    }

    pub(crate) fn read_mint(&self) -> Result<Option<Mint>, String> {
        self.mint("read", self.read_token_command.as_deref(), self.read_token_file.as_deref())
    }

    pub(crate) fn write_mint(&self) -> Result<Option<Mint>, String> {
        self.mint("write", self.write_token_command.as_deref(), self.write_token_file.as_deref())
    }

    fn mint(
        &self,
        access: &str,
        command: Option<&[String]>,
        file: Option<&Path>,
    ) -> Result<Option<Mint>, String> {
        if self.app.is_some() && self.kind != Kind::Github {
            return Err("`app` needs kind = \"github\"; use token commands or files".into());
        }
        match (command, file) {
            (Some(_), Some(_)) => {
                Err(format!("has both {access}_token_command and {access}_token_file; keep one"))
            }
            (Some([]), None) => Err(format!("{access}_token_command is empty; name a program")),
            (Some([program, arguments @ ..]), None) => Ok(Some(Mint::Command(NamedCommand {
                program: match &self.folder {
                    Some(folder) if program.contains('/') => folder.join(program).into(),
                    _ => program.into(),
                },
                arguments: arguments.iter().map(Into::into).collect(),
                folder: self.folder.clone(),
                interactive: false,
            }))),
            (None, Some(file)) => Ok(Some(Mint::File(file.into()))),
            (None, None) => Ok(self.app.clone().map(Mint::App)),
        }
    }
}
