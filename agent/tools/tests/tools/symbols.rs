//! The tools that parse source files.

use serde_json::json;

use crate::fixture::{Project, assert_has};

const PYTHON: &str = "\
LIMIT = 3

class Shop:
    rate = 1

    # Kept.
    @cached
    def total(self):
        local = 1
        return local

def total():
    return 'total'  # total
";

/// A file, and its definitions as `LINE: KIND NAME`.
const SAMPLES: [(&str, &str, &str); 9] = [
    (
        "a.py",
        PYTHON,
        "1: variable LIMIT|3: class Shop|4: variable Shop.rate|7: method Shop.total|12: function total",
    ),
    (
        "a.js",
        "export const add = (a) => { const local = 1; };\nclass Shop {\n  #rate = 1;\n  total() {}\n}\nfunction* each() {}\nlet a = <b/>, {c} = d;\n",
        "1: function add|2: class Shop|3: variable Shop.#rate|4: method Shop.total|6: function each|7: variable a",
    ),
    (
        "a.ts",
        "interface Cart { size(): number }\ntype Id = string;\nenum Kind { A }\nnamespace App {\n  export const max = <number>1;\n}\nabstract class Shop {\n  @log\n  total(): void {}\n}\n",
        "1: interface Cart|1: method Cart.size|2: type Id|3: enum Kind|4: namespace App|5: variable App.max|7: class Shop|8: method Shop.total",
    ),
    (
        "a.cjs",
        "exports.open = function () {};\nTill.prototype.shut = () => {};\nconst api = {\n  get: function () {},\n  size: 1,\n};\nexports.count = 1;\n",
        "1: function exports.open|2: function Till.shut|3: variable api|4: function api.get",
    ),
    ("a.tsx", "export default function Page(): Node { return <div/>; }\n", "1: function Page"),
    (
        "a.cs",
        "namespace Acme.App {\n  class Shop {\n    int rate = 1;\n    public Shop() {}\n    public int Size { get; }\n    [Fact]\n    void Total() { var local = 1; }\n  }\n  record Item(int A);\n}\n",
        "1: namespace Acme.App|2: class Acme.App.Shop|3: variable Acme.App.Shop.rate|4: constructor Acme.App.Shop.Shop|5: property Acme.App.Shop.Size|6: method Acme.App.Shop.Total|9: record Acme.App.Item",
    ),
    (
        "a.java",
        "class Shop {\n  static final int MAX = 1;\n  Shop() { int local = 1; }\n  @Override\n  int total() { int local = 1; }\n  enum Kind { A }\n}\n",
        "1: class Shop|2: variable Shop.MAX|3: constructor Shop.Shop|4: method Shop.total|6: enum Shop.Kind",
    ),
    (
        "a.go",
        "package a\nconst (\n\tMax = 1\n)\ntype Shop[T any] struct{}\nfunc (s *Shop[T]) Total() { var local = 1 }\nfunc New() {}\nvar rate = 1\n",
        "3: constant Max|5: type Shop|6: method Shop.Total|7: function New|8: variable rate",
    ),
    (
        "a.rs",
        "/// Kept.\n#[derive(Debug)]\nstruct Shop<T>(T);\nimpl<T> Cart for a::Shop<T> {\n    fn total(&self) { let local = 1; }\n}\nmod b { const MAX: u8 = 1; }\nmacro_rules! each { () => {} }\ntrait Cart { fn total(&self); }\n",
        "2: struct Shop|4: impl Shop|5: method Shop.total|7: module b|7: constant b.MAX|8: macro each|9: trait Cart|9: method Cart.total",
    ),
];

#[test]
fn definitions_are_found_in_each_language_however_the_file_was_saved() {
    let (mut found, mut expected) = (String::new(), String::new());
    for (path, source, definitions) in SAMPLES {
        for saved in
            [source.to_owned(), format!("\u{feff}{}", source.trim_end().replace('\n', "\r\n"))]
        {
            found += &Project::folder(&[(path, &saved)]).open().ok("symbols", json!({}));
            expected.extend(definitions.split('|').map(|row| format!("{path}:{row}\n")));
        }
    }
    let differing: Vec<_> =
        found.lines().filter(|row| !expected.lines().any(|wanted| wanted == *row)).collect();
    assert!(found == expected, "unexpected: {differing:#?}\nfound:\n{found}");
}

#[test]
fn what_read_symbol_shows_is_what_edit_symbol_replaces() {
    for (path, source, definitions) in SAMPLES {
        let project = Project::folder(&[(path, source)]);
        let agent = project.open();
        for row in definitions.split('|') {
            let name =
                format!("{}:{}", row.rsplit(' ').next().unwrap(), row.split(':').next().unwrap());
            let shown = agent.ok("read_symbol", json!({"name": name}));
            let new_source = shown.split_once('\n').unwrap().1;
            let answer = agent
                .ok("edit_symbol", json!({"path": path, "name": name, "new_source": new_source}));
            assert_has(&answer, "already has this text");
        }
    }
}

