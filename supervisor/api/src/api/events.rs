//! An attempt's log as server-sent events, wherever the attempt runs.

use std::convert::Infallible;

use axum::Extension;
use axum::extract::State;
use axum::http::HeaderMap;
use axum::response::sse::{Event, KeepAlive, Sse};
use evidence::{AttemptDir, AttemptState, Position};
use futures_util::{Stream, StreamExt, stream};
use serde::Deserialize;
use store::Attempt;
use utoipa::IntoParams;

use super::attempts::locate;
use super::extract::{AttemptId, Query};
use super::{Answer, Caller, Problem, Shared, in_turn};
use crate::followers::Wanted;
use crate::host::Host;

const BATCH: usize = 1000;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct Resume {
    /// The id of the last event seen. The header `Last-Event-ID` does the same, and counts first.
    #[param(pattern = "^([0-9]{1,9}-)?[0-9]{1,18}$")]
    after: Option<String>,
}

struct Cursor {
    id: String,
    /// The try and the number of the last event sent.
    sent: (u32, u64),
    /// What the places below are places in.
    source: Option<Source>,
    position: Position,
    piece: u64,
}

#[derive(PartialEq)]
enum Source {
    /// This host's folder, of that try, as the blob of that name has it.
    Folder(u32, Option<String>),
    /// The pieces that another host shares of that try.
    Shared(u32),
}

/// Follow an attempt's events
///
/// Each event's data is a line of the log. Its id is its `seq`, or `TRY-SEQ` after a host was lost,
/// when the log starts anew. The stream ends once the attempt has finished.
#[utoipa::path(get, path = "/v1/attempts/{id}/events", operation_id = "follow_events", params(("id" = String, Path), Resume),
    responses((status = 200, description = "Server-sent events", content_type = "text/event-stream")))]
pub(super) async fn follow(
    State(host): Shared,
    Extension(caller): Extension<Caller>,
    AttemptId(id): AttemptId,
    Query(Resume { after }): Query<Resume>,
    headers: HeaderMap,
) -> Answer<Sse<impl Stream<Item = Result<Event, Infallible>>>> {
    let last = headers.get("last-event-id").filter(|id| !id.is_empty());
    let sent = last
        .map(|id| id.to_str().unwrap_or_default())
        .or(after.as_deref())
        .map_or(Some((1, 0)), parse_id);
    let sent = sent.ok_or_else(|| {
        Problem::malformed("the place to resume at is not an event's id, such as 17")
    })?;
    let follower = super::follow(&host, &caller, &id, Wanted::Events)?;
    let cursor =
        Cursor { id: id.clone(), sent, source: None, position: Position::default(), piece: 0 };
    in_turn(&host, move |host| locate(host, &id)).await?;

    let batches = stream::unfold(Some((cursor, follower)), move |state| {
        let host = host.clone();
        async move {
            let (mut cursor, mut follower) = state?;
            let (stopped, piece) = (host.state().stopped, cursor.piece);
            // After an error the stream ends, and the caller resumes it.
            let read = in_turn(&host, move |host| Ok((cursor.read(host)?, cursor)));
            let ((events, is_last), cursor) = read.await.ok()?;
            let is_idle = events.is_empty() && cursor.piece == piece;
            let ends = is_last || (stopped && is_idle);
            if is_idle && !ends {
                follower.news().await;
            }
            Some((stream::iter(events), (!ends).then_some((cursor, follower))))
        }
    });
    Ok(Sse::new(batches.flatten().map(Ok)).keep_alive(KeepAlive::default()))
}

fn parse_id(id: &str) -> Option<(u32, u64)> {
    let (tries, seq) = id.split_once('-').unwrap_or(("1", id));
    let is_number =
        |text: &str, digits| text.len() <= digits && text.bytes().all(|byte| byte.is_ascii_digit());
    (is_number(tries, 9) && is_number(seq, 18)).then_some((tries.parse().ok()?, seq.parse().ok()?))
}

impl Cursor {
    /// The next events, and whether none will follow them.
    fn read(&mut self, host: &Host) -> Answer<(Vec<Event>, bool)> {
        let (record, dir) = locate(host, &self.id)?;
        let is_over = match &record {
            Some(attempt) => attempt.result.is_some(),
            None => dir.state()? != AttemptState::Live,
        };
        let tries = record.as_ref().map_or(1, |attempt| attempt.tries.max(1));
        if tries != self.sent.0 {
            self.sent = (tries, 0);
        }
        // In a fleet even the attempt's own host reads the pieces: its folder may be a lost try's.
        let lines = match record {
            Some(attempt) if !is_over && host.mode.is_distributed() => {
                self.shared(host, &attempt)?
            }
            record => self
                .local(&dir, Source::Folder(tries, record.and_then(|attempt| attempt.evidence)))?,
        };
        let is_last = is_over && lines.len() < BATCH;
        Ok((lines.iter().filter_map(|line| self.event(line)).collect(), is_last))
    }

    fn switch_to(&mut self, source: Source) {
        if self.source.as_ref() != Some(&source) {
            (self.source, self.position, self.piece) = (Some(source), Position::default(), 0);
        }
    }

    fn local(&mut self, dir: &AttemptDir, source: Source) -> Answer<Vec<String>> {
        self.switch_to(source);
        let mut lines = Vec::new();
        // The log is absent while the attempt is queued.
        let Ok(mut reader) = dir.events_from(self.position.clone()) else { return Ok(lines) };
        while lines.len() < BATCH
            && let Some(record) = reader.next()
        {
            if record?.seq > self.sent.1 {
                lines.push(String::from_utf8_lossy(reader.line()).trim_end().to_owned());
            }
        }
        self.position = reader.position().clone();
        Ok(lines)
    }

    fn shared(&mut self, host: &Host, attempt: &Attempt) -> Answer<Vec<String>> {
        self.switch_to(Source::Shared(attempt.tries));
        let piece = host.store.shared_events(attempt, self.piece)?;
        self.piece += u64::from(piece.is_some());
        Ok(piece.iter().flat_map(|piece| piece.lines()).map(Into::into).collect())
    }

    fn event(&mut self, line: &str) -> Option<Event> {
        #[derive(Deserialize)]
        struct Numbered {
            seq: u64,
        }
        self.sent.1 = serde_json::from_str::<Numbered>(line)
            .ok()
            .map(|line| line.seq)
            .filter(|seq| *seq > self.sent.1)?;
        let id = match self.sent {
            (1, seq) => seq.to_string(),
            (tries, seq) => format!("{tries}-{seq}"),
        };
        Some(Event::default().id(id).data(line))
    }
}
