//! People in the sandbox: the terminal of `runnerd shell`, and those that attach.

use std::io::{self, PipeReader, Read, Write};
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::time::Duration;

use evidence::{Action, Event};
use monitor_client::{Command, Sandbox};

use super::Attempt;
use super::watchdog::{read_until_over, wait_to_read};
use crate::attach::Hello;
use crate::binary::{ATTEMPT_COMMAND, TERMINAL};
use crate::error::{Context, Result, failed};
use crate::tail::Tail;
use crate::{Shell, Terminal};

/// A person whose terminal takes nothing for this long is hung up on.
const PATIENCE: Duration = Duration::from_secs(30);

/// The same command on a terminal of its own. Without a program it is a shell.
fn on_terminal(mut command: Command, term: Option<&str>) -> Command {
    command.argv.splice(..0, [ATTEMPT_COMMAND, TERMINAL].map(Into::into));
    let is_name =
        |term: &&str| term.len() <= 64 && term.bytes().all(|byte| byte.is_ascii_graphic());
    command.env.extend(term.filter(is_name).map(|term| ("TERM".into(), term.into())));
    command.env.entry("PS1".into()).or_insert_with(|| "sandbox:$PWD$ ".into());
    command
}

/// A pipe with what the person sends. The socket itself stays outside, so that all output is logged.
fn input_of(stream: &UnixStream) -> io::Result<OwnedFd> {
    stream.set_write_timeout(Some(PATIENCE))?;
    let ((input, mut pipe), mut stream) = (io::pipe()?, stream.try_clone()?);
    // Given the two types, `copy` would splice, which keeps the pipe locked while it waits for a key.
    std::thread::Builder::new().spawn(move || io::copy(&mut stream as &mut dyn Read, &mut pipe))?;
    Ok(input.into())
}

/// Output goes to the person unmasked: a mask would hold back the echo of any key that could start
/// a credential, and whoever has a shell can read those anyway.
pub(super) fn show(mut stream: &UnixStream, bytes: &[u8]) {
    if stream.write_all(bytes).is_err() {
        hang_up(stream);
    }
}

pub(super) fn hang_up(stream: &UnixStream) {
    let _ = stream.shutdown(Shutdown::Both);
}

impl Attempt<'_> {
    /// For `runnerd shell`: the command to run, its input, and the person.
    pub(super) fn open_shell(
        &self,
        shell: &Shell,
        command: Command,
    ) -> Result<(Command, OwnedFd, Terminal)> {
        let open = self.control.terminal.as_ref().ok_or_else(|| failed("there is no terminal"))?;
        self.mention_work_tree()?;
        self.journal
            .append(Event::Attached { person: self.job.caller.clone().unwrap_or_default() })?;
        let receipt = self.journal.recorder().receipt().clone();
        let terminal = open(&receipt).context("open the terminal")?;
        let input = input_of(&terminal.stream).context("open the terminal")?;
        Ok((on_terminal(command, shell.term.as_deref()), input, terminal))
    }

    pub(super) fn listen_for_people(&self) -> Result<UnixListener> {
        let bind = |path: &std::path::Path| {
            // An earlier try of this attempt may have left it.
            let _ = std::fs::remove_file(path);
            UnixListener::bind(path)
        };
        self.runner.state().with_socket(&self.job.id, bind).context("make the attempt's socket")
    }

    /// Gives each who attaches a shell like the `agent`'s command, until `over` closes.
    pub(super) fn admit_people(
        &self,
        listener: UnixListener,
        (sandbox, agent): (&Sandbox, &Command),
        over: &PipeReader,
        fault: &(dyn Fn(Result<()>) + Sync),
    ) {
        std::thread::scope(|scope| {
            for number in 1.. {
                let Ok(true) = wait_to_read(&listener, over) else { break };
                let Ok((stream, _)) = listener.accept() else { break };
                let shell = Command { argv: Vec::new(), ..agent.clone() };
                // If no thread starts, the person is hung up on.
                let _ = std::thread::Builder::new().spawn_scoped(scope, move || {
                    fault(self.serve_person(number, &stream, (sandbox, shell), over));
                    hang_up(&stream);
                });
            }
            drop(listener);
        });
    }

    /// An error means that the evidence could not be written.
    fn serve_person(
        &self,
        number: u32,
        stream: &UnixStream,
        (sandbox, shell): (&Sandbox, Command),
        over: &PipeReader,
    ) -> Result<()> {
        let hello = stream.set_read_timeout(Some(PATIENCE)).and_then(|()| Hello::read(stream));
        let (Ok(Hello { person, term }), Ok(())) = (hello, stream.set_read_timeout(None)) else {
            return Ok(());
        };
        self.runner.state().audit()?.append(&person, Some(&self.job.id), Action::Attached)?;
        self.journal.append(Event::Attached { person })?;
        let run = |input| sandbox.run(on_terminal(shell, term.as_deref()), Some(input)).ok();
        let Some((_, output)) = input_of(stream).ok().and_then(run) else { return Ok(()) };
        // Mixed into the agent's output, it could split a credential there, which masking would then miss.
        let limit = self.runner.config().limits.output.as_u64() as usize;
        let mut transcript = Tail::new(limit, self.journal.credentials());
        read_until_over(output, over, |bytes| {
            transcript.push(bytes);
            show(stream, bytes);
            Ok(())
        })?;
        Ok(self
            .journal
            .recorder()
            .write_file(&format!("terminal-{number}.log"), transcript.into_text().as_bytes())?)
    }
}
