//! What a replay starts from: the evidence of a recorded attempt, from this host or from a bundle.

use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;

use evidence::{AttemptState, Event, RECORDING, Receipt, TRANSCRIPT, terminal_line};
use recording::{Entry, Started, Transcript};

use crate::error::{Result, invalid};
use crate::request::Replay;
use crate::{Config, Request, Runner};

const MAX_RECEIPT_BYTES: u64 = 16 << 20;

pub struct Recorded {
    pub receipt: Receipt,
    pub started: Started,
    pub entries: Vec<Entry>,
    pub patch: Vec<u8>,
    /// The whole lines of the recording, and then those of the transcript.
    lines: Vec<u8>,
    /// The commit that setup ran on. Absent for a bundle, whose word on that does not count.
    setup_commit: Option<String>,
}

impl Runner {
    /// The recording of an attempt that has ended.
    pub fn recorded(&self, name: &str) -> Result<Recorded> {
        let (dir, keys) = (self.attempt(name)?, self.state().keys()?);
        if dir.state()? == AttemptState::Live {
            return Err(invalid(format!("{} is still running; wait for it", dir.attempt())));
        }
        let mut recorded =
            Recorded::new(dir.receipt()?, |name| Ok(dir.file(name, keys.data_key())?))?;
        for record in dir.events()? {
            if let Event::Pinned { base_commit, setup_commit, .. } = record?.event {
                recorded.setup_commit = setup_commit.or(Some(base_commit));
                break;
            }
        }
        Ok(recorded)
    }
}

impl Recorded {
    /// A folder that `runnerd export` wrote, or that anyone else did.
    pub fn in_bundle(folder: &Path, config: &Config) -> Result<Self> {
        let read = |name: &str, limit: u64| {
            let wrong =
                |why: String| invalid(format!("cannot read {name} in {}: {why}", folder.display()));
            let file = match monitor_client::open_beneath(folder, Path::new(name)) {
                Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(None),
                file => file.map_err(|cause| wrong(cause.to_string()))?,
            };
            let mut bytes = Vec::new();
            match file.metadata() {
                Ok(found) if !found.is_file() => Err(wrong("it is not a regular file".into())),
                Ok(found) if found.len() > limit => Err(wrong(format!("it is over {limit} bytes"))),
                found => match found.and_then(|_| file.take(limit).read_to_end(&mut bytes)) {
                    Ok(_) => Ok(Some(bytes)),
                    Err(cause) => Err(wrong(cause.to_string())),
                },
            }
        };
        let receipt = read("receipt.json", MAX_RECEIPT_BYTES)?.unwrap_or_default();
        if receipt.ends_with(b"\r\n") {
            return Err(invalid(format!(
                "the line ends in {} were changed, as by git's core.autocrlf; mark its files `-text` in \
                 .gitattributes, and check them out again",
                folder.display()
            )));
        }
        let receipt = serde_json::from_slice(&receipt).map_err(|_| {
            invalid(format!(
                "{} has no receipt.json as `runnerd export` writes it",
                folder.display()
            ))
        })?;
        Self::new(receipt, |name| read(name, config.limits.recording.as_u64()))
    }

    fn new(receipt: Receipt, read: impl Fn(&str) -> Result<Option<Vec<u8>>>) -> Result<Self> {
        let mut lines = read(RECORDING)?.ok_or_else(|| {
            invalid(format!("{} was not recorded; run it with --record", receipt.attempt))
        })?;
        let started = Started::read(&lines).map_err(invalid)?;
        let transcript = read(TRANSCRIPT)?.unwrap_or_default();
        for more in [&transcript[..], b""] {
            lines.truncate(lines.iter().rposition(|&byte| byte == b'\n').map_or(0, |at| at + 1));
            lines.extend(more);
        }
        let (entries, patch) = (Transcript::default().push(&transcript), read("change.patch")?);
        Ok(Self {
            receipt,
            started,
            entries,
            patch: patch.unwrap_or_default(),
            lines,
            setup_commit: None,
        })
    }

