//! Repositories that another one names, in `.gitmodules` or `.lfsconfig`.
//!
//! Such a URL is the repository's word, not the caller's. It gets credentials, or is read from
//! this host, only if the operator or the caller lists it. Any other must be public HTTPS.

use super::repo_list::{self, is_remote};
use super::{Mirror, Place};
use crate::{Access, Error, Origin, Result, Watch};

/// A fetch that waits for its [`Access`].
pub type Fetch<'a> = Box<dyn FnOnce(&Access) -> Result<()> + 'a>;

/// How the runner reaches a repository that another one names.
pub trait Fetcher {
    /// The credentials for one that is listed.
    fn access(&self, origin: &Origin) -> Result<Access>;

    /// Runs `fetch`, which starts at `host`, where it can reach public addresses and nothing else.
    fn anonymously(&self, host: &str, fetch: Fetch<'_>) -> Result<()>;
}

/// What the operator and the caller allow for one repository.
#[derive(Clone, Copy)]
pub(crate) struct Links<'a> {
    pub(crate) allowed: &'a [String],
    pub(crate) fetcher: &'a dyn Fetcher,
}

/// Why a repository may be read, which decides how.
#[derive(Clone)]
pub(crate) enum Route {
    /// The caller named it, or the local repository that holds it.
    Named(Box<Access>),
    Listed,
    Public,
}

impl Route {
    pub(super) fn name(&self) -> &'static str {
        match self {
            Self::Named(_) => "named",
            Self::Listed => "listed",
            Self::Public => "public",
        }
    }
}

#[derive(Clone)]
pub(crate) struct Linked {
    pub(crate) origin: Origin,
    pub(crate) route: Route,
}

impl Linked {
    /// The error says why `location` may not be read. It never repeats a password.
    pub(crate) fn new(location: &str, allowed: &[String]) -> Result<Self> {
        const FIX: &str = "to use it, list it in --fetch-allow or the operator's fetch_allow";
        if let Some(origin) = repo_list::find(allowed, location)? {
            return Ok(Self { origin: without_token(origin), route: Route::Listed });
        }
        if !is_remote(location) || location.starts_with("file:") {
            return Err(Error::Invalid(format!("its URL is a path on this host; {FIX}")));
        }
        let origin = without_token(Origin::parse(location)?);
        if !origin.location().starts_with("https://") {
            return Err(Error::Invalid(format!(
                "{} is not an HTTPS URL; {FIX}",
                origin.location()
            )));
        }
        Ok(Self { origin, route: Route::Public })
    }

    pub(crate) fn reach<T>(
        &self,
        fetcher: &dyn Fetcher,
        act: impl FnOnce(&Access) -> Result<T>,
    ) -> Result<T> {
        match &self.route {
            Route::Named(access) => act(access),
            Route::Listed => act(&fetcher.access(&self.origin)?),
            Route::Public => {
                let (host, _) = self.origin.host_and_path().unwrap_or_default();
                let mut result = None;
                let fetch = |access: &Access| act(access).map(|done| result = Some(done));
                fetcher.anonymously(&host, Box::new(fetch))?;
                result.ok_or(Error::Cancelled)
            }
        }
    }
}

fn without_token(mut origin: Origin) -> Origin {
    if let Place::Remote(address) = &mut origin.0 {
        address.token = None;
    }
    origin
}

impl Mirror {
    /// What git would take a relative URL of this repository from: where a local one was cloned
    /// from, or else its own place.
    pub(crate) fn upstream(&self, watch: &Watch) -> Result<String> {
        let cloned = self.origin().local().map(|local| local.upstream(watch)).transpose()?;
        Ok(cloned.flatten().unwrap_or_else(|| self.origin().location()))
    }
}

/// Applies a URL that starts with `./` or `../` to `base`, as git does.
pub(super) fn resolve_relative(base: &str, mut url: &str) -> String {
    // What no `..` can remove: `https://host`, `user@host:`, or nothing of a path.
    let root = match base.find("://") {
        Some(at) => base[at + 3..].find('/').map_or(base.len(), |end| at + 3 + end),
        None if is_remote(base) => base.find(':').map_or(0, |at| at + 1),
        None => 0,
    };
    let (root, mut path) = (&base[..root], base[root..].trim_end_matches('/'));
    loop {
        if let Some(rest) = url.strip_prefix("../") {
            (path, url) = (path.rsplit_once('/').map_or("", |(above, _)| above), rest);
        } else if let Some(rest) = url.strip_prefix("./") {
            url = rest;
        } else if path.is_empty() && root.ends_with(':') {
            return format!("{root}{url}");
        } else {
            return format!("{root}{path}/{url}");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::resolve_relative;

    #[test]
    fn a_relative_url_stays_on_the_host_of_its_base() {
        let cases = [
            ("https://example.com/acme/app.git", "../lib.git", "https://example.com/acme/lib.git"),
            ("https://example.com/acme/app/", "./lib", "https://example.com/acme/app/lib"),
            (
                "https://example.com/app",
                "../../../other.test/x",
                "https://example.com/other.test/x",
            ),
            ("git@example.com:acme/app.git", "../../team/lib", "git@example.com:team/lib"),
            ("/srv/git/app", "../lib", "/srv/git/lib"),
        ];
        for (base, url, resolved) in cases {
            assert_eq!(resolve_relative(base, url), resolved);
        }
    }
}
