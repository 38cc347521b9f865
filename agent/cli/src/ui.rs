//! `ui`: carries out what the page asks for, one thing at a time.

use std::time::Duration;

use agent_runtime::live::Provider;
use agent_runtime::{Conversation, Editor, Error, Nobody, Output, Result, Session, User, save_key};
use agent_ui::{Command, Key, Page, Settings, Setup};

use crate::console::{notice, print};
use crate::context::{Context, Purpose, Record, finish};
use crate::test::run_suite;

/// How soon a signal is noticed while nothing is going on.
const IDLE: Duration = Duration::from_millis(100);

struct Chat {
    context: Context,
    page: Page,
    /// It is missing while the source or the configuration is broken.
    session: Option<(Session, Record)>,
    conversation: Conversation,
}

pub(crate) fn ui(mut context: Context, port: Option<u16>) -> Result<()> {
    context.signals.catch_all_as_ending()?;
    context.configure(&mut Nobody)?;
    context.package()?;
    let page = Page::serve(Setup {
        port: port.unwrap_or(0),
        workspace: context.places.root.display().to_string(),
        editor: editor(&context),
        // The page's switch takes the flag's place.
        approves_all: std::mem::take(&mut context.flags.auto),
        interrupt: context.signals.interrupt.clone(),
    })?;
    print(&format!("{}\n", page.link()))?;
    notice("open that link, and keep it to yourself; Ctrl-C ends the session");
    let mut chat = Chat { context, page, session: None, conversation: Conversation::default() };
    let mut done = Some(chat.restart());
    while !chat.context.signals.is_ending() {
        chat.context.signals.resume();
        if let Some(done) = done {
            chat.page.finished(done.err().as_ref());
        }
        done = chat.page.next(IDLE).map(|command| chat.carry_out(command));
    }
    if !chat.conversation.messages.is_empty() {
        notice(&format!("go on with `runnerd agent --resume {}`", chat.conversation.id));
    }
    chat.session.map_or(Ok(()), |(session, _)| finish(session, Ok(())))
}

fn editor(context: &Context) -> Editor {
    let package = context.flags.agent.as_ref().and_then(|folder| folder.canonicalize().ok());
    Editor::new(&context.places.root, package.as_deref())
}

impl Chat {
    fn carry_out(&mut self, command: Command) -> Result<()> {
        match command {
            Command::Say(text) => self.say(&text),
            Command::Undo => {
                let summary = self.session()?.0.undo()?;
                self.page.show(Output::Notice(&summary));
                Ok(())
            }
            Command::Saved(name) => {
                if Editor::is_of_package(&name) {
                    self.context.flags.agent = editor(&self.context).package().map(Into::into);
                }
                self.restart()?;
                self.page.show(Output::Notice(&format!("Saved {name}. The next turn uses it.")));
                Ok(())
            }
            Command::Test => {
                let (editor, mut report) = (editor(&self.context), String::new());
                let mut add = |text: &str| {
                    report += text;
                    Ok(())
                };
                let ran = run_suite(&self.context, editor.package(), false, &mut Nobody, &mut add);
                self.page.tested(&report, ran.err().as_ref());
                Ok(())
            }
            Command::Model(name) => {
                self.context.flags.model = Some(name).filter(|name| !name.is_empty());
                self.restart()
            }
            Command::Key { variable, key, is_kept } => {
                if is_kept {
                    save_key(&self.context.places, &variable, &key)?;
                }
                self.context.keys.insert(variable, key);
                self.context.keys.retain(|_, key| !key.is_empty());
                self.restart()
            }
        }
    }

    fn say(&mut self, text: &str) -> Result<()> {
        self.session()?;
        let Some((session, record)) = &mut self.session else { return Ok(()) };
        let turn = session.chat_turn(&mut self.conversation.messages, text);
        self.context.records().save(&self.conversation)?;
        let mut receipt = record.receipt()?;
        receipt.status = Some("so far".into());
        self.page.receipt(&receipt.to_text());
        turn
    }

    fn session(&mut self) -> Result<&mut (Session, Record)> {
        if self.session.is_none() {
            self.restart()?;
        }
        self.session.as_mut().ok_or_else(|| Error::Failed("there is no session".into()))
    }

    /// A new session goes on with the conversation. The old one ends even if the new one cannot
    /// start, so that rules which were replaced do not stay in force.
    fn restart(&mut self) -> Result<()> {
        self.session.take().map_or(Ok(()), |(session, _)| finish(session, Ok(())))?;
        self.page.set_settings(self.settings()?);
        let purpose = Purpose { command: "ui", ..Purpose::default() };
        let (mut session, record) = self.context.start(&mut self.page, purpose)?;
        if let Err(error) = session.load() {
            return finish(session, Err(error));
        }
        if self.conversation.id.is_empty() {
            self.conversation.id.clone_from(&record.run_id);
        }
        self.session = Some((session, record));
        // Trust may have added providers.
        self.page.set_settings(self.settings()?);
        Ok(())
    }

    fn settings(&self) -> Result<Settings> {
        let configuration = self.context.configure(&mut Nobody)?;
        let provider = Provider::new(&configuration, Default::default());
        let key = |variable: String| {
            let origin = if std::env::var(&variable).is_ok_and(|key| !key.trim().is_empty()) {
                Some("from the environment")
            } else {
                configuration.credentials.contains_key(&variable).then_some("set")
            };
            Key { variable, origin }
        };
        Ok(Settings {
            agent: self.context.package()?.unwrap_or_default().name,
            model: agent_runtime::Model::name(&provider).or(self.context.flags.model.clone()),
            problem: provider.check().err().map(|error| error.to_string()),
            keys: provider.key_variables().into_iter().map(key).collect(),
        })
    }
}
