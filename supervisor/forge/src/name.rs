//! A repository's full name, such as `acme/app`.

use std::sync::OnceLock;

use crate::Kind;

pub(crate) struct Name {
    /// As its URL has it.
    pub(crate) given: String,
    /// What the forge calls it, once a redirect has shown that to be another.
    pub(crate) renamed: OnceLock<String>,
}

impl Name {
    /// From a URL's path. Only GitLab has groups within groups.
    pub(crate) fn parse(path: &str, kind: Kind) -> Option<Self> {
        let is_name = |name: &str| {
            !matches!(name, "" | "." | "..")
                && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
        };
        let path = path.trim_matches('/');
        let path = path.strip_suffix(".git").unwrap_or(path);
        let depth = path.split('/').count();
        let fits =
            (depth == 2 || depth > 2 && kind == Kind::Gitlab) && path.split('/').all(is_name);
        fits.then(|| Self { given: path.into(), renamed: OnceLock::new() })
    }

    pub(crate) fn current(&self) -> &str {
        self.renamed.get().unwrap_or(&self.given)
    }
}
