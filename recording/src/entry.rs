//! The transcript: what was said and done, in one form for every API.

use evidence::{markdown_block, markdown_code, string_enum, terminal_line, wording};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// Of one line of a brief entry.
const BRIEF_WIDTH: usize = 160;

string_enum! {
    /// What an entry of a transcript is.
    Kind {
        System = "system",
        Prompt = "prompt",
        Thinking = "thinking",
        Reply = "reply",
        ToolCall = "tool_call",
        ToolResult = "tool_result",
        Error = "error",
    }
}

/// One part of a step. All of its text is an agent's or a model's.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
pub struct Entry {
    /// A step is one call of a model, with the results of the tools that it called.
    pub step: u64,
    /// The call through the gateway that carried it.
    pub call: u64,
    #[schema(inline)]
    pub kind: Kind,
    /// For a tool's call and its result.
    pub tool: Option<String>,
    /// The same in a tool's call and its result.
    pub id: Option<String>,
    /// Of a tool's call, its input.
    pub text: String,
    /// Whether the agent marked a result as a failure. Not every API has such a mark.
    pub is_error: bool,
}

/// Reads a transcript's file, whole or as it grows.
#[derive(Default)]
pub struct Transcript {
    unfinished: Vec<u8>,
    unreadable: u64,
}

impl Transcript {
    /// The entries that these bytes complete.
    pub fn push(&mut self, bytes: &[u8]) -> Vec<Entry> {
        let mut entries = Vec::new();
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            self.unfinished.extend(piece);
            if piece.ends_with(b"\n") {
                match serde_json::from_slice(&std::mem::take(&mut self.unfinished)) {
                    Ok(entry) => entries.push(entry),
                    Err(_) => self.unreadable += 1,
                }
            }
        }
        entries
    }

    /// How many lines so far were no whole entry.
    pub fn unreadable(&self) -> u64 {
        self.unreadable + u64::from(!self.unfinished.is_empty())
    }
}

impl Entry {
    pub(crate) fn new(kind: Kind, text: impl Into<String>) -> Self {
        Self { step: 0, call: 0, kind, tool: None, id: None, text: text.into(), is_error: false }
    }

    /// Whether a line from a [`crate::Writer`] belongs to the transcript.
    pub fn is_line(line: &[u8]) -> bool {
        line.starts_with(br#"{"step":"#)
    }

    /// Whether the agent sent it, and not the model.
    pub fn is_request(&self) -> bool {
        matches!(self.kind, Kind::System | Kind::Prompt | Kind::ToolResult)
    }

    pub fn label(&self) -> &'static str {
        match self.kind {
            Kind::System => "System",
            Kind::Prompt => "Prompt",
            Kind::Thinking => "Thinking",
            Kind::Reply => "Reply",
            Kind::ToolCall => "Call",
            Kind::ToolResult if self.is_error => "Failed",
            Kind::ToolResult => "Result",
            Kind::Error => "Error",
        }
    }

    /// Safe for a terminal. Every line of the text is indented, so that none can pass for an entry.
    /// With `most_lines`, long lines are cut too.
    pub fn to_terminal(&self, most_lines: Option<usize>) -> String {
        let tool = self.tool.as_deref().filter(|_| self.kind == Kind::ToolCall);
        let text = self.text.trim_end().trim_start_matches(['\r', '\n']);
        let text = tool.map_or(text.into(), |tool| format!("{tool} {text}"));
        let width = most_lines.map_or(usize::MAX, |_| BRIEF_WIDTH);
        let line = |line: &str| match line.split_at(line.floor_char_boundary(width)) {
            (line, "") => terminal_line(&line.replace('\t', "    ")),
            (start, _) => terminal_line(&start.replace('\t', "    ")) + "…",
        };
        let mut lines: Vec<_> =
            text.lines().take(most_lines.unwrap_or(usize::MAX)).map(line).collect();
        if let rest @ 1.. = text.lines().count() - lines.len() {
            lines.push(format!("… {}", wording::count(rest as u64, "more line")));
        }
        let shown =
            format!("{:>4}  {:<9} {}", self.step, self.label(), lines.join("\n                "));
        shown.lines().map(|line| format!("{}\n", line.trim_end())).collect()
    }

    /// Markdown in which all of its text is code.
    pub fn to_markdown(&self) -> String {
        let tool = self.tool.as_deref().map(|tool| format!(" {}", markdown_code(tool)));
        let (step, label, text) = (self.step, self.label(), markdown_block(&self.text));
        format!("**Step {step}: {label}**{}\n\n{text}\n", tool.unwrap_or_default())
    }
}
