//! A receipt for a terminal and for a pull request.

use std::cmp::Reverse;

use evidence::{markdown_code, terminal_line};

use super::Receipt;

const MAX_LISTED: usize = 20;
const MAX_REASONS: usize = 3;

/// Makes text from the trace safe where it is shown.
type Quote = fn(&str) -> String;

impl Receipt {
    pub fn to_text(&self) -> String {
        let rows = self.rows(terminal_line).into_iter();
        let rows: String = rows.map(|(label, value)| format!("  {label:<13} {value}\n")).collect();
        format!("receipt · {}\n{rows}", self.heading(terminal_line))
    }

    pub fn to_markdown(&self) -> String {
        // A bar ends a table's cell even inside a code span.
        let rows = self.rows(|text| markdown_code(text).replace('|', "\\|")).into_iter();
        let rows: String = rows.map(|(label, value)| format!("| {label} | {value} |\n")).collect();
        format!("**Receipt** · {}\n\n| | |\n|---|---|\n{rows}", self.heading(markdown_code))
    }

    fn heading(&self, quote: Quote) -> String {
        let run = self.run_id.as_deref().map(|id| format!("run {}", quote(id)));
        let gaps = self.gaps();
        let partial = (!gaps.is_empty()).then(|| format!("partial: {}", gaps.join(", ")));
        let parts =
            [run, self.duration_ms.map(duration), self.status.as_deref().map(quote), partial];
        list(parts.into_iter().flatten())
    }

    fn rows(&self, quote: Quote) -> Vec<(&'static str, String)> {
        let mut tools: Vec<_> = self.tools.iter().collect();
        tools.sort_by_key(|(_, count)| Reverse(**count));
        let tools = tools.into_iter().map(|(name, count)| format!("{} ×{count}", quote(name)));
        let mut files = list(self.files_touched.iter().map(|path| quote(path)));
        if self.commits > 0 {
            files +=
                &format!("   ({}, undo with `runnerd agent undo`)", many(self.commits, "commit"));
        }
        let rows = [
            ("model calls", self.model_row(quote)),
            ("tools", list(tools)),
            ("files touched", files),
            ("policy", self.policy_row(quote)),
            ("memory", self.memory_row()),
            ("subagents", list((self.subagents > 0).then(|| self.subagents.to_string()))),
            ("ended by", list(self.reason.as_deref().map(quote))),
            ("trace", quote(&self.trace)),
        ];
        rows.into_iter().filter(|(_, value)| !value.is_empty()).collect()
    }

    fn model_row(&self, quote: Quote) -> String {
        let (calls, input, output) = (self.llm_calls, self.input_tokens, self.output_tokens);
        let model = self.model.as_deref().map_or("unknown model".into(), quote);
        let (spent, budget) = (short(input.saturating_add(output)), &self.budget);
        let parts = [
            Some(format!("{calls} ({model})")),
            Some(format!("{} in / {} out", short(input), short(output))),
            budget.llm_calls.map(|limit| format!("budget {calls}/{limit}")),
            budget.tokens.map(|limit| format!("token budget {spent}/{}", short(limit))),
            (budget.extensions > 0)
                .then(|| format!("extended {}", many(budget.extensions, "time"))),
        ];
        list(parts.into_iter().flatten())
    }

    fn policy_row(&self, quote: Quote) -> String {
        let policy = &self.policy;
        let by_you = policy.approved.saturating_sub(policy.auto_approved);
        let mut reasons: Vec<_> =
            policy.denials.iter().take(MAX_REASONS).map(|it| quote(&it.reason)).collect();
        reasons.extend((policy.denials.len() > MAX_REASONS).then(|| "…".into()));
        let parts = [
            Some(format!("{} allowed", policy.allowed)),
            (by_you > 0).then(|| format!("{by_you} approved by you")),
            (policy.auto_approved > 0).then(|| format!("{} auto-approved", policy.auto_approved)),
            (policy.denied > 0)
                .then(|| format!("{} denied ({})", policy.denied, reasons.join("; "))),
        ];
        list(parts.into_iter().flatten())
    }

    fn memory_row(&self) -> String {
        let count = |op| self.memory.iter().filter(|it| it.allowed && it.op == op).count() as u64;
        let denied = self.memory.iter().filter(|it| !it.allowed).count() as u64;
        let parts = [
            (count("read"), "read"),
            (count("write"), "written"),
            (denied, "denied"),
            (self.memory_omitted, "more"),
        ];
        list(parts.into_iter().filter(|(n, _)| *n > 0).map(|(n, what)| format!("{n} {what}")))
    }
}

fn list(items: impl IntoIterator<Item = String>) -> String {
    let mut items: Vec<_> = items.into_iter().collect();
    if items.len() > MAX_LISTED {
        let rest = items.split_off(MAX_LISTED).len();
        items.push(format!("and {rest} more"));
    }
    items.join(" · ")
}

fn many(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

fn short(tokens: u64) -> String {
    if tokens < 1000 { tokens.to_string() } else { format!("{:.1}k", tokens as f64 / 1000.0) }
}

fn duration(milliseconds: u64) -> String {
    match milliseconds / 1000 {
        0..60 => format!("{:.1}s", milliseconds as f64 / 1000.0),
        seconds => format!("{}m {:02}s", seconds / 60, seconds % 60),
    }
}
