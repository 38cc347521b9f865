//! Untrusted text in a page. Markup escapes tags; these also spell out what would not show.

use evidence::terminal_line;
use maud::{Markup, html};

/// Untrusted text on one line, which cannot reorder the text around it.
pub fn line(text: &str) -> Markup {
    html! { bdi { (terminal_line(text)) } }
}

/// Untrusted text of several lines.
pub fn block(text: &str) -> Markup {
    let lines: Vec<_> = text.trim_end().lines().map(spelled_out).collect();
    html! { .text { (lines.join("\n")) } }
}

/// One line with its tabs kept.
pub fn spelled_out(text: &str) -> String {
    text.split('\t').map(terminal_line).collect::<Vec<_>>().join("\t")
}
