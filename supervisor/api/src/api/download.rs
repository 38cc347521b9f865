//! Large answers, sent in pieces, so that a slow reader holds little of the daemon's memory.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::sync::Arc;

use axum::body::{Body, Bytes};
use axum::http::StatusCode;
use axum::http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use evidence::{StreamReader, StreamSealer};
use futures_util::stream;
use tokio::sync::{Mutex, Semaphore, SemaphorePermit};

use super::{Answer, Problem, blocking};
use crate::host::Host;

const CONTEXT: &str = "download";
/// A smaller answer is sent from memory.
const SPOOLED_FROM: usize = 1 << 20;
const MAX_SPOOLS: usize = 32;

/// Only the output is stored in frames. Any other file is decrypted whole, so answers take turns.
static TURN: Mutex<()> = Mutex::const_new(());
static SPOOLS: Semaphore = Semaphore::const_new(MAX_SPOOLS);

/// An answer that waits for its reader: in memory, or encrypted in a file with no name.
struct Spool<'a> {
    host: &'a Host,
    small: Vec<u8>,
    large: Option<(File, StreamSealer, SemaphorePermit<'static>)>,
}

impl Spool<'_> {
    /// Readers who wait must not take the disk from attempts, so near the floor there is only one.
    fn permit(&self) -> io::Result<SemaphorePermit<'static>> {
        let runner = self.host.runner();
        let floor = runner.config().limits.min_free_disk.as_u64().saturating_mul(2);
        let has_room = SPOOLS.available_permits() == MAX_SPOOLS
            || runner.state().free_space().is_ok_and(|free| free > floor);
        SPOOLS.try_acquire().ok().filter(|_| has_room).ok_or(io::ErrorKind::ResourceBusy.into())
    }
}

impl Write for Spool<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let bytes = &bytes[..bytes.len().min(SPOOLED_FROM)];
        self.small.extend(bytes);
        if self.large.is_none() && self.small.len() > SPOOLED_FROM {
            let file = tempfile::tempfile_in(self.host.runner().state().path())?;
            self.large = Some((file, self.host.store.key().seal_stream(CONTEXT), self.permit()?));
        }
        if let Some((file, sealer, _)) = &mut self.large {
            file.write_all(
                &sealer.seal(&std::mem::take(&mut self.small)).map_err(io::Error::other)?,
            )?;
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The body that `write` makes of what `load` read.
pub(super) async fn spooled<T>(
    host: &Arc<Host>,
    load: impl FnOnce(&Host) -> Answer<T> + Send + 'static,
    write: fn(T, &mut dyn Write) -> io::Result<()>,
) -> Answer<Body>
where
    T: 'static,
{
    let turn = TURN.lock().await;
    blocking(host, move |host| {
        let (_turn, mut spool) = (turn, Spool { host, small: Vec::new(), large: None });
        let mut out = BufWriter::with_capacity(64 << 10, &mut spool);
        let written = write(load(host)?, &mut out).and_then(|()| out.flush());
        written.map_err(|cause| match cause.kind() {
            io::ErrorKind::ResourceBusy => Problem::new(
                StatusCode::SERVICE_UNAVAILABLE,
                "too many large downloads are under way",
            ),
            _ => Problem::internal(format!("cannot prepare the download: {cause}")),
        })?;
        drop(out);
        Ok(match spool.large {
            Some((file, _, permit)) => {
                holding(StreamReader::new(file, host.store.key(), CONTEXT), permit)
            }
            None => spool.small.into(),
        })
    })
    .await
}

pub(super) fn whole(bytes: Vec<u8>, out: &mut dyn Write) -> io::Result<()> {
    out.write_all(&bytes)
}

pub(super) fn streamed(reader: StreamReader) -> Body {
    holding(reader, ())
}

/// After an error the connection is cut, so that a short answer does not pass for a whole one.
fn holding(reader: StreamReader, held: impl Send + 'static) -> Body {
    Body::from_stream(stream::try_unfold((reader, held), |(mut reader, held)| async move {
        let (piece, reader) = tokio::task::spawn_blocking(|| (reader.read(), reader)).await?;
        let piece = Bytes::from(piece.map_err(io::Error::other)?);
        io::Result::Ok((!piece.is_empty()).then_some((piece, (reader, held))))
    }))
}

/// A download, so that no browser renders what an agent wrote.
pub(super) fn file(media_type: &str, name: &str, body: Body) -> Response {
    let disposition = format!("attachment; filename=\"{name}\"");
    ([(CONTENT_TYPE, media_type), (CONTENT_DISPOSITION, &disposition)], body).into_response()
}
