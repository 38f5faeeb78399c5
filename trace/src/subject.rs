//! Whose hits a trace records, and when they are over.

use std::process::{Child, Command, ExitStatus};
use std::time::{Duration, Instant};

use probedex_live::Instance;
use rustix::process::{Pid, Signal, kill_process};

use crate::error::{Error, Result};
use crate::processes;

/// The name of the thread that starts a command. The new process has it too until its `execve` succeeds, so
/// leaving out the events with this name leaves out all that happens before the command itself runs.
pub const STARTER: &str = "probedex-start";

/// How long a command has to end in its own way, when the trace ends first.
const GRACE: Duration = Duration::from_secs(2);

/// What to trace.
#[derive(Debug, Default)]
pub enum Subject {
    /// Every task but the tracer, and the commands that its output is piped to.
    #[default]
    Everything,
    /// These processes with all their threads, and the processes that they start. The trace ends with them.
    Processes(Vec<u32>),
    /// A command, and the processes that it starts. The trace ends with it, and it ends with the trace.
    Command(Box<Command>),
}

impl Subject {
    /// Tells the instance which processes to follow, and returns the threads that its filters have to leave out.
    pub(crate) fn select(&self, instance: &mut Instance<'_>) -> Result<Vec<u32>> {
        if let Self::Command(_) = self {
            return Ok(Vec::new());
        }
        let own = instance.own_thread_id()?;
        let is_in_namespace = own as i32 != rustix::thread::gettid().as_raw_pid();
        let Self::Processes(pids) = self else {
            let pipeline =
                if is_in_namespace { Vec::new() } else { processes::pipeline_from(std::process::id()) };
            let others = pipeline.into_iter().flat_map(processes::threads_of).filter(|&thread| thread != own);
            return Ok(std::iter::once(own).chain(others).collect());
        };
        for &pid in pids {
            if is_in_namespace {
                return Err(Error::InPidNamespace { pid });
            }
            let threads = processes::threads_of(pid);
            if threads.is_empty() {
                return Err(Error::NoSuchProcess { pid });
            }
            instance.follow(&threads)?;
            // The kernel follows new threads from now on, but one may have started since they were listed.
            let later = processes::threads_of(pid);
            if later != threads {
                instance.follow(&later)?;
            }
        }
        // A shell that starts the tracer with `exec` can give it its own number.
        Ok(if pids.contains(&std::process::id()) { vec![own] } else { Vec::new() })
    }

    /// Starts to record, and then starts any command.
    pub(crate) fn start(self, instance: &mut Instance<'_>) -> Result<Running> {
        let mut command = match self {
            Self::Everything => return Ok(instance.start().map(|()| Running::Everything)?),
            Self::Processes(pids) => return Ok(instance.start().map(|()| Running::Processes(pids))?),
            Self::Command(command) => command,
        };
        let program = command.get_program().to_owned();
        let cannot_run = |cause| Error::CannotRun { program: program.clone(), cause };
        // The kernel follows the children of a thread that it follows, from their first instruction. That
        // thread must not be the one that goes on to read and print the events.
        let starter = || {
            let thread = instance.own_thread_id()?;
            instance.follow(&[thread])?;
            instance.start()?;
            command.spawn().map(|child| Running::Command(Some(child))).map_err(cannot_run)
        };
        std::thread::scope(|scope| {
            let thread = std::thread::Builder::new().name(STARTER.into()).spawn_scoped(scope, starter);
            thread.map_err(cannot_run)?.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    }
}

/// A subject that is being traced.
pub(crate) enum Running {
    Everything,
    Processes(Vec<u32>),
    /// `None` once it has been asked to end.
    Command(Option<Child>),
}

impl Running {
    pub fn has_ended(&mut self) -> bool {
        match self {
            Self::Everything => false,
            Self::Processes(pids) => {
                pids.retain(|&pid| processes::is_running(pid));
                pids.is_empty()
            }
            Self::Command(child) => !matches!(child.as_mut().map(Child::try_wait), Some(Ok(None))),
        }
    }

    /// How the command ended, if it has.
    pub fn status(&mut self) -> Option<ExitStatus> {
        if let Self::Command(Some(child)) = self { child.try_wait().ok().flatten() } else { None }
    }

    /// Asks a command to end, and returns its PID if it runs on regardless.
    pub fn end(&mut self) -> Option<u32> {
        let Self::Command(command) = self else { return None };
        let mut child = command.take()?;
        let (pid, deadline) = (Pid::from_child(&child), Instant::now() + GRACE);
        let mut is_running = || matches!(child.try_wait(), Ok(None));
        if is_running() {
            // If this fails, the command is reported as running.
            let _ = kill_process(pid, Signal::TERM);
        }
        while is_running() && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(5));
        }
        is_running().then(|| child.id())
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.end();
    }
}
