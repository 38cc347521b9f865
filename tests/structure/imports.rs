//! Which of a crate's top-level modules name which, read from their tokens.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use proc_macro2::{Delimiter, TokenStream, TokenTree};

/// Stands for what `lib.rs` or `main.rs` defines itself, as opposed to what it re-exports.
const ROOT: &str = "crate";

/// For each module, the others that it names.
type Graph = BTreeMap<String, BTreeSet<String>>;

/// A shortest cycle from each module that is on one, such as `api -> serve -> api`.
pub(crate) fn cycles(src: &Path) -> Vec<String> {
    let graph = graph(src);
    let found =
        graph.keys().filter_map(|module| shortest_cycle(&graph, module)).map(|mut cycle| {
            let least = (0..cycle.len()).min_by_key(|&index| cycle[index]).unwrap();
            cycle.rotate_left(least);
            format!("{} -> {}", cycle.join(" -> "), cycle[0])
        });
    found.collect::<BTreeSet<_>>().into_iter().collect()
}

fn shortest_cycle<'a>(graph: &'a Graph, start: &'a str) -> Option<Vec<&'a str>> {
    let (mut routes, mut seen) = (std::collections::VecDeque::from([vec![start]]), BTreeSet::new());
    while let Some(route) = routes.pop_front() {
        for next in graph.get(route[route.len() - 1]).into_iter().flatten() {
            if next == start {
                return Some(route);
            }
            if seen.insert(next) {
                routes.push_back([&route[..], &[next]].concat());
            }
        }
    }
    None
}

fn graph(src: &Path) -> Graph {
    let root = ["lib.rs", "main.rs"].map(|name| src.join(name)).into_iter().find(|f| f.exists());
    let root = root.unwrap_or_else(|| panic!("{} has no lib.rs or main.rs", src.display()));
    let mut uses = Vec::new();
    for file in files(src) {
        let relative = file.strip_prefix(src).unwrap().with_extension("");
        let names = relative.iter().map(|name| name.to_str().unwrap().to_owned());
        let module: Vec<_> = names.filter(|name| file != root && name != "mod").collect();
        let tokens = fs::read_to_string(&file).unwrap().parse().unwrap();
        collect(tokens, &module, &mut uses);
    }
    let modules: BTreeSet<_> = uses.iter().filter_map(|used| used.module.first()).collect();
    let from_root = || uses.iter().filter(|used| used.module.is_empty());
    let owners = |name: &String| -> Vec<String> {
        let brings = |wanted: &str| -> Vec<String> {
            let imports = from_root().filter(|used| used.is_import);
            let matching = imports.filter(|used| wanted.is_empty() || used.binds == wanted);
            let owners = matching.filter_map(Use::top_level_name);
            owners.filter(|owner| modules.contains(owner)).cloned().collect()
        };
        match brings(name) {
            _ if modules.contains(name) => vec![name.clone()],
            _ if name == "*" => [brings(""), vec![ROOT.into()]].concat(),
            // Any glob may be what brings it in.
            owners if owners.is_empty() => [brings("*"), vec![ROOT.into()]].concat(),
            owners => owners,
        }
    };
    let mut graph = Graph::new();
    for used in uses.iter().filter(|used| !(used.module.is_empty() && used.is_reexport)) {
        let from = used.module.first().map_or(ROOT, String::as_str);
        let targets = used.top_level_name().map(owners).unwrap_or_default();
        graph.entry(from.into()).or_default().extend(targets.into_iter().filter(|to| to != from));
    }
    graph
}

fn files(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let all = entries.flat_map(|path| if path.is_dir() { files(&path) } else { vec![path] });
    all.filter(|path| path.extension().is_some_and(|extension| extension == "rs")).collect()
}

/// One path in the source. A braced import is one for each of its leaves.
struct Use {
    /// Where it is written.
    module: Vec<String>,
    path: Vec<String>,
    /// Its last segment, or the name after `as`.
    binds: String,
    is_import: bool,
    is_reexport: bool,
}

impl Use {
    /// The name that it looks up in the crate's root, if it goes through there.
    fn top_level_name(&self) -> Option<&String> {
        let mut depth = self.module.len();
        for segment in &self.path {
            match segment.as_str() {
                "crate" => depth = 0,
                "super" => depth = depth.saturating_sub(1),
                "self" => {}
                _ => return (depth == 0).then_some(segment),
            }
        }
        None
    }
}

fn collect(tokens: TokenStream, module: &[String], uses: &mut Vec<Use>) {
    let tokens: Vec<_> = tokens.into_iter().collect();
    let mut at = 0;
    while let Some(token) = tokens.get(at) {
        let before = |back: usize, word| at.checked_sub(back).is_some_and(|i| is(&tokens, i, word));
        match token {
            TokenTree::Group(group) => {
                let inline = before(2, "mod").then(|| tokens[at - 1].to_string());
                collect(group.stream(), &[module, inline.as_slice()].concat(), uses);
                at += 1;
            }
            TokenTree::Ident(word) if word != "use" && !before(1, ".") => {
                let is_import = before(1, "use");
                let is_reexport = is_import && (before(2, "pub") || before(3, "pub"));
                let (length, leaves) = leaves(&tokens[at..], &[], is_import);
                uses.extend(leaves.into_iter().map(|(path, binds)| Use {
                    module: module.to_vec(),
                    // One word is a local name, or declares a module.
                    path: if path.len() > 1 { path } else { Vec::new() },
                    binds,
                    is_import,
                    is_reexport,
                }));
                at += length;
            }
            _ => at += 1,
        }
    }
}

/// Reads the path that `tokens` start with: how many it takes, and each leaf with its name.
fn leaves(
    tokens: &[TokenTree],
    prefix: &[String],
    is_import: bool,
) -> (usize, Vec<(Vec<String>, String)>) {
    let (mut path, mut at) = (prefix.to_vec(), 0);
    loop {
        if let TokenTree::Group(group) = &tokens[at] {
            assert_eq!(group.delimiter(), Delimiter::Brace, "a path goes on with {group}");
            let inner: Vec<_> = group.stream().into_iter().collect();
            let items = inner.split(|token| token.to_string() == ",").filter(|it| !it.is_empty());
            return (at + 1, items.flat_map(|item| leaves(item, &path, is_import).1).collect());
        }
        path.push(tokens[at].to_string());
        if !(is(tokens, at + 1, ":") && is(tokens, at + 2, ":") && at + 3 < tokens.len()) {
            let last = if is_import && is(tokens, at + 1, "as") { at + 2 } else { at };
            return (last + 1, vec![(path, tokens[last].to_string())]);
        }
        at += 3;
    }
}

fn is(tokens: &[TokenTree], at: usize, text: &str) -> bool {
    match tokens.get(at) {
        None | Some(TokenTree::Group(_)) => false,
        Some(token) => token.to_string() == text,
    }
}
