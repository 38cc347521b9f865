//! The time in which an attempt has processes: running one phase, and stopping them all.

use std::sync::atomic::Ordering;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};

use broker::protocol::{Call, ToBroker};
use evidence::Phase;
use gateway::Cap;
use monitor_client::{Command, Exit, Sandbox};

use super::Attempt;
use super::link::{Broker, Link};
use super::plan::Plan;
use super::terminals::{hang_up, show};
use super::watchdog::Shutdown;
use super::workspace::Workspace;
use crate::error::{Context, Error, Result, failed};
use crate::resources::Resources;
use crate::services::Services;
use crate::tail::Tail;

/// After a refusal at a cap, for the agent to end by itself. Some would retry for minutes.
const CAP_PATIENCE: Duration = Duration::from_secs(3);
/// For replies that the agent hung up on, so that their usage is counted and not estimated.
const MODEL_GRACE: Duration = Duration::from_secs(5);
const BROKER_PATIENCE: Duration = Duration::from_secs(60);

/// What wakes the attempt's thread.
pub(super) enum Signal {
    /// Every process of that phase is dead.
    Ended(Phase, Stop),
    Call(u64, Box<Call>),
    CapReached(Cap),
    AgentPhaseBegun,
    BrokerStopped,
    Cancel,
    Fault(Error),
}

/// Why a phase ended.
pub(super) enum Stop {
    Exited(Exit),
    Asked,
    OutOfTime,
    Cancelled,
    Fault(Error),
}

pub(super) struct Live<'a> {
    pub(super) attempt: &'a Attempt<'a>,
    pub(super) plan: &'a Plan,
    pub(super) resources: &'a Resources,
    pub(super) link: Link,
    pub(super) services: &'a mut Services,
    signals: Receiver<Signal>,
    sender: Sender<Signal>,
    pub(super) deadline: Instant,
    cap: Option<Cap>,
}

