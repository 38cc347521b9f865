//! Which server has a repository's objects.

use crate::source::{Linked, Route};
use crate::{CommitId, Error, Mirror, Origin, Result, Watch};

/// What git-lfs adds to a repository's URL when nothing else is set.
const USUAL_PATH: &str = "/info/lfs";

/// The URL that a commit's `.lfsconfig` gives under the first of `keys`, unless it is the one that
/// git-lfs would derive from the origin.
fn configured(
    mirror: &Mirror,
    commit: &CommitId,
    keys: &[&str],
    watch: &Watch,
) -> Result<Option<String>> {
    let settings = mirror.repo.settings(commit, ".lfsconfig", watch)?;
    let is_own = |url: &&String| {
        let repository = url.trim_end_matches('/').strip_suffix(USUAL_PATH);
        let remote = repository.filter(|url| url.contains("://") && !url.starts_with("file:"));
        remote
            .and_then(|url| Origin::parse(url).ok())
            .is_some_and(|named| named.id() == mirror.origin().id())
    };
    Ok(keys.iter().find_map(|key| settings.get(*key)).filter(|url| !is_own(url)).cloned())
}

/// The repository that an endpoint belongs to decides whether it is listed.
fn link(url: &str, allowed: &[String]) -> Result<(Linked, String)> {
    let repository = url.trim_end_matches('/').strip_suffix(USUAL_PATH);
    let linked = Linked::new(repository.unwrap_or(url), allowed)?;
    let endpoint = linked.origin.location() + repository.map_or("", |_| USUAL_PATH);
    Ok((linked, endpoint))
}

/// Where objects come from, and the value of `lfs.url` if it takes one.
pub(super) fn download_source(
    own: &Linked,
    mirror: &Mirror,
    commit: &CommitId,
    allowed: &[String],
    watch: &Watch,
) -> Result<(Linked, Option<String>)> {
    if let Some(url) = configured(mirror, commit, &["lfs.url", "remote.origin.lfsurl"], watch)? {
        let why = |error| Error::Invalid(format!("the server in .lfsconfig is not used: {error}"));
        return link(&url, allowed).map(|(linked, url)| (linked, Some(url))).map_err(why);
    }
    let upstream = mirror.upstream(watch)?;
    if upstream == own.origin.location() {
        return Ok((own.clone(), None));
    }
    let why = |error| {
        Error::Invalid(format!("the repository lacks them, and its origin is not used: {error}"))
    };
    Ok((Linked::new(&upstream, allowed).map_err(why)?, None))
}

/// The server that new objects go to, if it is not the origin's own. The error is why they can go nowhere.
pub(crate) fn upload_url(
    mirror: &Mirror,
    commit: &CommitId,
    allowed: &[String],
    watch: &Watch,
) -> Result<Option<String>> {
    if mirror.origin().local().is_some() {
        return Ok(None);
    }
    let keys = ["lfs.pushurl", "lfs.url", "remote.origin.lfsurl"];
    let Some(url) = configured(mirror, commit, &keys, watch)? else { return Ok(None) };
    match link(&url, allowed) {
        Ok((Linked { route: Route::Listed, origin }, url)) if origin.local().is_none() => {
            Ok(Some(url))
        }
        _ => Err(Error::Invalid(
            ".lfsconfig names another LFS server, which neither --fetch-allow nor the operator's \
             fetch_allow lists"
                .into(),
        )),
    }
}
