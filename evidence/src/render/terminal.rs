//! The receipt on a terminal.

use super::TerminalFilter;
use super::sections::{Line, Section, Span, headline, sections};
use crate::inert::{shorten, terminal_line};
use crate::{Outcome, Reason, Receipt};

const LABEL_WIDTH: usize = 10;
const MAX_TEXT_CHARS: usize = 1000;
const MAX_QUOTE_LINES: usize = 40;

impl Receipt {
    /// A few aligned lines, ending with the commands that are worth running next.
    pub fn to_terminal(&self, colours: bool) -> String {
        let paint = |style: &str, text: &str| match colours {
            true => format!("\x1b[{style}m{text}\x1b[0m"),
            false => text.to_owned(),
        };
        let style = match self.outcome {
            Some(Outcome::Published | Outcome::NoChange | Outcome::NotPublished) => "1;32",
            Some(Outcome::Failed | Outcome::Rejected | Outcome::Refused) => "1;31",
            None => "1;33",
        };
        let mut text =
            format!("{}  {}\n", paint(style, headline(self)), terminal_line(&self.attempt));
        let sections = sections(self);
        let rows = sections.iter().map(|section| (section.label, lines(section)));
        for (label, lines) in rows.chain([("Next", self.next_steps())]) {
            for (index, line) in lines.iter().enumerate() {
                let label = format!("{:LABEL_WIDTH$}", if index == 0 { label } else { "" });
                text += &format!("  {}{line}\n", paint("2", &label));
            }
        }
        text
    }

    fn next_steps(&self) -> Vec<String> {
        let unlisted_host =
            self.network.denied.iter().any(|host| host.reason == Reason::NotAllowed);
        let push_failed = self.publishing.is_some() && self.outcome == Some(Outcome::Failed);
        let steps = [
            ("publish", push_failed),
            ("diff", self.change.files_edited > 0),
            ("transcript", self.recording.is_some_and(|recording| recording.steps > 0)),
            ("output", self.tests.as_ref().is_some_and(|tests| !tests.passed)),
            ("artifacts", self.artifacts.as_ref().is_some_and(|all| !all.files.is_empty())),
            (
                "policy suggest",
                unlisted_host || self.violations.iter().any(|one| one.rule != policy::Rule::Tests),
            ),
            (
                "shell --publish --from",
                self.outcome == Some(Outcome::NotPublished) && self.replay_of.is_none(),
            ),
        ];
        let steps = steps.iter().filter(|(_, applies)| *applies);
        steps
            .map(|(command, _)| format!("runnerd {command} {}", terminal_line(&self.attempt)))
            .collect()
    }
}

fn lines(section: &Section) -> Vec<String> {
    // The bar keeps an agent's lines from passing for the receipt's own.
    let quoted = section.quote.into_iter().flat_map(quote_lines).map(|line| format!("│ {line}"));
    section.lines.iter().map(line).chain(quoted).collect()
}

fn line(line: &Line) -> String {
    let spans = line.0.iter().map(|span| match span {
        Span::Trusted(text) => text.clone(),
        Span::Untrusted(text) => shorten(terminal_line(text), MAX_TEXT_CHARS),
    });
    spans.collect()
}

/// The text as bounded lines without control characters.
pub(super) fn quote_lines(text: &str) -> Vec<String> {
    let mut filter = TerminalFilter::for_output(false);
    let safe = filter.push(text.as_bytes()) + &filter.finish();
    let mut lines = safe.trim_matches('\n').lines();
    let shown = lines.by_ref().take(MAX_QUOTE_LINES);
    let mut shown: Vec<_> = shown.map(|line| shorten(line.to_owned(), MAX_TEXT_CHARS)).collect();
    match lines.count() {
        0 => {}
        rest => shown.push(format!("… and {rest} more")),
    }
    shown
}
