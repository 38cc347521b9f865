//! A policy held against a past attempt: `policy suggest` and `policy check --against`.
//!
//! Both work from the evidence alone, so the repository may have changed or gone.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
use attempt::{Documents, Needs, Runner};
use evidence::{
    Decision, Egress, Event, FileStatus, Phase, PolicyInForce, Reason, Receipt, Rules, Via, wording,
};
use policy::{ChangedFile, Denied, Hostname, Policy, RepoPath, Source, TOOL_PREFIX, Violation};
use serde::Serialize;
use serde_json::json;

use super::output::print_json;
use crate::cli::terminal::{inert, print, table};
use crate::cli::{Context, DONE, bad_input};

const MAX_ROWS: usize = 100;

struct PastAttempt {
    receipt: Receipt,
    policy: PolicyInForce,
    rules: Rules,
    /// Hosts that were reached by the policy's leave, and not by the operator's for setup.
    reached: BTreeMap<String, u64>,
}

/// One thing that the attempt did or tried, and the rule that decides on it.
#[derive(Serialize)]
struct Finding {
    kind: &'static str,
    name: String,
    detail: String,
}

impl PastAttempt {
    fn read(runner: &Runner, attempt: &str) -> Result<Self> {
        let dir = runner.attempt(attempt)?;
        let (attempt, mut receipt) = (dir.attempt(), Receipt::new(dir.attempt()));
        let (mut policy, mut rules, mut reached) = (None, None, BTreeMap::new());
        for record in dir.events()? {
            let record = record?;
            receipt.apply_record(&record);
            match record.event {
                Event::Policy(in_force) => policy = Some(in_force),
                Event::Rules(stated) => rules = Some(stated),
                Event::Egress(Egress {
                    decision: Decision::Allow { .. },
                    via,
                    phase,
                    host,
                    ..
                }) => {
                    let for_setup = |policy: &PolicyInForce| policy.setup_hosts.contains(&host);
                    if via != Via::Dns
                        && !(phase == Phase::Setup && policy.as_ref().is_some_and(for_setup))
                    {
                        *reached.entry(host).or_default() += 1;
                    }
                }
                _ => {}
            }
        }
        let (policy, rules) = policy.zip(rules).ok_or_else(|| {
            bad_input(format!("{attempt} loaded no policy; `runnerd receipt {attempt}` says why"))
        })?;
        Ok(Self { receipt, policy, rules, reached })
    }
}

pub(in crate::cli) fn suggest(context: &Context, attempt: &str) -> Result<ExitCode> {
    let runner = super::open(context, Needs::default())?;
    let PastAttempt { receipt, policy: PolicyInForce { source, .. }, rules, .. } =
        PastAttempt::read(&runner, attempt)?;
    let policy = rules.to_policy(source, &runner.config().platform_hosts())?;
    let denied = receipt.network.denied.iter().filter(|denied| denied.host != evidence::OTHERS);
    let hosts: Vec<_> = denied.map(|denied| (&*denied.host, denied.reason.as_str())).collect();
    let refused = receipt.tools.iter().filter(|tool| tool.refused > 0);
    let tools = refused.map(|tool| format!("{TOOL_PREFIX}{}", tool.tool));
    let tools: Vec<_> = tools.filter(|tool| policy.tool(tool).is_err()).collect();
    let files = receipt.change.files.iter().map(|file| ChangedFile {
        path: &file.path,
        is_new: file.status == FileStatus::Added,
        lines: file.lines,
    });
    print(inert(&policy.suggest(&Denied {
        hosts: &hosts,
        tools: &tools.iter().map(String::as_str).collect::<Vec<_>>(),
        violations: &receipt.violations,
        files: &files.collect::<Vec<_>>(),
    })))?;
    DONE
}

/// The file takes the baseline's place, under the `jern.json` that the attempt had.
pub(in crate::cli) fn against(
    context: &Context,
    file: &Path,
    attempt: &str,
    json: bool,
) -> Result<ExitCode> {
    let baseline = Some(Documents::read(file)?);
    let runner = super::open(context, Needs::default())?;
    let past = PastAttempt::read(&runner, attempt)?;
    let jern_json = Some(past.rules.document(Source::JernJson));
    let attempt = &past.receipt.attempt;
    let policy = Documents { baseline, jern_json }.load_from(file, runner.config())?;
    let (denied, allowed) = (would_deny(&past, &policy), would_allow(&past.receipt, &policy));
    if json {
        let against = json!({ "attempt": attempt, "would_deny": denied, "would_allow": allowed });
        let (digest, source, warnings) = (policy.digest(), policy.source(), policy.warnings());
        print_json(
            &json!({ "digest": digest, "source": source, "warnings": warnings, "against": against }),
        )?;
        return DONE;
    }
    let mut text = format!("Policy  {}\nDigest  {}\n\n", file.display(), policy.digest());
    text += &match denied.is_empty() {
        true => format!("It would have denied nothing that {attempt} did.\n"),
        false => format!("Of what {attempt} did, it would have denied:\n{}", list(&denied)),
    };
    if !allowed.is_empty() {
        text += &format!("\nOf what was denied, it would have allowed:\n{}", list(&allowed));
    }
    text.extend(policy.warnings().iter().map(|warning| format!("\nwarning: {warning}\n")));
    print(inert(&text))?;
    DONE
}

