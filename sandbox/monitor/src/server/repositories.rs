//! Repositories outside the state directory: local ones, and the throwaway ones in which git talks
//! to a network. Each is read and written as its owner.

use std::ffi::OsString;
use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt, lchown};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use rustix::fs::{Mode, OFlags, fsync, mkdirat, renameat};
use rustix::io::Errno;
use rustix::thread::set_no_new_privs;
use sandbox::{Ids, Network};

use super::files::{create_at, open_real, remove};
use super::named::check_stream;
use super::{Answer, Server, answer};
use crate::bounds::{Bounds, is_within, refuse};
use crate::git::{self, Operation, ROOTS};
use crate::program::Program;
use crate::repository::Repository;
use crate::request::{Connection, Login, RepositoryId};
use crate::user::User;

/// Any user can pass through it and only root can add to it. It usually shares a file system with the
/// cache, so packs link instead of copy.
const STAGING: &str = "/var/cache/runnerd-git";
/// For a command that never had root. Nothing is swept there.
const SHARED: &str = "/var/tmp";

/// It goes when dropped or, after a crash, when swept.
struct Staging {
    path: PathBuf,
    user: User,
    /// Only HTTPS, with none of a user's or the system's git settings.
    anonymous: bool,
    _in_use: File,
}

impl Drop for Staging {
    fn drop(&mut self) {
        // What stays behind is the sweep's.
        let _ = remove(&self.path);
    }
}

pub(super) fn sweep() -> io::Result<()> {
    for entry in Path::new(STAGING).canonicalize().and_then(fs::read_dir).into_iter().flatten() {
        let path = entry?.path();
        let Ok(folder) = open_real(&path, OFlags::DIRECTORY).map(File::from) else { continue };
        // A new one is unlocked for a moment.
        let age = folder.metadata()?.modified()?.elapsed().unwrap_or_default();
        if age > Duration::from_secs(60) && folder.try_lock().is_ok() {
            remove(&path)?;
        }
    }
    Ok(())
}

impl Server {
    pub(super) fn find_repository(&self, path: &Path) -> io::Result<Repository> {
        let found = Repository::discover(path);
        let allows = |bounds: &Bounds| {
            let may_use =
                |real: &Path| is_within(real, &bounds.repositories) && !bounds.is_supervisors(real);
            match &found {
                // A confined process can make a folder in `/tmp`, but no repository to be trusted.
                Ok(found) => {
                    found.folders().all(|folder| may_use(folder.as_ref()))
                        && !Ids::is_leased(found.owner())
                }
                Err(_) => path
                    .ancestors()
                    .flat_map(Path::canonicalize)
                    .next()
                    .is_some_and(|p| may_use(&p)),
            }
        };
        let what = format_args!("{path:?}, which neither the command nor the configuration names");
        self.check(allows, what).and(found)
    }

    pub(super) fn repository(&self, id: &RepositoryId) -> io::Result<(Repository, User)> {
        let repository = match id {
            RepositoryId::At(path) => self.find_repository(path.as_ref())?,
            RepositoryId::Staging(id) => {
                let Staging { path, user, .. } = &*self.objects.get(*id)?;
                let (git_dir, common_dir) = (path.into(), path.into());
                Repository {
                    git_dir,
                    common_dir,
                    work_tree: None,
                    owner: (user.uid, user.gid),
                    identity: (0, 0),
                }
            }
        };
        let (uid, gid) = repository.owner;
        let root = User { uid, gid, home: None, ssh_agent: None };
        Ok((repository, if uid == 0 { root } else { User::with_uid(uid, gid) }))
    }

    pub(super) fn stage(&self, sha256: bool, user: Option<User>, anonymous: bool) -> Answer {
        let user = user.filter(|user| user.uid != 0 && !anonymous);
        let what = format_args!("to fetch as a user who did not call it");
        self.check(|bounds| user.is_none() || user == bounds.caller, what)?;
        let user = user.map_or_else(User::unprivileged, Ok)?;
        let folder = if rustix::process::geteuid().is_root() { STAGING } else { SHARED };
        if DirBuilder::new().mode(0o711).create(folder).is_ok() {
            fs::set_permissions(folder, fs::Permissions::from_mode(0o711))?;
        }
        let name = format!("runnerd-git-{:016x}", sandbox::random()?);
        let path = Path::new(folder).canonicalize()?.join(name);
        DirBuilder::new().mode(0o700).create(&path)?;
        lchown(&path, Some(user.uid), None)?;
        let in_use = user.act(|| {
            let in_use = File::open(&path)?;
            in_use.lock_shared().and_then(|()| git::init(&path, sha256)).map(|()| in_use)
        })?;
        let staging = Staging { path: path.clone(), user, anonymous, _in_use: in_use };
        answer((self.objects.add(staging), path), [])
    }

