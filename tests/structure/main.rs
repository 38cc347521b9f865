//! The shape of the source: no crate's top-level modules import each other in a cycle.

mod imports;

use std::fs;
use std::path::Path;

use imports::cycles;

#[test]
fn no_crate_has_an_import_cycle() {
    let workspace = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let of = |name: &&str| -> Vec<String> {
        let found = cycles(&workspace.join(name).join("src"));
        found.iter().map(|cycle| format!("{name}: {cycle}")).collect()
    };
    let manifest = fs::read_to_string(workspace.join("Cargo.toml")).unwrap();
    let members =
        manifest.split(['[', ']']).skip_while(|part| !part.ends_with("members = ")).nth(1);
    let crates: Vec<_> = members.unwrap().split('"').skip(1).step_by(2).collect();
    assert!(crates.contains(&"sandbox/monitor"), "{crates:?}");
    let found: Vec<_> = crates.iter().flat_map(of).collect();
    assert!(
        found.is_empty(),
        "move what these share to a module below them:\n{}",
        found.join("\n")
    );
}

/// The cycles of a crate in which `a` imports `b`, and `file` is `b` or a part of it.
fn sample(lib: &str, file: &str, text: &str) -> Vec<String> {
    let src = tempfile::tempdir().unwrap();
    fs::create_dir(src.path().join("b")).unwrap();
    fs::write(src.path().join("lib.rs"), format!("mod a; mod b; mod c; {lib}")).unwrap();
    fs::write(src.path().join("a.rs"), "use crate::b::B; pub struct A;").unwrap();
    fs::write(src.path().join("c.rs"), "use crate::a::A;").unwrap();
    fs::write(src.path().join(file), text).unwrap();
    cycles(src.path())
}

#[test]
fn a_cycle_is_found_however_the_import_is_written() {
    for (lib, file, text) in [
        ("", "b.rs", "use crate::a::A;"),
        ("", "b/mod.rs", "use super::a;"),
        ("", "b/part.rs", "use super::super::a::A;"),
        ("", "b.rs", "mod inner { use super::super::a::A; }"),
        ("", "b.rs", "use crate::{b::B, a::{self, A},};"),
        ("", "b.rs", "fn f() { println!(\"{}\", crate::a::name::<u8>()); }"),
        ("pub use a::A;", "b.rs", "use crate::A;"),
        ("pub(crate) use self::a::{A as Renamed};", "b.rs", "fn f(_: crate::Renamed) {}"),
        ("pub use a::*;", "b.rs", "use crate::A;"),
        ("pub use a::A;", "b.rs", "use super::*;"),
    ] {
        assert_eq!(sample(lib, file, text), ["a -> b -> a"], "{lib} {text}");
    }
    assert_eq!(sample("", "b.rs", "use crate::c;"), ["a -> b -> c -> a"]);
    let through_root = sample("pub struct Top(a::A);", "b.rs", "use crate::Top;");
    assert_eq!(through_root, ["a -> b -> crate -> a"]);
}

#[test]
fn what_only_looks_like_an_import_is_no_cycle() {
    for (file, text) in [
        ("b.rs", "/// Unlike [`crate::a::A`].\nconst B: &str = \"crate::a::A\"; // crate::a"),
        ("b/part.rs", "use super::a;"),
        ("b.rs", "mod tests { use super::*; }"),
        ("b.rs", "use other::a::A; use crate::LIMIT;"),
    ] {
        assert_eq!(sample("pub use a::A; const LIMIT: u8 = 1;", file, text), [""; 0], "{text}");
    }
}
