//! The session's side of the page.

use std::net::{Ipv4Addr, TcpListener};
use std::rc::Rc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use agent_runtime::{Answer, Editor, Error, Output, Question, Result, User};
use tokio::sync::watch;

use crate::feed::{Asked, Feed, Item};
use crate::routes;
use crate::settings::Settings;
use crate::state::{Command, Shared};

/// How soon an answer or a signal is noticed while a question is open.
const PAUSE: Duration = Duration::from_millis(20);

pub struct Setup {
    /// 0 for a free one.
    pub port: u16,
    pub workspace: String,
    pub editor: Editor,
    pub approves_all: bool,
    /// The page's Stop sets it.
    pub interrupt: Arc<AtomicBool>,
}

/// A clone is the same page.
#[derive(Clone)]
pub struct Page {
    shared: Arc<Shared>,
    commands: Rc<mpsc::Receiver<Command>>,
}

impl Page {
    /// The page is busy until [`Self::finished`] is first called. It is served until the process ends.
    pub fn serve(
        Setup { port, workspace, editor, approves_all, interrupt }: Setup,
    ) -> Result<Self> {
        let cannot = |cause| Error::Failed(format!("cannot listen on 127.0.0.1:{port}: {cause}"));
        let runtime =
            tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(cannot)?;
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).map_err(cannot)?;
        let host = listener.local_addr().map_err(cannot)?.to_string();
        listener.set_nonblocking(true).map_err(cannot)?;
        let listener = runtime.block_on(async { tokio::net::TcpListener::from_std(listener) });
        let listener = listener.map_err(cannot)?;
        let (commands, inbox) = mpsc::channel();
        let (token, feed) = (web::random_secret(), watch::Sender::new(Feed::default()));
        let shared = Arc::new(Shared { token, host, workspace, editor, feed, commands, interrupt });
        shared.change(|feed| (feed.is_busy, feed.approves_all) = (true, approves_all));
        let router = routes::router(shared.clone());
        std::thread::spawn(move || runtime.block_on(async { axum::serve(listener, router).await }));
        Ok(Self { shared, commands: inbox.into() })
    }

    pub fn link(&self) -> String {
        format!("http://{}/?token={}", self.shared.host, self.shared.token)
    }

    /// The page takes no other command until [`Self::finished`] is called.
    pub fn next(&self, patience: Duration) -> Option<Command> {
        self.commands.recv_timeout(patience).ok()
    }

    pub fn finished(&self, error: Option<&Error>) {
        self.shared.change(|feed| {
            match error {
                Some(Error::Interrupted) => _ = feed.add(Item::Notice("Stopped.".into())),
                Some(error) => _ = feed.add(Item::Error(error.to_string())),
                None => {}
            }
            feed.become_idle();
        });
    }

    pub fn receipt(&self, text: &str) {
        self.shared.change(|feed| feed.add(Item::Receipt(text.into())));
    }

    pub fn tested(&self, report: &str, error: Option<&Error>) {
        let report = report.to_owned() + &error.map(Error::to_string).unwrap_or_default();
        self.shared.change(|feed| feed.tests = Some((report, error.is_none())));
    }

    pub fn set_settings(&self, settings: Settings) {
        self.shared.change(|feed| feed.settings = settings);
    }
}

impl User for Page {
    fn show(&mut self, output: Output<'_>) {
        self.shared.change(|feed| feed.show(output));
    }

    /// The switch answers only for a call, and never for a budget or for trust.
    fn ask(&mut self, &Question { subject, detail, prompt, always }: &Question<'_>) -> Answer {
        let is_automatic = || always.is_some() && self.shared.feed.borrow().approves_all;
        if is_automatic() {
            return Answer::Automatic;
        }
        let [subject, detail, prompt] = [subject, detail, prompt].map(String::from);
        let asked = Asked { subject, detail, prompt, always: always.map(Into::into), answer: None };
        let at = self.shared.change(|feed| feed.add(Item::Question(asked)));
        loop {
            let answer = self.shared.feed.borrow().answer_of(at);
            match answer {
                Some(answer) => return answer,
                None if self.shared.interrupt.load(Ordering::Relaxed) => {
                    self.shared.change(|feed| feed.answer(at, Answer::No));
                }
                None if is_automatic() => {
                    self.shared.change(|feed| feed.answer(at, Answer::Automatic));
                }
                None => std::thread::sleep(PAUSE),
            }
        }
    }
}
