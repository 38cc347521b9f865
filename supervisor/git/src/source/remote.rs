//! Git that talks to a network. It runs unprivileged, in a throwaway repository outside the state directory.

use std::fmt;
use std::path::PathBuf;

use base64::prelude::{BASE64_STANDARD, Engine};
use bstr::ByteSlice;
use jail::error::Context;
use jail::git::{Git, Repo};
use monitor_client::git::{Operation, ROOTS};
use monitor_client::{Connection, Login, User};

use super::address::Address;
use crate::{Branch, CommitId, Error, Mirror, Result, Watch};

/// A password or token for HTTP basic authentication.
#[derive(Clone)]
pub struct Token {
    /// The only host that it is sent to.
    pub host: String,
    /// GitHub wants `x-access-token`; Gitea takes any name.
    pub username: String,
    pub secret: String,
}

impl fmt::Debug for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Token").field("host", &self.host).finish_non_exhaustive()
    }
}

/// How to reach a URL. A local repository needs none of it.
#[derive(Clone, Default)]
pub struct Access {
    /// Whose git settings and keys apply. Absent or root, it is the account `runnerd-git`, or else `nobody`.
    pub user: Option<User>,
    pub token: Option<Token>,
    /// The URL that a repository had and the one that it has, each without `.git`. Git follows no
    /// redirect while it holds a token.
    pub renamed: Option<[String; 2]>,
    /// Certificates to trust beside the system's.
    pub ca_file: Option<PathBuf>,
    pub proxy: Option<String>,
    /// Only HTTPS, with no token and none of a user's or the system's git settings.
    pub anonymous: bool,
    /// The only network that git sees, so that no redirect or setting leads around the proxy.
    pub network: Option<monitor_client::Id>,
}

/// Lines of id, tab and name.
pub(super) fn parse_refs(listing: &[u8]) -> Vec<(String, CommitId)> {
    let parse = |line: &[u8]| {
        Some((
            line.split_once_str("\t")?.1.to_str_lossy().into_owned(),
            CommitId::leading(line).ok()?,
        ))
    };
    listing.lines().filter_map(parse).collect()
}

/// A conversation with one URL.
pub(crate) struct Remote<'a> {
    address: &'a Address,
    access: &'a Access,
    watch: &'a Watch,
    token: Option<&'a Token>,
}

/// A repository that belongs to the unprivileged user.
pub(crate) struct Staging {
    pub(crate) repo: Repo,
    _held: monitor_client::Staging,
}

/// What the remote says of a revision, before anything is fetched.
pub(super) struct Advertised {
    /// The ref that the revision names, and its commit.
    pub(super) found: Option<(String, CommitId)>,
    sha256: bool,
}

impl<'a> Remote<'a> {
    pub(crate) fn new(address: &'a Address, access: &'a Access, watch: &'a Watch) -> Result<Self> {
        if access.anonymous {
            return Ok(Self { address, access, watch, token: None });
        }
        let given =
            access.token.as_ref().filter(|token| token.host.eq_ignore_ascii_case(&address.host()));
        let token = given.or(address.token.as_ref()).filter(|_| address.url.scheme() != "ssh");
        if token.is_some() && !address.is_private() {
            return Err(Error::Invalid(format!(
                "a token is never sent in the clear to {}: use https://",
                address.host()
            )));
        }
        Ok(Self { address, access, watch, token })
    }

    /// What `git ls-remote` prints.
    pub(super) fn advertise(&self, operation: Operation, patterns: &[&str]) -> Result<Vec<u8>> {
        let staging = self.stage(false, None)?;
        self.git(&staging, operation, "read").args(patterns).run()
    }

    pub(super) fn look_up(&self, rev: &str) -> Result<Advertised> {
        let patterns = ["HEAD", rev, &format!("{rev}^{{}}")];
        let refs = parse_refs(&self.advertise(Operation::Advertise, &patterns)?);
        let value =
            |name: &str| refs.iter().find(|(other, _)| other == name).map(|(_, id)| id.clone());
        // As in git, a full id is never taken for the name of a ref.
        let prefixes = if rev.parse::<CommitId>().is_ok() {
            &[][..]
        } else {
            &["", "refs/", "refs/tags/", "refs/heads/"]
        };
        let found = prefixes.iter().map(|prefix| format!("{prefix}{rev}")).find_map(|name| {
            let commit = value(&format!("{name}^{{}}")).or_else(|| value(&name))?;
            Some((name, commit))
        });
        Ok(Advertised { found, sha256: refs.first().is_some_and(|(_, id)| id.is_sha256()) })
    }