    /// No path here can change what git runs.
    pub(super) fn put(
        &self,
        id: &RepositoryId,
        path: &str,
        [content]: [OwnedFd; 1],
    ) -> io::Result<()> {
        let is_hex = |rest: &str| rest.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'/');
        let is_lfs_object = path.strip_prefix("lfs/objects/").is_some_and(is_hex);
        let is_staged = matches!(id, RepositoryId::Staging(_));
        if !(is_lfs_object || is_staged && ["shallow", "packed-refs", ROOTS].contains(&path)) {
            return refuse(format_args!("to write {path:?} in a repository"));
        }
        let (repository, owner) = self.repository(id)?;
        let mut dir = open_real(repository.common_dir.as_ref(), OFlags::DIRECTORY)?;
        let mut content = File::from(check_stream(content)?);
        let (folders, name) = path.rsplit_once('/').unwrap_or(("", path));
        owner.act(|| {
            for folder in folders.split('/').filter(|folder| !folder.is_empty()) {
                match mkdirat(&dir, folder, Mode::from_raw_mode(0o777)) {
                    Ok(()) | Err(Errno::EXIST) => {}
                    Err(error) => return Err(error.into()),
                }
                // Users move `lfs` to another disk, and leave a link.
                let flags = OFlags::DIRECTORY | OFlags::CLOEXEC;
                dir = rustix::fs::openat(&dir, folder, flags, Mode::empty())?;
            }
            let draft = format!("{name}.{:x}.tmp", sandbox::random()?);
            let mut file = create_at(&dir, draft.as_bytes())?;
            io::copy(&mut content, &mut file)?;
            let flush = |file: &dyn std::os::fd::AsFd| if is_staged { Ok(()) } else { fsync(file) };
            Ok(flush(&file)
                .and_then(|()| renameat(&dir, draft, &dir, name))
                .and_then(|()| flush(&dir))?)
        })
    }

    pub(super) fn git(
        &self,
        id: &RepositoryId,
        (operation, operands): (&Operation, &[OsString]),
        connection: Option<Connection>,
        [input, output, errors]: [OwnedFd; 3],
    ) -> Answer {
        let (repository, owner) = self.repository(id)?;
        let staging = match id {
            RepositoryId::Staging(id) => Some(self.objects.get::<Staging>(*id)?),
            RepositoryId::At(_) => None,
        };
        let arguments = operation.arguments();
        if !operands.is_empty() && !arguments.iter().any(|argument| argument == "--") {
            return refuse(format_args!("operands for {operation:?}"));
        }
        if staging.is_none() && (operation.is_for_staging() || connection.is_some()) {
            return refuse(format_args!("{operation:?} outside a staging repository"));
        }
        let mut command =
            git::command(repository.git_dir.as_ref(), owner.needs_switch().then_some(&owner));
        command.args(arguments).args(operands).stdin(check_stream(input)?);
        command.stdout(check_stream(output)?).stderr(check_stream(errors)?);
        let mut settings = match staging.as_ref().zip(connection.as_ref()) {
            Some((staging, connection)) => {
                connect(&mut command, staging, check(connection)?, operation)
            }
            None if matches!(id, RepositoryId::Staging(_)) => Vec::new(),
            None => owned(&[("core.fsync", "committed"), ("core.fsyncMethod", "batch")]),
        };
        if let Operation::ListFilters | Operation::Status(_) = operation {
            self.check(|bounds| bounds.lists_work_trees, format_args!("to list a work tree"))?;
            // The owner's own ignore rules count.
            command.envs(User::with_uid(owner.uid, owner.gid).home.map(|home| ("HOME", home)));
            command.envs(repository.work_tree.iter().map(|tree| ("GIT_WORK_TREE", tree)));
        }
        if let Operation::Status(filters) = operation {
            let keys =
                |name| ["clean", "process", "required"].map(|key| format!("filter.{name}.{key}"));
            settings.extend(filters.iter().flat_map(keys).map(|key| (key, OsString::new())));
        }
        git::configure(&mut command, &settings);
        // Whatever git is led to run, that gains no right.
        let spawn = || Ok(set_no_new_privs(true)?).and_then(|()| Program::spawn(&mut command));
        let (mut program, ended) = match connection.and_then(|connection| connection.network) {
            Some(id) => self.objects.get::<Network>(id)?.enter(spawn)?,
            None => sandbox::on_own_thread(spawn)?,
        };
        // Killed while it writes, git would leave locks and temporary files in a user's repository.
        if matches!(operation, Operation::Unpack | Operation::UpdateBranch(_)) {
            program.grace = Duration::from_secs(5);
        }
        // Once it is deleted, anyone could make a repository of that name.
        program.needs = staging.map(|staging| staging as _);
        self.spawned((program, ended))
    }
}

