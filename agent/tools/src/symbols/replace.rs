//! `edit_symbol`: putting new source in a definition's place.

use std::collections::HashSet;
use std::sync::atomic::AtomicBool;

use policy::RepoPath;

use super::language::{Language, SUPPORTED};
use super::name::Name;
use super::source::Source;
use super::{indent_before, parse};
use crate::answer::clip;
use crate::error::{Result, fail};

const LISTED_CHOICES: usize = 20;

pub(crate) fn replace(
    path: &RepoPath,
    text: &str,
    name: &str,
    new: &str,
    cancel: &AtomicBool,
) -> Result<String> {
    let Some(language) = Language::of(path) else { fail!("it is not {SUPPORTED}; use edit_file") };
    let source = parse(language, text, cancel)?;
    let (found, name) = (Name::parse(name).select(source.symbols()), clip(name, 200));
    let symbol = match &found[..] {
        [symbol] => symbol,
        [] => fail!("it defines no {name:?}; outline lists what it defines"),
        all => {
            let choices = all.iter().take(LISTED_CHOICES);
            let choices: Vec<_> =
                choices.map(|one| format!("{}:{}", one.names.join("."), one.lines.0)).collect();
            fail!(
                "it defines {name:?} {} times; name one, such as {}",
                all.len(),
                choices.join(", ")
            )
        }
    };
    let indent = indent_before(text, symbol.bytes.start);
    let above = text[..symbol.bytes.start - indent.len()].strip_suffix('\n').unwrap_or_default();
    let above = above.rsplit('\n').next().unwrap_or_default().trim();
    let marks: &[&str] = if language == Language::Python { &["#"] } else { &["//", "/*"] };
    let is_comment = |line: &str| marks.iter().any(|mark| line.starts_with(mark));
    if is_comment(new.trim_start()) && (is_comment(above) || above.ends_with("*/")) {
        fail!(
            "the comment above {name:?} stays, so `new_source` may not begin with another; \
             edit_file changes a comment"
        );
    }
    let new = indented(language, new, indent, cancel)?;
    let edited = [&text[..symbol.bytes.start], &new, &text[symbol.bytes.end..]].concat();
    if !source.has_error() && parse(language, &edited, cancel)?.has_error() {
        fail!("with `new_source` it would have a syntax error; if that is meant, use edit_file");
    }
    Ok(edited)
}

/// The source for a place that already has `indent` before it.
///
/// It may come as it stands in the file, without the first line's indentation, or from column 0.
fn indented(language: Language, new: &str, indent: &str, cancel: &AtomicBool) -> Result<String> {
    let (whole, new) = (new.trim_end(), new.trim());
    let own = indent_before(whole, whole.len() - new.len());
    let rest = || new.lines().skip(1);
    let verbatim = lines_in_strings(&parse(language, new, cancel)?);
    let code = rest()
        .enumerate()
        .filter(|(index, line)| !verbatim.contains(&(index + 1)) && !line.trim().is_empty());
    let depths = code.map(|(_, line)| line.len() - line.trim_start().len());
    // A Python body is deeper than its `def`, whereas a closing brace or a decorated `def` is level.
    let is_body_only = language == Language::Python && !new.starts_with('@');
    let is_in_place =
        depths.min().is_none_or(|least| least >= indent.len() + usize::from(is_body_only));
    if own == indent || own.is_empty() && is_in_place {
        return Ok(new.into());
    }
    let shift = |(index, line): (usize, &str)| match line.strip_prefix(own) {
        Some(bare) if index > 0 && !bare.is_empty() && !verbatim.contains(&index) => {
            format!("{indent}{bare}")
        }
        _ => line.into(),
    };
    Ok(new.split('\n').enumerate().map(shift).collect::<Vec<_>>().join("\n"))
}

/// The indexes of lines that begin within a string, whose value more spaces would change.
/// A docstring is indented with its code.
fn lines_in_strings(source: &Source<'_>) -> HashSet<usize> {
    let mut lines = HashSet::new();
    source.visit(|node, above| {
        let is_string = ["string", "string_literal", "interpolated_string_expression"];
        let is_docstring =
            above.last().is_some_and(|parent| parent.kind() == "expression_statement");
        if is_string.iter().any(|end| node.kind().ends_with(end)) && !is_docstring {
            lines.extend(node.start_position().row + 1..=node.end_position().row);
        }
    });
    lines
}
