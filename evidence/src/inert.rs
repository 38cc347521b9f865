//! Makes one piece of untrusted text harmless where it is shown.

/// Shows nothing, and keeps a forge from recognising the word that it stands in.
const WORD_JOINER: char = '\u{2060}';

/// One line with no control, direction-changing or invisible characters: those are spelled out.
pub fn terminal_line(text: &str) -> String {
    let mut line = String::with_capacity(text.len());
    text.chars().for_each(|character| push_visible(&mut line, character));
    line
}

/// The same JSON, with `\u` escapes for what [`terminal_line`] spells out.
pub fn terminal_json(json: &str) -> String {
    let mut safe = String::with_capacity(json.len());
    for character in json.chars() {
        // Valid JSON has characters below the space only as the space between its values.
        if character >= ' ' && is_hidden(character) {
            let units = character.encode_utf16(&mut [0; 2]).to_vec();
            safe.extend(units.iter().map(|unit| format!("\\u{unit:04x}")));
        } else {
            safe.push(character);
        }
    }
    safe
}

pub(crate) fn push_visible(text: &mut String, character: char) {
    if is_hidden(character) {
        text.extend(character.escape_default());
    } else {
        text.push(character);
    }
}

fn is_hidden(character: char) -> bool {
    let deceives = matches!(character,
        '\u{061c}' | '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}'
        | '\u{2060}'..='\u{206f}' | '\u{feff}' | '\u{e0000}'..='\u{e007f}');
    character.is_control() || deceives
}

/// One cell of a CSV row, which a spreadsheet does not take for a formula.
pub fn csv_cell(text: &str) -> String {
    let mut cell = terminal_line(text);
    if cell.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']) {
        cell.insert(0, '\'');
    }
    // Where the list separator is a semicolon, a spreadsheet starts a new cell at each.
    for sign in ['=', '+', '-', '@'] {
        cell = cell.replace(&format!(";{sign}"), &format!(";'{sign}"));
    }
    if cell.contains([',', ';', '"']) { format!("\"{}\"", cell.replace('"', "\"\"")) } else { cell }
}

/// The last name of a path, as it can stand between the quotes of a `Content-Disposition` header.
pub fn download_name(path: &str) -> String {
    let name = path.rsplit('/').next().unwrap_or(path);
    name.replace(
        |character: char| !character.is_ascii_alphanumeric() && !"._-".contains(character),
        "_",
    )
}

/// A Markdown code span, which holds no mention, link, HTML or reference that closes an issue.
pub fn markdown_code(text: &str) -> String {
    code_span(&defuse(&terminal_line(text)))
}

/// A fenced Markdown block, which is as inert as [`markdown_code`].
pub fn markdown_block(text: &str) -> String {
    let line = |line: &str| line.split('\t').map(terminal_line).collect::<Vec<_>>().join("\t");
    let body = defuse(&text.trim_end().lines().map(line).collect::<Vec<_>>().join("\n"));
    let fence = "`".repeat(longest_backtick_run(&body).max(2) + 1);
    format!("{fence}text\n{body}\n{fence}\n")
}

pub(crate) fn code_span(line: &str) -> String {
    let ticks = "`".repeat(longest_backtick_run(line) + 1);
    let pad = if line.is_empty() || line.contains('`') { " " } else { "" };
    format!("{ticks}{pad}{line}{pad}{ticks}")
}

pub(crate) fn longest_backtick_run(text: &str) -> usize {
    text.split(|character| character != '`').map(str::len).max().unwrap_or(0)
}

/// Breaks up mentions, issue references and URLs. Code formatting alone would not do: a squash
/// merge can copy a pull request's body into a commit message, where it has no meaning.
pub(crate) fn defuse(line: &str) -> String {
    let mut defused = String::with_capacity(line.len());
    for (index, character) in line.char_indices() {
        let before = &line.as_bytes()[..index];
        let breaks = match before {
            [.., b'@'] => character.is_alphanumeric(),
            [.., b'#' | b'!'] | [.., b'G' | b'g', b'H' | b'h', b'-'] => character.is_ascii_digit(),
            [.., b':', b'/'] => character == '/',
            _ => false,
        };
        if breaks {
            defused.push(WORD_JOINER);
        }
        defused.push(character);
    }
    defused
}

/// At most `width` characters, and a mark if there were more.
pub(crate) fn shorten(mut text: String, width: usize) -> String {
    if let Some((end, _)) = text.char_indices().nth(width) {
        text.truncate(end);
        text.push('…');
    }
    text
}
