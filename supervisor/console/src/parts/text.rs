//! Ids, numbers and times.

use evidence::{terminal_line, wording};
use jiff::{SignedDuration, Timestamp};
use maud::{Markup, html};

/// The start of a commit id or digest. A pointer or a copy gets the whole.
pub(crate) fn short(id: &str) -> Markup {
    let (start, rest) = id.split_at(wording::abbreviate(id).len());
    html! {
        code.id title=(terminal_line(id)) { (terminal_line(start)) span { (terminal_line(rest)) } }
    }
}

/// `1,234`. A zero is faint, so that the eye finds the others.
pub(crate) fn number(value: u64) -> Markup {
    let digits = value.to_string();
    let groups = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy);
    html! { span.zero[value == 0] { (groups.collect::<Vec<_>>().join(",")) } }
}

pub(crate) fn size(bytes: u64) -> Markup {
    html! { span.zero[bytes == 0] title=(wording::count(bytes, "byte")) { (wording::size(bytes)) } }
}

/// In UTC, like the logs.
pub(crate) fn time(time: Timestamp) -> Markup {
    html! {
        time datetime=(time) title=(time) {
            span.muted { (time.strftime("%Y-%m-%d ")) } (time.strftime("%H:%M:%S"))
        }
    }
}

pub(crate) fn duration(length: SignedDuration) -> String {
    match length.as_secs() {
        ..1 => format!("{} ms", length.as_millis().max(0)),
        1..60 => format!("{:.1} s", length.as_secs_f64()),
        seconds @ 60..3600 => format!("{} min {} s", seconds / 60, seconds % 60),
        seconds => format!("{} h {} min", seconds / 3600, seconds % 3600 / 60),
    }
}

/// Bytes that may be only a part of the total.
pub(crate) fn size_so_far(bytes: u64, is_whole: bool) -> Markup {
    match (bytes, is_whole) {
        (_, true) => size(bytes),
        (0, false) => unknown(),
        (_, false) => html! { small.muted { "at least " } (size(bytes)) },
    }
}

pub(crate) fn unknown() -> Markup {
    html! { span.unknown { "unknown" } }
}
