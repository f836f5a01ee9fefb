//! The system's table of processes. Only Linux's is read: elsewhere it appears empty.
//!
//! A process can exit at any moment, so one that cannot be read counts as gone.

use rustix::process::Pid;

pub use self::system::{
    all, first_argument, has_socket, is_listening, open_socket, parent, variable,
};

/// Parents come before their children.
pub fn descendants(ancestor: Pid) -> Vec<Pid> {
    let mut others: Vec<_> = all().map(|pid| (pid, parent(pid))).collect();
    let mut found = vec![ancestor];
    let mut next = 0;
    while let Some(&pid) = found.get(next) {
        let children = others.extract_if(.., |(_, parent)| *parent == Some(pid));
        found.extend(children.map(|(child, _)| child));
        next += 1;
    }
    found.split_off(1)
}

#[cfg(target_os = "linux")]
mod system {
    use std::ffi::OsStr;
    use std::net::SocketAddr;

    use procfs::net::TcpState;
    use procfs::process::{FDTarget, Process, all_processes};
    use rustix::process::Pid;

    pub fn all() -> impl Iterator<Item = Pid> {
        let processes = all_processes().into_iter().flatten();
        processes.filter_map(|process| Pid::from_raw(process.ok()?.pid))
    }

    pub fn parent(pid: Pid) -> Option<Pid> {
        Pid::from_raw(open(pid)?.stat().ok()?.ppid)
    }

    /// A variable of the environment that the process began with.
    pub fn variable(pid: Pid, name: &str) -> Option<String> {
        let mut environment = open(pid)?.environ().ok()?;
        environment.remove(OsStr::new(name))?.into_string().ok()
    }

    pub fn is_listening(pid: Pid) -> bool {
        let Some(process) = open(pid) else {
            return false;
        };
        let mut ports = Vec::from_iter(
            [process.tcp(), process.tcp6()]
                .into_iter()
                .flatten()
                .flatten(),
        );
        ports.retain(|port| port.state == TcpState::Listen);
        ports.iter().any(|port| has_socket(pid, port.inode))
    }

    pub fn first_argument(pid: Pid) -> Option<String> {
        open(pid)?.cmdline().ok()?.into_iter().nth(1)
    }

    /// The inode of the TCP socket at `local` that leads to `remote`, if a process has that open.
    pub fn open_socket(local: SocketAddr, remote: SocketAddr) -> Option<u64> {
        // An IPv6 socket can reach an IPv4 address.
        let plain = |address: SocketAddr| (address.ip().to_canonical(), address.port());
        let own = Process::myself().ok()?;
        let mut sockets = [own.tcp(), own.tcp6()].into_iter().flatten().flatten();
        let found = sockets.find(|socket| {
            socket.inode != 0
                && plain(socket.local_address) == plain(local)
                && plain(socket.remote_address) == plain(remote)
        });
        found.map(|socket| socket.inode)
    }

    pub fn has_socket(pid: Pid, inode: u64) -> bool {
        let files = open(pid).and_then(|process| process.fd().ok());
        let mut files = files.into_iter().flatten().flatten();
        files.any(|file| file.target == FDTarget::Socket(inode))
    }

    fn open(pid: Pid) -> Option<Process> {
        Process::new(pid.as_raw_nonzero().get()).ok()
    }
}

#[cfg(not(target_os = "linux"))]
mod system {
    use std::net::SocketAddr;

    use rustix::process::Pid;

    pub fn first_argument(_: Pid) -> Option<String> {
        None
    }

    pub fn open_socket(_: SocketAddr, _: SocketAddr) -> Option<u64> {
        None
    }

    pub fn has_socket(_: Pid, _: u64) -> bool {
        false
    }

    pub fn all() -> impl Iterator<Item = Pid> {
        std::iter::empty()
    }

    pub fn is_listening(_: Pid) -> bool {
        false
    }

    pub fn parent(_: Pid) -> Option<Pid> {
        None
    }

    pub fn variable(_: Pid, _: &str) -> Option<String> {
        None
    }
}