impl<'a> Live<'a> {
    /// `first` is the phase that it starts in. For the tests, every declared service is started.
    pub(super) fn new(
        attempt: &'a Attempt<'a>,
        plan: &'a Plan,
        resources: &'a Resources,
        (broker, services): (Broker, &'a mut Services),
        first: Phase,
    ) -> Result<Self> {
        let Attempt { runner, job, control, journal, .. } = attempt;
        let (sender, signals) = mpsc::channel();
        let waker = sender.clone();
        control.cancel.wake_with(move || drop(waker.send(Signal::Cancel)));
        let link = broker.configure(attempt, plan, first, sender.clone())?;
        for name in if first == Phase::Tests {
            plan.pinned.policy.services()
        } else {
            &job.request.start_services
        } {
            services.start(name, runner, (&resources.network, None), journal, control)?;
        }
        let deadline =
            Instant::now() + job.request.timeout.unwrap_or(runner.config().limits.timeout);
        Ok(Self { attempt, plan, resources, link, services, signals, sender, deadline, cap: None })
    }

    /// Runs a command, and returns when it has ended and every process of the sandbox is dead.
    /// Only the agent's phase has a `workspace`.
    pub(super) fn run_phase(
        &mut self,
        phase: Phase,
        sandbox: &Sandbox,
        command: Command,
        workspace: Option<&Workspace>,
        tail: &mut Tail,
    ) -> Result<Stop> {
        let (attempt, sender) = (self.attempt, self.sender.clone());
        let (disk, deadline) = (&self.resources.disk, self.deadline);
        attempt.control.cancel.check()?;
        self.link.wait_until_confined()?;
        self.services.begin_phase(sandbox, attempt.control)?;
        attempt.control.report("");
        let (over, end) = std::io::pipe().context("make a pipe")?;
        let people = workspace.map(|_| attempt.listen_for_people()).transpose()?;
        let (started, input, terminal) =
            match attempt.job.request.shell.as_ref().filter(|_| workspace.is_some()) {
                Some(shell) => {
                    let (command, input, terminal) = attempt.open_shell(shell, command.clone())?;
                    (command, Some(input), Some(terminal))
                }
                None => (command.clone(), None, None),
            };
        let is_shown =
            terminal.is_none() && !(phase == Phase::Agent && attempt.shows_steps(self.plan));
        let shutdown = Shutdown::new(sandbox, attempt.runner.config().limits.grace);
        let fault =
            |result: Result<()>| drop(result.map_err(|error| sender.send(Signal::Fault(error))));
        let person = terminal
            .as_ref()
            .map(|terminal| &terminal.stream)
            .map(|stream| move |bytes: &[u8]| show(stream, bytes));
        let stop = sandbox.run(started, input).map(|(job, output)| {
            std::thread::scope(|scope| {
                let (over, shutdown, sender) = (&over, &shutdown, &sender);
                let pump = || fault(attempt.pump(output, over, tail, person, is_shown));
                let wait = move || {
                    let stop = attempt.watch(job, shutdown, disk, deadline);
                    shutdown.finish();
                    let _ = sender.send(Signal::Ended(phase, stop));
                };
                let admit =
                    |listener| || attempt.admit_people(listener, (sandbox, &command), over, &fault);
                let thread = std::thread::Builder::new;
                let threads =
                    thread().spawn_scoped(scope, pump).and(thread().spawn_scoped(scope, wait));
                let stop = match threads.and_then(|_| {
                    people.map(|listener| thread().spawn_scoped(scope, admit(listener))).transpose()
                }) {
                    Ok(_) => self.attend(phase, workspace, shutdown),
                    Err(cause) => Stop::Fault(failed(format!("cannot start a thread: {cause}"))),
                };
                sandbox.kill();
                drop(end);
                stop
            })
        });
        if let Some(terminal) = terminal {
            hang_up(&terminal.stream);
            (terminal.wait)();
        }
        let stop = stop?;
        if !matches!(stop, Stop::Exited(Exit::NotFound | Exit::NotStarted(_))) {
            attempt.ran.store(true, Ordering::Relaxed);
        }
        Ok(stop)
    }

    /// Answers tool calls, one at a time, until the phase ends.
    fn attend(
        &mut self,
        phase: Phase,
        workspace: Option<&Workspace>,
        shutdown: &Shutdown<'_>,
    ) -> Stop {
        let cancel = &self.attempt.control.cancel;
        let mut give_up_at: Option<Instant> = None;
        loop {
            if cancel.is_cancelled() {
                shutdown.begin();
            }
            let left = give_up_at
                .map_or(Some(Duration::MAX), |end| end.checked_duration_since(Instant::now()));
            match left.and_then(|left| self.signals.recv_timeout(left).ok()) {
                None => {
                    give_up_at = None;
                    shutdown.begin();
                }
                Some(Signal::Ended(of, _)) if of == phase && cancel.is_cancelled() => {
                    return Stop::Cancelled;
                }
                Some(Signal::Ended(of, stop)) if of == phase => return stop,
                Some(Signal::Call(id, call)) if cancel.is_cancelled() || shutdown.is_over() => {
                    if let Err(error) = self.refuse_late(id, &call) {
                        return Stop::Fault(error);
                    }
                }
                Some(Signal::Call(id, call)) => {
                    match self.serve(id, &call, shutdown.sandbox, workspace) {
                        Ok(None) => {}
                        Ok(Some(stop)) => return stop,
                        Err(error) => return Stop::Fault(error),
                    }
                }
                Some(Signal::CapReached(cap)) => {
                    self.cap = Some(cap);
                    give_up_at.get_or_insert(Instant::now() + CAP_PATIENCE);
                }
                Some(Signal::Fault(error)) => return Stop::Fault(error),
                Some(Signal::BrokerStopped) => {
                    return Stop::Fault(failed("the broker stopped unasked"));
                }
                Some(Signal::Ended(..) | Signal::AgentPhaseBegun | Signal::Cancel) => {}
            }
        }
    }

    /// Ends setup's tunnels and its wider list of hosts.
    pub(super) fn begin_agent_phase(&mut self) -> Result<()> {
        self.order(&ToBroker::BeginAgentPhase, |signal| matches!(signal, Signal::AgentPhaseBegun))
    }

    /// Ends egress and the services, with every ending in the log. Returns the cap that was met.
    pub(super) fn stop(mut self) -> Result<Option<Cap>> {
        let cancelled = self.attempt.control.cancel.is_cancelled();
        let grace = if cancelled { Duration::ZERO } else { MODEL_GRACE };
        self.order(&ToBroker::Stop { grace }, |signal| matches!(signal, Signal::BrokerStopped))?;
        let kept = self.link.recording.take().map(|mut listener| listener.finish()).transpose()?;
        kept.flatten().into_iter().try_for_each(|kept| self.attempt.journal.append(kept))?;
        self.services.stop(&self.attempt.journal).map(|()| self.cap)
    }

    fn order(&mut self, order: &ToBroker, done: impl Fn(&Signal) -> bool) -> Result<()> {
        self.link.wait_until_confined()?;
        // If the broker is gone, a fault that says more is on its way or has been seen.
        let patience =
            self.link.send(order).map_or(Duration::from_millis(100), |()| BROKER_PATIENCE);
        let deadline = Instant::now() + patience;
        while let Some(left) = deadline.checked_duration_since(Instant::now()) {
            match self.signals.recv_timeout(left) {
                Ok(signal) if done(&signal) => return Ok(()),
                Ok(Signal::Call(id, call)) => self.refuse_late(id, &call)?,
                Ok(Signal::CapReached(cap)) => self.cap = Some(cap),
                Ok(Signal::Fault(error)) => return Err(error),
                _ => {}
            }
        }
        Err(failed("the broker did not answer, so the log may lack how its connections ended"))
    }
}
