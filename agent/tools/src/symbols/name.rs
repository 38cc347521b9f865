//! A symbol's name as a call gives it.

use super::source::Symbol;

/// Such as `parse`, `Parser.parse`, `Parser::parse`, `(*Parser).parse()` or `parse:40`.
pub(super) struct Name<'a> {
    parts: Vec<&'a str>,
    line: Option<usize>,
}

impl<'a> Name<'a> {
    pub(super) fn parse(text: &'a str) -> Self {
        let numbered =
            text.trim().rsplit_once(':').and_then(|(name, line)| Some((name, line.parse().ok()?)));
        let name = numbered.map_or(text.trim(), |(name, _)| name);
        let parts = name.split(['.', ':', '(', '*', ')']).filter(|part| !part.is_empty()).collect();
        Self { parts, line: numbered.map(|(_, line)| line) }
    }

    pub(super) fn last(&self) -> &'a str {
        self.parts.last().copied().unwrap_or_default()
    }

    /// A constructor or an `impl` block shares its type's name, which alone means the type.
    pub(super) fn matches(&self, symbol: &Symbol<'_>) -> bool {
        let is_meant = match (self.line, symbol.label) {
            (Some(line), _) => (symbol.lines.0..=symbol.lines.1).contains(&line),
            (None, "constructor") => self.parts.len() > 1,
            (None, label) => label != "impl",
        };
        is_meant && !self.parts.is_empty() && symbol.names.ends_with(&self.parts)
    }

    /// The symbols that it means. With a line, that is the innermost there.
    pub(super) fn select<'s>(&self, mut symbols: Vec<Symbol<'s>>) -> Vec<Symbol<'s>> {
        symbols.retain(|symbol| self.matches(symbol));
        let deepest = symbols.iter().map(|symbol| symbol.depth).max();
        symbols.retain(|symbol| self.line.is_none() || Some(symbol.depth) == deepest);
        symbols
    }
}
