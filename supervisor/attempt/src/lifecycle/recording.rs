//! The supervisor's side of a recording: it masks the gateway's lines, and stores or shows them.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::mpsc::Sender;
use std::thread::{Builder, JoinHandle};
use std::time::Duration;

use bytesize::ByteSize;
use evidence::{RECORDING, Recording, TRANSCRIPT};
use recording::{Entry, MAX_LINE_BYTES, Screening, Started};
use store::Memory;

use super::Attempt;
use super::live::Signal;
use super::plan::Plan;
use crate::error::{Context, Result, failed};
use crate::journal::Journal;
use crate::{Control, Job, Runner};

/// How long the broker waits for us to take a line.
const WRITE_TIME: Duration = Duration::from_secs(60);

/// Our end and the broker's, if anyone wants the gateway's lines.
pub(super) fn sockets(
    runner: &Runner,
    job: &Job,
    control: &Control,
) -> Result<Option<(UnixStream, UnixStream)>> {
    let pair = || {
        let (ours, theirs) = UnixStream::pair()?;
        theirs.set_write_timeout(Some(WRITE_TIME)).map(|()| (ours, theirs))
    };
    let is_shown = control.steps.is_some() && job.request.agent.is_some();
    (is_shown || is_kept(runner, job)).then(pair).transpose().context("make the recording's socket")
}

fn is_kept(runner: &Runner, job: &Job) -> bool {
    job.request.record || runner.config().gateway.record
}

/// The thread that reads the gateway's lines.
pub(super) struct Listener {
    socket: Arc<UnixStream>,
    thread: Option<JoinHandle<Result<Option<Recording>>>>,
}

impl Listener {
    /// Call it once the broker has stopped. It gives what was kept.
    pub(super) fn finish(&mut self) -> Result<Option<Recording>> {
        // What is unread stays readable.
        let _ = self.socket.shutdown(Shutdown::Both);
        let ended = self.thread.take().map_or(Ok(Ok(None)), JoinHandle::join);
        ended.unwrap_or_else(|_| Err(failed("the recording's thread panicked")))
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        let _ = self.finish();
    }
}

impl Attempt<'_> {
    /// An error on its thread stops the attempt.
    pub(super) fn listen_to_gateway(
        &self,
        plan: &Plan,
        socket: UnixStream,
        signals: Sender<Signal>,
    ) -> Result<Listener> {
        let (socket, journal) = (Arc::new(socket), self.journal.clone());
        let limit = is_kept(self.runner, self.job).then_some(self.runner.config().limits.recording);
        let show = self.control.steps.clone().filter(|_| self.shows_steps(plan));
        let (own, replay) = (socket.clone(), self.job.replay.clone());
        let listen = move || {
            // If the broker refuses them, it says why itself.
            let _ = (&*own).write_all(replay.as_ref().map_or(&[], |replay| &replay.lines));
            let _ = own.shutdown(Shutdown::Write);
            let show = |entry| show.iter().zip([entry]).for_each(|(show, entry)| show(entry));
            copy(&own, &journal, limit, show).inspect_err(|error| {
                let _ = own.shutdown(Shutdown::Both);
                let _ = signals.send(Signal::Fault(error.clone()));
            })
        };
        Ok(Listener {
            socket,
            thread: Some(Builder::new().spawn(listen).context("start a thread")?),
        })
    }

    pub(super) fn shows_steps(&self, plan: &Plan) -> bool {
        self.control.steps.is_some()
            && plan.launch.is_read_by_steps()
            && self.job.request.shell.is_none()
    }

    /// Writes the first line. Call it just before the agent starts.
    pub(super) fn begin_recording(&self, plan: &Plan, memory: Option<&Memory>) -> Result<()> {
        let request = self.job.request.clone();
        let Some(gateway) = plan.gateway.as_ref().filter(|_| is_kept(self.runner, self.job)) else {
            let unused = "Nothing was recorded, since the configuration has no model provider.";
            return if request.record { self.journal.notice(unused) } else { Ok(()) };
        };
        let vendors = [("anthropic", &gateway.anthropic), ("openai", &gateway.openai)];
        let vendors = vendors.into_iter().filter_map(|(name, it)| Some((name, it.as_ref()?)));
        let all = vendors.chain(gateway.providers.iter().map(|(name, it)| (name.as_str(), it)));
        let screening = |provider: &gateway::Provider| Screening {
            models: provider.models.clone(),
            allow: provider
                .allow
                .iter()
                .map(|it| it.to_string().trim_matches('"').into())
                .collect(),
            pass: provider.pass.clone(),
        };
        let started = Started {
            schema: Default::default(),
            task: request.task,
            prompt: plan.task.clone(),
            history: plan.history.clone(),
            memory: memory.map(Memory::to_json),
            agent: request.agent,
            model: request.model,
            command: request.command,
            providers: all.map(|(name, provider)| (name.into(), screening(provider))).collect(),
            env: request.env,
            agent_env: self.job.replay.iter().flat_map(|replay| replay.agent_env.clone()).collect(),
            secrets: request.secrets.into_keys().collect(),
            setup: request.setup,
            cache_keys: request.cache_keys,
            image: request.image,
            read_only: request.read_only.iter().map(|path| path.display().to_string()).collect(),
            lock: request.lock.map(|lock| lock.to_string()),
            workdir: request.workdir,
            fetch_allow: request.fetch_allow,
            with: plan
                .others
                .iter()
                .map(|it| format!("{}@{}", it.pinned.repo, it.pinned.commit))
                .collect(),
            start_services: request.start_services,
            artifacts: request.artifacts,
            require_tests: request.require_tests,
            timeout_seconds: request.timeout.map(|timeout| timeout.as_secs().max(1)),
            token_cap: request.token_cap.map(|cap| cap.saturating_sub(gateway.caps.spent)),
        };
        let line = self.journal.credentials().mask_json(started.to_line().as_bytes());
        Ok(self.journal.recorder().write_lines(RECORDING, &line)?)
    }
}

/// Without a `limit`, nothing is stored.
fn copy(
    socket: &UnixStream,
    journal: &Journal,
    limit: Option<ByteSize>,
    show: impl Fn(Entry),
) -> Result<Option<Recording>> {
    let (mut input, mut kept) = (BufReader::new(socket), Recording::default());
    let mut steps = std::collections::HashSet::new();
    loop {
        let mut line = Vec::new();
        match (&mut input).take(MAX_LINE_BYTES).read_until(b'\n', &mut line) {
            Ok(0) => return Ok(limit.map(|_| Recording { steps: steps.len() as u64, ..kept })),
            Ok(_) if line.ends_with(b"\n") => {}
            Ok(_) => {
                return Err(failed("a line of the recording was cut short, or is over 64 MiB"));
            }
            Err(cause) => return Err(failed(format!("cannot read the recording: {cause}"))),
        }
        let line = journal.credentials().mask_json(&line);
        let entry = Entry::is_line(&line).then(|| serde_json::from_slice::<Entry>(&line));
        let entry = entry.transpose().map_err(|_| failed("the broker sent a malformed step"))?;
        if let Some(limit) = limit {
            kept.bytes += line.len() as u64;
            if kept.bytes > limit.as_u64() {
                return Err(failed(format!(
                    "the recording reached limits.recording, {limit}, so the attempt was stopped"
                )));
            }
            let name = if entry.is_some() { TRANSCRIPT } else { RECORDING };
            journal.recorder().write_lines(name, &line)?;
            steps.extend(entry.as_ref().map(|entry| entry.step));
        }
        entry.into_iter().for_each(&show);
    }
}
