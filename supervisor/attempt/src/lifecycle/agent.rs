//! The agent's phase, and how it ended.

use std::collections::BTreeMap;
use std::os::fd::AsFd;
use std::path::PathBuf;

use evidence::{Ended, Event, Phase};
use gateway::Cap;
use monitor_client::{Command, Exit, NewFile, Place};
use store::Memory;

use super::Attempt;
use super::live::{Live, Stop};
use super::not_started::{explain, explain_in_repository};
use super::plan::Plan;
use super::starting_change::StartingFiles;
use super::workspace::{Folders, Layers, Workspace};
use crate::error::{Context, Error, Result, failed};
use crate::resources::Resources;
use crate::tail::{Tail, last_lines};

/// The end of the output, for one who saw only the steps.
const SHOWN_BYTES: usize = 4 << 10;
const SHOWN_LINES: usize = 20;

/// What the agent left. Every one of its processes is dead.
pub(super) struct AgentResult {
    pub(super) workspace: Workspace,
    /// The memory that it was given.
    pub(super) memory: Option<Memory>,
    stop: Stop,
    /// The end of its output, masked.
    output: String,
}

impl Live<'_> {
    pub(super) fn run_agent(
        &mut self,
        layers: &Layers,
        start: Option<StartingFiles>,
    ) -> Result<AgentResult> {
        let (attempt, plan, resources) = (self.attempt, self.plan, self.resources);
        let folders = Folders::new(plan, resources, Phase::Agent)?;
        let memory = attempt.restore_memory(plan, &folders.repo.dir)?;
        attempt.begin_recording(plan, memory.as_ref())?;
        let mut files = plan.launch.files.clone();
        let begun = start.as_ref().map_or(&[][..], |start| &start.paths);
        files.extend(attempt.builtin_files(plan, begun, memory.is_some())?);
        Place::Workspace(folders.home.dir.as_fd())
            .write(with_folders(&files))
            .context("write the recipe's files")?;
        let workspace = Workspace::start(
            plan,
            resources,
            (folders, layers),
            plan.agent_fixtures.clone(),
            self.deadline,
        )?;
        start
            .into_iter()
            .try_for_each(|start| attempt.lay_on(plan, &workspace.sandbox, start.content))?;

        let (workdir, env) = (
            plan.pinned.environment.workdir.as_str(),
            attempt.agent_variables(plan, &layers.exported),
        );
        let command = Command {
            argv: plan.launch.argv.iter().map(Into::into).collect(),
            env,
            directory: workdir.into(),
            unlocked: false,
        };
        let mut tail =
            Tail::new(plan.launch.output_wanted().max(SHOWN_BYTES), attempt.journal.credentials());
        match self.run_phase(
            Phase::Agent,
            &workspace.sandbox,
            command,
            Some(&workspace),
            &mut tail,
        )? {
            Stop::Exited(exit @ (Exit::NotFound | Exit::NotStarted(_))) => {
                let (program, tree) =
                    (plan.launch.argv.first().map_or("$SHELL", String::as_str), workspace.merged());
                let hint = plan.launch.hint();
                let own =
                    hint.is_none().then(|| explain_in_repository(program, &exit, workdir, tree));
                Err(own.flatten().unwrap_or_else(|| explain(program, &exit, hint.as_deref())))
            }
            stop => {
                let output = tail.into_text();
                let went_well = !matches!(stop, Stop::Exited(Exit::Status(1..)))
                    && attempt.journal.recorder().receipt().model.calls > 0;
                if attempt.shows_steps(plan) && !went_well {
                    let end = &output
                        [output.ceil_char_boundary(output.len().saturating_sub(SHOWN_BYTES))..];
                    let end = last_lines(end, SHOWN_LINES);
                    attempt.control.output.iter().for_each(|show| show(end.as_bytes()));
                }
                Ok(AgentResult { workspace, memory, stop, output })
            }
        }
    }
}

/// The agent's own files, each after the folders above it.
fn with_folders(files: &BTreeMap<PathBuf, String>) -> Vec<NewFile> {
    let above = files.keys().flat_map(|path| path.ancestors().skip(1));
    let mut all: BTreeMap<_, _> =
        above.filter(|path| path.file_name().is_some()).map(|path| (path, None)).collect();
    all.extend(files.iter().map(|(path, text)| (path.as_path(), Some(text))));
    let new_file = |(path, text): (&std::path::Path, Option<&String>)| NewFile {
        path: path.as_os_str().as_encoded_bytes().into(),
        content: text.map(|text| text.clone().into()),
        locked: false,
        mode: if text.is_some() { 0o644 } else { 0o755 },
    };
    all.into_iter().map(new_file).collect()
}

