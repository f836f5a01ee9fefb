//! Telling an agent's process from one of the owner's, when it connects to clk.
//!
//! Both run as the same user. But every command and program of an agent's descends from a reaper,
//! which also adopts its orphans. Only Linux's table of processes is read.

use std::iter;
use std::net::{Ipv4Addr, SocketAddr};

use rustix::process::{Pid, getpid};

use super::runner::OWNERS_LINE_VARIABLE;
use super::{reaper, table};

/// Who is at the other end of a connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Caller {
    Owner,
    /// It may be one of an agent's that hides its files, or another user's, such as `sshd`.
    Unknown,
    /// Also one that has hung up, of which nothing more can be known.
    Agent,
}

/// Whether a run, this process's or any other, has started the process for an agent.
pub fn is_agents(pid: Pid) -> bool {
    lineage(pid).any(is_agents_reaper)
}

/// Whether the process runs the owner's own notification command for its parent.
pub fn runs_owners_line(pid: Pid) -> bool {
    let parent = table::parent(pid).map(|parent| parent.as_raw_nonzero().to_string());
    parent.is_some() && table::variable(pid, OWNERS_LINE_VARIABLE) == parent
}

/// Who has connected from `client` to `server`, which are both on this machine.
pub fn of_connection(client: SocketAddr, server: SocketAddr) -> Caller {
    // The table is not read in one piece, so a line can be missed while others come and go.
    let socket = (0..3).find_map(|_| table::open_socket(client, server));
    let nobody = SocketAddr::from((Ipv4Addr::UNSPECIFIED, 0));
    let has_table = || table::open_socket(server, nobody).is_some();
    if socket.is_none() && has_table() {
        return Caller::Agent;
    }
    let reapers = table::all().filter(|pid| is_agents_reaper(*pid));
    let agents = Vec::from_iter(reapers.flat_map(table::descendants));
    let holds_it = |pid: Pid| socket.is_some_and(|socket| table::has_socket(pid, socket));
    if agents.iter().copied().any(holds_it) {
        Caller::Agent
    } else if agents.is_empty() || table::all().any(|pid| holds_it(pid) && !is_agents(pid)) {
        Caller::Owner
    } else {
        Caller::Unknown
    }
}

fn lineage(pid: Pid) -> impl Iterator<Item = Pid> {
    iter::successors(Some(pid), |pid| table::parent(*pid))
}

/// A clk that an agent runs, as in its own tests, has that agent for its owner.
fn is_agents_reaper(pid: Pid) -> bool {
    table::first_argument(pid).is_some_and(|argument| argument == reaper::ARGUMENT)
        && !runs_owners_line(pid)
        && lineage(getpid()).all(|own| own != pid)
}
