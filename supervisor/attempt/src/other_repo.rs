//! A further repository as a caller names it: `REPO[@REV]`.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OtherRepo {
    /// A path or a URL.
    pub repo: String,
    pub rev: String,
}

/// The revision follows the last `@` of the path. One that starts a folder's name does not count.
impl From<&str> for OtherRepo {
    fn from(text: &str) -> Self {
        let path = match text.split_once("://") {
            Some((_, rest)) => &rest[rest.find('/').unwrap_or(rest.len())..],
            None => {
                text.split_once(':').filter(|(host, _)| !host.contains('/')).map_or(text, |it| it.1)
            }
        };
        let mut signs = path.rmatch_indices('@').map(|(at, _)| at);
        let (repo, rev) = match signs.find(|&at| at > 0 && !path[..at].ends_with('/')) {
            Some(at) => (&text[..text.len() - path.len() + at], &path[at + 1..]),
            None => (text, "HEAD"),
        };
        Self { repo: repo.into(), rev: rev.into() }
    }
}

impl fmt::Display for OtherRepo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}@{}", self.repo.trim_end_matches('/'), self.rev)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_user_or_a_scope_is_no_revision() {
        let repos = [
            "../lib",
            "/srv/@acme/lib",
            "git@example.com:acme/lib.git",
            "git@example.com:lib",
            "ssh://git@example.com:2222/acme/lib",
        ];
        for repo in repos {
            for (suffix, rev) in [("", "HEAD"), ("@v1", "v1"), ("@topic/a", "topic/a")] {
                let parsed = OtherRepo::from(&*format!("{repo}{suffix}"));
                assert_eq!(parsed, OtherRepo { repo: repo.into(), rev: rev.into() });
                assert_eq!(OtherRepo::from(&*parsed.to_string()), parsed);
            }
        }
    }
}