    /// The attempt to run. `given` has the caller's repository, ref, image, paths and secrets, which
    /// win over the recorded ones. `baseline` is a file that stands in for the commit's.
    pub fn replay(
        &mut self,
        given: Request,
        baseline: Option<(PathBuf, Vec<u8>)>,
        config: &Config,
    ) -> Result<(Request, Replay)> {
        let (receipt, started) = (&self.receipt, self.started.clone());
        let (id, is_own) = (terminal_line(&receipt.attempt), self.setup_commit.is_some());
        let from = match &receipt.starting_change {
            None => None,
            Some(change) if change.from.is_some() && is_own && given.rev.is_none() => {
                change.from.clone()
            }
            Some(_) => {
                return Err(invalid(format!(
                    "{id} began with a change in place, which a replay can lay on only from an \
                     earlier attempt on this host, and without --ref"
                )));
            }
        };
        let base = receipt.base_commit.clone().filter(|_| given.rev.is_none());
        let mut notices: Vec<_> = (started.secrets.iter())
            .filter(|name| !given.secrets.contains_key(*name))
            .map(|name| {
                format!("The recorded attempt had the secret {name}; give it with --secret.")
            })
            .collect();
        if receipt.recording.is_none() {
            notices.push(format!(
                "The recording of {id} is partial: the runner stopped before its end."
            ));
        }
        let mut request = Request {
            task: started.task.clone(),
            agent: started.agent.clone(),
            model: started.model.clone(),
            command: started.command.clone(),
            start_services: started.start_services.clone(),
            require_tests: started.require_tests,
            timeout: started.timeout_seconds.map(Duration::from_secs),
            token_cap: started.token_cap.map(|cap| cap.max(1)),
            record: true,
            ..given
        };
        let mut agent_env = started.agent_env.clone();
        if is_own {
            request.policy_rev = receipt.policy.commit.clone().filter(|_| request.rev.is_none());
            request.rev = request.rev.or(self.setup_commit.clone()).filter(|_| from.is_none());
            request.image = request.image.or(started.image.clone());
            (request.from, request.env) = (from, started.env.clone());
            request.lock = started.lock.as_deref().map(str::parse).transpose().map_err(invalid)?;
            (request.workdir, request.artifacts) =
                (started.workdir.clone(), started.artifacts.clone());
            (request.setup, request.cache_keys) =
                (started.setup.clone(), started.cache_keys.clone());
        } else {
            // Setup has more hosts than the agent, so nothing of a bundle may shape it.
            agent_env.extend(started.env.clone());
            let left_out = [
                ("--setup", started.setup.is_some()),
                ("--with", !started.with.is_empty() && request.with.is_empty()),
                ("--lock", started.lock.is_some()),
                ("--workdir", started.workdir.is_some()),
                ("--artifact", !started.artifacts.is_empty()),
                ("--image", started.image.is_some() && request.image.is_none()),
                ("--read-only", !started.read_only.is_empty() && request.read_only.is_empty()),
            ];
            notices.extend(left_out.into_iter().filter(|(_, had)| *had).map(|(flag, _)| {
                format!("The recorded attempt had {flag}, which is not taken from a bundle.")
            }));
            agent_env
                .iter()
                .try_for_each(|(name, value)| crate::request::check_variable(name, value))?;
            request.timeout = request.timeout.map(|timeout| timeout.min(config.limits.timeout));
            request.policy_rev = request.rev.is_none().then(|| "HEAD".into());
            request.rev = request.rev.or(base.clone());
        }
        let (lines, is_unvouched) = (std::mem::take(&mut self.lines), !is_own && base.is_some());
        let replay =
            Replay { of: id, started, lines, base, is_unvouched, baseline, agent_env, notices };
        Ok((request, replay))
    }
}
