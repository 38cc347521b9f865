//! Reading a command line as a POSIX shell or bash does, far enough to tell that it is one command.

use std::iter::Peekable;
use std::str::Chars;

/// Whether a `shell_allow` entry grants a line: the entry's command, alone or with more arguments.
///
/// A line that chains, redirects, substitutes or sets a variable is never granted.
pub fn shell_allow_grants(entry: &str, line: &str) -> bool {
    match (simple_command(entry), simple_command(line)) {
        (Some(entry), Some(line)) => line.starts_with(&entry),
        _ => false,
    }
}

#[derive(Default, PartialEq, Eq)]
struct Word {
    /// Without its quotes.
    text: String,
    /// Where it has an unquoted character by which the shell may expand it, such as `*`.
    patterns: Vec<usize>,
}

/// The words of a line that is one command with arguments, and nothing else.
fn simple_command(line: &str) -> Option<Vec<Word>> {
    if line.contains(|c: char| c.is_control() && c != '\t' && c != '\n') {
        return None;
    }
    let (mut words, mut word) = (Vec::new(), None::<Word>);
    let mut chars = line.trim_start_matches([' ', '\t', '\n']).chars().peekable();
    while let Some(c) = chars.next() {
        match c {
            ' ' | '\t' => words.extend(word.take()),
            '\n' if chars.all(|c| matches!(c, ' ' | '\t' | '\n')) => {}
            '\n' | ';' | '&' | '|' | '<' | '>' | '(' | ')' | '$' | '`' => return None,
            '#' if word.is_none() => return None,
            '\\' => match chars.next()? {
                '\n' => {}
                c => word.get_or_insert_default().text.push(c),
            },
            '\'' | '"' => quoted(c, &mut chars, &mut word.get_or_insert_default().text)?,
            c => {
                let word = word.get_or_insert_default();
                if matches!(c, '*' | '?' | '[' | '{' | '~') {
                    word.patterns.push(word.text.len());
                }
                word.text.push(c);
            }
        }
    }
    words.extend(word);
    let (program, args) = words.split_first()?;
    let is_plain = !program.text.contains('=')
        && !matches!(program.text.as_str(), "!" | "{" | "[[" | "coproc" | "time")
        && !words.iter().any(|word| substitutes_in_subscript(&word.text))
        && !may_name_a_variable(&program.text, args);
    is_plain.then_some(words)
}

/// Reads up to the closing quote.
fn quoted(quote: char, chars: &mut Peekable<Chars<'_>>, text: &mut String) -> Option<()> {
    loop {
        match chars.next()? {
            c if c == quote => return Some(()),
            '$' | '`' if quote == '"' => return None,
            '\\' if quote == '"' => match chars.next_if(|c| "$`\"\\\n".contains(*c)) {
                Some('\n') => {}
                escaped => text.push(escaped.unwrap_or('\\')),
            },
            c => text.push(c),
        }
    }
}

/// Bash runs a substitution in an array's subscript, even a quoted one.
fn substitutes_in_subscript(word: &str) -> bool {
    word.split_once('[').is_some_and(|(_, rest)| ["$(", "${", "`"].iter().any(|s| rest.contains(s)))
}

/// Braces or a file's name can spell such a subscript too, for a builtin that takes a variable.
fn may_name_a_variable(program: &str, args: &[Word]) -> bool {
    match program {
        "printf" | "test" | "[" => {
            args.iter().any(|arg| arg.text.starts_with("-v") || !arg.patterns.is_empty())
        }
        "declare" | "export" | "getopts" | "let" | "local" | "mapfile" | "read" | "readarray"
        | "readonly" | "typeset" | "unset" | "wait" => true,
        _ => false,
    }
}

/// A word that a shell reads back as this text.
pub(crate) fn quote(text: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-./:".contains(c);
    if !text.is_empty() && text.chars().all(is_plain) {
        return text.into();
    }
    format!("'{}'", text.replace('\'', r"'\''"))
}
