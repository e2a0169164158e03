//! One start of a service: from its process to its readiness, and on to its end.

use std::cell::Cell;
use std::net::{Ipv4Addr, TcpListener, TcpStream, ToSocketAddrs};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;

use crate::measure::child_output::ChildOutput;
use crate::measure::process::{Child, Ending, Launcher, ProcessFailure, Started, TICK_MS};
use crate::measure::reaper::{Reaper, Scope};
use crate::plan::command::fill;
use crate::plan::{Abort, Readiness, Service};

/// The wait between two looks at a server that is not ready.
const POLL: Duration = Duration::from_millis(TICK_MS as u64);
/// How long a crashing server may take to exit, after it has dropped its client.
const DYING: Duration = Duration::from_secs(1);

/// A TCP port that nothing listens on.
pub fn free_port() -> Result<u16, Abort> {
    let address = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).and_then(|it| it.local_addr());
    let no_port = |error| Abort::Runner(format!("cannot find a free port for a service: {error}"));
    Ok(address.map_err(no_port)?.port())
}

/// What the thread that reads a server's output has seen.
#[derive(Default)]
struct Seen {
    has_logged_ready: AtomicBool,
    ending: OnceLock<Ending>,
    /// Whether an exit is now what perf-gate has asked for.
    is_stopping: AtomicBool,
    /// This tells the thread to end.
    is_over: AtomicBool,
}

/// A server's running processes. [`Server::end`] must be called.
pub struct Server<'a> {
    service: &'a Service,
    launcher: &'a Launcher,
    url: Option<String>,
    leader: Pid,
    reaper: Reaper,
    /// Whether its processes have been seen to outlive the command that started them.
    was_in_background: Cell<bool>,
    seen: Arc<Seen>,
    reader: JoinHandle<ChildOutput>,
}

impl<'a> Server<'a> {
    /// Starts a service's process. A failure's text follows the service's name.
    pub fn start(
        service: &'a Service,
        child: Child,
        port: &str,
        launcher: &'a Launcher,
    ) -> Result<Result<Self, String>, Abort> {
        let mut url = None;
        if let Readiness::Url(written) = &service.ready {
            let filled = fill(written, |_, name| {
                (name == Service::PORT).then(|| port.into())
            });
            // Both sides would be measured on that other server, and would agree.
            if is_served(&filled) {
                return Ok(Err(format!(
                    "was not started, because another server already answers at {filled}; stop that one, or use {{port}}"
                )));
            }
            url = Some(filled);
        }
        let mut reaper = launcher.reaper(Scope::Server);
        let (started, mut output) = launcher.start(child)?;
        let Started { pid, waiter, .. } = match started {
            Ok(started) => started,
            Err(failure) => return Ok(Err(failure.to_string())),
        };
        reaper.group = Some(pid);
        if let Readiness::LogLine(regex) = &service.ready {
            output.awaited = Some(regex.clone());
        }
        let seen = Arc::<Seen>::default();
        let (shared, is_lost) = (seen.clone(), launcher.has_lost_server.clone());
        Ok(Ok(Self {
            service,
            launcher,
            url,
            leader: pid,
            reaper,
            was_in_background: Cell::new(false),
            seen,
            reader: thread::spawn(move || read_output(output, waiter, &shared, &is_lost)),
        }))
    }

    /// Waits until it can take requests. Gives the reason if it never can.
    pub fn wait_until_ready(&self) -> Result<Option<String>, Abort> {
        let start = Instant::now();
        loop {
            self.launcher.may_go_on()?;
            self.launcher.insure(&self.reaper);
            let lack = match self.url.as_ref().map(|url| (url, self.ask(url, start))) {
                None if self.seen.has_logged_ready.load(Ordering::SeqCst) => return Ok(None),
                None => "no line of its output matched `ready_log`".into(),
                Some((_, Ok(200..300))) => return Ok(None),
                Some((url, Ok(status))) => format!("{url} answered with the status {status}"),
                Some((url, Err(error))) => format!("{url} did not answer: {error}"),
            };
            self.launcher.may_go_on()?;
            if let Some(death) = self.death() {
                return Ok(Some(format!("{death} before it was ready")));
            }
            if start.elapsed() >= self.service.ready_timeout {
                let limit = humantime::format_duration(self.service.ready_timeout);
                return Ok(Some(format!(
                    "was not ready within its `ready_timeout` of {limit}; {lack}"
                )));
            }
            // A server that takes minutes to load need not be asked fifty times a second.
            thread::sleep((start.elapsed() / 20).clamp(POLL, 25 * POLL));
        }
    }

