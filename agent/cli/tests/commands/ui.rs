//! `runnerd agent ui` in real Chromium. `ui.py` does the driving.

use std::os::unix::fs::PermissionsExt;

use harness::{Running, checkout, clean, finish, tool};
use serde_json::json;

use crate::model::{Reply, calls, say};
use crate::rig::{KEY, Rig, fix, has, shell, write};

const HOSTILE: &str = "<img src=x onerror=\"document.title='driven'\">\u{202e}";

#[test]
fn the_page_chats_approves_edits_and_tests_and_no_other_origin_drives_it() {
    let mut rig = Rig::new(&[]);
    rig.variables.pop();
    rig.replies([
        calls([fix(), shell("touch denied"), write("b", HOSTILE), write("c", "c\n")]),
        say(HOSTILE),
        Reply::Stall("Let me"),
        calls([shell("touch automatic")]),
        say("Made it."),
        say("Boldly."),
    ]);
    let mut ui = Running::start(&mut rig.command(&["ui"]));
    let link = ui.wait_until_it_says("Ctrl-C").stdout;
    let facts = json!({
        "link": link.trim(),
        "key": KEY,
        "source": rig.path("agents/default/src/main.ikr"),
        "screenshots": std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join("agent-ui"),
    });
    let mut python = clean(tool("browser").join("bin/python"));
    python.env("HOME", rig.outside("")).arg(checkout().join("agent/cli/tests/commands/ui.py"));
    finish(python.arg(facts.to_string())).exits(0);
    ui.signal("INT");
    ui.wait().exits(0).says("runnerd agent --resume");

    assert_eq!(rig.repo.sh("ls"), "agents\nautomatic\nb\nsrc");
    assert_eq!(rig.read("src/a.txt"), "one\nthree\n");
    let last = rig.last_request();
    assert_eq!((&last["key"], &last["model"]), (&json!(KEY), &json!("other")));
    has(&last["system"].to_string(), "Make the boldest change");
    has(&last["messages"].to_string(), "Fix it");
    assert_eq!(rig.model().requests.len(), 6);
    let credentials = std::fs::metadata(rig.outside("home/.config/jern/credentials.json"));
    assert_eq!(credentials.unwrap().permissions().mode() & 0o777, 0o600);
    // Each session that the page started can be replayed.
    let chats = rig.repo.sh("grep -l chat-turn .jern/trace-*");
    assert_eq!(chats.lines().count(), 2);
    chats.lines().for_each(|trace| _ = rig.agent(&["replay", trace]).exits(0));
}
