//! The refs that a clone has beside its own branch: the default branch, and tags.

use std::collections::HashSet;

use bstr::ByteSlice;
use monitor_client::git::Operation;
use serde::{Deserialize, Serialize};

use super::local::Local;
use super::remote::parse_refs;
use super::{Place, Remote};
use crate::{Access, Branch, CommitId, Mirror, Result, Watch};
use jail::files::digest;
use jail::git::RefFiles;

/// Refs whose objects the mirror has.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct CloneRefs {
    /// Its short name, and its tip.
    pub(crate) default_branch: Option<(String, CommitId)>,
    /// Each full name, and the commit or tag object that it holds.
    pub(crate) tags: Vec<(String, CommitId)>,
}

/// What an origin has now.
#[derive(Debug)]
pub(crate) struct Listing {
    default_branch: Option<(Branch, CommitId)>,
    tags: Vec<Tag>,
}

#[derive(Debug)]
struct Tag {
    name: String,
    id: CommitId,
    /// What an annotated tag leads to; otherwise the same as `id`.
    target: CommitId,
}

impl Mirror {
    /// A digest that changes whenever the origin's listing does, and that listing if it had to be read.
    pub(crate) fn refs_fingerprint(
        &self,
        access: &Access,
        watch: &Watch,
    ) -> Result<(String, Option<Listing>)> {
        let files = self.origin().local().and_then(|local| RefFiles::open(&local.repo));
        if let Some(fingerprint) = files.and_then(|files| files.fingerprint()) {
            return Ok((fingerprint, None));
        }
        let listing = self.list_refs(access, watch)?;
        Ok((digest([format!("{listing:?}")]), Some(listing)))
    }

    pub(crate) fn list_refs(&self, access: &Access, watch: &Watch) -> Result<Listing> {
        match &self.origin().0 {
            Place::Local(local) => list_local(local, watch),
            Place::Remote(address) => list_remote(&Remote::new(address, access, watch)?),
        }
    }

    /// Copies the default branch into the mirror.
    pub(crate) fn pin_default_branch(
        &self,
        listing: &Listing,
        access: &Access,
        watch: &Watch,
    ) -> Result<Option<(String, CommitId)>> {
        let Some((name, tip)) = &listing.default_branch else { return Ok(None) };
        Ok(Some((name.to_string(), self.pin(tip.as_str(), access, watch)?)))
    }

    /// Copies the tags that a pinned commit reaches into the mirror.
    pub(crate) fn copy_tags(
        &self,
        listing: &Listing,
        commit: &CommitId,
        access: &Access,
        watch: &Watch,
    ) -> Result<Vec<(String, CommitId)>> {
        let mut tags = self.held(listing.tags.iter().collect(), |tag| &tag.target, true, watch)?;
        if !tags.is_empty() {
            let starts: String = tags.iter().map(|tag| format!("{}\n", tag.target)).collect();
            let git = self.repo.git(format_args!("find the tags of commit {commit}"), watch);
            let beyond = git
                .args(["rev-list", "--stdin"])
                .run_with(format!("{starts}^{commit}\n").as_bytes())?;
            let beyond: HashSet<_> = beyond.lines().collect();
            tags.retain(|tag| !beyond.contains(tag.target.as_str().as_bytes()));
        }
        let lacking = self.held(tags.clone(), |tag| &tag.id, false, watch)?;
        if !lacking.is_empty() {
            let (ids, targets): (Vec<_>, Vec<_>) =
                lacking.iter().map(|tag| (tag.id.clone(), tag.target.clone())).unzip();
            let copy = |source| {
                let _lock = self.lock(watch)?;
                self.copy_objects(source, &ids, &targets, b"", watch)
            };
            match &self.origin().0 {
                Place::Local(local) => copy(&local.repo)?,
                Place::Remote(address) => {
                    let names: Vec<_> = lacking.iter().map(|tag| tag.name.as_str()).collect();
                    let remote = Remote::new(address, access, watch)?;
                    let staging = remote.fetch_refs(&names, self, commit.is_sha256())?;
                    copy(&staging.repo)?;
                }
            }
        }
        Ok(tags.into_iter().map(|tag| (tag.name.clone(), tag.id.clone())).collect())
    }

