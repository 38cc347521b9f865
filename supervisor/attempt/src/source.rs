//! A repository with all that is needed to reach it.

use forge::{GIT_USERNAME, Repository, WriteToken};
use git::{Access, CommitId, Mirror, Origin, Token, User, Watch};
use policy::MAX_DOCUMENT_BYTES;

use crate::error::Result;
use crate::{Config, Documents, POLICY_FILES, Runner};

pub struct Source {
    pub mirror: Mirror,
    /// For fetching. It holds the read token, if there is one.
    pub access: Access,
    /// Present if the repository is on a configured forge.
    pub forge: Option<Repository>,
}

impl Runner {
    /// Gets the read token and the present name, and fetches nothing yet.
    pub fn source(&self, origin: &Origin, user: Option<User>) -> Result<Source> {
        let forge = self.forges().find(&origin.location())?;
        let mut access = self.config().access(forge.as_ref(), user)?;
        let location = origin.location();
        if let Some(forge) = forge.as_ref().filter(|_| location.starts_with("http"))
            && let Some(new) = forge.renamed_for_git()
            && let Some((site, _)) = location.rsplit_once(forge.full_name())
        {
            access.renamed = Some([forge.full_name(), new].map(|name| format!("{site}{name}")));
        }
        Ok(Source { mirror: Mirror::new(&self.state().cache()?, origin), access, forge })
    }
}

impl Config {
    /// How git reads a repository.
    pub fn access(&self, forge: Option<&Repository>, user: Option<User>) -> Result<Access> {
        let token = match forge {
            Some(forge) => forge.read_token()?.map(|token| git_token(forge, token.expose())),
            None => None,
        };
        let network = self.network();
        Ok(Access {
            user,
            token,
            ca_file: network.ca_file,
            proxy: network.proxy,
            ..Access::default()
        })
    }
}

impl Source {
    pub fn origin(&self) -> &Origin {
        self.mirror.origin()
    }

    pub(crate) fn repo(&self) -> store::Repo {
        store::Repo { id: self.origin().id(), name: self.origin().name() }
    }

    pub fn documents(&self, commit: &CommitId, watch: &Watch) -> Result<Documents> {
        let limit = MAX_DOCUMENT_BYTES as u64;
        Documents::new(self.mirror.read_files(commit, &POLICY_FILES, limit, watch)?)
    }

    /// Obtains the write token, on a forge. Only a stored commit is a reason to call this.
    pub(crate) fn write_access(&self) -> Result<(Access, Option<WriteToken>)> {
        let Some(forge) = &self.forge else { return Ok((self.access.clone(), None)) };
        let token = forge.write_token()?;
        let access =
            Access { token: Some(git_token(forge, token.expose())), ..self.access.clone() };
        Ok((access, Some(token)))
    }
}

fn git_token(forge: &Repository, secret: &str) -> Token {
    Token { host: forge.host().into(), username: GIT_USERNAME.into(), secret: secret.into() }
}
