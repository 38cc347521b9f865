//! Who is signed in. The cookie holds a random id, so a browser never keeps a token of the API.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use axum::http::HeaderMap;
use axum::http::header::COOKIE;
use web::random_secret;

pub(crate) const COOKIE_NAME: &str = "runnerd_console";
pub(crate) const LIFETIME: Duration = Duration::from_secs(12 * 60 * 60);
/// Past this, a token's oldest session ends. So no token can sign another's bearer out.
const MAX_PER_TOKEN: usize = 64;

#[derive(Clone)]
pub(crate) struct Session {
    pub(crate) id: String,
    pub(crate) token: String,
    /// Every form repeats it, and no other site can read it.
    pub(crate) csrf: String,
    started: Instant,
}

#[derive(Default)]
pub(crate) struct Sessions(Mutex<HashMap<String, Session>>);

impl Sessions {
    /// Returns the value for the cookie.
    pub(crate) fn start(&self, token: &str) -> String {
        let mut sessions = self.lock();
        sessions.retain(|_, session| session.started.elapsed() < LIFETIME);
        let of_token = || sessions.values().filter(|session| session.token == token);
        let oldest =
            of_token().min_by_key(|session| session.started).map(|session| session.id.clone());
        if let Some(oldest) = oldest.filter(|_| of_token().count() >= MAX_PER_TOKEN) {
            sessions.remove(&oldest);
        }
        let (id, csrf, started) = (random_secret(), random_secret(), Instant::now());
        sessions.insert(id.clone(), Session { id: id.clone(), token: token.into(), csrf, started });
        id
    }

    pub(crate) fn find(&self, headers: &HeaderMap) -> Option<Session> {
        let sessions = self.lock();
        let lines = headers.get_all(COOKIE).iter();
        let cookies = lines.flat_map(|line| line.as_bytes().split(|&byte| byte == b';'));
        cookies
            .filter_map(|cookie| str::from_utf8(cookie).ok()?.trim().split_once('='))
            .filter(|(name, _)| *name == COOKIE_NAME)
            .filter_map(|(_, id)| sessions.get(id))
            .find(|session| session.started.elapsed() < LIFETIME)
            .cloned()
    }

    pub(crate) fn end(&self, id: &str) {
        self.lock().remove(id);
    }

    fn lock(&self) -> MutexGuard<'_, HashMap<String, Session>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
