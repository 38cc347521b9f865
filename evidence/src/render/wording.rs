//! Phrases that receipts, log lines and the console share.

use bytesize::ByteSize;

use crate::{
    AgentAccount, Artifacts, Ended, MemoryAccess, MemoryOperation, Outcome, SessionTotals, Setup,
    Tests,
};

/// "1 file", "2 files".
pub fn count(number: u64, noun: &str) -> String {
    let suffix = match number {
        1 => "",
        _ if noun.ends_with("ch") => "es",
        _ => "s",
    };
    format!("{number} {noun}{suffix}")
}

/// "2 of at most 5 files", or "2 files" where there is no limit.
pub fn against(number: u64, limit: Option<u64>, noun: &str) -> String {
    match limit {
        Some(limit) => format!("{number} of at most {}", count(limit, noun)),
        None => count(number, noun),
    }
}

/// "1.5 KiB".
pub fn size(bytes: u64) -> String {
    ByteSize(bytes).to_string()
}

/// Bytes that may be only a part of the total.
pub fn size_so_far(bytes: u64, is_whole: bool) -> String {
    match (bytes, is_whole) {
        (_, true) => size(bytes),
        (0, false) => "unknown".into(),
        (_, false) => format!("at least {}", size(bytes)),
    }
}

pub(super) fn traffic(up: u64, down: u64) -> String {
    format!("{} up, {} down", ByteSize(up), ByteSize(down))
}

pub(super) fn output(kept: u64, dropped: u64) -> String {
    format!("{} kept, {} dropped", ByteSize(kept), count(dropped, "byte"))
}

/// The first twelve digits of a commit id or digest.
pub fn abbreviate(id: &str) -> &str {
    let digits = id.find(':').map_or(0, |colon| colon + 1);
    &id[..id.floor_char_boundary(digits + 12)]
}

pub fn outcome(outcome: Outcome) -> &'static str {
    match outcome {
        Outcome::Published => "Published",
        Outcome::NoChange => "No change",
        Outcome::Failed => "Failed",
        Outcome::Rejected => "Rejected",
        Outcome::Refused => "Refused",
        Outcome::NotPublished => "Not published",
    }
}

pub fn ending(ended: Ended, exit_code: Option<i32>) -> String {
    let phrase = match (ended, exit_code) {
        (Ended::Exit, Some(code)) => return format!("Exited with status {code}"),
        (Ended::Exit, None) => "Exited",
        (Ended::Asked, _) => "Stopped to ask",
        (Ended::Timeout, _) => "Stopped at the time limit",
        (Ended::TokenCap, _) => "Stopped at the token cap",
        (Ended::OutOfMemory, _) => "Ran out of memory",
        (Ended::Cancelled, _) => "Cancelled",
        (Ended::Interrupted, _) => "Interrupted",
    };
    phrase.to_owned()
}

pub fn setup(setup: &Setup) -> String {
    match setup.exit_code {
        _ if setup.restored => "restored from a snapshot".to_owned(),
        Some(0) if setup.snapshot_kept => "ran, and a snapshot was kept".to_owned(),
        Some(0) => "ran".to_owned(),
        Some(code) => format!("failed with status {code}"),
        None => "was stopped".to_owned(),
    }
}

pub fn session(totals: &SessionTotals) -> String {
    let counts = [
        count(totals.attempts, "attempt"),
        count(totals.files_edited, "file"),
        count(totals.lines_changed, "line"),
        count(totals.input_tokens.saturating_add(totals.output_tokens), "token"),
    ];
    format!("{} in all", counts.join(", "))
}

pub fn tests(tests: &Tests) -> String {
    match tests.exit_code {
        _ if tests.passed => "passed".to_owned(),
        Some(code) => format!("failed with status {code}"),
        None => "did not finish".to_owned(),
    }
}

/// "2 of at most 1000 files, 1.5 KiB of at most 100.0 MiB".
pub fn artifacts(artifacts: &Artifacts) -> String {
    let files = against(artifacts.files.len() as u64, Some(artifacts.max_files), "file");
    format!("{files}, {} of at most {}", size(artifacts.bytes()), size(artifacts.max_bytes))
}

/// The cap at which an agent was stopped before it had finished.
pub fn cap(ended: Ended) -> Option<&'static str> {
    match ended {
        Ended::Timeout => Some("timeout"),
        Ended::TokenCap => Some("token cap"),
        _ => None,
    }
}

/// The totals, and that they are only the agent's word.
pub fn account(account: &AgentAccount) -> String {
    let (allowed, denied) = (count(account.allowed, "call"), account.denied);
    let omitted = match account.denials_omitted.saturating_add(account.memory_omitted) {
        0 => String::new(),
        number => format!(", {number} not listed"),
    };
    format!("the agent's own, and unchecked: {allowed} allowed, {denied} denied{omitted}")
}

pub fn memory_access(access: &MemoryAccess) -> &'static str {
    match (access.action, access.allowed) {
        (MemoryOperation::Read, true) => "memory read",
        (MemoryOperation::Read, false) => "memory read denied",
        (MemoryOperation::Write, true) => "memory written",
        (MemoryOperation::Write, false) => "memory write denied",
    }
}

/// Of two texts, the words around the first place at which they differ.
pub fn contrast(texts: [&str; 2]) -> [String; 2] {
    const BEFORE: usize = 60;
    const AFTER: usize = 140;
    let [one, other] = texts;
    let same = one.bytes().zip(other.bytes()).take_while(|(a, b)| a == b).count();
    let earliest = one.floor_char_boundary(same.saturating_sub(BEFORE));
    let space = one[earliest..one.floor_char_boundary(same)].find(' ').filter(|_| earliest > 0);
    let start = earliest + space.map_or(0, |at| at + 1);
    texts.map(|text| {
        let end = text.floor_char_boundary(same + AFTER);
        let mark = |is_cut| if is_cut { "…" } else { "" };
        format!("{}{}{}", mark(start > 0), &text[start..end], mark(end < text.len()))
    })
}

pub fn recording(recording: &crate::Recording) -> String {
    format!("{}, {}", count(recording.steps, "step"), size(recording.bytes))
}

pub fn resources(used: &crate::Resources) -> String {
    let memory = used.peak_memory_bytes.map_or("unknown".into(), size);
    let cpu =
        used.cpu_milliseconds.map_or("unknown".into(), |it| format!("{:.2} s", it as f64 / 1e3));
    let [disk, max_disk, max_memory] =
        [used.peak_disk_bytes, used.max_disk_bytes, used.max_memory_bytes].map(size);
    format!("memory {memory} of {max_memory}, disk {disk} of {max_disk}, CPU {cpu}")
}

pub fn upstream(used: &crate::UpstreamUse) -> String {
    let passed = match (used.requests, used.connections) {
        (0, 0) => "not reached".into(),
        (requests, 0) => count(requests, "request"),
        (_, connections) => count(connections, "connection"),
    };
    match used.refused {
        0 => passed,
        refused => format!("{passed}, {refused} refused"),
    }
}