    /// Asks for its URL. A health check may generate a token, so only `ready_timeout` limits the wait.
    fn ask(&self, url: &str, start: Instant) -> Result<u16, String> {
        let (limit, own) = (self.service.ready_timeout, url.to_owned());
        let request = thread::spawn(move || status_of(&own, limit));
        let mut pause = Duration::from_micros(200);
        while !request.is_finished() {
            if start.elapsed() >= limit
                || self.launcher.may_go_on().is_err()
                || self.death().is_some()
            {
                return Err("the request is still open".into());
            }
            thread::sleep(pause);
            pause = POLL.min(2 * pause);
        }
        let answer = request
            .join()
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        answer.map_err(|error| error.to_string())
    }

    /// How it died, if it has.
    ///
    /// A command such as `docker run -d` or `server &` exits with code 0, and leaves the server running.
    fn death(&self) -> Option<String> {
        match self.seen.ending.get()? {
            Err(failure) => Some(failure.to_string()),
            Ok(_) if self.reaper.is_any_running() => {
                self.was_in_background.set(true);
                None
            }
            Ok(_) if self.was_in_background.get() => Some("ended in the background".into()),
            // Its processes may be a daemon's, which we cannot see.
            Ok(_) if self.service.stop.is_some() => None,
            Ok(_) => Some("exited with code 0".into()),
        }
    }

    /// The same, once a client has run. A client can notice a crash before the process has gone.
    pub fn death_after_client(&self, has_client_failed: bool) -> Option<String> {
        let start = Instant::now();
        while has_client_failed && self.seen.ending.get().is_none() && start.elapsed() < DYING {
            thread::sleep(POLL);
        }
        self.death()
    }

    /// Stops reporting its death to clients, so that the command which stops it can run to its end.
    pub fn expect_end(&self) {
        self.seen.is_stopping.store(true, Ordering::SeqCst);
        self.launcher.has_lost_server.store(false, Ordering::SeqCst);
    }

    /// Ends all its processes, and gives the end of its output.
    pub fn end(self) -> Result<String, Abort> {
        self.expect_end();
        killpg(self.leader, Signal::SIGTERM).ok();
        let swept = self.launcher.sweep(&self.reaper);
        self.seen.is_over.store(true, Ordering::SeqCst);
        let joined = self.reader.join();
        let mut output = joined.unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        self.launcher.has_lost_server.store(false, Ordering::SeqCst);
        swept?;
        output.drain()?;
        Ok(output.both_tails())
    }
}

/// Whether a server is at an `http://` URL, however slowly it answers. A forwarded port with
/// nothing behind it takes a connection too, and then resets it.
fn is_served(url: &str) -> bool {
    let limit = Duration::from_secs(2);
    let host = url.split('/').nth(2).unwrap_or_default();
    let addresses = host
        .to_socket_addrs()
        .or_else(|_| (host, 80).to_socket_addrs());
    let mut addresses = addresses.into_iter().flatten();
    addresses.any(|it| TcpStream::connect_timeout(&it, limit).is_ok())
        && match status_of(url, limit) {
            Ok(_) => true,
            Err(error) => error.is_timeout(),
        }
}

/// The HTTP status with which a URL answers. No proxy is used, and no redirect is followed.
fn status_of(url: &str, limit: Duration) -> reqwest::Result<u16> {
    let client = reqwest::blocking::Client::builder()
        .no_proxy()
        .redirect(reqwest::redirect::Policy::none())
        .timeout(limit.clamp(Duration::from_secs(1), Duration::from_secs(24 * 60 * 60)));
    // The URL is a plain one, and a small container has no certificates to load.
    #[cfg(feature = "github")]
    let client = client.tls_certs_only([]);
    Ok(client.build()?.get(url).send()?.status().as_u16())
}

/// Reads a server's output for as long as it runs, since it would block on a full pipe.
fn read_output(
    mut output: ChildOutput,
    waiter: JoinHandle<Ending>,
    seen: &Seen,
    is_lost: &AtomicBool,
) -> ChildOutput {
    let mut waiter = Some(waiter);
    while !seen.is_over.load(Ordering::SeqCst) {
        let Ok(activity) = output.read_some(TICK_MS) else {
            break;
        };
        seen.has_logged_ready
            .store(output.awaited.is_none(), Ordering::SeqCst);
        if !activity.has_exited {
            continue;
        }
        if let Some(waiter) = waiter.take() {
            let ending = waiter.join().unwrap_or(Err(ProcessFailure::Unknown));
            let has_failed = seen.ending.get_or_init(|| ending).is_err();
            is_lost.store(
                has_failed && !seen.is_stopping.load(Ordering::SeqCst),
                Ordering::SeqCst,
            );
        }
        // Reading no longer waits once the first process has exited, but its children may still write.
        if !activity.had_output {
            thread::sleep(POLL);
        }
    }
    output
}
