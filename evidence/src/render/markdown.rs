//! The receipt as the body of a pull request.

use super::sections::{Line, Span, headline, sections};
use super::terminal::quote_lines;
use crate::Receipt;
use crate::inert::{
    code_span, defuse, longest_backtick_run, markdown_code, shorten, terminal_line,
};

// Together with the length of lists, these keep a body within GitHub's 65,536 characters.
const MAX_TEXT_CHARS: usize = 200;
const MAX_QUOTE_CHARS: usize = 3000;
/// A span or block is fenced by more backticks than it holds, which could triple its size.
const LONG_RUN: &str = "````````";

impl Receipt {
    /// Markdown in which all untrusted text is code.
    ///
    /// A pull request is opened before its attempt finishes, so a partial receipt whose commit has
    /// passed the gate is headed by that fact.
    pub fn to_markdown(&self) -> String {
        let passed = self.partial && self.publishing.is_some();
        let headline = if passed { "Passed the gate" } else { headline(self) };
        let mut text = format!("### {headline}: {}\n\n", markdown_code(&self.attempt));
        for section in sections(self).iter().filter(|section| !(passed && section.label == "State"))
        {
            text += &format!("- **{}**", section.label);
            match section.lines.as_slice() {
                [only] => text += &format!(": {}\n", line(only)),
                lines => {
                    text.push('\n');
                    text.extend(lines.iter().map(|each| format!("  - {}\n", line(each))));
                }
            }
            text.extend(section.quote.map(block));
        }
        text
    }
}

fn line(line: &Line) -> String {
    let spans = line.0.iter().map(|span| match span {
        Span::Trusted(text) => text.clone(),
        Span::Untrusted(text) => code_span(&bounded(&terminal_line(text), MAX_TEXT_CHARS)),
    });
    spans.collect()
}

/// A fenced block inside a list item.
fn block(quote: &str) -> String {
    let body = bounded(&quote_lines(quote).join("\n"), MAX_QUOTE_CHARS);
    let fence = "`".repeat(longest_backtick_run(&body).max(2) + 1);
    format!("{fence}text\n{body}\n{fence}").lines().map(|line| format!("  {line}\n")).collect()
}

fn bounded(text: &str, width: usize) -> String {
    shorten(defuse(text).replace(LONG_RUN, &format!("{LONG_RUN} ")), width)
}
