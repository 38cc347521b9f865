//! What an agent writes stays text in a terminal, a pull request and a spreadsheet.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use pulldown_cmark::{Event as Markup, Options, Parser, Tag};
use runnerd_evidence::*;

use crate::fixture::*;

const PIECES: &[&str] = &[
    "EVIL",
    "`",
    "```",
    "~~~",
    "\n",
    "\n\n",
    "\r",
    "\t",
    " ",
    "    ",
    "\\",
    "|",
    "*",
    "# ",
    "- ",
    "\"",
    ",",
    ";",
    "=",
    "é",
    "@someone",
    "closes #12",
    "Fixes GH-3",
    "https://example.test/a/b/issues/1",
    "[x](y)",
    "<img src=x>",
    "<!--",
    "\x1b",
    "\x1b[2J",
    "\x1b[31m",
    "\x1b]52;c;eA==\x07",
    "\u{9b}",
    "\u{202e}",
    "\0",
];

fn hostile() -> impl Strategy<Value = String> {
    vec(select(PIECES), 0..10).prop_map(|pieces| pieces.concat())
}

/// A receipt with `text` wherever an agent or a caller can put it, in lists of `length`.
fn receipt_with(text: &str, length: usize) -> Receipt {
    let some = || Some(text.to_owned());
    let names: Vec<_> = (0..length).map(|number| format!("{text}{}", "'".repeat(number))).collect();
    let files = names.iter().map(|path| FileChange {
        path: path.clone(),
        status: FileStatus::Added,
        lines: 1,
    });
    let violations = names.iter().map(|name| violation(name, name)).collect();
    let each = names.iter().flat_map(|name| {
        [
            denied(name, Reason::Malformed),
            notice(name),
            ToolCall { tool: name.clone(), ok: false, refusal: some() }.into(),
        ]
    });
    receipt_of(
        each.chain([
            Started { task: some(), agent: some(), ..Started::default() }.into(),
            Setup { output_tail: some(), not_kept_because: some(), ..Setup::default() }.into(),
            ModelCall { error: some(), ..ModelCall::default() }.into(),
            Event::Memory { action: MemoryAction::NotStored, detail: some() },
            AgentAccount {
                denials: vec![AgentDenial {
                    tool: text.into(),
                    by: text.into(),
                    refusal: text.into(),
                    count: 1,
                }],
                memory: vec![MemoryAccess {
                    action: MemoryOperation::Write,
                    key: text.into(),
                    allowed: true,
                }],
                ..AgentAccount::default()
            }
            .into(),
            Event::Question { text: text.into() },
            Event::FinalMessage { text: text.into() },
            Verdict {
                files: files.collect(),
                violations,
                hidden: names.clone(),
                ..Verdict::default()
            }
            .into(),
            Publication {
                branch: text.into(),
                commit: COMMIT.into(),
                pull_request: None,
                status_missing: false,
            }
            .into(),
            Event::Finished { outcome: Outcome::Failed, error: some() },
        ]),
    )
}

fn record(event: Event) -> Record {
    let time = "2026-01-02T03:04:05.678901Z".parse().unwrap();
    Record { seq: 4, time, attempt: ATTEMPT.into(), event, prev: String::new() }
}

fn is_plain(text: &str) -> bool {
    !text.chars().any(|character| {
        character == '\u{202e}' || character.is_control() && !"\n\t".contains(character)
    })
}

fn filtered(mut filter: TerminalFilter, bytes: &[u8], size: usize) -> String {
    bytes.chunks(size).map(|chunk| filter.push(chunk)).collect::<String>() + &filter.finish()
}

#[test]
fn live_output_keeps_colours_and_nothing_else() {
    let output = b"\x1b[1;38;5;8mred\x1b[2K\x1b[1A\x1b[8m\tx\r\n50%\r99%\x1b]0;title\x07 \xff";
    let rest = "\tx\n50%\n99%\\u{1b}]0;title\\u{7} \u{fffd}";
    assert_eq!(
        filtered(TerminalFilter::for_output(true), output, 1),
        format!("\x1b[1;38;5;8mred{rest}\x1b[0m")
    );
    assert_eq!(filtered(TerminalFilter::for_output(false), output, 99), format!("red{rest}"));
}

