//! The text that tells an agent its rules.

use std::collections::BTreeSet;

use crate::paths::PathEntry;
use crate::section::{join, strings};
use crate::tools::{ASK_HUMAN, OFFERED, PREFIX, START_SERVICE};
use crate::{Lock, Policy};

impl Policy {
    /// Plain text to follow the task: what the agent may edit, reach and call.
    pub fn briefing(&self, lock: Lock) -> String {
        let rules = [
            Some(self.editable()),
            Some(self.protected()),
            (lock == Lock::Files).then(|| LOCKED.into()),
            self.max_files()
                .map(|limit| format!("Files added, changed or deleted: at most {limit}.")),
            self.max_lines().map(|limit| format!("Lines added plus removed: at most {limit}.")),
            Some(self.reachable()),
            self.relayed(),
            self.startable(),
            self.callable(),
            self.tool(ASK_HUMAN).is_ok().then(|| ASKING.into()),
            self.memory().then(|| MEMORY.into()),
            self.test_command().map(|command| format!("Run the tests with: {command}")),
            Some(CHECKING.into()),
        ];
        let lines: String = rules.iter().flatten().map(|rule| format!("- {rule}\n")).collect();
        format!("Rules of this attempt. A change that breaks one is not published.\n{lines}")
    }

    fn editable(&self) -> String {
        let lists = self.layers().filter_map(|layer| layer.edits_within.clone());
        let lists: Vec<_> = lists.collect();
        if lists.len() > 1 && lists.iter().flatten().any(PathEntry::is_pattern) {
            let lists = strings(lists.iter().map(join)).join("; and also within: ");
            return format!("Edit only within: {lists}");
        }
        match lists.into_iter().reduce(|outer, inner| PathEntry::common(&outer, &inner)) {
            Some(entries) if entries.is_empty() => "You may not edit any file.".into(),
            Some(entries) if !entries.iter().any(PathEntry::is_everything) => {
                format!("Edit only within: {}", join(entries))
            }
            _ => "You may edit any file that is not protected.".into(),
        }
    }

    fn protected(&self) -> String {
        let entries = strings(self.layers().flat_map(|layer| &layer.protected_paths));
        format!("Protected, never to be edited or created: {}", join(BTreeSet::from_iter(entries)))
    }

    fn reachable(&self) -> String {
        match self.hosts() {
            [] => "No outside host can be reached.".into(),
            hosts => format!("Only these hosts can be reached, over HTTPS: {}", join(hosts)),
        }
    }

    fn relayed(&self) -> Option<String> {
        let names = join(self.upstreams());
        (!names.is_empty()).then(|| {
            format!(
                "Upstreams, each at the address in $RUNNERD_UPSTREAM_NAME if that is set: {names}"
            )
        })
    }

    fn startable(&self) -> Option<String> {
        let services = join(self.services());
        (!services.is_empty() && self.tool(START_SERVICE).is_ok())
            .then(|| format!("Services, each started by `attempt start-service NAME`: {services}"))
    }

    fn callable(&self) -> Option<String> {
        let granted = OFFERED.into_iter().filter(|name| self.tool(name).is_ok());
        let tools = join(granted.filter_map(|name| name.strip_prefix(PREFIX)));
        (!tools.is_empty()).then(|| {
            format!("Tools, from the MCP server `jern` or by `attempt call TOOL JSON`: {tools}")
        })
    }
}

const LOCKED: &str = "Other files are read-only, so git cannot check out another commit in place. \
                      To look at one, run `git worktree add /tmp/other COMMIT`.";
const ASKING: &str = "If only a person can decide something, run `attempt ask \"QUESTION\"`.";
const MEMORY: &str = "Notes in .jern/memory.json, a JSON object of strings, are kept for later \
                      attempts and never published. That file is yours to edit.";
const CHECKING: &str = "Before you finish, run `attempt check` and mend what it reports. Leave \
                        your edits in the work tree; they are committed and pushed for you.";
