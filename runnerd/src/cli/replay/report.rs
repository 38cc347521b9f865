//! How a replay compares with its recording.

use std::collections::{BTreeMap, BTreeSet};

use attempt::Recorded;
use evidence::{Receipt, terminal_line, wording};
use recording::{Difference, Kind, first_difference, steps_naming};
use serde::Serialize;

const MAX_ROWS: usize = 20;
const MAX_STEPS: usize = 8;

#[derive(Serialize)]
pub(super) struct Report {
    pub(super) same: bool,
    same_change: bool,
    same_verdict: bool,
    /// The first step that differed. One can, and still lead to the same change.
    difference: Option<Difference>,
    /// The files whose change or verdict differs.
    files: Vec<File>,
    /// The replay's.
    receipt: Receipt,
    #[serde(skip)]
    recorded_verdict: String,
}

#[derive(Serialize)]
struct File {
    path: String,
    detail: String,
    /// Those whose tool calls name it.
    steps: BTreeSet<u64>,
}

impl Report {
    pub(super) fn new(recorded: &Recorded, actual: &Recorded) -> Self {
        let (was, now) = (&recorded.receipt, &actual.receipt);
        let ([old, new], mut details) = ([recorded, actual].map(changes), BTreeMap::new());
        for path in old.keys().chain(new.keys()).filter(|path| old.get(*path) != new.get(*path)) {
            let detail = match (old.contains_key(path), new.contains_key(path)) {
                (true, false) => "changed only in the recording",
                (false, true) => "changed only in the replay",
                _ => "changed in another way",
            };
            details.insert(*path, detail.to_owned());
        }
        for (one, other, when) in [(was, now, "no longer refused"), (now, was, "refused now")] {
            for found in one.violations.iter().filter(|it| !rules(other).contains(&rule(it))) {
                details.extend(
                    found.path.as_deref().map(|path| (path, format!("{when}: {}", found.detail))),
                );
            }
        }
        let file = |(path, detail): (&str, String)| File {
            path: path.into(),
            detail,
            steps: steps_naming(&recorded.entries, path),
        };
        let is_judged = was.change.judged && now.change.judged;
        let same_change =
            is_judged && recorded.patch == actual.patch && was.change.files == now.change.files;
        let same_verdict = is_judged && rules(was) == rules(now);
        Self {
            same: same_change && same_verdict,
            same_change,
            same_verdict,
            difference: first_difference(&recorded.entries, &actual.entries),
            files: details.into_iter().map(file).collect(),
            receipt: now.clone(),
            recorded_verdict: verdict(was),
        }
    }

    pub(super) fn to_text(&self) -> String {
        let Self { receipt, recorded_verdict, .. } = self;
        let mut rows = Vec::new();
        match &self.difference {
            Some(difference) => rows.extend(describe(difference)),
            None => {
                let steps = receipt.recording.unwrap_or_default().steps;
                rows.push(("Steps", format!("{} as recorded", wording::count(steps, "step"))));
            }
        }
        let files = wording::count(receipt.change.files_edited, "file");
        let like = if self.same_change { "as recorded" } else { "not as recorded" };
        rows.push(("Change", format!("{files}, {like}")));
        rows.extend(self.files.iter().take(MAX_ROWS).map(|File { path, detail, steps }| {
            let shown: Vec<_> = steps.iter().take(MAX_STEPS).map(u64::to_string).collect();
            let more = if steps.len() > MAX_STEPS { " and more" } else { "" };
            let named = match steps.len() {
                0 => String::new(),
                1 => format!("; named in step {}", shown[0]),
                _ => format!("; named in steps {}{more}", shown.join(", ")),
            };
            ("", format!("{path}: {detail}{named}"))
        }));
        rows.extend(self.files.get(MAX_ROWS).map(|_| ("", "and more, which --json lists".into())));
        rows.push(match self.same_verdict {
            true => ("Verdict", format!("{}, as recorded", verdict(receipt))),
            false => ("Verdict", format!("{}; recorded: {recorded_verdict}", verdict(receipt))),
        });
        let of_whole = receipt.violations.iter().filter(|found| found.path.is_none());
        rows.extend(of_whole.map(|found| ("", found.detail.clone())));
        rows.extend(receipt.error.clone().map(|error| ("Error", error)));
        rows.extend(receipt.notices.iter().take(MAX_ROWS).map(|notice| ("Notice", notice.clone())));
        rows.push(("Next", format!("runnerd transcript {}", receipt.attempt)));
        let rows =
            rows.iter().map(|(label, text)| format!("  {label:<10}{}\n", terminal_line(text)));
        format!(
            "{}  {}, a replay of {}\n{}",
            if self.same { "Same" } else { "Different" },
            receipt.attempt,
            receipt.replay_of.as_deref().unwrap_or_default(),
            rows.collect::<String>()
        )
    }
}

fn describe(difference: &Difference) -> Vec<(&'static str, String)> {
    let Difference { step, kind, tool_call, recorded, actual } = difference;
    let what = match kind {
        Kind::System => "the system prompt",
        Kind::Prompt => "the prompt",
        Kind::ToolResult => "a tool's result",
        _ => "the model's reply",
    };
    let call = tool_call.as_ref().map(|call| {
        let [start, _] = wording::contrast([&call.text, ""]);
        ("Call", format!("{} {start}", call.tool.as_deref().unwrap_or_default()))
    });
    let side = |text: &Option<String>| text.clone().unwrap_or("(not there)".into());
    let first = ("Steps", format!("step {step} is the first that differs, in {what}"));
    [first]
        .into_iter()
        .chain(call)
        .chain([("Recorded", side(recorded)), ("Actual", side(actual))])
        .collect()
}

/// Each changed file with its part of the patch. A file that git had to quote has none.
fn changes(run: &Recorded) -> BTreeMap<&str, Vec<&[u8]>> {
    let files = run.receipt.change.files.iter();
    let mut all: BTreeMap<_, Vec<_>> = files.map(|file| (file.path.as_str(), Vec::new())).collect();
    let mut path = "";
    for line in run.patch.split_inclusive(|&byte| byte == b'\n') {
        if let Some(names) = line.strip_prefix(b"diff --git a/") {
            path = str::from_utf8(&names[..names.len().saturating_sub(4) / 2]).unwrap_or_default();
        }
        all.get_mut(path).into_iter().for_each(|lines| lines.push(line));
    }
    all
}

/// A rule's wording and its layer are no part of the verdict.
fn rule(found: &policy::Violation) -> (String, Option<&str>) {
    (found.rule.to_string(), found.path.as_deref())
}

fn rules(receipt: &Receipt) -> BTreeSet<(String, Option<&str>)> {
    receipt.violations.iter().map(rule).collect()
}

fn verdict(receipt: &Receipt) -> String {
    match receipt.violations.len() {
        _ if !receipt.change.judged => "none".into(),
        0 => "passed".into(),
        count => format!("refused, with {}", wording::count(count as u64, "violation")),
    }
}
