//! Finding the submodules of a commit, and copying each one's pinned commit into a mirror.

use bstr::ByteSlice;
use policy::RepoPath;
use serde::{Deserialize, Serialize};

use super::linked::resolve_relative;
use super::{CloneRefs, Linked, Links, Place, Route};
use crate::{CommitId, Error, Mirror, Origin, Result, Watch, limits};
use jail::files::{components, digest, join};
use jail::git::{EntryMode, inside_repository};

/// A submodule whose commit is in its mirror.
pub(crate) struct Submodule {
    /// From the root of the outermost repository.
    pub(crate) path: Vec<u8>,
    /// The path of the submodule that it is in, or nothing.
    pub(crate) parent: Vec<u8>,
    pub(crate) name: String,
    /// For the agent's git. It has no password.
    pub(crate) url: String,
    pub(crate) commit: CommitId,
    pub(crate) mirror: Mirror,
    pub(crate) linked: Linked,
}

/// All the submodules of a commit, each before those in it.
#[derive(Default)]
pub(crate) struct Submodules {
    pub(crate) found: Vec<Submodule>,
    /// Those that stay empty, each with the reason.
    pub(crate) missing: Vec<(RepoPath, String)>,
}

/// A commit's entry for a submodule, with what `.gitmodules` says of it.
#[derive(Serialize, Deserialize)]
struct Entry {
    path: Vec<u8>,
    commit: CommitId,
    name: Option<String>,
    url: Option<String>,
    skipped: bool,
}

impl Submodules {
    /// `urls_from` is the commit whose `.gitmodules` counts. `paths` are the commit's submodules.
    pub(crate) fn find(
        mirror: &Mirror,
        [commit, urls_from]: [&CommitId; 2],
        paths: &[Vec<u8>],
        links: Links<'_>,
        watch: &Watch,
    ) -> Result<Self> {
        let mut all = Self::default();
        all.add(mirror, entries(mirror, [commit, urls_from], paths, watch), b"", 1, links, watch)
            .map(|()| all)
    }

    fn add(
        &mut self,
        mirror: &Mirror,
        listed: Result<Vec<Entry>>,
        parent: &[u8],
        depth: usize,
        links: Links<'_>,
        watch: &Watch,
    ) -> Result<()> {
        let listed = match listed {
            Ok(listed) => listed,
            Err(error) => return self.give_up(&join(parent, b".gitmodules"), error),
        };
        for entry in listed {
            let path = join(parent, &entry.path);
            let fits = self.found.len() + self.missing.len() < limits::SUBMODULES
                && depth <= limits::SUBMODULE_DEPTH
                && components(&path).count() <= limits::PATH_DEPTH;
            let fetched =
                if fits { fetch(mirror, &entry, parent, links, watch) } else { Err(too_many()) };
            match fetched {
                Ok(submodule) => {
                    let (inner, commit) = (submodule.mirror.clone(), &entry.commit);
                    self.found.push(submodule);
                    self.add(
                        &inner,
                        entries(&inner, [commit, commit], &[], watch),
                        &path,
                        depth + 1,
                        links,
                        watch,
                    )?;
                }
                Err(error) => self.give_up(&path, error)?,
            }
        }
        Ok(())
    }

    fn give_up(&mut self, path: &[u8], error: Error) -> Result<()> {
        self.missing.push((RepoPath::new(path), error.into_reason()?));
        Ok(())
    }
}

fn too_many() -> Error {
    Error::Invalid(format!(
        "a checkout has at most {} submodules, {} within one another",
        limits::SUBMODULES,
        limits::SUBMODULE_DEPTH
    ))
}

