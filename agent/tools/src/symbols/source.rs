//! A parsed file, and the definitions in it.

use std::io;
use std::ops::{ControlFlow, Range};
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

use tree_sitter::{Node, ParseOptions, ParseState, Parser, Tree};

use super::language::{self, Language};
use crate::error::check;
use crate::limits::SOURCE_BYTES;

const PARSE_TIME: Duration = Duration::from_secs(10);
/// Definitions that are nested deeper are not listed.
const MAX_NESTING: usize = 32;
const NAME_BYTES: usize = 200;

pub(super) struct Source<'a> {
    pub(super) text: &'a str,
    pub(super) language: Language,
    tree: Tree,
}

pub(super) struct Symbol<'a> {
    /// The names of what it is in, then its own.
    pub(super) names: Vec<&'a str>,
    pub(super) label: &'static str,
    /// How many definitions it is in.
    pub(super) depth: usize,
    pub(super) bytes: Range<usize>,
    /// The first and the last, counted from 1.
    pub(super) lines: (usize, usize),
    /// Where its name is.
    pub(super) name_at: usize,
}

impl<'a> Source<'a> {
    pub(super) fn parse(
        language: Language,
        text: &'a str,
        cancel: &AtomicBool,
    ) -> io::Result<Self> {
        if text.len() as u64 > SOURCE_BYTES {
            return Err(io::Error::other(format!("it is over {} MiB", SOURCE_BYTES >> 20)));
        }
        let (mut parser, started) = (Parser::new(), Instant::now());
        parser.set_language(&language.grammar()).map_err(io::Error::other)?;
        let mut progress = |_: &ParseState| match check(cancel) {
            Ok(()) if started.elapsed() < PARSE_TIME => ControlFlow::Continue(()),
            _ => ControlFlow::Break(()),
        };
        let options = ParseOptions::new().progress_callback(&mut progress);
        let mut read = |at: usize, _| text.as_bytes().get(at..).unwrap_or_default();
        let tree = parser.parse_with_options(&mut read, None, Some(options));
        let tree =
            tree.ok_or_else(|| io::Error::other("parsing it took too long or was cancelled"))?;
        Ok(Self { text, language, tree })
    }

    pub(super) fn has_error(&self) -> bool {
        self.tree.root_node().has_error()
    }

    pub(super) fn text_of(&self, node: Node<'_>) -> &'a str {
        self.text.get(node.byte_range()).unwrap_or_default()
    }

    /// Visits each node in the order of the text, with those above it. It does not recurse.
    pub(super) fn visit<'t>(&'t self, mut visit: impl FnMut(Node<'t>, &[Node<'t>])) {
        let (mut cursor, mut above) = (self.tree.walk(), Vec::new());
        loop {
            let node = cursor.node();
            visit(node, &above);
            if cursor.goto_first_child() {
                above.push(node);
                continue;
            }
            while !cursor.goto_next_sibling() {
                if above.pop().is_none() || !cursor.goto_parent() {
                    return;
                }
            }
        }
    }

    pub(super) fn symbols(&self) -> Vec<Symbol<'a>> {
        let mut symbols: Vec<Symbol<'a>> = Vec::new();
        // The indexes of the symbols around the current node, and the end of the code that it is in.
        let (mut open, mut code_end) = (Vec::<usize>::new(), 0);
        // For each level of the tree, the first of the attributes that have just gone by.
        let mut attributes: Vec<Option<Node<'_>>> = Vec::new();
        self.visit(|node, above| {
            attributes.resize(above.len() + 1, None);
            let (kind, is_local) = (node.kind(), node.start_byte() < code_end);
            if language::annotates(kind) {
                attributes[above.len()].get_or_insert(node);
            }
            if language::annotates(kind) || node.is_extra() {
                return;
            }
            let attribute = attributes[above.len()].take();
            if self.holds_code(node, above) {
                code_end = code_end.max(node.end_byte());
            }
            let Some((mut label, name)) = self.definition(node, is_local) else { return };
            open.retain(|index| symbols[*index].bytes.end > node.start_byte());
            if open.len() == MAX_NESTING {
                return;
            }
            let around = open.last().map(|index| symbols[*index].label);
            if label == "function" && matches!(around, Some("class" | "impl" | "trait")) {
                label = "method";
            }
            let mut names =
                open.last().map(|index| symbols[*index].names.clone()).unwrap_or_default();
            let receiver =
                node.child_by_field_name("receiver").and_then(|list| list.named_child(0));
            names.extend(receiver.map(|receiver| self.text_of(type_name(receiver))));
            names.extend(self.text_of(name).split(".prototype.").flat_map(|part| part.split('.')));
            let whole = with_wrappers(node, above);
            let first =
                attribute.filter(|first| first.start_byte() < whole.start_byte()).unwrap_or(whole);
            let bytes = first.start_byte()..whole.end_byte();
            let lines = (first.start_position().row + 1, whole.end_position().row + 1);
            symbols.push(Symbol {
                names,
                label,
                depth: open.len(),
                bytes,
                lines,
                name_at: name.start_byte(),
            });
            open.push(symbols.len() - 1);
        });
        symbols
    }

    fn holds_code(&self, node: Node<'_>, above: &[Node<'_>]) -> bool {
        match node.kind() {
            // In Python, a class has one too.
            "block" => self.language != Language::Python,
            "statement_block" if above.last().is_some_and(|up| up.kind() == "internal_module") => {
                false
            }
            kind => language::holds_code(kind),
        }
    }

    fn definition<'t>(&self, node: Node<'t>, is_local: bool) -> Option<(&'static str, Node<'t>)> {
        let (mut label, field) =
            self.language.definition(node.kind()).filter(|_| node.is_named())?;
        let mut name = node.child_by_field_name(field)?;
        let value = node.child_by_field_name("value").or(node.child_by_field_name("right"));
        let is_function = value.is_some_and(|value| {
            matches!(value.kind(), "arrow_function" | "function_expression" | "generator_function")
        });
        match label {
            // Such as `exports.add = function () {}`, or `add: () => {}` in an object.
            "member" => match name.kind() {
                "member_expression" | "property_identifier" if is_function => label = "function",
                _ => return None,
            },
            "impl" => name = type_name(name),
            "variable" | "constant" if !name.kind().ends_with("identifier") => return None,
            "variable" if is_function => label = "function",
            "variable" | "constant" if is_local => return None,
            _ => {}
        }
        (1..=NAME_BYTES).contains(&name.byte_range().len()).then_some((label, name))
    }
}

/// The plain name in a type such as `&mut a::List<T>` or `(l *List[T])`.
fn type_name(mut node: Node<'_>) -> Node<'_> {
    loop {
        let inner = match node.kind() {
            "scoped_type_identifier" => node.child_by_field_name("name"),
            "pointer_type" => node.child_by_field_name("type").or(node.named_child(0)),
            _ => node.child_by_field_name("type"),
        };
        match inner {
            Some(inner) => node = inner,
            None => return node,
        }
    }
}

/// The outermost node that holds this definition and no other.
fn with_wrappers<'t>(mut node: Node<'t>, above: &[Node<'t>]) -> Node<'t> {
    for parent in above.iter().rev().take_while(|parent| language::wraps(parent.kind())) {
        let is_shared =
            |child: Node<'_>| child.kind() == "(" || child.kind() == node.kind() && child != node;
        if parent.children(&mut parent.walk()).any(is_shared) {
            break;
        }
        node = *parent;
    }
    node
}
