//! `symbols`, `outline`, `read_symbol` and `references`, from tree-sitter's parse of each file.

mod language;
mod name;
mod replace;
mod source;

use std::sync::atomic::AtomicBool;

use policy::RepoPath;

use self::language::{Language, SUPPORTED};
use self::name::Name;
pub(crate) use self::replace::replace;
use self::source::{Source, Symbol};
use crate::answer::{Rows, clip};
use crate::error::{Context, Result, check, fail};
use crate::files::{Kind, Tree};
use crate::limits::{ROW_BYTES, SOURCE_BYTES};
use crate::search::{row, search};
use crate::text;

#[derive(Debug)]
pub(crate) enum Request {
    Search(String),
    Outline,
    Read(String),
    References(String),
}

pub(crate) fn answer(
    request: &Request,
    tree: &Tree,
    path: &RepoPath,
    cancel: &AtomicBool,
) -> Result<String> {
    let kind = tree.root.kind(path)?;
    if kind == Kind::File && Language::of(path).is_none() {
        fail!("{path} is not {SUPPORTED}; use grep or read_file");
    }
    let sources = Sources { tree, path, cancel };
    match request {
        Request::Outline if kind == Kind::Folder => {
            fail!("outline takes one file; symbols takes a folder")
        }
        Request::Outline => Ok(sources.search(|_| true, outline)?.finish("No definitions.")),
        Request::Search(query) => sources.symbols(query),
        Request::Read(name) => sources.read(name),
        Request::References(name) => sources.references(Name::parse(name).last()),
    }
}

/// The source files at or under a path.
struct Sources<'a> {
    tree: &'a Tree,
    path: &'a RepoPath,
    cancel: &'a AtomicBool,
}

impl Sources<'_> {
    /// Parsing is slow, so only files whose text is `promising` are parsed.
    fn search(
        &self,
        promising: impl Fn(&str) -> bool,
        mut look: impl FnMut(&RepoPath, &Source<'_>, &mut Rows),
    ) -> Result<Rows> {
        search(self.tree, self.path, self.cancel, |path, rows| {
            let Some(language) = Language::of(path) else { return Ok(()) };
            let bytes = self.tree.root.read_file(path.as_bytes(), SOURCE_BYTES)?;
            let saved = String::from_utf8_lossy(&bytes);
            if promising(&saved) {
                look(path, &Source::parse(language, &text::plain(&saved), self.cancel)?, rows);
            }
            Ok(())
        })
    }

    fn symbols(&self, query: &str) -> Result<String> {
        let query = query.trim().replace("::", ".").to_lowercase();
        let last = query.rsplit('.').next().unwrap_or_default();
        let rows = self.search(
            |text| text.to_lowercase().contains(last),
            |path, source, rows| {
                for symbol in source.symbols() {
                    let (name, line) = (symbol.names.join("."), symbol.lines.0);
                    let compared =
                        if last == query { symbol.names[symbol.names.len() - 1] } else { &name };
                    if compared.to_lowercase().contains(&query) {
                        rows.push(&format!("{path}:{line}: {} {name}", symbol.label));
                    }
                }
            },
        )?;
        Ok(rows.finish("No definitions found."))
    }

    fn read(&self, given: &str) -> Result<String> {
        let (name, mut is_found) = (Name::parse(given), false);
        let (mut cut, mut other) = (None, None);
        let mut rows = self.search(
            |text| text.contains(name.last()),
            |path, source, rows| {
                let symbols = source.symbols();
                let namesake = symbols.iter().find(|symbol| symbol.names.ends_with(&[name.last()]));
                if let (None, Some(Symbol { names, lines, .. })) = (&other, namesake) {
                    other = Some(format!("{path} has {}:{}", names.join("."), lines.0));
                }
                for symbol in name.select(symbols) {
                    is_found = true;
                    cut = cut.take().or_else(|| show(path, source, &symbol, rows));
                }
            },
        )?;
        if let Some(note) = cut {
            rows.note(&note);
        }
        let hint = other.as_deref().unwrap_or("try symbols or grep");
        let text = rows.finish(&format!("No definition of {:?} found; {hint}.", clip(given, 200)));
        if is_found { Ok(text) } else { fail!("{}", text.trim_end()) }
    }

    fn references(&self, name: &str) -> Result<String> {
        let rows = self.search(
            |text| text.contains(name),
            |path, source, rows| {
                let (lines, mut last) = (text::lines(source.text), None);
                source.visit(|node, _| {
                    let at = node.start_position().row;
                    if node.kind().contains("identifier")
                        && source.text_of(node) == name
                        && last.replace(at) != Some(at)
                    {
                        rows.push(&row(path, at + 1, lines.get(at).unwrap_or(&"")));
                    }
                });
            },
        )?;
        Ok(rows.finish("No references found."))
    }
}

fn outline(_: &RepoPath, source: &Source<'_>, rows: &mut Rows) {
    for Symbol { depth, lines: (first, last), name_at, .. } in source.symbols() {
        if rows.is_full() {
            break;
        }
        let start = source.text[..name_at].rfind('\n').map_or(0, |at| at + 1);
        let line = source.text[start..].lines().next().unwrap_or_default().trim();
        rows.push(&format!("{}{first}-{last}: {}", "  ".repeat(depth), clip(line, ROW_BYTES)));
    }
    if source.has_error() {
        rows.note("the file has a syntax error, so some definitions may be missing");
    }
}

/// Adds a definition under its place. If it does not all fit, answers where to go on.
fn show(
    path: &RepoPath,
    source: &Source<'_>,
    symbol: &Symbol<'_>,
    rows: &mut Rows,
) -> Option<String> {
    let ((first, last), bytes) = (symbol.lines, &symbol.bytes);
    rows.push(&format!("{path}:{first}-{last}"));
    let start = bytes.start - indent_before(source.text, bytes.start).len();
    let shown = source.text[start..bytes.end].lines().take_while(|line| rows.push(line)).count();
    rows.is_full()
        .then(|| format!("read_file shows the rest of {path}, with start={}", first + shown))
}

/// The blanks before a position, if nothing else is before it in its line.
fn indent_before(text: &str, position: usize) -> &str {
    let before = text[..position].trim_end_matches([' ', '\t']);
    if before.is_empty() || before.ends_with('\n') { &text[before.len()..position] } else { "" }
}

fn parse<'a>(language: Language, text: &'a str, cancel: &AtomicBool) -> Result<Source<'a>> {
    let source = Source::parse(language, text, cancel);
    check(cancel)?;
    source.cannot("parse it")
}
