//! Git that talks to a network. It runs unprivileged, in a throwaway repository outside the state directory.

use std::fs;
use std::os::unix::fs::lchown;
use std::path::{Path, PathBuf};
use std::{fmt, io};

use base64::prelude::{BASE64_STANDARD, Engine};
use bstr::ByteSlice;

use super::address::Address;
use crate::{Branch, CommitId, Error, Mirror, Result, User, Watch};
use jail::error::Context;
use jail::files::{self, Scratch};
use jail::git::{Git, Repo};

/// Any user can reach it, and it usually shares a file system with the cache, so packs link instead of copy.
pub(crate) const STAGING_PARENT: &str = "/var/tmp";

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
    /// Certificates to trust beside the system's.
    pub ca_file: Option<PathBuf>,
    pub proxy: Option<String>,
    /// Only HTTPS, with no token and none of a user's or the system's git settings.
    pub anonymous: bool,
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
    user: User,
    token: Option<&'a Token>,
}

/// A repository that belongs to the unprivileged user.
pub(crate) struct Staging {
    pub(crate) repo: Repo,
    _scratch: Scratch,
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
            let user = User { home: None, ssh_agent: None, ..User::unprivileged()? };
            return Ok(Self { address, access, watch, user, token: None });
        }
        let user =
            access.user.clone().filter(|user| user.uid != 0).map_or_else(User::unprivileged, Ok)?;
        let given =
            access.token.as_ref().filter(|token| token.host.eq_ignore_ascii_case(&address.host()));
        let token = given.or(address.token.as_ref()).filter(|_| address.url.scheme() != "ssh");
        if token.is_some() && !address.is_private() {
            return Err(Error::Invalid(format!(
                "a token is never sent in the clear to {}: use https://",
                address.host()
            )));
        }
        Ok(Self { address, access, watch, user, token })
    }

    pub(super) fn list(
        &self,
        options: &[&str],
        patterns: &[&str],
    ) -> Result<Vec<(String, CommitId)>> {
        Ok(parse_refs(&self.advertise(options, patterns)?))
    }

    /// What `git ls-remote` prints.
    pub(super) fn advertise(&self, options: &[&str], patterns: &[&str]) -> Result<Vec<u8>> {
        let staging = self.stage(false, |_| Ok(()))?;
        let git = self.git(&staging, "read").args(["ls-remote"]).args(options);
        git.args(["--", &self.address.location]).args(patterns).run()
    }

    pub(super) fn look_up(&self, rev: &str) -> Result<Advertised> {
        let refs = self.list(&[], &["HEAD", rev, &format!("{rev}^{{}}")])?;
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
        let lend = |repo: &Repo| mirror.map_or(Ok(()), |mirror| mirror.lend(repo, self.watch));
        let staging = self.stage(advertised.sha256, lend)?;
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
        let staging = self.stage(sha256, |repo| mirror.lend(repo, self.watch))?;
        self.fetch_into(&staging, names).map(|()| staging)
    }

    fn fetch_into(&self, staging: &Staging, refspecs: &[&str]) -> Result<()> {
        let options = ["-q", "--no-tags", "--no-recurse-submodules", "--update-shallow", "--stdin"];
        let git = self.git(staging, "fetch from").args(["fetch"]).args(options);
        git.args(["--", &self.address.location]).run_with(refspecs.join("\n").as_bytes()).map(drop)
    }

    /// The lease makes the server itself compare the branch with the expected value.
    pub(super) fn push(
        &self,
        mirror: &Mirror,
        commit: &CommitId,
        branch: &Branch,
        expected: Option<&CommitId>,
    ) -> Result<()> {
        self.watch.report(&format!("Pushing to {}", self.address.canonical()));
        let staging = self.stage(commit.is_sha256(), |repo| mirror.lend(repo, self.watch))?;
        let name = branch.full_name();
        let lease = format!("--force-with-lease={name}:{}", expected.map_or("", CommitId::as_str));
        let options = [
            "push",
            "-q",
            "--no-verify",
            "--no-follow-tags",
            "--no-signed",
            "--recurse-submodules=no",
            &lease,
            "--",
        ];
        let git = self.git(&staging, "push to").args(options);
        git.args([&self.address.location, &format!("{commit}:{name}")]).run().map(drop)
    }

    /// Root fills the repository first and hands it over last, so the user cannot redirect root's writes.
    pub(crate) fn stage(
        &self,
        sha256: bool,
        fill: impl FnOnce(&Repo) -> Result<()>,
    ) -> Result<Staging> {
        let scratch = Scratch::new(Path::new(STAGING_PARENT))?;
        let repo = Repo { user: Some(self.user.clone()), ..Repo::create(scratch.path(), sha256)? };
        fill(&repo)?;
        if let Some(file) = &self.access.ca_file {
            let extra =
                fs::read(file).context(format_args!("read the CA file {}", file.display()))?;
            let system =
                ca_roots::system_file().and_then(|path| fs::read(path).ok()).unwrap_or_default();
            fs::write(scratch.path().join("roots.pem"), [system, extra].join(&b'\n'))
                .context("copy the CA file")?;
        }
        if self.user.needs_switch() {
            hand_over(scratch.path(), &self.user)
                .context(format_args!("give a folder to uid {}", self.user.uid))?;
        }
        Ok(Staging { repo, _scratch: scratch })
    }

    fn git(&self, staging: &Staging, verb: &str) -> Git<'a> {
        let mut git = self.without_token(staging, verb);
        if let Some(token) = self.token {
            let site = self.address.url.origin().ascii_serialization();
            let basic = BASE64_STANDARD.encode(format!("{}:{}", token.username, token.secret));
            git = git.config(
                format!("http.{site}/.extraHeader"),
                format!("Authorization: Basic {basic}"),
            );
            git = git.config(format!("http.{}.followRedirects", self.address.location), "false");
            git = git.config("http.followRedirects", "false").config("credential.helper", "");
        }
        git
    }

    /// `git lfs`, with this URL as the remote `origin`.
    ///
    /// The token comes from a helper, because a server may want another `Authorization` for each object.
    pub(crate) fn lfs(&self, staging: &Staging, verb: &str) -> Git<'a> {
        let mut git = self.without_token(staging, verb).args(["lfs"]);
        git = git.config("remote.origin.url", &self.address.location);
        git = git.config("lfs.locksverify", "false").config("lfs.transfer.maxretries", "2");
        git = git
            .config("lfs.storage", "lfs")
            .config("lfs.fetchinclude", "")
            .config("lfs.fetchexclude", "");
        if let Some(token) = self.token {
            let site = self.address.url.origin().ascii_serialization();
            let helper =
                r#"!f() { printf 'username=%s\npassword=%s\n' "$LFS_USER" "$LFS_TOKEN"; }; f"#;
            git = git.config("credential.helper", "");
            git = git.config(format!("credential.{site}.helper"), helper);
            git = git.env("LFS_USER", &token.username).env("LFS_TOKEN", &token.secret);
        }
        git
    }

    fn without_token(&self, staging: &Staging, verb: &str) -> Git<'a> {
        let mut git =
            staging.repo.git(format_args!("{verb} {}", self.address.location), self.watch);
        git = match self.access.anonymous {
            true => git.env("GIT_ALLOW_PROTOCOL", "https"),
            false => {
                git.env("GIT_ALLOW_PROTOCOL", "https:http:ssh").env("GIT_CONFIG_NOSYSTEM", "0")
            }
        };
        // Nobody can answer a prompt, so ssh must fail instead of wait.
        git = git
            .env("SSH_ASKPASS", "false")
            .env("SSH_ASKPASS_REQUIRE", "force")
            .env("GIT_ASKPASS", "");
        git = git.config("http.lowSpeedLimit", "1").config("http.lowSpeedTime", "120");
        let roots = self.access.ca_file.as_ref().map(|_| staging.repo.git_dir.join("roots.pem"));
        for (name, value) in [
            ("HOME", &self.user.home),
            ("SSH_AUTH_SOCK", &self.user.ssh_agent),
            ("GIT_SSL_CAINFO", &roots),
        ] {
            if let Some(value) = value {
                git = git.env(name, value);
            }
        }
        if let Some(proxy) = &self.access.proxy {
            git = git.config("http.proxy", proxy);
        }
        git
    }
}

/// Packs stay root's, because they are links to the mirror's own files.
fn hand_over(path: &Path, user: &User) -> io::Result<()> {
    if path.is_dir() && !path.ends_with("objects/pack") {
        files::list(path)?.iter().try_for_each(|inner| hand_over(inner, user))?;
    }
    lchown(path, Some(user.uid), Some(user.gid))
}
