//! A repository, a cache and attempts on them, in a mount namespace that dies with the test's thread.

use std::cell::Cell;
use std::fs::{self, File};
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use nix::mount::{MntFlags, MsFlags, mount, umount2};
use nix::sched::{CloneFlags, unshare};
use policy::{Inputs, Lock, Policy, Rule};
use runnerd_git::*;

pub(crate) const OPEN: &str = r#"{"policy": {}}"#;
pub(crate) const SRC_ONLY: &str =
    r#"{"policy": {"edits_within": ["src/", "README.md"], "protected_paths": [".github/"]}}"#;
pub(crate) const SECRET: &str = "hunter2-live-value";
pub(crate) const PEM: &str = "first-half-of-a-key\nsecond-half-of-a-key";
/// The owner of the origin.
pub(crate) const OWNER: u32 = 4242;

/// Files for [`World::new`].
pub(crate) const PROJECT: &str = "mkdir -p src/deep docs; seq 5 >src/a.txt; echo b >src/deep/b.txt
    echo readme >README.md; echo guide >docs/guide.md; printf 'target/\\n*.log\\n' >.gitignore";

pub(crate) const COPYING: jail::Unconfined = jail::Unconfined(jail::copy::serve);

pub(crate) fn watch() -> Watch {
    Watch::default()
}

pub(crate) fn policy(baseline: &str) -> Policy {
    Policy::load(Inputs { baseline: Some(baseline.as_bytes()), ..Inputs::default() }).unwrap()
}

pub(crate) fn credentials() -> Vec<Vec<u8>> {
    vec![SECRET.into(), PEM.into()]
}

pub(crate) fn text(message: &str) -> CommitText {
    CommitText {
        message: message.into(),
        author_name: "runnerd".into(),
        author_email: "runnerd@example.test".into(),
    }
}

pub(crate) fn try_sh(dir: &Path, uid: u32, script: &str) -> Output {
    let mut command = Command::new("sh");
    command
        .args(["-ec", &format!("umask 022; {script}")])
        .current_dir(dir)
        .uid(uid)
        .gid(if uid == 0 { AGENT_ID } else { uid });
    command
        .env_clear()
        .env("PATH", "/usr/bin:/bin")
        .env("GIT_CONFIG_GLOBAL", "/run/gitconfig")
        .output()
        .unwrap()
}