    /// The tags whose `object` leads to a commit in the mirror, or those whose does not.
    fn held<'t>(
        &self,
        tags: Vec<&'t Tag>,
        object: fn(&Tag) -> &CommitId,
        wanted: bool,
        watch: &Watch,
    ) -> Result<Vec<&'t Tag>> {
        if tags.is_empty() {
            return Ok(tags);
        }
        let ids: Vec<_> = tags.iter().map(|tag| object(tag).as_str()).collect();
        let found = self.repo.resolve_all(&ids, watch)?;
        let pairs = tags.into_iter().zip(found);
        Ok(pairs.filter(|(_, found)| found.is_some() == wanted).map(|(tag, _)| tag).collect())
    }
}

/// The tags among lines of `git ls-remote`, where an annotated one has a second line.
fn tags_in(refs: &[(String, CommitId)]) -> Vec<Tag> {
    let mut tags: Vec<Tag> = Vec::new();
    for (name, id) in refs.iter().filter(|(name, _)| name.starts_with("refs/tags/")) {
        match (name.strip_suffix("^{}"), tags.last_mut()) {
            (Some(name), Some(last)) if last.name == name => last.target = id.clone(),
            _ if gix_validate::reference::name(name.as_str().into()).is_err() => {}
            _ => tags.push(Tag { name: name.clone(), id: id.clone(), target: id.clone() }),
        }
    }
    tags
}

/// The name that `pointer` leads to, from lines such as `ref: refs/heads/main⇥HEAD`.
fn symbolic<'l>(lines: &'l [u8], pointer: &str, prefix: &str) -> Option<&'l str> {
    lines.lines().find_map(|line| {
        let (target, name) = line.to_str().ok()?.strip_prefix("ref: ")?.split_once('\t')?;
        target.strip_prefix(prefix).filter(|_| name == pointer)
    })
}

fn value_of(refs: &[(String, CommitId)], name: &str) -> Option<CommitId> {
    refs.iter().find(|(other, _)| other == name).map(|(_, id)| id.clone())
}

fn list_remote(remote: &Remote) -> Result<Listing> {
    let lines = remote.advertise(Operation::Advertise, &["HEAD", "refs/tags/*"])?;
    let refs = parse_refs(&lines);
    let name = symbolic(&lines, "HEAD", "refs/heads/").and_then(|name| name.parse().ok());
    Ok(Listing { default_branch: name.zip(value_of(&refs, "HEAD")), tags: tags_in(&refs) })
}

/// A work tree's `HEAD` is merely what its user has checked out, so it comes last.
fn list_local(local: &Local, watch: &Watch) -> Result<Listing> {
    let git = local.repo.run(
        Operation::ListRefs,
        format_args!("list the refs of {:?}", local.root()),
        watch,
    );
    let lines = git.args(["refs/tags", "refs/heads", "refs/remotes/origin"]).run()?;
    let refs = parse_refs(&lines);
    let upstream = symbolic(&lines, "refs/remotes/origin/HEAD", "refs/remotes/origin/");
    let usual = [upstream, Some("main"), Some("master")].into_iter().filter(|_| !local.is_bare());
    let mut names = usual.chain([symbolic(&lines, "HEAD", "refs/heads/")]).flatten();
    let default_branch = names.find_map(|name| {
        let own = value_of(&refs, &format!("refs/heads/{name}"));
        let upstreams = || value_of(&refs, &format!("refs/remotes/origin/{name}"));
        name.parse().ok().zip(own.or_else(upstreams))
    });
    Ok(Listing { default_branch, tags: tags_in(&refs) })
}