#[test]
fn a_patch_hides_nothing() {
    let patch = "+a\x1b[8mb\rc\u{202e}\r\n+\tcafé\n";
    let shown = "+a\\u{1b}[8mb\\rc\\u{202e}\r\n+\tcafé\n";
    assert_eq!(filtered(TerminalFilter::for_patch(), patch.as_bytes(), 1), shown);
}

#[test]
fn an_event_reads_as_a_line_and_as_a_row() {
    let denial = record(denied("=cmd|x", Reason::Port));
    let summary = "deny =cmd|x:443 (agent, connect): port, only port 443 is allowed";
    assert_eq!(
        denial.to_line(),
        format!("2026-01-02T03:04:05.678Z  att_1  egress            {summary}")
    );
    let row = "2026-01-02T03:04:05.678901Z,att_1,4,egress,agent,connect,'=cmd|x,443,deny,port,,,,,";
    assert_eq!(denial.to_csv(), format!("{row},\"{summary}\""));
}

#[test]
fn the_largest_receipt_fits_a_pull_request() {
    for piece in ["`", "```````x", "@a", "\x1b", "x\n"] {
        let length = receipt_with(&piece.repeat(2000), 25).to_markdown().chars().count();
        assert!(length < 65_536, "{piece:?} gives {length}");
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn markdown_holds_their_text_only_as_code(text in hostile()) {
        let markdown = receipt_with(&format!("{text}EVIL{text}"), 2).to_markdown();
        for live in ["@someone", "#12", "GH-3", "://"] {
            prop_assert!(!markdown.contains(live), "{}", markdown);
        }
        let (mut in_block, mut headings) = (false, 0);
        for markup in Parser::new_ext(&markdown, Options::all()) {
            match markup {
                Markup::Start(Tag::CodeBlock(_)) => in_block = true,
                Markup::Start(Tag::Heading { .. }) => headings += 1,
                Markup::End(_) => in_block = false,
                Markup::Text(text) => prop_assert!(in_block || !text.contains("EVIL"), "{}", markdown),
                Markup::Code(_) | Markup::Start(Tag::List(_) | Tag::Item | Tag::Paragraph | Tag::Strong) => {}
                other => prop_assert!(false, "{:?} in {}", other, markdown),
            }
        }
        prop_assert_eq!(headings, 1);
    }

    #[test]
    fn a_terminal_gets_no_control_and_no_forged_line(text in hostile()) {
        let receipt = receipt_with(&text, 2).to_terminal(false);
        prop_assert!(is_plain(&receipt));
        prop_assert!(receipt.lines().skip(1).all(|line| line.starts_with("  ") && !line[..12].contains("EVIL")));
        let line = record(denied(&text, Reason::Malformed)).to_line();
        prop_assert!(is_plain(&line) && !line.contains('\n'));
    }

    #[test]
    fn a_filtered_stream_is_plain_however_it_is_split(text in hostile(), size in 1..5usize) {
        let split = filtered(TerminalFilter::for_output(false), text.as_bytes(), size);
        prop_assert!(is_plain(&split));
        prop_assert_eq!(split, filtered(TerminalFilter::for_output(false), text.as_bytes(), 1000));
    }

    #[test]
    fn a_csv_row_keeps_its_columns_and_starts_no_formula(text in hostile()) {
        let table = format!("{CSV_HEADER}\n{}\n{}\n", record(denied(&text, Reason::Port)).to_csv(), record(notice(&text)).to_csv());
        let rows = csv::Reader::from_reader(table.as_bytes()).into_records().collect::<Result<Vec<_>, _>>().unwrap();
        prop_assert_eq!(rows.len(), 2);
        for cell in rows.iter().flatten().flat_map(|cell| cell.split(';')) {
            prop_assert!(!cell.starts_with(['=', '+', '-', '@', '\t', '\r']), "{}", cell);
        }
    }
}

#[test]
fn json_for_a_terminal_means_the_same_and_holds_no_control() {
    let value = serde_json::json!(["é\u{9b}2J\x1b\x7f\u{202e}\u{e0041}"]);
    let safe = terminal_json(&value.to_string());
    assert_eq!(safe, r#"["é\u009b2J\u001b\u007f\u202e\udb40\udc41"]"#);
    assert_eq!(serde_json::from_str::<serde_json::Value>(&safe).unwrap(), value);
}
