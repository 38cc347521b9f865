//! The jail's side of one job: take it, ask the supervisor what only that can know, and answer.

use std::io::{self, Read};
use std::os::unix::net::UnixStream;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::error::Context;
use crate::{Channel, Error, Result};

/// All that a jail says. The supervisor answers each question with yes or no.
#[derive(Serialize, Deserialize)]
pub(crate) enum Message<Question, Answer> {
    Ask(Question),
    /// The jail goes on without an answer, unless the supervisor ends it.
    Tell(Question),
    Done(Answer),
    /// The input is at fault.
    Invalid(String),
    Failed(String),
}

#[derive(Clone, Copy)]
pub(crate) struct Supervisor<'a>(&'a UnixStream);

impl Supervisor<'_> {
    pub(crate) fn ask(self, question: impl Serialize, payload: impl Read) -> Result<bool> {
        let channel = Channel(self.0);
        let sent = channel.send(&Message::<_, ()>::Ask(question), payload);
        sent.and_then(|()| channel.receive(|yes, _| yes)).context("ask the supervisor")
    }

    pub(crate) fn tell(self, news: impl Serialize, payload: impl Read) -> io::Result<()> {
        Channel(self.0).send(&Message::<_, ()>::Tell(news), payload)
    }
}

pub(crate) fn serve<Job: DeserializeOwned, Answer: Serialize>(
    socket: &UnixStream,
    work: impl FnOnce(Job, Supervisor<'_>) -> Result<Answer>,
) -> io::Result<()> {
    let job = Channel(socket).receive(|job, _| job)?;
    let last: Message<(), _> = match work(job, Supervisor(socket)) {
        Ok(answer) => Message::Done(answer),
        Err(Error::Invalid(why)) => Message::Invalid(why),
        Err(error) => Message::Failed(error.to_string()),
    };
    Channel(socket).send(&last, io::empty())
}
