//! Holds `docs/kernel.md` to what the interpreter does.

use runnerd_agent_kernel::environment;

const PAGE: &str = include_str!("../../../../docs/kernel.md");

/// The names in the first column of the tables under "Names".
pub(crate) fn names() -> Vec<&'static str> {
    let section = PAGE.split("\n## ").find(|section| section.starts_with("Names")).unwrap();
    let cells = section.lines().filter_map(|row| row.strip_prefix("| ")?.split(" | ").next());
    let spans = cells.flat_map(|cell| cell.split('`').skip(1).step_by(2));
    spans.filter_map(|span| span.trim_start_matches('(').split([' ', ')']).next()).collect()
}

#[test]
fn every_documented_name_is_defined() {
    let (env, names) = (environment(), names());
    assert!(names.len() > 100, "{names:?}");
    let missing: Vec<_> = names.into_iter().filter(|name| env.lookup(name).is_none()).collect();
    assert_eq!(missing, [""; 0]);
}

#[test]
fn every_example_has_the_value_that_it_shows() {
    let blocks = PAGE.split("```scheme\n").skip(1).map(|block| block.split("```").next().unwrap());
    let examples: Vec<_> = blocks.map(|block| block.rsplit_once("; => ").unwrap()).collect();
    assert!(!examples.is_empty());
    for (source, shown) in examples {
        assert_eq!(crate::value(source).to_string(), shown.trim());
    }
}
