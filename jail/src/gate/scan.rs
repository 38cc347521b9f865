//! Finding the edits, at a cost that follows what the agent touched.

use std::collections::BTreeSet;
use std::io;
use std::os::fd::OwnedFd;
use std::time::Instant;

use bstr::ByteSlice;
use gix_validate::path::component::{Mode, Options};
use policy::{RepoPath, Rule};

use super::ignore::Rules;
use super::{Blob, Edit, Job, Question, Report, violation};
use crate::files::join;
use crate::view::{Kind, Node, View};
use crate::worker::Supervisor;
use crate::{Error, FileRead, MEMORY_PATH, Result, limits};

/// One folder, as each of the trees has it.
pub(super) struct Folder {
    pub(super) now: View,
    pub(super) base: View,
    /// As setup left it.
    setup: Option<View>,
    /// The upper layer's. Without one, any name here may differ.
    upper: Option<View>,
}

impl Folder {
    pub(super) fn root(job: &Job, descriptors: &[OwnedFd]) -> io::Result<Self> {
        let [merged, upper, setup @ ..] = descriptors else {
            return Err(io::ErrorKind::InvalidInput.into());
        };
        let (base, setup) =
            (View::of_layers(&job.layers)?, setup.first().map(View::of).transpose()?);
        Ok(Self { now: View::of(merged)?, base, setup, upper: Some(View::of(upper)?) })
    }

    /// As it was when the agent started.
    pub(super) fn before(&self) -> &View {
        self.setup.as_ref().unwrap_or(&self.base)
    }

    /// The names that may differ. In an ignored folder only tracked ones count, so no others are listed.
    fn candidates(&self, ignored: bool) -> io::Result<BTreeSet<Vec<u8>>> {
        match &self.upper {
            _ if ignored => self.base.names(),
            Some(upper) => upper.names(),
            None => Ok(self.now.names()?.into_iter().chain(self.base.names()?).collect()),
        }
    }
}

/// Whether a path, or a folder above it, is ignored.
#[derive(Clone, Copy, Default)]
struct Ignored {
    now: bool,
    before: bool,
    artifact: bool,
}

/// Why a scan ended early.
enum Stop {
    Limit(String),
    Failed(Error),
}

impl From<io::Error> for Stop {
    fn from(cause: io::Error) -> Self {
        Self::Failed(Error::Io { action: "read the workspace".into(), cause })
    }
}

type Step = std::result::Result<(), Stop>;

struct Scan<'a> {
    submodules: &'a [Vec<u8>],
    /// While in a submodule: the first path in it that differs.
    inside: Option<Option<Vec<u8>>>,
    supervisor: Supervisor<'a>,
    deadline: Instant,
    scratch: Rules,
    artifacts: Rules,
    rules_now: Rules,
    rules_before: Rules,
    names: usize,
    bytes: u64,
    edits: Vec<Edit>,
    report: Report,
}

/// The edits in path order, and a report that has the hidden paths and what git cannot carry.
pub(super) fn scan(
    root: &Folder,
    job: &Job,
    supervisor: Supervisor<'_>,
) -> Result<(Vec<Edit>, Report)> {
    let mut scan = Scan {
        submodules: &job.facts.submodules,
        inside: None,
        supervisor,
        deadline: Instant::now() + limits::SCAN_TIME,
        scratch: Rules::default(),
        artifacts: Rules::of(&job.artifacts),
        rules_now: Rules::default(),
        rules_before: Rules::default(),
        names: 0,
        bytes: 0,
        edits: Vec::new(),
        report: Report::default(),
    };
    let anchored: String = job
        .scratch_paths
        .iter()
        .map(|path| format!("/{}\n", path.trim_start_matches("./").trim_start_matches('/')))
        .collect();
    scan.scratch.push(b"", anchored.as_bytes());
    match scan.folder(root, b"", Ignored::default()) {
        Ok(()) => scan.edits.sort_by(|a, b| a.path.cmp(&b.path)),
        Err(Stop::Failed(error)) => return Err(error),
        Err(Stop::Limit(detail)) => {
            let detail =
                format!("{detail}; add generated files to .gitignore, or make a smaller change");
            return Ok((
                Vec::new(),
                Report {
                    violations: vec![violation(Rule::Unpublishable, None, detail)],
                    ..Report::default()
                },
            ));
        }
    }
    Ok((scan.edits, scan.report))
}

