//! The page, and the parts of it that change.

use agent_runtime::Answer;
use maud::{DOCTYPE, Markup, html};
use web::{block, line, spelled_out};

use crate::feed::{Asked, Feed, Item};
use crate::state::Shared;

pub(crate) fn page(Shared { token, workspace, .. }: &Shared, sources: &[String]) -> Markup {
    let link = |path| format!("{path}?token={token}");
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { "runnerd agent" }
                link rel="icon" href=(link("/icon.svg"));
                link rel="stylesheet" href=(link("/shared.css"));
                link rel="stylesheet" href=(link("/ui.css"));
                script type="module" src=(link("/ui.js")) {}
            }
            body {
                header.bar {
                    span.brand { "runnerd agent" }
                    span.muted.mono { (line(workspace)) }
                    span #state {}
                    .tools {
                        label { input #auto type="checkbox"; " Approve all" }
                        button.quiet data-action="undo" { "Undo" }
                        button.quiet data-panel="source" { "Source" }
                        button.quiet data-panel="settings" { "Settings" }
                    }
                }
                main {
                    section #chat {
                        #items role="log" {}
                        p #problem.banner.bad role="alert" hidden {}
                        form #say {
                            textarea name="text" rows="3" aria-label="Message" autofocus
                                placeholder="Enter sends; Shift-Enter starts a line" {}
                            button.primary { "Send" }
                            button type="button" data-action="stop" { "Stop" }
                        }
                    }
                    (source_panel(sources))
                    (settings_panel())
                }
            }
        }
    }
}

fn source_panel(sources: &[String]) -> Markup {
    html! {
        aside #source.card hidden {
            header {
                select #name aria-label="File" {
                    @for name in sources { option value=(name) { (spelled_out(name)) } }
                }
                .actions {
                    button #save.primary { "Save" }
                    button data-action="test" { "Run tests" }
                }
            }
            .editor {
                pre #colours aria-hidden="true" {}
                textarea #text aria-label="Source" spellcheck="false" wrap="off" {}
            }
            #tests {}
        }
    }
}

fn settings_panel() -> Markup {
    html! {
        aside #settings.card hidden {
            header { h2 { "Settings" } }
            form #model.fields.padded {
                label { "Model" input name="name" placeholder="provider/model, or an alias"; }
                div { button { "Use this model" } }
            }
            #keys {}
            form #key.fields.padded {
                label { "Variable" select #variables name="variable" {} }
                label { "Key" input name="key" type="password" autocomplete="off"; }
                div { label.choice { input name="is_kept" type="checkbox"; "Keep it in credentials.json" } }
                div { button { "Set the key" } }
                p.hint { "An empty key removes the one that is set. The environment always wins." }
            }
        }
    }
}

/// The parts that replace those of the same id, and the items that are new or have changed.
pub(crate) fn news(feed: &Feed, since: u64) -> Markup {
    let settings = &feed.settings;
    let items = feed.items.iter().enumerate().filter(|(_, (revision, _))| *revision > since);
    html! {
        (DOCTYPE)
        meta charset="utf-8";
        span #state data-revision=(feed.revision) data-busy[feed.is_busy] data-auto[feed.approves_all] {
            span.tag { (line(&settings.agent)) }
            @if let Some(model) = &settings.model { span.tag { (line(model)) } }
            @if settings.problem.is_some() { span.tag.warn { "no model: see Settings" } }
            span.badge.info[feed.is_busy].plain[!feed.is_busy] role="status" {
                @if feed.is_busy { "Working" } @else { "Ready" }
            }
        }
        #tests {
            @if let Some((report, have_passed)) = &feed.tests {
                .padded.mono.good[*have_passed].bad[!have_passed] { (block(report)) }
            }
        }
        #keys {
            @if let Some(problem) = &settings.problem { .banner.warn { div { (block(problem)) } } }
            dl.rules {
                @for key in &settings.keys {
                    @if let Some(origin) = key.origin { div { dt { (line(&key.variable)) } dd { (origin) } } }
                }
            }
        }
        select #variables name="variable" {
            @for key in &settings.keys { option value=(key.variable) { (spelled_out(&key.variable)) } }
        }
        @for (at, (_, shown)) in items { article id={ "item-" (at) } { (item(at, shown)) } }
    }
}

fn item(at: usize, item: &Item) -> Markup {
    html! {
        @match item {
            Item::Nothing => {},
            Item::Said(text) => .said { (block(text)) },
            Item::Reply(text) => .reply { (block(text)) },
            Item::Notice(text) => .hint { (block(text)) },
            Item::Error(text) => .banner.bad { div { (block(text)) } },
            Item::Receipt(text) => .card.receipt.mono { (block(text)) },
            Item::Question(asked) => (question(at, asked)),
            Item::Call { subject, input, diff, result } => details.card.file open[diff.is_some()] {
                summary {
                    strong.mono { (line(subject)) }
                    @match result {
                        None => span.tag.info { "running" },
                        Some((_, true)) => span.tag.warn { "error" },
                        Some((_, false)) => {},
                    }
                }
                (lines(diff.as_ref().unwrap_or(input)))
                @if let Some((content, _)) = result { .more.mono { (block(content)) } }
            },
        }
    }
}

fn question(at: usize, Asked { subject, detail, prompt, always, answer }: &Asked) -> Markup {
    let button = |answer: &str, words: Markup| {
        html! { button.primary[answer == "yes"] data-question=(at) data-answer=(answer) { (words) } }
    };
    html! {
        .card.question.open[answer.is_none()] {
            .padded.mono { (block(subject)) }
            @if answer.is_none() { (lines(detail)) }
            header {
                strong { (prompt) }
                .actions {
                    @match answer {
                        None => {
                            (button("yes", html! { "Approve" }))
                            @if let Some(tool) = always { (button("always", html! { "Always for " (line(tool)) })) }
                            (button("no", html! { "Deny" }))
                        },
                        Some(Answer::No | Answer::NobodyToAsk) => span.tag.bad { "denied" },
                        Some(_) => span.tag.good { "approved" },
                    }
                }
            }
        }
    }
}

/// A diff's lines have its colours.
fn lines(text: &str) -> Markup {
    html! {
        table.diff {
            @for row in text.lines() {
                tr.added[row.starts_with('+')].removed[row.starts_with('-')].hunk[row.starts_with("@@")] {
                    td { (spelled_out(row)) }
                }
            }
        }
    }
}
