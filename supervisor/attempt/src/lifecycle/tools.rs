//! The run-scoped tools. The broker's word counts for nothing here: each call is checked again.

use broker::protocol::{Answer, Call};
use evidence::{Event, ForgeRead, ToolCall};
use monitor_client::Sandbox;
use policy::{ClaimKind, Policy, TOOL_PREFIX, Tool};
use store::{Draft, Evidence, Kind, Suggested};

use super::live::{Live, Stop};
use super::workspace::Workspace;
use crate::error::{Result, invalid};

fn grant(policy: &Policy, name: &str) -> Result<()> {
    policy.tool(&format!("{TOOL_PREFIX}{name}")).map_err(invalid)
}

impl Live<'_> {
    /// Logs and answers a call. An error means that the log could not be written.
    pub(super) fn serve(
        &mut self,
        id: u64,
        call: &Call,
        sandbox: &Sandbox,
        workspace: Option<&Workspace>,
    ) -> Result<Option<Stop>> {
        let answer = grant(&self.plan.pinned.policy, call.name()).and_then(|()| match call {
            Call::Tool(tool) => self.perform(tool, sandbox, workspace),
            Call::Invalid { problem, .. } => Err(invalid(&**problem)),
        });
        if let (Ok(_), Call::Tool(Tool::AskHuman { question })) = (&answer, call) {
            // No answer is sent, so the agent does nothing more after its question.
            self.log(call, &answer)?;
            self.attempt.journal.append(Event::Question { text: question.trim().into() })?;
            return Ok(Some(Stop::Asked));
        }
        self.reply(id, call, answer).map(|()| None)
    }

    pub(super) fn refuse_late(&self, id: u64, call: &Call) -> Result<()> {
        self.reply(id, call, Err(invalid("the phase in which it was called had ended")))
    }

    fn reply(&self, id: u64, call: &Call, answer: Result<Answer>) -> Result<()> {
        self.log(call, &answer)?;
        let masked = |why: String| self.attempt.journal.credentials().mask_text(&why).into_owned();
        self.link.answer(id, answer.unwrap_or_else(|why| Answer::Refused(masked(why.to_string()))));
        Ok(())
    }

    fn log(&self, call: &Call, answer: &Result<Answer>) -> Result<()> {
        let refusal = answer.as_ref().err().map(ToString::to_string);
        self.attempt.journal.append(ToolCall {
            tool: call.name().into(),
            ok: answer.is_ok(),
            refusal,
        })
    }

    fn perform(
        &mut self,
        tool: &Tool,
        sandbox: &Sandbox,
        workspace: Option<&Workspace>,
    ) -> Result<Answer> {
        let (attempt, pinned) = (self.attempt, &self.plan.pinned);
        let text = match (tool, workspace) {
            (Tool::FetchPage { .. }, _) => return Ok(Answer::GoAhead),
            (Tool::StartService { service }, _) => self.services.start(
                service,
                attempt.runner,
                (&self.resources.network, Some(sandbox)),
                &attempt.journal,
                attempt.control,
            )?,
            (_, None) => {
                return Err(invalid(format!(
                    "{} is for the agent, not for setup or the tests",
                    tool.name()
                )));
            }
            (Tool::CheckChange {}, Some(workspace)) => {
                let _frozen = self.resources.group.freeze()?;
                return attempt.check(self.plan, workspace);
            }
            (Tool::AskHuman { question }, _) if question.trim().is_empty() => {
                return Err(invalid("the question is empty"));
            }
            (Tool::AskHuman { .. }, _) => String::new(),
            (Tool::ReadIssue { number }, _) => {
                self.forge(tool, Some(*number))?.read_issue(*number)?
            }
            (Tool::ListIssues {}, _) => self.forge(tool, None)?.list_issues()?,
            (Tool::ReadPullRequest { number }, _) => {
                self.forge(tool, Some(*number))?.read_pull_request(*number)?
            }
            (Tool::ReadCheckLog { check }, _) => {
                self.forge(tool, None)?.read_check_log(pinned.branch.as_str(), check.as_deref())?
            }
            (Tool::RecallClaims { query, paths }, _) => {
                let paths: Vec<_> = paths.iter().map(|path| path.to_string()).collect();
                attempt
                    .runner
                    .store()?
                    .claims()
                    .recall(&pinned.source.origin().id(), query, &paths)?
                    .to_string()
            }
            (Tool::RecordClaim { .. }, _) if attempt.job.replay.is_some() => {
                "This is a replay, so nothing was stored.".into()
            }
            (Tool::RecordClaim { kind, statement, scope, anchors, quote }, _) => {
                self.suggest(Draft {
                    kind: kind_of(*kind),
                    statement: statement.to_string(),
                    scope: scope.to_string(),
                    anchors: anchors.iter().map(|path| path.to_string()).collect(),
                    evidence: self.evidence(quote.as_deref()),
                })?
            }
        };
        Ok(Answer::Text(text))
    }

    /// The repository on its forge, with the read already in the log.
    fn forge(&self, tool: &Tool, number: Option<u64>) -> Result<&forge::Repository> {
        let forge = self.plan.pinned.source.forge.as_ref();
        let forge = forge.ok_or_else(|| {
            invalid("this repository is on no forge that the operator has configured")
        })?;
        self.attempt.journal.append(ForgeRead { tool: tool.name().into(), number })?;
        Ok(forge)
    }

    fn evidence(&self, quote: Option<&str>) -> Vec<Evidence> {
        let job = self.attempt.job;
        let session = job.session.as_ref().map_or(&job.id, |session| &session.id);
        let quote = quote
            .filter(|quote| !quote.trim().is_empty())
            .map(|quote| (store::Source::Quote, quote));
        let all = quote.into_iter().chain([(store::Source::Session, session.as_str())]);
        all.map(|(source, text)| Evidence {
            source,
            text: text.into(),
            date: jiff::Timestamp::now(),
        })
        .collect()
    }

    fn suggest(&self, draft: Draft) -> Result<String> {
        let (attempt, credentials) = (self.attempt, self.attempt.journal.credentials());
        let holds_credential = |bytes: &[u8]| credentials.find(bytes).is_some();
        let repo = self.plan.pinned.source.repo();
        Ok(
            match attempt.runner.store()?.claims().suggest(
                &repo,
                &draft,
                &attempt.job.id,
                holds_credential,
            )? {
                Suggested::New(claim) => {
                    format!("Suggested as claim {}. A person decides whether it holds.", claim.id)
                }
                Suggested::Repeat => "This was suggested before, so nothing was added.".into(),
            },
        )
    }
}

fn kind_of(kind: ClaimKind) -> Kind {
    match kind {
        ClaimKind::Invariant => Kind::Invariant,
        ClaimKind::Rejected => Kind::Rejected,
        ClaimKind::Decision => Kind::Decision,
        ClaimKind::Preference => Kind::Preference,
        ClaimKind::Fact => Kind::Fact,
    }
}