impl Attempt<'_> {
    /// Logs why the agent stopped. It is an error unless what exists may go on to be published.
    pub(super) fn record_ending(
        &self,
        result: &AgentResult,
        stopped: Result<Option<Cap>>,
        resources: &Resources,
    ) -> Result<()> {
        let exit_code = match result.stop {
            Stop::Exited(Exit::Status(status)) => Some(status),
            _ => None,
        };
        let cap = stopped.as_ref().ok().copied().flatten();
        let (ended, error) = match &result.stop {
            Stop::Cancelled => (Ended::Cancelled, Some(Error::Cancelled)),
            Stop::Asked => (Ended::Asked, None),
            Stop::Exited(_) | Stop::OutOfTime if cap.is_some() => (Ended::TokenCap, None),
            Stop::Exited(Exit::Status(0)) => (Ended::Exit, None),
            // A shell's status is only that of the last thing that was typed.
            Stop::Exited(_) if !self.job.request.publishes() => (Ended::Exit, None),
            Stop::OutOfTime => (Ended::Timeout, None),
            _ if resources.group.usage().memory_kills > 0 => {
                let limit = self.runner.config().limits.memory;
                let error = match (&result.stop, &stopped) {
                    (Stop::Fault(fault), _) | (_, Err(fault)) => {
                        format!("{fault}; the attempt had reached limits.memory, {limit}")
                    }
                    _ => format!("the agent needed more than limits.memory, {limit}"),
                };
                (Ended::OutOfMemory, Some(failed(error)))
            }
            Stop::Fault(error) => (Ended::Interrupted, Some(error.clone())),
            Stop::Exited(_) => {
                let status = exit_code.unwrap_or_default();
                // The shell's word for "command not found".
                let hint = (status == 127).then_some(
                    ", as a shell does when a command is not found; a file of the repository must be \
                     committed, and a program outside the image needs --read-only PATH",
                );
                let error =
                    format!("the agent exited with status {status}{}", hint.unwrap_or_default());
                (Ended::Exit, Some(failed(error)))
            }
        };
        let logged = self.journal.append(Event::AgentEnded { ended, exit_code }).and_then(|()| {
            cap.iter()
                .try_for_each(|cap| self.journal.notice(format!("The agent reached {cap}.")))?;
            self.note_limits(resources)
        });
        error.map_or(stopped.and(logged), Err)
    }

    /// Logs what has been used so far. A command that meets a limit seldom says so clearly.
    pub(super) fn note_limits(&self, resources: &Resources) -> Result<()> {
        let (limits, usage) = (&self.runner.config().limits, resources.group.usage());
        self.journal.append(evidence::Resources {
            max_memory_bytes: limits.memory.as_u64(),
            max_disk_bytes: limits.disk.as_u64(),
            max_pids: limits.pids,
            max_millicpus: (limits.cpus * 1000.0).round() as u64,
            timeout_seconds: self.job.request.timeout.unwrap_or(limits.timeout).as_secs(),
            peak_memory_bytes: usage.peak_memory,
            peak_disk_bytes: resources.disk.peak(),
            cpu_milliseconds: usage.cpu_microseconds.map(|it| it / 1000),
        })?;
        let met = [
            (usage.memory_kills > 0, "A process was killed", "memory", limits.memory.to_string()),
            (
                usage.refused_forks > 0,
                "A new process or thread was refused",
                "pids",
                limits.pids.to_string(),
            ),
            (resources.disk.is_full(), "The scratch disk is full", "disk", limits.disk.to_string()),
        ];
        let mut met = met.into_iter().filter(|(met, ..)| *met);
        met.try_for_each(|(_, what, key, limit)| {
            self.journal.notice(format!("{what} at limits.{key}, {limit}."))
        })
    }

    /// The final message, the agent's own trace, artifacts and memory.
    pub(super) fn keep_agent_results(&self, plan: &Plan, result: &AgentResult) -> Result<()> {
        let Workspace { group, folders, .. } = &result.workspace;
        self.keep_artifacts(
            plan,
            group,
            Phase::Agent,
            &folders.artifacts.dir,
            Some(&folders.repo.dir),
        )?;
        let (home, credentials) = (folders.home.dir.as_fd(), self.journal.credentials());
        if let Some(text) = plan.launch.final_message(&result.output, home, &credentials) {
            self.journal.append(Event::FinalMessage { text })?;
        }
        if plan.launch.is_builtin() {
            self.keep_account(home)?;
        } else if let Some(trace) = plan.launch.trace(result.workspace.merged()) {
            self.journal.recorder().write_file("agent-trace.jsonl", &trace)?;
            self.journal.notice(
                "agent-trace.jsonl in the evidence is the agent's own account, and proves nothing.",
            )?;
        }
        self.store_memory(plan, result)
    }
}