/// Runs a script that must succeed, and gives its output.
pub(crate) fn sh(dir: &Path, uid: u32, script: &str) -> String {
    let output = try_sh(dir, uid, script);
    assert!(output.status.success(), "{script}\n{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).trim_end().to_owned()
}

#[track_caller]
pub(crate) fn assert_says<T: std::fmt::Debug>(result: Result<T>, words: &str) {
    let message = result.unwrap_err().to_string();
    assert!(message.contains(words), "{message}");
}

pub(crate) fn pin(mirror: &Mirror, rev: &str) -> Result<CommitId> {
    mirror.pin(rev, &Access::default(), &watch())
}

/// These tests name no repository but their own.
struct NoFetcher;

impl Fetcher for NoFetcher {
    fn access(&self, origin: &Origin) -> Result<Access> {
        panic!("{origin} is not listed")
    }

    fn anonymously(&self, host: &str, _: Fetch<'_>) -> Result<()> {
        panic!("nothing is on {host}")
    }
}

pub(crate) fn check_out(
    mirror: &Mirror,
    commit: &CommitId,
    baseline: &str,
    watch: &Watch,
) -> Result<Checkout> {
    let request = CheckoutRequest {
        mirror,
        access: &Access::default(),
        commit,
        urls_from: commit,
        policy: &policy(baseline),
        lock: Lock::Files,
        fetch_allow: &[],
        fetcher: &NoFetcher,
        jails: &jail::Unconfined(jail::checkout::serve),
        max_bytes: 1 << 30,
        reserve: 0,
    };
    Checkout::open(request, watch)
}

/// The layers of the files, without the one of the refs.
pub(crate) fn file_layers(checkout: &Checkout) -> Vec<PathBuf> {
    checkout.layers().split_off(1)
}

pub(crate) fn push(
    mirror: &Mirror,
    stored: &StoredCommit,
    branch: &str,
    expected: Option<&CommitId>,
) -> Result<()> {
    mirror.push(stored, &branch.parse().unwrap(), expected, &Access::default(), &watch())
}

/// A child that another test has just forked holds a copy of every lock until it execs.
pub(crate) fn evict_soon(cache: &Cache, entry: &CacheEntry) -> Result<bool> {
    for _ in 0..100 {
        if cache.evict(entry)? {
            return Ok(true);
        }
        std::thread::sleep(std::time::Duration::from_millis(20));
    }
    Ok(false)
}

fn mount_at(source: &Path, target: &Path, kind: Option<&str>, flags: MsFlags, options: &str) {
    mount(Some(source), target, kind, flags, Some(options))
        .unwrap_or_else(|error| panic!("mount {target:?}: {error}"));
}

pub(crate) fn bind(source: &Path, target: &Path) {
    fs::create_dir_all(target).unwrap();
    mount_at(source, target, None, MsFlags::MS_BIND, "");
}

/// Gives the thread an empty `/run` of its own, where the test keeps everything.
pub(crate) fn enter() {
    unshare(CloneFlags::CLONE_NEWNS).expect("make a mount namespace (the tests need root)");
    mount_at(Path::new("none"), Path::new("/"), None, MsFlags::MS_REC | MsFlags::MS_PRIVATE, "");
    mount_at(Path::new("tmpfs"), Path::new("/run"), Some("tmpfs"), MsFlags::empty(), "mode=1777");
    let config = "[user]\nname=Test\nemail=test@example.test\n[safe]\ndirectory=*\n[init]\ndefaultBranch=main\n";
    fs::write("/run/gitconfig", config).unwrap();
}

pub(crate) struct World {
    pub(crate) dir: PathBuf,
    pub(crate) cache: Cache,
    pub(crate) mirror: Mirror,
    pub(crate) access: Access,
    attempts: Cell<u32>,
}

impl World {
    /// A repository at `/run/origin`, with one commit of what the script makes.
    pub(crate) fn new(script: &str) -> Self {
        Self::with_init("", script)
    }

    pub(crate) fn with_init(options: &str, script: &str) -> Self {
        enter();
        let first = format!(
            "git init -q {options} origin; cd origin; {script}\ngit add -A; git commit -qm first"
        );
        sh(Path::new("/run"), OWNER, &first);
        let cache = Cache::open(Path::new("/run/cache")).unwrap();
        let mirror = Mirror::new(&cache, &Origin::parse("/run/origin").unwrap());
        Self {
            dir: "/run/origin".into(),
            cache,
            mirror,
            access: Access::default(),
            attempts: Cell::new(0),
        }
    }

    pub(crate) fn mirror_of(&self, origin: &str) -> Mirror {
        Mirror::new(&self.cache, &Origin::parse(origin).unwrap())
    }

    /// Runs a script in the origin, as its owner.
    pub(crate) fn sh(&self, script: &str) -> String {
        sh(&self.dir, OWNER, script)
    }

    pub(crate) fn commit(&self, script: &str) -> String {
        self.sh(&format!(
            "{script}\ngit add -A; git commit -q --allow-empty -m next; git rev-parse HEAD"
        ))
    }

    pub(crate) fn pin(&self, rev: &str) -> CommitId {
        self.mirror.pin(rev, &self.access, &watch()).unwrap()
    }

    pub(crate) fn checkout(&self, baseline: &str) -> Checkout {
        check_out(&self.mirror, &self.pin("HEAD"), baseline, &watch()).unwrap()
    }

    /// An attempt on `HEAD` that is not mounted yet.
    pub(crate) fn prepare(&self, baseline: &str) -> Attempt {
        let checkout = self.checkout(baseline);
        let id = format!("att_{}", self.attempts.replace(self.attempts.get() + 1));
        let dir = Path::new("/run").join(&id);
        sh(
            Path::new("/run"),
            0,
            &format!("mkdir {id}; cd {id}; mkdir repo upper work before; chmod 1775 upper"),
        );
        bind(&checkout.objects(), Path::new(OBJECTS_INSIDE));
        Attempt {
            id,
            dir,
            above: Vec::new(),
            checkout,
            policy: policy(baseline),
            scratch_paths: Vec::new(),
            jail: jail::gate::serve,
        }
    }

    /// An attempt on `HEAD` in which the agent has run a script.
    pub(crate) fn attempt(&self, baseline: &str, script: &str) -> Attempt {
        let attempt = self.prepare(baseline);
        attempt.mount();
        attempt.sh(script);
        attempt
    }

    pub(crate) fn store(&self, attempt: &Attempt) -> StoredCommit {
        let judgement = attempt.judge();
        assert_eq!(judgement.verdict.violations, []);
        self.mirror.store(&attempt.id, judgement.verified.expect("a change"), &watch()).unwrap()
    }

    /// Publishes to a branch named as the attempt is, and gives the name.
    pub(crate) fn publish(&self, attempt: &Attempt) -> String {
        self.mirror
            .push(&self.store(attempt), &attempt.id.parse().unwrap(), None, &self.access, &watch())
            .unwrap();
        attempt.id.clone()
    }
}

pub(crate) struct Attempt {
    pub(crate) id: String,
    pub(crate) dir: PathBuf,
    /// Layers above the checkout's: setup's upper directory, or a snapshot's.
    pub(crate) above: Vec<PathBuf>,
    pub(crate) checkout: Checkout,
    pub(crate) scratch_paths: Vec<String>,
    /// What plays the gate's jail.
    pub(crate) jail: jail::Serve,
    policy: Policy,
}

impl Attempt {
    fn overlay(&self, target: &str, upper: &str) {
        let layers: Vec<_> = self
            .above
            .iter()
            .cloned()
            .chain(self.checkout.layers())
            .map(|path| path.display().to_string())
            .collect();
        let options =
            format!("lowerdir={},redirect_dir=on,metacopy=off,index=off{upper}", layers.join(":"));
        mount_at(
            Path::new("overlay"),
            &self.dir.join(target),
            Some("overlay"),
            MsFlags::empty(),
            &options,
        );
    }

    pub(crate) fn mount(&self) {
        self.overlay("repo", &format!(",upperdir={0}/upper,workdir={0}/work", self.dir.display()));
        if !self.above.is_empty() {
            self.overlay("before", "");
        }
    }

    /// Runs setup as the sandbox does, locks its result and makes that a layer.
    pub(crate) fn set_up(&mut self, script: &str) {
        self.mount();
        sh(&self.dir, 0, "mkdir home; chown 1000 home");
        fs::write(self.dir.join("setup.sh"), script).unwrap();
        let unlocked = "--inh-caps +dac_override,+fowner --ambient-caps +dac_override,+fowner";
        sh(
            &self.dir.join("repo"),
            0,
            &format!("setpriv --reuid 1000 --clear-groups {unlocked} sh -e ../setup.sh"),
        );
        umount2(&self.dir.join("repo"), MntFlags::MNT_DETACH).unwrap();
        sh(&self.dir, 0, "mv upper setup; mv work used; mkdir upper work; chmod 1775 upper");
        self.checkout.relock(self.open("setup").as_fd(), &COPYING, &watch()).unwrap();
        self.above = vec![self.dir.join("setup")];
    }

    pub(crate) fn open(&self, name: &str) -> File {
        File::open(self.dir.join(name)).unwrap()
    }

    pub(crate) fn sh(&self, script: &str) -> String {
        sh(&self.dir.join("repo"), AGENT_ID, script)
    }

    pub(crate) fn can(&self, script: &str) -> bool {
        try_sh(&self.dir.join("repo"), AGENT_ID, script).status.success()
    }

    /// Writes as root, to show that the gate does not lean on the lock.
    pub(crate) fn sh_past_the_lock(&self, script: &str) {
        sh(&self.dir.join("repo"), 0, script);
    }

    pub(crate) fn with_gate<T>(&self, act: impl FnOnce(&Gate, &Tree) -> Result<T>) -> T {
        let (merged, upper, before) = (self.open("repo"), self.open("upper"), self.open("before"));
        let tree = Tree {
            merged: merged.as_fd(),
            upper: upper.as_fd(),
            after_setup: (!self.above.is_empty()).then(|| before.as_fd()),
        };
        let (checkout, policy, scratch_paths) = (&self.checkout, &self.policy, &self.scratch_paths);
        act(
            &Gate {
                checkout,
                policy,
                credentials: &credentials(),
                scratch_paths,
                artifacts: &[],
                jails: &jail::Unconfined(self.jail),
                go_on: &|| Ok(()),
            },
            &tree,
        )
        .unwrap()
    }

    pub(crate) fn judge(&self) -> Judgement {
        self.with_gate(|gate, tree| gate.judge(tree, &text("Fix it")))
    }

    /// Each changed file as `Status path lines`.
    pub(crate) fn files(&self) -> Vec<String> {
        self.judge()
            .verdict
            .files
            .iter()
            .map(|file| format!("{:?} {} {}", file.status, file.path, file.lines))
            .collect()
    }

    /// Each violation as `rule path`, sorted.
    pub(crate) fn violations(&self) -> Vec<String> {
        let judgement = self.judge();
        assert!(judgement.verified.is_none() || judgement.verdict.violations.is_empty());
        let show = |rule: Rule, path: &Option<String>| {
            format!("{rule} {}", path.as_deref().unwrap_or("-"))
        };
        let mut all: Vec<_> = judgement
            .verdict
            .violations
            .iter()
            .map(|found| show(found.rule, &found.path))
            .collect();
        all.sort();
        all
    }
}

pub(crate) const NONE: [&str; 0] = [];
