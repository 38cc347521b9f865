//! Who is signed in. The cookie holds a random id, so a browser never keeps a token of the API.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use axum::http::HeaderMap;
use axum::http::header::{COOKIE, HOST};
use axum::http::uri::Authority;
use web::random_secret;

const COOKIE_NAME: &str = "runnerd_console";
pub(crate) const LIFETIME: Duration = Duration::from_secs(12 * 60 * 60);
/// Past this, a token's oldest session ends. So no token can sign another's bearer out.
const MAX_PER_TOKEN: usize = 64;

#[derive(Clone)]
pub(crate) struct Session {
    pub(crate) id: String,
    pub(crate) token: String,
    /// Every form repeats it, and no other site can read it.
    pub(crate) csrf: String,
    /// Its latest changes, each under the key of the form that made it.
    done: Arc<Mutex<VecDeque<(String, Done)>>>,
    started: Instant,
}

/// A change that was made.
#[derive(Clone)]
pub(crate) struct Done {
    /// The page to show next, without a query.
    pub(crate) url: String,
    pub(crate) message: String,
}

impl Session {
    pub(crate) fn done(&self) -> MutexGuard<'_, VecDeque<(String, Done)>> {
        self.done.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Another port of the same host counts as the same site, so the cookie's `SameSite` is not enough.
pub(crate) fn is_from_own_page(headers: &HeaderMap) -> bool {
    headers.get("sec-fetch-site").is_none_or(|site| site == "same-origin")
}

/// A browser shares cookies among the ports of a host, so each port has a name of its own.
pub(crate) fn cookie_name(headers: &HeaderMap) -> String {
    let host = headers.get(HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
    let port = host.and_then(|host| host.port_u16());
    port.map_or(COOKIE_NAME.into(), |port| format!("{COOKIE_NAME}_{port}"))
}

#[derive(Default)]
pub(crate) struct Sessions(Mutex<HashMap<String, Session>>);

impl Sessions {
    pub(crate) fn start(&self, token: &str) -> Session {
        let mut sessions = self.lock();
        sessions.retain(|_, session| session.started.elapsed() < LIFETIME);
        let of_token = || sessions.values().filter(|session| session.token == token);
        let oldest =
            of_token().min_by_key(|session| session.started).map(|session| session.id.clone());
        if let Some(oldest) = oldest.filter(|_| of_token().count() >= MAX_PER_TOKEN) {
            sessions.remove(&oldest);
        }
        let (id, csrf, started) = (random_secret(), random_secret(), Instant::now());
        let session = Session { id, token: token.into(), csrf, done: Arc::default(), started };
        sessions.insert(session.id.clone(), session.clone());
        session
    }

    pub(crate) fn find(&self, headers: &HeaderMap) -> Option<Session> {
        let sessions = self.lock();
        let lines = headers.get_all(COOKIE).iter();
        let cookies = lines.flat_map(|line| line.as_bytes().split(|&byte| byte == b';'));
        cookies
            .filter_map(|cookie| str::from_utf8(cookie).ok()?.trim().split_once('='))
            .filter(|(name, _)| name.starts_with(COOKIE_NAME))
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
