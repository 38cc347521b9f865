//! `runnerd console` in real Chromium. `browser.py` does the driving.

use harness::{Running, checkout, clean, finish, tool};
use serde_json::json;

use crate::fixture::*;
use crate::hostile;

#[test]
fn every_page_works_in_chromium_in_both_themes_and_hostile_text_stays_text() {
    let fixture = Fixture::new();
    let (published, refused) = (fixture.published(), fixture.refused());
    let altered = fixture.run("no_change", &["--task", "Do nothing"], "true");
    fixture.alter(&format!("state/attempts/{altered}/receipt.json"), "no_change", "published");
    hostile::plant(&fixture.host);
    let mut console = Running::start(&mut fixture.host.command(&["console"]));
    let link = console.wait_until_it_says("Ctrl-C").stdout;
    assert!(link.starts_with("http://127.0.0.1:"), "{link}");

    let script = format!("curl -s https://{PASTE}/ || until [ -e $SHARE/go ]; do sleep 0.05; done");
    let slow = fixture.host.attempt(&fixture.repo, &["--task", "Wait for a sign"], &script);
    let slow = [slow.get_program()].into_iter().chain(slow.get_args());
    let facts = json!({
        "link": link.trim(),
        "published": published,
        "refused": refused,
        "altered": altered,
        "hostile": hostile::ATTEMPT,
        "hostile_repo": hostile::REPO_ID,
        "slow_attempt": slow.map(|word| word.to_str()).collect::<Vec<_>>(),
        "go": fixture.host.path("share/go"),
        "screenshots": std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join("console"),
    });
    let mut python = clean(tool("browser").join("bin/python"));
    python.env("HOME", fixture.host.path("")).arg(checkout().join("tests/review/browser.py"));
    finish(python.arg(facts.to_string())).exits(0);

    let audit = fixture.lines(&["audit", "--actor", "root"]);
    let changes = audit.iter().filter_map(|entry| entry["action"].as_str());
    assert_eq!(changes.collect::<Vec<_>>(), ["held", "added", "edited", "retired", "deleted"]);
    assert!(column(&audit, "event").ends_with(&["memory_edited", "memory_deleted"]));
}