impl Scan<'_> {
    fn folder(&mut self, folder: &Folder, path: &[u8], ignored: Ignored) -> Step {
        let names = folder.candidates(ignored.now || ignored.artifact)?;
        self.names += names.len();
        if self.names > limits::SCANNED_NAMES {
            return Err(Stop::Limit(format!(
                "the agent touched more than {} names",
                limits::SCANNED_NAMES
            )));
        }
        self.push_rules(folder, path)?;
        let has_own_git = path.is_empty() || self.inside.is_some();
        for name in names.iter().filter(|name| !(has_own_git && *name == b".git")) {
            if folder.upper.as_ref().map_or(Ok(true), |upper| upper.has(name))? {
                self.entry(folder, name, &join(path, name), ignored)?;
            }
            self.check_limits()?;
        }
        self.rules_now.pop();
        self.rules_before.pop();
        Ok(())
    }

    fn enter(
        &self,
        folder: &Folder,
        name: &[u8],
        path: &[u8],
    ) -> std::result::Result<Folder, Stop> {
        let replaces = || self.supervisor.ask(Question::ReplacesLower(path.into()), io::empty());
        let upper = match folder.upper.as_ref().map(|upper| upper.enter(name)).transpose()? {
            Some(upper) if !replaces().map_err(Stop::Failed)? => Some(upper),
            _ => None,
        };
        let setup = folder.setup.as_ref().map(|setup| setup.enter(name)).transpose()?;
        Ok(Folder { now: folder.now.enter(name)?, base: folder.base.enter(name)?, setup, upper })
    }

    fn push_rules(&mut self, folder: &Folder, path: &[u8]) -> io::Result<()> {
        let read = |view: &View| view.read_file(b".gitignore", limits::RULE_FILE_BYTES);
        let (now, before) = (read(&folder.now)?, read(folder.before())?);
        let push = |rules: &mut Rules, file: &FileRead| match file {
            FileRead::Bytes(text) => rules.push(path, text),
            other => rules.push(path, b"") && !matches!(other, FileRead::TooLarge { .. }),
        };
        push(&mut self.rules_before, &before);
        if !push(&mut self.rules_now, &now) && now != before {
            self.refuse(
                &join(path, b".gitignore"),
                "it is over 1 MiB, or a rule in it has more than four `**`",
            );
        }
        Ok(())
    }

    /// A name can be a file in one tree and a folder in the other, so each half is looked at on its own.
    fn entry(&mut self, folder: &Folder, name: &[u8], path: &[u8], above: Ignored) -> Step {
        let (now, base) = (folder.now.get(name)?, folder.base.get(name)?);
        let is_dir = |node: &Option<Node>| node.as_ref().is_some_and(|node| node.kind == Kind::Dir);
        let (now_dir, base_dir) = (is_dir(&now), is_dir(&base));
        if self.scratch.ignores(path, now_dir || base_dir, &|| true)
            || (path == MEMORY_PATH.as_bytes() && base.is_none())
        {
            return Ok(());
        }
        if base_dir && self.submodules.iter().any(|submodule| submodule == path) {
            return self.submodule(folder, name, path, now_dir, above);
        }
        let (now_file, base_file) = (now.filter(|_| !now_dir), base.filter(|_| !base_dir));
        let untracked = now_file.is_some() && base_file.is_none();
        if (now_file.is_some() || base_file.is_some())
            && !(untracked && self.left_out(path, false, self.ignored(path, false, above)))
        {
            self.file(folder, name, path, now_file, base_file)?;
        }
        if now_dir || base_dir {
            let ignored = self.ignored(path, true, above);
            // A tracked folder is entered for its tracked files, however it is ignored.
            let left_out = now_dir && self.left_out(path, true, ignored);
            if base_dir || (!left_out && self.admits(path, name, Kind::Dir)) {
                self.folder(&self.enter(folder, name, path)?, path, ignored)?;
            }
        }
        Ok(())
    }

    fn ignored(&self, path: &[u8], is_dir: bool, above: Ignored) -> Ignored {
        let on_time = || Instant::now() < self.deadline;
        Ignored {
            now: above.now || self.rules_now.ignores(path, is_dir, &on_time),
            before: above.before || self.rules_before.ignores(path, is_dir, &on_time),
            artifact: above.artifact || self.artifacts.ignores(path, is_dir, &on_time),
        }
    }

    /// Whether an untracked path is ignored or an artifact. One that only a new rule hides is noted.
    fn left_out(&mut self, path: &[u8], is_dir: bool, ignored: Ignored) -> bool {
        if ignored.now && !ignored.before && !ignored.artifact {
            self.report.hidden_count += 1;
            if self.report.hidden.len() < limits::HIDDEN_PATHS {
                self.report
                    .hidden
                    .push(RepoPath::new([path, if is_dir { b"/" } else { b"" }].concat()));
            }
        }
        ignored.now || ignored.artifact
    }

    fn file(
        &mut self,
        folder: &Folder,
        name: &[u8],
        path: &[u8],
        now: Option<Node>,
        base: Option<Node>,
    ) -> Step {
        if let Some(setup) = &folder.setup
            && same(&now, &setup.get(name)?.filter(|node| node.kind != Kind::Dir))?
        {
            return Ok(());
        }
        if same(&now, &base)? {
            return Ok(());
        }
        if let Some(first) = &mut self.inside {
            first.get_or_insert_with(|| path.to_vec());
            return Ok(());
        }
        if now.as_ref().is_some_and(|node| !self.admits(path, name, node.kind)) {
            return Ok(());
        }
        let old_size = base.map(|node| node.size());
        let bytes = self
            .bytes
            .saturating_add(old_size.unwrap_or(0))
            .saturating_add(now.as_ref().map_or(0, Node::size));
        if bytes > limits::CHANGED_BYTES {
            self.refuse(
                path,
                format!(
                    "with it, old and new content come to more than {} MiB",
                    limits::CHANGED_BYTES >> 20
                ),
            );
            return Ok(());
        }
        self.bytes = bytes;
        let new =
            now.map(|node| node.read().map(|bytes| Blob { kind: node.kind, bytes })).transpose()?;
        self.edits.push(Edit { path: path.to_vec(), old_size, new, large: None });
        Ok(())
    }

    /// A change to it would need a commit in another repository. What either one ignores is no change.
    fn submodule(
        &mut self,
        folder: &Folder,
        name: &[u8],
        path: &[u8],
        is_dir: bool,
        above: Ignored,
    ) -> Step {
        const FAULT: &str = "it is a submodule, which cannot be changed from this repository";
        if !is_dir {
            self.refuse(path, FAULT);
            return Ok(());
        }
        self.inside = Some(None);
        self.folder(&self.enter(folder, name, path)?, path, self.ignored(path, true, above))?;
        if let Some(first) = self.inside.take().flatten() {
            self.refuse(path, format!("{FAULT}, and {} differs", RepoPath::new(first)));
        }
        Ok(())
    }

    /// Whether git can carry such a path. If not, it is refused.
    fn admits(&mut self, path: &[u8], name: &[u8], kind: Kind) -> bool {
        let options = Options { protect_windows: false, protect_hfs: true, protect_ntfs: true };
        let depth = path.find_iter("/").count() + 1 + usize::from(kind == Kind::Dir);
        let fault = if kind == Kind::Special {
            "it is a pipe, socket or device, which git cannot store".into()
        } else if name == b".git" {
            "it makes a repository inside the repository; remove it to publish the files beside it"
                .into()
        } else if let Err(error) = gix_validate::path::component(
            name.as_bstr(),
            (kind == Kind::Link).then_some(Mode::Symlink),
            options,
        ) {
            format!("git refuses this name: {error}")
        } else if depth > limits::PATH_DEPTH || path.len() > limits::PATH_BYTES {
            format!(
                "a path may have at most {} levels and {} bytes",
                limits::PATH_DEPTH,
                limits::PATH_BYTES
            )
        } else {
            return true;
        };
        self.refuse(path, fault);
        false
    }

    fn refuse(&mut self, path: &[u8], detail: impl Into<String>) {
        self.report.violations.push(violation(Rule::Unpublishable, Some(path), detail));
    }

    fn check_limits(&self) -> Step {
        if self.edits.len() + self.report.violations.len() > limits::CHANGED_FILES {
            return Err(Stop::Limit(format!("more than {} files changed", limits::CHANGED_FILES)));
        }
        if Instant::now() >= self.deadline {
            return Err(Stop::Limit(format!(
                "finding the changed files took more than {} s",
                limits::SCAN_TIME.as_secs()
            )));
        }
        Ok(())
    }
}

pub(super) fn same(one: &Option<Node>, other: &Option<Node>) -> io::Result<bool> {
    match (one, other) {
        (Some(one), Some(other)) => one.same_as(other),
        _ => Ok(one.is_none() && other.is_none()),
    }
}