/// Git-lfs reads its settings as lines, and would take a path for another repository of the user's.
fn check(connection: &Connection) -> io::Result<&Connection> {
    let Connection { location, proxy, login, lfs_url, .. } = connection;
    let is_remote = |url: &String| {
        let scheme = url.split_once(':').map(|(scheme, _)| scheme);
        scheme.is_some_and(|scheme| !scheme.contains('/') && !scheme.eq_ignore_ascii_case("file"))
    };
    let urls = || [location].into_iter().chain(lfs_url);
    let mut all =
        urls().chain(proxy).chain(login.iter().flat_map(|login| [&login.site, &login.basic]));
    match urls().all(is_remote) && !all.any(|text| text.contains(char::is_control)) {
        true => Ok(connection),
        false => refuse("a URL that is a path, or a setting of several lines"),
    }
}

fn owned(settings: &[(&str, &str)]) -> Vec<(String, OsString)> {
    settings.iter().map(|&(key, value)| (key.into(), value.into())).collect()
}

/// Sets the variables by which git reaches a URL, and returns the settings.
fn connect(
    command: &mut Command,
    staging: &Staging,
    connection: &Connection,
    operation: &Operation,
) -> Vec<(String, OsString)> {
    let Connection { location, proxy, login, lfs_url, .. } = connection;
    // Nobody can answer a prompt, so ssh must fail instead of wait.
    command.envs([("SSH_ASKPASS", "false"), ("SSH_ASKPASS_REQUIRE", "force"), ("GIT_ASKPASS", "")]);
    command.env("GIT_ALLOW_PROTOCOL", "https");
    if !staging.anonymous {
        command.env("GIT_ALLOW_PROTOCOL", "https:http:ssh").env("GIT_CONFIG_NOSYSTEM", "0");
        command.envs(staging.user.home.iter().map(|home| ("HOME", home)));
        command.envs(staging.user.ssh_agent.iter().map(|agent| ("SSH_AUTH_SOCK", agent)));
    }
    let roots = Some(staging.path.join(ROOTS)).filter(|roots| roots.exists());
    command.envs(roots.map(|roots| ("GIT_SSL_CAINFO", roots)));

    let mut settings = owned(&[("http.lowSpeedLimit", "1"), ("http.lowSpeedTime", "120")]);
    let mut set = |key: &str, value: &str| settings.push((key.into(), value.into()));
    proxy.iter().for_each(|proxy| set("http.proxy", proxy));
    if operation.is_lfs() {
        set("remote.origin.url", location);
        set("lfs.locksverify", "false");
        set("lfs.transfer.maxretries", "2");
        set("lfs.storage", "lfs");
        set("lfs.fetchinclude", "");
        set("lfs.fetchexclude", "");
        if let Some(url) = lfs_url {
            set("lfs.url", url);
            set("lfs.pushurl", url);
        }
    }
    if let Some(Login { site, username, secret, basic }) = login {
        set("credential.helper", "");
        // An LFS server may want another `Authorization` for each object, so there it takes a helper.
        if operation.is_lfs() {
            let helper =
                r#"!f() { printf 'username=%s\npassword=%s\n' "$LFS_USER" "$LFS_TOKEN"; }; f"#;
            set(&format!("credential.{site}.helper"), helper);
            command.env("LFS_USER", username).env("LFS_TOKEN", secret);
        } else {
            set(&format!("http.{site}/.extraHeader"), &format!("Authorization: Basic {basic}"));
            set(&format!("http.{location}.followRedirects"), "false");
            set("http.followRedirects", "false");
        }
    }
    settings
}
