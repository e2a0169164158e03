//! The addresses that processes connect to, and the servers that listen on this machine.

use std::collections::HashSet;
use std::fmt;
use std::net::{IpAddr, SocketAddr, UdpSocket};
use std::path::PathBuf;

use nix::libc;

/// The far end of a connection.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Address {
    Tcp(SocketAddr),
    Unix(PathBuf),
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Tcp(address) => address.fmt(f),
            Self::Unix(path) => path.display().fmt(f),
        }
    }
}

impl Address {
    /// Reads a `sockaddr`. Gives `None` for the machine's own services, which run nobody's benchmark.
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let (family, rest) = bytes.split_first_chunk()?;
        let host: IpAddr = match i32::from(u16::from_ne_bytes(*family)) {
            libc::AF_INET => <[u8; 4]>::try_from(rest.get(2..6)?).ok()?.into(),
            libc::AF_INET6 => <[u8; 16]>::try_from(rest.get(6..22)?).ok()?.into(),
            libc::AF_UNIX => return Self::unix(rest),
            _ => return None,
        };
        const DNS: u16 = 53;
        let port = u16::from_be_bytes(*rest.first_chunk()?);
        (port != DNS && port != 0).then(|| Self::Tcp((host.to_canonical(), port).into()))
    }

    fn unix(name: &[u8]) -> Option<Self> {
        /// Logging, name lookups, the desktop, the scheduler's daemons and NVIDIA's.
        const OF_MACHINE: [&str; 11] = [
            "/dev/log",
            "/systemd/",
            "/nscd/",
            "/sss/",
            "/dbus/",
            "/munge/",
            "X11-unix",
            "nvidia",
            "cuda-uvmfd",
            "perf-gate",
            "/var/spool/slurm",
        ];
        let name = String::from_utf8_lossy(name);
        // An abstract name starts with a NUL, for which /proc and people write `@`.
        let name = match name.strip_prefix('\0') {
            Some(rest) => format!("@{}", rest.trim_end_matches('\0')),
            None => name.split('\0').next()?.into(),
        };
        let is_of_machine = OF_MACHINE.iter().any(|part| name.contains(part))
            || crate::measure::capture::is_scratch(name.as_ref());
        (!is_of_machine).then(|| Self::Unix(name.into()))
    }

    /// Whether it is on this machine. Only such an address can be bound here, which sends nothing.
    pub fn is_local(&self) -> bool {
        match self {
            Self::Tcp(address) => {
                address.ip().is_loopback() || UdpSocket::bind((address.ip(), 0)).is_ok()
            }
            Self::Unix(_) => true,
        }
    }

    /// Whether a server that listens here is the one that a client reaches at `other`.
    pub fn serves(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Tcp(own), Self::Tcp(theirs)) => own.port() == theirs.port() && other.is_local(),
            (Self::Unix(own), Self::Unix(theirs)) => {
                // Either may have named it from its own working folder, or through a link.
                own.ends_with(theirs)
                    || theirs.ends_with(own)
                    || own
                        .canonicalize()
                        .is_ok_and(|own| theirs.canonicalize().is_ok_and(|it| it == own))
            }
            _ => false,
        }
    }

    /// Whether an item of `[checkout] shared` names it.
    pub fn is_named_by(&self, item: &str) -> bool {
        let named = match (self, item.strip_prefix("localhost:")) {
            (Self::Unix(_), _) => Some(Self::Unix(item.into())),
            (_, Some(port)) => format!("127.0.0.1:{port}").parse().ok().map(Self::Tcp),
            (_, None) => item.parse().ok().map(Self::Tcp),
        };
        named.is_some_and(|it| it == *self || it.is_local() && it.serves(self))
    }
}

/// The sockets that listen on this machine at one moment, each with its inode.
#[derive(Debug, Default)]
pub struct Listeners(HashSet<(Address, u64)>);

impl Listeners {
    pub fn now() -> Self {
        let mut all = HashSet::new();
        let table = |name| std::fs::read_to_string(format!("/proc/net/{name}")).unwrap_or_default();
        for line in (table("tcp") + &table("tcp6")).lines() {
            const LISTENING: &str = "0A";
            if let [_, local, _, LISTENING, _, _, _, _, _, inode, ..] =
                line.split_whitespace().collect::<Vec<_>>()[..]
                && let Some(Ok(port)) = local
                    .rsplit(':')
                    .next()
                    .map(|it| u16::from_str_radix(it, 16))
            {
                all.insert((
                    Address::Tcp(([0; 4], port).into()),
                    inode.parse().unwrap_or(0),
                ));
            }
        }
        for line in table("unix").lines() {
            const ACCEPTING: &str = "00010000";
            if let [_, _, _, ACCEPTING, _, _, inode, ref name @ ..] =
                line.split_whitespace().collect::<Vec<_>>()[..]
            {
                all.insert((
                    Address::Unix(name.join(" ").into()),
                    inode.parse().unwrap_or(0),
                ));
            }
        }
        all.retain(|(address, _)| *address != Address::Unix(PathBuf::new()));
        Self(all)
    }

    /// Whether a server that was listening at an address then still is. One that has been restarted has a new socket.
    pub fn still_serve(&self, address: &Address) -> bool {
        let then: Vec<_> = self
            .0
            .iter()
            .filter(|(own, _)| own.serves(address))
            .collect();
        !then.is_empty() && Self::now().0.iter().any(|now| then.contains(&now))
    }
}