fn entries(
    mirror: &Mirror,
    [commit, urls_from]: [&CommitId; 2],
    known: &[Vec<u8>],
    watch: &Watch,
) -> Result<Vec<Entry>> {
    mirror.remember(digest(["submodules", commit.as_str(), urls_from.as_str()]), || {
        let settings = mirror.repo.settings(urls_from, ".gitmodules", watch)?;
        // Not the whole commit, whose size nothing has checked yet.
        let named = settings.iter().filter(|(key, _)| key.ends_with(".path"));
        let named = named.filter_map(|(_, path)| inside_repository(path).ok());
        let paths = named.chain(known.iter().cloned()).take(4 * limits::SUBMODULES).collect();
        let mut links = mirror.repo.entries_at(commit, &paths, watch)?;
        links.retain(|entry| entry.mode == EntryMode::Submodule);
        let entry = |link: jail::git::TreeEntry| {
            let name = settings.iter().find_map(|(key, path)| {
                let name = key.strip_prefix("submodule.")?.strip_suffix(".path")?;
                (path.trim_end_matches('/').as_bytes() == link.path).then_some(name)
            });
            let setting = |key| settings.get(&format!("submodule.{}.{key}", name?)).cloned();
            Ok(Entry {
                commit: link.id.parse()?,
                name: name.map(Into::into),
                url: setting("url"),
                skipped: setting("update").is_some_and(|update| update == "none"),
                path: link.path,
            })
        };
        links.into_iter().map(entry).collect()
    })
}

/// From the first source that has the commit: a clone that the repository holds, or else the URL.
fn fetch(
    outer: &Mirror,
    entry: &Entry,
    parent: &[u8],
    links: Links<'_>,
    watch: &Watch,
) -> Result<Submodule> {
    let refuse = |why: &str| Err(Error::Invalid(why.into()));
    let (name, url) = match (&entry.name, &entry.url) {
        _ if entry.skipped => return refuse(".gitmodules says `update = none`"),
        (Some(name), Some(url)) if !format!("{name}{url}").contains(char::is_control) => {
            (name, url)
        }
        _ => return refuse(".gitmodules has no URL for it"),
    };
    let is_relative = url.starts_with("./") || url.starts_with("../");
    let url =
        if is_relative { resolve_relative(&outer.upstream(watch)?, url) } else { url.clone() };
    let pin = |linked: Linked| {
        let (mirror, commit) =
            (outer.of_submodule(&linked.origin, linked.route.name()), &entry.commit);
        if !mirror.is_pinned(commit) {
            linked.reach(links.fetcher, |access| mirror.pin(commit.as_str(), access, watch))?;
        }
        // A tag's id would be followed to its commit.
        if !mirror.is_pinned(commit) {
            return Err(linked.origin.unknown(commit.as_str()));
        }
        let (path, url) = (join(parent, &entry.path), without_password(&url));
        Ok(Submodule {
            path,
            parent: parent.into(),
            name: name.clone(),
            url,
            commit: commit.clone(),
            mirror,
            linked,
        })
    };
    let held =
        outer.origin().local().map(|local| local.submodule(name, &entry.path.to_str_lossy()));
    for local in held.into_iter().flatten() {
        let origin = Origin(Place::Local(local));
        match pin(Linked { origin, route: Route::Named(Box::default()) }) {
            Ok(submodule) => return Ok(submodule),
            Err(error) => drop(error.into_reason()?),
        }
    }
    pin(Linked::new(&url, links.allowed)?)
}

fn without_password(url: &str) -> String {
    match url::Url::parse(url) {
        Ok(mut parsed) if parsed.scheme().starts_with("http") => {
            let _ = parsed.set_username("").and(parsed.set_password(None));
            parsed.into()
        }
        _ => url.into(),
    }
}

impl Submodule {
    /// Its tags, as they were when its commit was first checked out.
    pub(crate) fn refs(&self, links: Links<'_>, watch: &Watch) -> Result<CloneRefs> {
        let (mirror, commit) = (&self.mirror, &self.commit);
        mirror.remember(digest(["tags", commit.as_str()]), || {
            let tags = self.linked.reach(links.fetcher, |access| {
                mirror.copy_tags(&mirror.list_refs(access, watch)?, commit, access, watch)
            })?;
            Ok(CloneRefs { default_branch: None, tags })
        })
    }
}