#[test]
fn a_definition_is_shown_with_what_belongs_to_it() {
    let project = Project::folder(&SAMPLES.map(|(path, source, _)| (path, source)));
    let cases = [
        ("a.rs", "Shop", "a.rs:2-3\n#[derive(Debug)]\nstruct Shop<T>(T);\n"),
        ("a.rs", "b::MAX", "a.rs:7-7\nconst MAX: u8 = 1;\n"),
        ("a.js", "add", "a.js:1-1\nexport const add = (a) => { const local = 1; };\n"),
        ("a.ts", "total", "a.ts:8-9\n  @log\n  total(): void {}\n"),
        ("a.go", "Shop", "a.go:5-5\ntype Shop[T any] struct{}\n"),
        ("a.go", "Max", "a.go:3-3\n\tMax = 1\n"),
        ("a.cs", "rate", "a.cs:3-3\n    int rate = 1;\n"),
        ("a.java", "Shop.Shop", "a.java:3-3\n  Shop() { int local = 1; }\n"),
    ];
    for (path, name, shown) in cases {
        assert_eq!(project.open().ok("read_symbol", json!({"path": path, "name": name})), shown);
    }
    project.open().refuses("read_symbol", json!({"name": "absent"}), "No definition");
}

#[test]
fn outline_symbols_and_references_answer_with_lines() {
    let project = Project::folder(&[
        ("a.py", PYTHON),
        ("b.go", "package b\n// total\nvar x = y.total(total)\n"),
        ("c.txt", "total"),
    ]);
    let agent = project.open();
    let outline = "1-1: LIMIT = 3\n3-10: class Shop:\n  4-4: rate = 1\n  7-10: def total(self):\n12-13: def total():\n";
    assert_eq!(agent.ok("outline", json!({"path": "a.py"})), outline);
    assert_eq!(agent.ok("symbols", json!({"query": "SHO"})), "a.py:3: class Shop\n");
    assert_eq!(agent.ok("symbols", json!({"query": "shop::tot"})), "a.py:7: method Shop.total\n");
    let uses = "a.py:8:    def total(self):\na.py:12:def total():\nb.go:3:var x = y.total(total)\n";
    assert_eq!(agent.ok("references", json!({"name": "Shop.total"})), uses);
    agent.refuses("outline", json!({"path": "c.txt"}), "is not Python");
    project.write("broken.py", "def a(): pass\ndef (\n");
    assert_has(
        &agent.ok("outline", json!({"path": "broken.py"})),
        "def a(): pass\n[the file has a syntax error",
    );
}

#[test]
fn new_source_is_indented_for_its_place_and_strings_keep_their_value() {
    let sources = [
        "    def total(self):\n        return '''a\nb'''\n",
        "def total(self):\n        return '''a\nb'''",
        "def total(self):\n    return '''a\nb'''\n",
        "\n  def total(self):\n      return '''a\nb'''\n\n",
    ];
    let old = "    @cached\n    def total(self):\n        local = 1\n        return local\n";
    for source in sources {
        let project = Project::folder(&[("a.py", &PYTHON.replace('\n', "\r\n"))]);
        project
            .open()
            .ok("edit_symbol", json!({"path": "a.py", "name": "Shop.total", "new_source": source}));
        assert_eq!(
            project.read("a.py"),
            PYTHON.replace(old, sources[0]).replace('\n', "\r\n"),
            "{source}"
        );
    }
    let project = Project::folder(&[("a.rs", "impl A {\n    fn a() {}\n}\n")]);
    project.open().ok(
        "edit_symbol",
        json!({"path": "a.rs", "name": "a", "new_source": "fn a() {\n    b()\n}"}),
    );
    assert_eq!(project.read("a.rs"), "impl A {\n    fn a() {\n        b()\n    }\n}\n");
}

#[test]
fn edit_symbol_refuses_a_missing_or_ambiguous_name_and_broken_source() {
    let project = Project::folder(&[("a.py", PYTHON)]);
    let cases = [
        ("absent", "x = 1", "defines no \"absent\""),
        ("", "x = 1", "defines no"),
        ("total", "x = 1", "such as Shop.total:7, total:12"),
        ("total:12", "def total(:", "syntax error"),
    ];
    for (name, source, cause) in cases {
        project.open().refuses(
            "edit_symbol",
            json!({"path": "a.py", "name": name, "new_source": source}),
            cause,
        );
    }
    assert_eq!(project.read("a.py"), PYTHON);
}

#[test]
fn deep_nesting_and_long_definitions_stay_bounded() {
    let deep = format!("{}{}", "function a(){".repeat(20_000), "}".repeat(20_000));
    let long = format!("def long():\n{}", "    x = 1\n".repeat(900));
    let project = Project::folder(&[("deep.js", &deep), ("long.py", &long)]);
    let agent = project.open();
    assert_eq!(agent.ok("symbols", json!({"path": "deep.js"})).lines().count(), 32);
    assert_eq!(agent.ok("references", json!({"name": "a"})).lines().count(), 1);
    assert_has(
        &agent.ok("read_symbol", json!({"name": "long"})),
        "the rest of long.py, with start=500]",
    );
}

#[test]
fn a_name_may_have_brackets_and_a_wrong_qualifier_gets_the_right_one() {
    let project = Project::folder(&SAMPLES.map(|(path, source, _)| (path, source)));
    let agent = project.open();
    assert_has(&agent.ok("read_symbol", json!({"name": "(*Shop).Total()"})), "a.go:6-6");
    agent.refuses("read_symbol", json!({"name": "app.Shop.rate", "path": "a.py"}), "Shop.rate:4");
}

#[test]
fn edit_symbol_does_not_double_the_comment_above_a_definition() {
    let project =
        Project::folder(&[("a.js", "/**\n * A.\n */\nfunction a() {}\nfunction b() {}\n")]);
    let input = |name| {
        let source = format!("/** New. */\nfunction {name}() {{}}");
        json!({"path": "a.js", "name": name, "new_source": source})
    };
    project.open().refuses("edit_symbol", input("a"), "the comment above \"a\" stays");
    project.open().ok("edit_symbol", input("b"));
    assert_has(&project.read("a.js"), "a() {}\n/** New. */\nfunction b");
}
