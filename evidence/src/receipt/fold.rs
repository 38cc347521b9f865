//! What each event adds to the receipt.

use super::{ForgeReads, MemoryUse, ModelUse, OTHERS, Receipt, ToolUse, UpstreamUse, add, entry};
use crate::flood::MAX_NAMES;
use crate::{
    Event, ForgeRead, MemoryAction, ModelCall, PolicyInForce, Record, SCHEMA, Started,
    UpstreamAccess, Verdict,
};

impl Receipt {
    /// The receipt of no events, which is partial.
    pub fn new(attempt: &str) -> Self {
        Self {
            schema: SCHEMA,
            attempt: attempt.to_owned(),
            partial: true,
            try_number: 1,
            ..Self::default()
        }
    }

    /// Whether more may have happened than is logged: it is running, or was interrupted.
    pub fn may_lack_its_end(&self) -> bool {
        self.partial || self.ended == Some(crate::Ended::Interrupted)
    }

    /// Adds a line of the log, with its time.
    pub fn apply_record(&mut self, record: &Record) {
        self.apply(&record.event);
        self.started_at.get_or_insert(record.time);
        if let Event::Finished { .. } = record.event {
            self.finished_at = Some(record.time);
        }
    }

    /// Adds an event as it is. Only a log masks events.
    pub fn apply(&mut self, event: &Event) {
        if !matches!(event, Event::Unknown | Event::TornLine { .. }) {
            (self.partial, self.outcome, self.error, self.finished_at) = (true, None, None, None);
        }
        match event {
            Event::Started(started) => self.start(started),
            Event::Pinned { base_commit, policy_commit, .. } => {
                self.base_commit = Some(base_commit.clone());
                self.policy.commit = Some(policy_commit.clone());
            }
            Event::Policy(policy) => self.set_policy(policy),
            Event::Notice { text } => push_new(&mut self.notices, text),
            Event::Image(image) => self.image = Some(image.clone()),
            Event::OtherRepo(other) => self.with.push(other.clone()),
            Event::Upstream(access) => self.count_access(access),
            Event::KernelAccess { features } => self.kernel_access.clone_from(features),
            Event::Setup(setup) => self.setup = Some(setup.clone()),
            Event::StartingChange(change) => self.starting_change = Some(change.clone()),
            Event::Attached { person } => push_new(&mut self.attached, person),
            Event::Artifacts(more) => self.artifacts.get_or_insert_default().add(more),
            Event::Tests(tests) => self.tests = Some(tests.clone()),
            Event::Egress(egress) => self.network.decided(egress),
            Event::ConnectionProgress(progress) => self.network.progressed(progress),
            Event::ConnectionEnded(ended) => self.network.ended(ended),
            Event::EgressFolded(folded) => self.network.counted(folded),
            Event::ToolCall(call) => self.tool(&call.tool).count(call.ok, 1),
            Event::ToolCallsFolded { tool, ok, count } => {
                let tool = self.tool(tool.as_deref().unwrap_or(OTHERS));
                tool.count(*ok, *count);
                add(&mut tool.folded, *count);
            }
            Event::ServiceStarted { service } => push_new(&mut self.services.started, service),
            Event::Question { text } => self.question = Some(text.clone()),
            Event::ForgeRead(read) => self.count_read(read),
            Event::ModelCall(call) => self.model.count(call),
            Event::Resources(resources) => self.resources = Some(*resources),
            Event::Recording(recording) => self.recording = Some(*recording),
            Event::FinalMessage { text } => self.final_message = Some(text.clone()),
            Event::Memory { action, detail } => self.memory.note(*action, detail.as_deref()),
            Event::AgentAccount(account) => self.agent_account = Some(account.clone()),
            Event::Output(output) => self.output = *output,
            Event::AgentEnded { ended, exit_code } => {
                (self.ended, self.exit_code) = (Some(*ended), *exit_code)
            }
            Event::Verdict(verdict) => self.judge(verdict),
            Event::Publishing(intent) => self.publishing = Some(intent.clone()),
            Event::Published(publication) => self.publication = Some(publication.clone()),
            Event::SessionTotals(totals) => self.session_totals = Some(*totals),
            Event::Finished { outcome, error } => {
                (self.partial, self.outcome, self.error) = (false, Some(*outcome), error.clone());
            }
            Event::TornLine { bytes } => {
                self.notices
                    .push(format!("A crash cut an event short; its {bytes} bytes were removed."));
            }
            Event::Rules(_) | Event::Unknown => {}
        }
    }

