//! Connections to a metastore: kept for reuse, replaced when they break, and made to whichever of its URIs answers.

use std::io::{self, ErrorKind};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::catalog::hive::settings::{Access, TYPE_CHECK};
use crate::catalog::hive::thrift::{Connection, Field, Record, Reply};

/// Firewalls forget quiet connections without telling either end.
const MAX_IDLE: Duration = Duration::from_secs(120);

/// A call that got no reply.
pub(super) struct Unanswered {
    pub reason: String,
    /// The metastore may have acted on it.
    pub was_sent: bool,
    /// The connection broke, so another may do better.
    pub broke: bool,
}

pub(super) struct Pool {
    pub access: Access,
    idle: Mutex<Vec<Idle>>,
    /// The position of the address that answered last.
    preferred: AtomicUsize,
}

struct Idle {
    connection: Connection,
    address: usize,
    since: Instant,
}

impl Pool {
    pub fn new(access: Access) -> Self {
        Self { access, idle: Mutex::default(), preferred: AtomicUsize::new(0) }
    }

    /// Blocks until the reply is there.
    pub fn call(&self, method: &str, arguments: &Record) -> Result<Reply, Unanswered> {
        let (mut connection, address) = self.take()?;
        match self.exchange(&mut connection, address, method, arguments) {
            Ok(reply) => {
                self.idle.lock().push(Idle { connection, address, since: Instant::now() });
                Ok(reply)
            }
            Err(error) => {
                let addresses = self.access.addresses.len();
                self.idle.lock().retain(|idle| idle.address != address);
                self.preferred.store((address + 1) % addresses, Ordering::Relaxed);
                let broke = addresses > 1 || !is_silence(&error);
                Err(Unanswered { reason: self.describe(address, &error), was_sent: true, broke })
            }
        }
    }

    fn take(&self) -> Result<(Connection, usize), Unanswered> {
        while let Some(idle) = self.idle.lock().pop() {
            if idle.since.elapsed() < MAX_IDLE && idle.connection.is_quiet() {
                return Ok((idle.connection, idle.address));
            }
        }
        let (first, count) = (self.preferred.load(Ordering::Relaxed), self.access.addresses.len());
        let mut reasons = Vec::new();
        for address in (first..first + count).map(|address| address % count) {
            match self.connect(address) {
                Ok(connection) => {
                    self.preferred.store(address, Ordering::Relaxed);
                    return Ok((connection, address));
                }
                Err(error) => reasons.push(self.describe(address, &error)),
            }
        }
        Err(Unanswered { reason: reasons.join("; "), was_sent: false, broke: false })
    }

    /// A connection on which the metastore has answered once.
    fn connect(&self, address: usize) -> io::Result<Connection> {
        let Access { addresses, framed, kerberos, connect_timeout, .. } = &self.access;
        let (host, port) = &addresses[address];
        let mut connection = Connection::open(host, *port, *framed, kerberos.as_ref(), *connect_timeout)?;
        let mut call = |method, arguments| connection.send(method, &arguments).and_then(|()| connection.receive());
        let text = |id| Field::<String>::new(id);
        if kerberos.is_none() {
            let user = Record::default().with(text(1), &self.access.user).with(Field::<Vec<String>>::new(2), []);
            let greeting =
                if self.access.sends_user { call("set_ugi", user) } else { call("getStatus", Record::default()) };
            greeting.map_err(|error| match error.kind() {
                ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset | ErrorKind::InvalidData => io::Error::other(
                    "it does not answer as a metastore does; one that needs Kerberos takes 'hive.metastore.sasl.enabled'",
                ),
                _ => error,
            })?;
        }
        if let Some(value) = &self.access.type_check {
            // A metastore that does not let clients choose says so when it refuses a change.
            call("setMetaConf", Record::default().with(text(1), TYPE_CHECK).with(text(2), value))?;
        }
        Ok(connection)
    }

    /// A slow call is waited for as long as the metastore still answers new connections.
    fn exchange(
        &self,
        connection: &mut Connection,
        address: usize,
        method: &str,
        arguments: &Record,
    ) -> io::Result<Reply> {
        let Access { connect_timeout, call_timeout, .. } = self.access;
        let start = Instant::now();
        connection.set_timeout(connect_timeout.min(call_timeout))?;
        connection.send(method, arguments)?;
        while !connection.has_reply()? {
            if start.elapsed() >= call_timeout || self.connect(address).is_err() && connection.is_quiet() {
                return Err(ErrorKind::TimedOut.into());
            }
        }
        connection.set_timeout(call_timeout)?;
        connection.receive()
    }

    fn describe(&self, address: usize, error: &io::Error) -> String {
        let (host, port) = &self.access.addresses[address];
        match error.kind() {
            _ if is_silence(error) => format!("thrift://{host}:{port}: it did not answer in time"),
            ErrorKind::UnexpectedEof => format!("thrift://{host}:{port}: it closed the connection"),
            _ => format!("thrift://{host}:{port}: {error}"),
        }
    }
}

fn is_silence(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::TimedOut | ErrorKind::WouldBlock)
}
