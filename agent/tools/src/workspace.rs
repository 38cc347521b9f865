//! A folder, and the calls that work in it.

use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::sync::{Mutex, MutexGuard, PoisonError};

use serde_json::Value;

use crate::answer::Outcome;
use crate::call::{Action, Prepared};
use crate::changes::{ChangedSet, Scope, Totals, Tracker};
use crate::edit::Edit;
use crate::error::{Context, NEVER, Result, check};
use crate::files::Tree;
use crate::git::Git;
use crate::history::{History, Undone};
use crate::options::Options;
use crate::process::Launcher;
use crate::{browse, git_tools, shell, symbols};

/// One run's view of a folder. Threads and subagents can share it, and then share its totals.
pub struct Workspace {
    tree: Tree,
    git: Git,
    options: Options,
    state: Mutex<State>,
}

/// One lock covers both, so that edits happen one at a time.
struct State {
    tracker: Tracker,
    history: History,
}

impl Workspace {
    /// Opens the folder. It reads no file and starts no program.
    pub fn open(root: &Path, options: Options) -> Result<Self> {
        let tree = Tree::open(root, &options.left_out)
            .cannot(format_args!("open the workspace {}", root.display()))?;
        let git = Git::new(Launcher::new(tree.root.path(), options.programs.clone()));
        let tracker = Tracker::new(options.baseline.clone());
        let state = Mutex::new(State { tracker, history: History::default() });
        Ok(Self { tree, git, options, state })
    }

    /// The folder's absolute path, without links.
    pub fn root(&self) -> &Path {
        self.tree.root.path()
    }

    /// Starts other programs, such as MCP servers, as the tools start theirs.
    pub fn launcher(&self) -> &Launcher {
        self.git.launcher()
    }

    /// Checks a call of one of [`crate::TOOLS`] and works out what it would do. Nothing changes.
    pub fn prepare(&self, name: &str, input: &Value, cancel: &AtomicBool) -> Result<Prepared> {
        Prepared::new(name, input, &self.tree.root, &self.options, cancel)
    }

    /// The totals that the run's change would have after this call. Only an edit adds to them.
    ///
    /// After a program has run, this looks at the whole workspace once.
    pub fn totals_with(&self, call: &Prepared, cancel: &AtomicBool) -> Result<Totals> {
        let edit = match &call.action {
            Action::Edit(edit) => Some((&edit.path, edit.after.as_bytes())),
            _ => None,
        };
        Ok(self.state().tracker.changed_set(edit, self.scope(cancel))?.totals())
    }

    /// What the run has changed so far, by edits and by programs.
    pub fn changed_set(&self, cancel: &AtomicBool) -> Result<ChangedSet> {
        self.state().tracker.changed_set(None, self.scope(cancel))
    }

    /// Call it before something else may write in the workspace, such as a call of an MCP tool,
    /// so that the totals include what that writes.
    pub fn expect_changes(&self, cancel: &AtomicBool) -> Result<()> {
        self.state().tracker.expect_changes(self.scope(cancel))
    }

    /// Carries out a call. An edit is refused if its file changed since it was prepared.
    pub fn execute(&self, call: Prepared, cancel: &AtomicBool) -> Outcome {
        self.try_execute(call, cancel).unwrap_or_else(Outcome::from)
    }

    /// Takes back the agent's latest edit, also one of an earlier run. Any other change stays.
    pub fn undo(&self) -> Result<Undone> {
        let State { tracker, history } = &mut *self.state();
        let scope = self.scope(&NEVER);
        let undone =
            history.undo(&self.tree.root, &self.git, |path| tracker.before_edit(path, scope))?;
        tracker.after_edit(&undone.path, None, &self.tree);
        Ok(undone)
    }

    fn try_execute(&self, call: Prepared, cancel: &AtomicBool) -> Result<Outcome> {
        check(cancel)?;
        let (tree, path) = (&self.tree, &call.path);
        let content = match call.action {
            Action::Browse(request) => browse::answer(&request, tree, path, cancel)?,
            Action::Symbols(request) => symbols::answer(&request, tree, path, cancel)?,
            Action::Git(request) => git_tools::answer(&request, &self.git, path, cancel)?,
            Action::Edit(edit) => return self.edit(&edit, cancel),
            Action::Run(script) => {
                self.expect_changes(cancel)?;
                let outcome =
                    shell::run(&script, self.launcher(), self.options.command_timeout, cancel);
                // Another thread may have counted while the program ran.
                self.state().tracker.mark_stale();
                return outcome;
            }
        };
        Ok(Outcome::text(content))
    }

    fn edit(&self, edit: &Edit, cancel: &AtomicBool) -> Result<Outcome> {
        let State { tracker, history } = &mut *self.state();
        if edit.changes_nothing() {
            self.tree.root.check_unchanged(&edit.path, Some(edit.after.as_bytes()))?;
            return Ok(Outcome::text(format!("{} already has this text.", edit.path)));
        }
        tracker.before_edit(&edit.path, self.scope(cancel))?;
        let new_folders = edit.write(&self.tree.root)?;
        tracker.after_edit(&edit.path, Some(edit.after.as_bytes()), &self.tree);
        let mut outcome =
            Outcome { edited: Some(edit.path.clone()), ..Outcome::text(edit.summary()) };
        if self.options.commit_edits {
            let recorded = history.record(edit, new_folders, &self.tree.root, &self.git);
            outcome.commit = recorded.commit;
            outcome.notice = recorded.notice;
        }
        Ok(outcome)
    }

    fn scope<'a>(&'a self, cancel: &'a AtomicBool) -> Scope<'a> {
        Scope { tree: &self.tree, git: &self.git, cancel }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