    fn start(&mut self, started: &Started) {
        self.repo = Some(started.repo.clone());
        self.task.clone_from(&started.task);
        self.agent.clone_from(&started.agent);
        self.session.clone_from(&started.session);
        self.replay_of.clone_from(&started.replay_of);
        self.try_number = started.try_number;
    }

    fn set_policy(&mut self, policy: &PolicyInForce) {
        self.policy.source = Some(policy.source);
        self.policy.digest = Some(policy.digest.clone());
        self.change.max_files_edited = policy.max_files_edited;
        self.change.max_lines_changed = policy.max_lines_changed;
        self.network.allow_ranges.clone_from(&policy.allow_ranges);
        self.services.declared.clone_from(&policy.services);
        policy.upstreams.iter().for_each(|name| _ = self.upstream(name));
        self.lock = policy.lock;
        self.model.token_cap = policy.token_cap;
    }

    fn judge(&mut self, verdict: &Verdict) {
        self.change.judged = true;
        self.change.files.clone_from(&verdict.files);
        self.change.files_edited = verdict.files_edited;
        self.change.lines_changed = verdict.lines_changed;
        self.change.hidden.clone_from(&verdict.hidden);
        self.violations.clone_from(&verdict.violations);
    }

    fn tool(&mut self, tool: &str) -> &mut ToolUse {
        let find = |tool| self.tools.binary_search_by(|known| known.tool.as_str().cmp(tool));
        let tool = if self.tools.len() < MAX_NAMES || find(tool).is_ok() { tool } else { OTHERS };
        let place = find(tool);
        entry(&mut self.tools, place, || ToolUse { tool: tool.to_owned(), ..ToolUse::default() })
    }

    fn upstream(&mut self, name: &str) -> &mut UpstreamUse {
        let place = self.upstreams.binary_search_by(|known| known.name.as_str().cmp(name));
        let new = || UpstreamUse { name: name.into(), ..UpstreamUse::default() };
        entry(&mut self.upstreams, place, new)
    }

    fn count_access(&mut self, access: &UpstreamAccess) {
        let upstream = self.upstream(&access.upstream);
        let total = match (access.refused, &access.method) {
            (Some(_), _) => &mut upstream.refused,
            (None, Some(_)) => &mut upstream.requests,
            (None, None) => &mut upstream.connections,
        };
        add(total, 1);
    }

    fn count_read(&mut self, read: &ForgeRead) {
        let find =
            |read: &ForgeRead| self.forge_reads.binary_search_by(|known| known.read.cmp(read));
        let read = if self.forge_reads.len() < MAX_NAMES || find(read).is_ok() {
            read.clone()
        } else {
            ForgeRead { tool: OTHERS.to_owned(), number: None }
        };
        let place = find(&read);
        add(&mut entry(&mut self.forge_reads, place, || ForgeReads { read, count: 0 }).count, 1);
    }
}

impl ToolUse {
    fn count(&mut self, ok: bool, calls: u64) {
        add(&mut self.calls, calls);
        add(&mut self.refused, if ok { 0 } else { calls });
    }
}

impl ModelUse {
    fn count(&mut self, call: &ModelCall) {
        add(&mut self.calls, 1);
        add(&mut self.input_tokens, call.input_tokens);
        add(&mut self.cached_tokens, call.cached_tokens);
        add(&mut self.output_tokens, call.output_tokens);
        add(&mut self.estimated_calls, call.estimated.into());
        if call.error.is_some() || call.status >= 400 {
            add(&mut self.failed_calls, 1);
            self.last_error = Some(call.error.clone().unwrap_or(format!("status {}", call.status)));
        }
    }
}

impl MemoryUse {
    fn note(&mut self, action: MemoryAction, detail: Option<&str>) {
        match action {
            MemoryAction::Restored => self.restored = true,
            MemoryAction::Updated => self.updated = true,
            MemoryAction::NotStored => {
                self.not_stored = Some(detail.unwrap_or_default().to_owned())
            }
        }
    }
}

fn push_new(list: &mut Vec<String>, text: &str) {
    if !list.iter().any(|known| known == text) {
        list.push(text.to_owned());
    }
}
