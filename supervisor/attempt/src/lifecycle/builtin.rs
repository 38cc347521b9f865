//! What the built-in agent is given besides its recipe, and what it leaves. All of it is in one
//! folder of its home, so none of it can become part of the change.

use std::os::fd::BorrowedFd;
use std::path::PathBuf;

use evidence::{AgentAccount, AgentDenial, MemoryAccess, MemoryOperation};
use git::{FileRead, MEMORY_PATH, read_file};
use policy::{MANIFESTS, Project, RepoPath};
use serde::Deserialize;
use serde_json::json;

use super::Attempt;
use super::pin::Pinned;
use super::plan::Plan;
use crate::error::Result;

/// From the agent's home. The recipe names it too.
const FOLDER: &str = ".runnerd-agent";
const MAX_MANIFEST_BYTES: u64 = 1 << 20;
const MAX_TRACE_BYTES: u64 = 32 << 20;
const MAX_ACCOUNT_BYTES: u64 = 256 << 10;
const MAX_DENIALS: usize = 64;
const MAX_ACCESSES: usize = 256;

impl Attempt<'_> {
    /// The pinned commit's rules, by their paths in the home. The checkout's are never read.
    pub(super) fn builtin_files(
        &self,
        plan: &Plan,
        starting_change: &[RepoPath],
        memory: bool,
    ) -> Result<Vec<(PathBuf, String)>> {
        if !plan.launch.is_builtin() {
            return Ok(Vec::new());
        }
        let policy = &plan.pinned.policy;
        policy.builtin_warning().into_iter().try_for_each(|text| self.journal.notice(text))?;
        let test_command = match policy.suggested_test_command() {
            _ if !policy.is_built_in_profile() => None,
            Some(command) => Some(command.into()),
            None => self.usual_test_command(&plan.pinned)?,
        };
        let memory_file = [format!("/{MEMORY_PATH}")];
        let left_out =
            [plan.launch.scratch_paths(), &plan.pinned.environment.artifacts, &memory_file];
        let begun = starting_change.iter().map(|path| String::from_utf8_lossy(path.as_bytes()));
        // With these the agent counts files and lines as the gate will.
        let checkout = json!({
            "commit": plan.pinned.base.as_str(),
            "starting_change": begun.collect::<Vec<_>>(),
            "left_out": left_out.concat(),
        });
        let files = [
            ("checkout.json", checkout.to_string()),
            ("baseline.json", policy.builtin_baseline(test_command.as_deref(), memory)),
            ("jern.json", policy.builtin_settings()),
        ];
        Ok(files.map(|(name, text)| ([FOLDER, name].iter().collect(), text)).into())
    }

    /// The one that `runnerd init` would write.
    fn usual_test_command(&self, pinned: &Pinned) -> Result<Option<String>> {
        let (mirror, commit, watch) = (&pinned.source.mirror, &pinned.first, self.control.watch());
        let reads = mirror.read_files(commit, &MANIFESTS, MAX_MANIFEST_BYTES, &watch)?;
        let text = |(name, read)| match read {
            FileRead::Bytes(bytes) => Some((name, String::from_utf8_lossy(&bytes).into_owned())),
            _ => None,
        };
        let manifests: Vec<_> = MANIFESTS.into_iter().zip(reads).filter_map(text).collect();
        let tracked = mirror.tracked_paths(commit, &watch)?;
        Ok(Project { tracked: &tracked, manifests: &manifests, history: &[] }.test_command())
    }

    /// Keeps the account and the trace. Whatever is wrong with them, the attempt goes on.
    pub(super) fn keep_account(&self, home: BorrowedFd<'_>) -> Result<()> {
        let lost =
            |what, why| self.journal.notice(format!("The agent's {what} was not kept: {why}."));
        let account = read(home, "account.json", MAX_ACCOUNT_BYTES);
        match account.and_then(|bytes| bytes.as_deref().map(parse).transpose()) {
            Ok(account) => account.into_iter().try_for_each(|it| self.journal.append(it))?,
            Err(why) => lost("own account", why)?,
        }
        match read(home, "trace.jsonl", MAX_TRACE_BYTES) {
            Ok(Some(trace)) => {
                Ok(self.journal.recorder().write_file("agent-trace.jsonl", &trace)?)
            }
            Ok(None) => Ok(()),
            Err(why) => lost("trace", why),
        }
    }
}

fn read(home: BorrowedFd<'_>, name: &str, limit: u64) -> Result<Option<Vec<u8>>, String> {
    match read_file(home, &format!("{FOLDER}/{name}"), limit).map_err(|cause| cause.to_string())? {
        FileRead::Bytes(bytes) => Ok(Some(bytes)),
        FileRead::Absent => Ok(None),
        FileRead::NotRegular => Err("it is not a regular file, or a link leads to it".into()),
        FileRead::TooLarge { size } => Err(format!("it has {size} bytes; the limit is {limit}")),
    }
}

/// `account.json`, as the agent writes it.
#[derive(Deserialize)]
struct Written {
    schema: u32,
    policy: Decisions,
    memory: Vec<Access>,
    memory_omitted: u64,
}

#[derive(Deserialize)]
struct Decisions {
    allowed: u64,
    denied: u64,
    denials: Vec<Denial>,
    denials_omitted: u64,
}

#[derive(Deserialize)]
struct Denial {
    tool: String,
    by: String,
    reason: String,
    count: u64,
}

#[derive(Deserialize)]
struct Access {
    op: MemoryOperation,
    key: String,
    allowed: bool,
}

/// The log masks and bounds each text. The parser's error is not passed on, as it quotes the file.
fn parse(bytes: &[u8]) -> Result<AgentAccount, String> {
    let written = serde_json::from_slice(bytes).ok().filter(|it: &Written| it.schema == 1);
    let Written { policy, memory, memory_omitted, .. } =
        written.ok_or("it is not in the form that the agent writes")?;
    let beyond = |length: usize, limit| length.saturating_sub(limit) as u64;
    let denial =
        |Denial { tool, by, reason, count }| AgentDenial { tool, by, refusal: reason, count };
    let access = |Access { op, key, allowed }| MemoryAccess { action: op, key, allowed };
    Ok(AgentAccount {
        allowed: policy.allowed,
        denied: policy.denied,
        denials_omitted: beyond(policy.denials.len(), MAX_DENIALS)
            .saturating_add(policy.denials_omitted),
        denials: policy.denials.into_iter().take(MAX_DENIALS).map(denial).collect(),
        memory_omitted: beyond(memory.len(), MAX_ACCESSES).saturating_add(memory_omitted),
        memory: memory.into_iter().take(MAX_ACCESSES).map(access).collect(),
    })
}
