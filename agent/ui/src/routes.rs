//! The page's requests.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use agent_runtime::Answer;
use axum::extract::{Query, State};
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::middleware::{from_fn_with_state, map_response};
use axum::response::Html;
use axum::routing::{get, post};
use axum::{Json, Router};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::feed::Item;
use crate::guard::guard;
use crate::markup;
use crate::state::{Command, Shared};

const PATIENCE: Duration = Duration::from_secs(25);
const ASSETS: [(&str, &str, &str); 4] = [
    ("/shared.css", "text/css", web::STYLES),
    ("/ui.css", "text/css", include_str!("../assets/ui.css")),
    ("/ui.js", "text/javascript", include_str!("../assets/ui.js")),
    ("/icon.svg", "image/svg+xml", web::ICON),
];

type Ours = State<Arc<Shared>>;
/// The text of a refusal is for the person.
type Done<T> = Result<T, (StatusCode, String)>;

#[derive(Deserialize)]
#[serde(tag = "action", rename_all = "snake_case")]
enum Action {
    Say { text: String },
    Answer { question: usize, answer: Given },
    Auto { is_on: bool },
    Stop,
    Undo,
    Save { name: String, text: String, version: String },
    Test,
    Model { name: String },
    Key { variable: String, key: String, is_kept: bool },
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Given {
    Yes,
    Always,
    No,
}

#[derive(Deserialize)]
struct Since {
    since: u64,
}

#[derive(Deserialize)]
struct Named {
    name: String,
}

pub(crate) fn router(shared: Arc<Shared>) -> Router {
    let mut router = Router::new()
        .route("/", get(page))
        .route("/feed", get(feed))
        .route("/source", get(source))
        .route("/do", post(act));
    for (path, kind, text) in ASSETS {
        router = router.route(path, get(async move || ([(CONTENT_TYPE, kind)], text)));
    }
    router
        .layer(from_fn_with_state(shared.clone(), guard))
        .layer(map_response(web::harden))
        .with_state(shared)
}

async fn page(State(shared): Ours) -> Html<String> {
    Html(markup::page(&shared, &shared.editor.names().unwrap_or_default()).into())
}

/// Waits until there is news, but not for long.
async fn feed(State(shared): Ours, Query(Since { since }): Query<Since>) -> Html<String> {
    let mut feed = shared.feed.subscribe();
    let _ = tokio::time::timeout(PATIENCE, feed.wait_for(|feed| feed.revision > since)).await;
    Html(markup::news(&feed.borrow(), since).into())
}

async fn source(State(shared): Ours, Query(Named { name }): Query<Named>) -> Done<Json<Value>> {
    let (text, version) = shared.editor.read(&name).map_err(refusal)?;
    Ok(Json(json!({"text": text, "version": version})))
}

async fn act(State(shared): Ours, Json(action): Json<Action>) -> Done<()> {
    let command = match action {
        Action::Answer { question, answer } => {
            let answer = match answer {
                Given::Yes => Answer::Yes,
                Given::Always => Answer::Always,
                Given::No => Answer::No,
            };
            let was_open = shared.change(|feed| feed.answer(question, answer));
            return was_open.then_some(()).ok_or_else(|| refusal("That question is not open."));
        }
        Action::Auto { is_on } => {
            shared.change(|feed| feed.approves_all = is_on);
            return Ok(());
        }
        Action::Stop => {
            shared.interrupt.fetch_or(shared.feed.borrow().is_busy, Ordering::SeqCst);
            return Ok(());
        }
        // Requests run on one thread, and only they make the feed busy.
        _ if shared.feed.borrow().is_busy => {
            return Err(refusal("The agent is busy. Wait for it, or stop it."));
        }
        Action::Say { text } if text.trim().is_empty() => return Err(refusal("Type a message.")),
        Action::Say { text } => {
            shared.change(|feed| feed.add(Item::Said(text.clone())));
            Command::Say(text)
        }
        Action::Save { name, text, version } => {
            shared.editor.write(&name, &text, &version).map_err(refusal)?;
            Command::Saved(name)
        }
        Action::Key { variable, key, is_kept } => {
            if !shared.feed.borrow().settings.keys.iter().any(|key| key.variable == variable) {
                return Err(refusal("No provider reads that variable."));
            }
            Command::Key { variable, key: key.trim().into(), is_kept }
        }
        Action::Model { name } => Command::Model(name.trim().into()),
        Action::Undo => Command::Undo,
        Action::Test => Command::Test,
    };
    shared.change(|feed| {
        feed.is_busy = true;
        // An earlier result says nothing of a source that has changed.
        feed.tests.take_if(|_| matches!(command, Command::Test | Command::Saved(_)));
    });
    shared.commands.send(command).map_err(|_| refusal("The session has ended."))
}

fn refusal(why: impl ToString) -> (StatusCode, String) {
    (StatusCode::CONFLICT, why.to_string())
}