    /// Fetches a revision, less what the mirror has.
    pub(super) fn fetch(
        &self,
        rev: &str,
        advertised: &Advertised,
        mirror: Option<&Mirror>,
    ) -> Result<(Staging, Option<CommitId>)> {
        self.watch.report(&format!("Fetching {}", self.address.canonical()));
        let staging = self.stage(advertised.sha256, mirror)?;
        let fetch = |refspecs: &[&str]| self.fetch_into(&staging, refspecs);
        let mut wanted = rev.to_owned();
        if let Some((name, _)) = &advertised.found {
            wanted = "refs/wanted".into();
            fetch(&[&format!("+{name}:{wanted}")])?;
        } else if rev.parse::<CommitId>().is_err() || fetch(&[rev]).is_err() {
            // A short id or `main~2` means something only with the history at hand.
            fetch(&["+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*"])?;
            if rev.starts_with("HEAD~") || rev.starts_with("HEAD^") {
                fetch(&["HEAD"])?;
                wanted = format!("FETCH_{rev}");
            }
        }
        let commit = staging.repo.resolve(&wanted, self.watch)?;
        Ok((staging, commit))
    }

    /// Fetches refs by their full names, less what the mirror has.
    pub(super) fn fetch_refs(
        &self,
        names: &[&str],
        mirror: &Mirror,
        sha256: bool,
    ) -> Result<Staging> {
        let staging = self.stage(sha256, Some(mirror))?;
        self.fetch_into(&staging, names).map(|()| staging)
    }

    fn fetch_into(&self, staging: &Staging, refspecs: &[&str]) -> Result<()> {
        let git = self.git(staging, Operation::Fetch, "fetch from");
        git.run_with(refspecs.join("\n").as_bytes()).map(drop)
    }

    pub(crate) fn push(
        &self,
        mirror: &Mirror,
        commit: &CommitId,
        branch: &Branch,
        expected: Option<&CommitId>,
    ) -> Result<()> {
        self.watch.report(&format!("Pushing to {}", self.address.canonical()));
        let staging = self.stage(commit.is_sha256(), Some(mirror))?;
        let expected = expected.map(CommitId::to_string).unwrap_or_default();
        let git =
            self.git(&staging, Operation::Push { branch: branch.to_string(), expected }, "push to");
        git.args([format!("{commit}:{}", branch.full_name())]).run().map(drop)
    }

    /// A new repository, with the objects of `mirror`.
    pub(crate) fn stage(&self, sha256: bool, mirror: Option<&Mirror>) -> Result<Staging> {
        let Access { user, anonymous, ca_file, .. } = self.access;
        let held = monitor_client::Staging::new(sha256, user.clone(), *anonymous)
            .context("make a repository to fetch in")?;
        let repo = Repo { foreign: Some(held.name.clone()), ..Repo::at(&held.path) };
        mirror.iter().try_for_each(|mirror| mirror.lend(&repo, self.watch))?;
        if let Some(file) = ca_file {
            let extra = monitor_client::read(file)
                .context(format_args!("read the CA file {}", file.display()))?;
            let system = ca_roots::system_file().and_then(|path| monitor_client::read(&path).ok());
            repo.put(ROOTS, &[system.unwrap_or_default(), extra].join(&b'\n'))?;
        }
        Ok(Staging { repo, _held: held })
    }

    fn current(&self, url: &str) -> String {
        let renamed = self.access.renamed.as_ref().and_then(|[old, new]| {
            let rest = url.strip_prefix(old)?;
            let after = rest.strip_prefix(".git").unwrap_or(rest);
            (after.is_empty() || after.starts_with('/')).then(|| format!("{new}{rest}"))
        });
        renamed.unwrap_or_else(|| url.into())
    }

    /// Its first operand is the URL.
    fn git(&self, staging: &Staging, operation: Operation, verb: &str) -> Git<'a> {
        self.lfs(staging, operation, verb, None).args([self.current(&self.address.location)])
    }

    /// The URL is the remote `origin`, whose LFS server may be another.
    pub(crate) fn lfs(
        &self,
        staging: &Staging,
        operation: Operation,
        verb: &str,
        server: Option<&str>,
    ) -> Git<'a> {
        let login = |Token { username, secret, .. }: &Token| Login {
            site: self.address.url.origin().ascii_serialization(),
            basic: BASE64_STANDARD.encode(format!("{username}:{secret}")),
            username: username.clone(),
            secret: secret.clone(),
        };
        let location = self.current(&self.address.location);
        let git = staging.repo.run(operation, format_args!("{verb} {location}"), self.watch);
        git.connection(Connection {
            location,
            network: self.access.network,
            proxy: self.access.proxy.clone(),
            login: self.token.map(login),
            lfs_url: server.map(|url| self.current(url)),
        })
    }
}
