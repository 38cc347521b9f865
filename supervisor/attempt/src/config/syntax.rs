//! What a mistake in the file's text is told as.

/// The parser's message, which quotes the line, less any password, and with a hidden cause named.
pub(super) fn explain(error: &toml::de::Error) -> String {
    let text = error.to_string().lines().map(without_password).collect::<Vec<_>>().join("\n");
    let is_pasted = |c: char| !c.is_ascii() && (c.is_whitespace() || "“”‘’\u{200b}".contains(c));
    match text.chars().find(|c| is_pasted(*c)) {
        Some(found) => format!(
            "{text}\nThe line holds U+{:04X}, as pasted text may; type plain spaces and quotes",
            u32::from(found)
        ),
        None => text,
    }
}

/// The message ends up in receipts and in the journal.
fn without_password(line: &str) -> String {
    let Some((before, after)) = line.rsplit_once('@') else { return line.into() };
    let start = before.find("://").map(|at| at + 3).or(before.rfind(['"', '\'']).map(|at| at + 1));
    match start.filter(|start| before[*start..].contains(':')) {
        Some(start) => {
            format!("{}{}@{after}", &before[..start], "*".repeat(before[start..].chars().count()))
        }
        None => line.into(),
    }
}
