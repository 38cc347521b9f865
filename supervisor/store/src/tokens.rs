//! Bearer tokens for the API.

use std::collections::BTreeMap;

use evidence::Action;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::Store;
use crate::backend::Table;
use crate::error::{Error, Result, conflict, invalid};
use crate::names::{hashed, random_word};

/// Lets a secret scanner recognise a token.
const PREFIX: &str = "runnerd_";
const LIMITED: &str = "limited\n";
const MAX_NAME: usize = 64;
const MAX_TOKENS: usize = 1000;
pub(crate) const KEY: &str = "tokens";

evidence::string_enum! {
    /// What a token's bearer may do.
    Role {
        Dispatch = "dispatch",
        Review = "review",
        /// Both of those, and editing memory and claims.
        Maintain = "maintain",
        Admin = "admin",
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Token {
    pub name: String,
    pub role: Role,
    pub created: Timestamp,
    /// As entries of `api.repos`. Empty for all.
    #[serde(default)]
    pub repos: Vec<String>,
    #[serde(default)]
    pub expires: Option<Timestamp>,
}

impl Token {
    /// For every repository, and for ever.
    pub fn new(name: &str, role: Role) -> Self {
        Self {
            name: name.into(),
            role,
            created: Timestamp::now(),
            repos: Vec::new(),
            expires: None,
        }
    }

    /// The first release knows no limits, and drops them when it writes the tokens. So a limited
    /// token has a hash that that release never looks up, and is void without its limits.
    fn hash(&self, secret: &str) -> String {
        let is_limited = !self.repos.is_empty() || self.expires.is_some();
        hashed(format!("{}{secret}", if is_limited { LIMITED } else { "" }))
    }
}

/// By the secret's hash. 256 random bits need neither a salt nor a slow hash.
type ByHash = BTreeMap<String, Stored>;

/// The first release can read no token if one has a role that it does not know. So a maintainer's is
/// stored as one that may dispatch, which is all that is left of it if that release writes it.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Stored {
    #[serde(flatten)]
    token: Token,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    maintains: bool,
}

impl From<Token> for Stored {
    fn from(token: Token) -> Self {
        let maintains = token.role == Role::Maintain;
        let role = if maintains { Role::Dispatch } else { token.role };
        Self { token: Token { role, ..token }, maintains }
    }
}

impl From<Stored> for Token {
    fn from(Stored { token, maintains }: Stored) -> Self {
        Self { role: if maintains { Role::Maintain } else { token.role }, ..token }
    }
}

/// Creating and revoking one is audited.
pub struct ApiTokens<'a>(&'a Store);

impl Store {
    pub fn api_tokens(&self) -> ApiTokens<'_> {
        ApiTokens(self)
    }
}

impl ApiTokens<'_> {
    /// Returns the secret, which is stored only as a hash and cannot be shown again.
    pub fn create(&self, token: Token, author: &str) -> Result<String> {
        let Token { name, role, repos, expires, .. } = token.clone();
        if role == Role::Admin && !repos.is_empty() {
            return invalid("an admin acts on the whole host; limit a token of another role");
        }
        let plain = |c: char| c.is_ascii_alphanumeric() || "-_.@".contains(c);
        if name.is_empty() || name.len() > MAX_NAME || !name.chars().all(plain) {
            return invalid(format!(
                "a token's name has 1 to {MAX_NAME} letters, digits or - _ . @"
            ));
        }
        let secret = format!("{PREFIX}{}{}", random_word(), random_word());
        self.add(&token.hash(&secret), &token)?;
        self.0.audit(
            author,
            None,
            Action::TokenCreated { name, role: role.to_string(), repos, expires },
        )?;
        Ok(secret)
    }

    /// By name.
    pub fn list(&self) -> Result<Vec<Token>> {
        let mut tokens: Vec<_> = self.by_hash()?.into_values().collect();
        tokens.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(tokens)
    }

    pub fn revoke(&self, name: &str, author: &str) -> Result<()> {
        self.0.records.update(Table::Settings, KEY, |tokens: &mut Option<ByHash>| {
            let mut revoked =
                tokens.get_or_insert_default().extract_if(.., |_, it| it.token.name == name);
            revoked.next().ok_or_else(|| Error::NotFound(format!("token named {name:?}")))
        })?;
        self.0.audit(author, None, Action::TokenRevoked { name: name.to_owned() })
    }

    /// The lookup's timing can tell of the hash only, which says nothing of a secret.
    pub fn authenticate(&self, secret: &str) -> Result<Option<Token>> {
        let mut all = self.by_hash()?;
        let hashes = ["", LIMITED].map(|kind| hashed(format!("{kind}{secret}")));
        let token =
            hashes.iter().find_map(|hash| all.remove(hash).filter(|it| it.hash(secret) == *hash));
        let token = token.filter(|_| secret.starts_with(PREFIX));
        Ok(token.filter(|token| token.expires.is_none_or(|end| Timestamp::now() < end)))
    }

    pub(crate) fn by_hash(&self) -> Result<BTreeMap<String, Token>> {
        let stored: ByHash = self.0.records.get(Table::Settings, KEY)?.unwrap_or_default();
        Ok(stored.into_iter().map(|(hash, token)| (hash, token.into())).collect())
    }

    pub(crate) fn add(&self, hash: &str, token: &Token) -> Result<()> {
        self.0.records.update(Table::Settings, KEY, |tokens: &mut Option<ByHash>| {
            let tokens = tokens.get_or_insert_default();
            if tokens.iter().any(|(other, known)| known.token.name == token.name && other != hash) {
                let fix = "revoke it or pick another name";
                return conflict(format!("a token is named {} already; {fix}", token.name));
            }
            tokens.insert(hash.to_owned(), token.clone().into());
            if tokens.len() > MAX_TOKENS {
                return conflict(format!("there are {MAX_TOKENS} tokens already; revoke some"));
            }
            Ok(())
        })
    }
}
