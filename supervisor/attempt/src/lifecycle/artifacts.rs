//! Keeping the files that a phase left for people.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::Read;
use std::os::fd::AsFd;

use evidence::{ARTIFACTS, Artifact, Artifacts, Credentials, Phase, Withheld, is_artifact_path};
use jail::error::Context;
use jail::gate::artifacts::{Found, Job};
use jail::view::Kind;
use jail::{Needs, Session};
use monitor_client::{Group, Place, Role, Want};
use policy::RepoPath;

use super::Attempt;
use super::plan::Plan;
use crate::error::Result;
use crate::journal::Journal;

const ACTION: &str = "read the artifacts";
const NAMED_WITHHELD: usize = 100;
const SETUP: &str = "setup/";
const TESTS: &str = "test_command/";

/// A jail finds the files. Its word counts for nothing: each rule is applied here.
struct Collector<'a> {
    journal: &'a Journal,
    credentials: Credentials,
    /// The folder of this phase's artifacts.
    prefix: &'a str,
    found: Artifacts,
    /// The names of every phase's artifacts.
    taken: BTreeSet<String>,
    bytes_left: u64,
    /// The file whose content comes next.
    wanted: Option<Artifact>,
}

impl Attempt<'_> {
    /// `folder` is the phase's `$RUNNERD_ARTIFACTS`, and `upper` what it wrote to the repository.
    /// What cannot be read is a notice, since no outcome depends on an artifact.
    pub(super) fn keep_artifacts(
        &self,
        plan: &Plan,
        group: &Group,
        phase: Phase,
        folder: &File,
        upper: Option<&File>,
    ) -> Result<()> {
        let patterns = plan.pinned.environment.artifacts.clone();
        let upper = upper.filter(|_| !patterns.is_empty());
        let names = Place::Workspace(folder.as_fd()).look(b"", Want::Names(1));
        if upper.is_none()
            && matches!(names, Ok((monitor_client::Found::Folder { names, .. }, _)) if names.is_empty())
        {
            return Ok(());
        }
        let (limits, before) = (
            &self.runner.config().limits,
            self.journal.recorder().receipt().artifacts.clone().unwrap_or_default(),
        );
        let (max_files, max_bytes) = (limits.artifact_files.into(), limits.artifact_size.as_u64());
        let mut collector = Collector {
            journal: &self.journal,
            credentials: self.journal.credentials(),
            prefix: match phase {
                Phase::Setup => SETUP,
                Phase::Agent => "",
                Phase::Tests => TESTS,
            },
            found: Artifacts { max_files, max_bytes, ..Artifacts::default() },
            bytes_left: max_bytes.saturating_sub(before.bytes()),
            taken: before.files.into_iter().map(|file| file.path).collect(),
            wanted: None,
        };
        let job = Job { patterns, layers: plan.checkout.layers() };
        let descriptors = [folder].into_iter().chain(upper).map(AsFd::as_fd).collect();
        let needs = Needs {
            role: Role::Artifacts,
            read: job.layers.clone(),
            write: Vec::new(),
            descriptors,
        };
        let done = Session::start(&self.runner.gate_jails(group), &needs, ACTION, &|| Ok(()))
            .and_then(|session| {
                session.run::<_, ()>(&job, |found, content| collector.answer(found, content))
            });
        if !collector.found.files.is_empty() || collector.found.withheld_count > 0 {
            self.journal.append(collector.found)?;
        }
        done.or_else(|cause| self.journal.notice(format!("Some artifacts may be missing: {cause}")))
    }
}

impl Collector<'_> {
    fn answer(&mut self, found: Found, content: &mut dyn Read) -> jail::Result<bool> {
        match found {
            Found::File { path, kind, size } => {
                self.wanted =
                    self.name(&path, kind, size).map(|path| Artifact { path, bytes: size });
            }
            Found::Content => {
                let Some(Artifact { path, bytes: size }) = self.wanted.take() else {
                    return Ok(false);
                };
                let mut bytes = Vec::new();
                content.take(size).read_to_end(&mut bytes).context(ACTION)?;
                self.keep(path, &bytes).map_err(|cause| jail::Error::Failed(cause.to_string()))?;
            }
        }
        Ok(self.wanted.is_some())
    }

    /// The name under which a file is to be kept. One that is not is noted.
    fn name(&mut self, path: &[u8], kind: Kind, size: u64) -> Option<String> {
        let shown = format!("{}{}", self.prefix, RepoPath::new(self.credentials.mask(path)));
        let mut name = shown.clone();
        while self.clashes(&name) {
            name.insert(self.prefix.len(), '_');
        }
        let why = match kind {
            Kind::Link => "it is a link",
            Kind::Dir => "it is nested too deeply",
            _ if !kind.is_regular() => "it is not a regular file",
            _ if self.holds_credential(path) => "its name holds a live credential",
            _ if !is_artifact_path(&name) => "its name is not safe to write",
            _ if self.taken.len() as u64 >= self.found.max_files => {
                "it is over limits.artifact_files"
            }
            _ if size > self.bytes_left => "it is over limits.artifact_size",
            _ => return Some(name),
        };
        self.withhold(shown, why);
        None
    }

    /// Whether another artifact has this name, the two cannot be in one tree, or the agent's file would
    /// pass for another phase's.
    fn clashes(&self, name: &str) -> bool {
        let (folder, above) =
            (format!("{name}/"), name.match_indices('/').map(|(at, _)| &name[..at]));
        let is_reserved = [SETUP, TESTS].iter().any(|phase| folder.starts_with(phase));
        (self.prefix.is_empty() && is_reserved)
            || above.chain([name]).any(|name| self.taken.contains(name))
            || self
                .taken
                .range(folder.clone()..)
                .next()
                .is_some_and(|next| next.starts_with(&folder))
    }

    /// Masking would spoil a file, so whatever it would touch counts.
    fn holds_credential(&self, bytes: &[u8]) -> bool {
        self.credentials.mask(bytes) != bytes
    }

    fn keep(&mut self, path: String, bytes: &[u8]) -> Result<()> {
        // A withheld file counts too, or the search for credentials would have no limit.
        self.bytes_left -= bytes.len() as u64;
        if self.holds_credential(bytes) {
            self.withhold(path, "it holds a live credential");
            return Ok(());
        }
        self.journal.recorder().write_file(&format!("{ARTIFACTS}{path}"), bytes)?;
        self.taken.insert(path.clone());
        self.found.files.push(Artifact { path, bytes: bytes.len() as u64 });
        Ok(())
    }

    fn withhold(&mut self, path: String, why: &str) {
        self.found.withheld_count += 1;
        // A flood of files over the limit must not crowd a credential out of the list.
        if self.found.withheld.iter().filter(|known| known.why == why).count() < NAMED_WITHHELD {
            self.found.withheld.push(Withheld { path, why: why.into() });
        }
    }
}