fn would_deny(past: &PastAttempt, policy: &Policy) -> Vec<Finding> {
    let (receipt, mut found) = (&past.receipt, Vec::new());
    for (host, &times) in past.reached.iter().filter(|(host, _)| !lists(policy, host)) {
        let detail = format!("not in network_allow; reached {}", wording::count(times, "time"));
        found.push(Finding::new("host", host, detail));
    }
    found.extend(violations(receipt, policy).iter().map(Finding::from));
    for tool in receipt.tools.iter().filter(|tool| tool.calls > tool.refused) {
        if let Err(refusal) = policy.tool(&format!("{TOOL_PREFIX}{}", tool.tool)) {
            found.push(Finding::new("tool", &tool.tool, refusal));
        }
    }
    let undeclared =
        receipt.services.started.iter().filter(|name| !policy.services().contains(name));
    found.extend(undeclared.map(|name| Finding::new("service", name, "not in services")));
    if (receipt.memory.restored || receipt.memory.updated) && !policy.memory() {
        found.push(Finding::new("memory", "", "it was used, and is not allowed"));
    }
    found
}

fn would_allow(receipt: &Receipt, policy: &Policy) -> Vec<Finding> {
    let unlisted =
        receipt.network.denied.iter().filter(|denied| denied.reason == Reason::NotAllowed);
    let hosts = unlisted.filter(|denied| lists(policy, &denied.host)).map(|denied| {
        Finding::new(
            "host",
            &denied.host,
            format!("denied {}", wording::count(denied.count, "time")),
        )
    });
    let still = violations(receipt, policy);
    let lifted = receipt.violations.iter().filter(|old| {
        // A path that one rule no longer forbids may be forbidden by another.
        let same =
            |new: &Violation| new.path == old.path && (new.path.is_some() || new.rule == old.rule);
        is_of_policy(old) && !still.iter().any(same)
    });
    hosts.chain(lifted.map(Finding::from)).collect()
}

/// What the gate would say of the attempt's change.
fn violations(receipt: &Receipt, policy: &Policy) -> Vec<Violation> {
    let change = &receipt.change;
    let by_path = change.files.iter().flat_map(|file| {
        // The receipt's escapes change no decision, since no rule may hold a backslash.
        let found = policy.check_path(&RepoPath::new(file.path.as_str())).into_iter();
        found.map(|violation| Violation { path: Some(file.path.clone()), ..violation })
    });
    let totals = policy.check_totals(change.files_edited, change.lines_changed);
    let fixed = receipt.violations.iter().filter(|violation| !is_of_policy(violation));
    by_path.chain(totals).chain(fixed.cloned()).collect()
}

/// Whether a policy decides on it. No policy lifts the gate's other rules.
fn is_of_policy(violation: &Violation) -> bool {
    use policy::Rule::{EditsWithin, MaxFilesEdited, MaxLinesChanged, ProtectedPaths};
    matches!(violation.rule, EditsWithin | ProtectedPaths | MaxFilesEdited | MaxLinesChanged)
}

fn lists(policy: &Policy, host: &str) -> bool {
    Hostname::from_wire(host).is_ok_and(|host| policy.hosts().contains(&host))
}

fn list(findings: &[Finding]) -> String {
    let row =
        |found: &Finding| [format!("  {}", found.kind), found.name.clone(), found.detail.clone()];
    let rows = table(&findings.iter().take(MAX_ROWS).map(row).collect::<Vec<_>>());
    match findings.len().saturating_sub(MAX_ROWS) {
        0 => rows,
        more => format!("{rows}  and {more} more, which --json lists\n"),
    }
}

impl Finding {
    fn new(kind: &'static str, name: &str, detail: impl ToString) -> Self {
        Self { kind, name: name.to_owned(), detail: detail.to_string() }
    }
}

impl From<&Violation> for Finding {
    fn from(violation: &Violation) -> Self {
        let Violation { rule, source, detail, .. } = violation;
        match &violation.path {
            Some(path) => Self::new("path", path, format!("{detail} ({rule}, from {source})")),
            None => Self::new("change", &rule.to_string(), format!("{detail} (from {source})")),
        }
    }
}
