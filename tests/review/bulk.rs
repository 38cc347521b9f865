//! The console with more than fits on a page.

use evidence::*;
use harness::{Host, Ran, Running, clean, finish};

use crate::fixture::*;
use crate::hostile;

/// Starts `runnerd console --read-only`, and gets a page of it by its path.
pub(crate) fn console(host: &Host) -> impl Fn(&str) -> Ran {
    let mut console = Running::start(&mut host.command(&["console", "--read-only"]));
    let link = console.wait_until_it_says("Ctrl-C").stdout;
    move |path| {
        let _kept_alive = &console;
        let mut curl = clean("curl");
        curl.args(["-sfL", "-b", "", "--url-query", &format!("next={path}"), link.trim()]);
        finish(&mut curl).exits(0)
    }
}

#[test]
fn a_large_change_is_shown_in_part_and_says_what_is_left_out() {
    let fixture = Fixture::new();
    let script = r#"seq 1500 > src/a.txt; head -c 900 /dev/urandom > src/b.bin; printf '\0' >> src/b.bin
        printf '%3000s\ndiff --git a/forged b/forged\n' x > 'src/c d.txt'; rm src/main.txt; seq 20000"#;
    let page = console(&fixture.host)(&format!(
        "/console/attempts/{}",
        fixture.run("refused", &[], script)
    ));
    page.says("501 more lines not shown")
        .says("?file=src%2Fa.txt")
        .says("1001 more bytes")
        .says("<bdi>binary</bdi>");
    page.says("<bdi>src/c d.txt</bdi>").says("deleted file mode").says("the last ").says("20000\n");
    assert_eq!(page.stdout.matches("<summary>").count(), 4);
    page.says(r#"<tr class="removed"><td>3</td><td></td><td>-three</td>"#);
}

#[test]
fn floods_hide_no_rare_denial_and_every_list_can_be_paged_to_its_end() {
    let fixture = Fixture::new();
    let runner = hostile::open(&fixture.host);
    let (state, keys) = (runner.state(), runner.state().keys().unwrap());
    let start = |id: &str| {
        let dir = state.attempt_dir(id).unwrap();
        let mut recorder = Recorder::create(&dir, &keys, Credentials::default(), 0).unwrap();
        recorder.append(Started::default()).unwrap();
        state.audit().unwrap().append("root", Some(id), Action::Cancelled).unwrap();
        recorder
    };
    (0..60).for_each(|number| drop(start(&format!("att_{number:02}"))));
    let mut flood = start("att_flood");
    let mut request = |host: String, connection, decision| {
        let (phase, via, port) = (Phase::Agent, Via::Connect, Some(443));
        flood.append(Egress { connection, phase, via, host, port, decision }).unwrap();
    };
    for number in 0..600 {
        request(DOCS.into(), Some(number), Decision::Allow { address: None });
        request(
            format!("n{number}.example.test"),
            None,
            Decision::Deny { reason: Reason::NotAllowed },
        );
    }
    request("rare.example.test".into(), None, Decision::Deny { reason: Reason::PrivateAddress });
    flood.finish(Outcome::NoChange, None).unwrap();

    let get = console(&fixture.host);
    let page = get("/console/attempts/att_flood");
    page.says("Denied: resolves to no public address").says("more, which the receipt lists");
    page.says("came in a flood").says("No end is recorded for 600 connections");
    assert!(page.stdout.len() < 300_000, "{}", page.stdout.len());
    get("/console/attempts/att_00").says("Cut short").says("partial and has no signature");

    let rows = |first: &str| {
        let (mut path, mut rows) = (Some(first.to_owned()), 0);
        while let Some(page) = path.map(|path| get(&path).stdout) {
            rows += page.matches("<tr").count() - 1;
            let next = page.split_once(r#"rel="next" href=""#);
            path = next.map(|(_, rest)| rest.split('"').next().unwrap().replace("&amp;", "&"));
        }
        rows
    };
    assert_eq!([rows("/console"), rows("/console/audit")], [61, 61]);
    assert_eq!(rows("/console/egress"), fixture.lines(&["log", "--summary"]).len());
    assert_eq!(rows("/console/events?decision=denied"), fixture.lines(&["log", "--denied"]).len());
    assert!(!get("/console").stdout.contains(">admin<"));
}
