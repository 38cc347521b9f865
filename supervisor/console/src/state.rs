//! What all requests share.

use web::{random_secret, same_secret};

use crate::job::Job;
use crate::sessions::Sessions;
use crate::{Daemon, ReadModel, Viewer};

type Authenticate = dyn Fn(&str) -> store::Result<Option<Viewer>> + Send + Sync;

pub struct Console {
    pub(crate) model: Box<dyn ReadModel>,
    pub(crate) authenticate: Box<Authenticate>,
    pub(crate) sessions: Sessions,
    pub(crate) tls: bool,
    pub(crate) daemon: Option<Box<dyn Daemon>>,
    pub(crate) copying: Job,
    pub(crate) checking: Job,
}

impl Console {
    /// `authenticate` may block. It is asked at every request, so a revoked token stops at once.
    pub fn new(
        model: impl ReadModel,
        authenticate: impl Fn(&str) -> store::Result<Option<Viewer>> + Send + Sync + 'static,
    ) -> Self {
        let authenticate = Box::new(authenticate);
        Self {
            model: Box::new(model),
            authenticate,
            sessions: Sessions::default(),
            tls: false,
            daemon: None,
            copying: Job::default(),
            checking: Job::default(),
        }
    }

    /// A console for one person, and the path of their login link. Its token is stored nowhere.
    pub fn for_one(model: impl ReadModel, viewer: Viewer) -> (Self, String) {
        let token = random_secret();
        let link = format!("/console/login?token={token}");
        let check = move |given: &str| Ok(same_secret(given, &token).then(|| viewer.clone()));
        (Self::new(model, check), link)
    }

    pub fn in_daemon(self, daemon: impl Daemon) -> Self {
        Self { daemon: Some(Box::new(daemon)), ..self }
    }

    /// Says that browsers reach it over TLS, so that its cookie never travels without.
    pub fn over_tls(self) -> Self {
        Self { tls: true, ..self }
    }
}
