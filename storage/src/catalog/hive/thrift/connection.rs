//! One connection, which carries one call at a time.

use std::io::{self, BufReader, Cursor, ErrorKind, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::time::Duration;

use super::binary::{bytes, decode_message, encode_call, malformed, put_bytes};
use super::sasl::{Kerberos, Layer, negotiate};
use super::{Field, Record};

const MAX_REPLY_BYTES: u64 = 256 << 20;

pub enum Reply {
    /// The result, or one of the exceptions that the method declares.
    Declared(Record),
    /// The message of any other exception.
    Undeclared(String),
}

pub struct Connection {
    socket: BufReader<TcpStream>,
    /// Whether messages travel in frames, as they always do under SASL.
    framed: bool,
    layer: Option<Layer>,
    frame: Cursor<Vec<u8>>,
    sequence: i32,
}

impl Connection {
    /// `timeout` bounds each wait until another is set.
    pub fn open(
        host: &str,
        port: u16,
        framed: bool,
        kerberos: Option<&Kerberos>,
        timeout: Duration,
    ) -> io::Result<Self> {
        let mut socket = Err(io::Error::other("its name has no address"));
        for address in (host, port).to_socket_addrs()? {
            socket = socket.or_else(|_| TcpStream::connect_timeout(&address, timeout));
        }
        let socket = socket?;
        socket.set_nodelay(true)?;
        let framed = framed || kerberos.is_some();
        let mut connection =
            Self { socket: BufReader::new(socket), framed, layer: None, frame: Cursor::default(), sequence: 0 };
        connection.set_timeout(timeout)?;
        if let Some(kerberos) = kerberos {
            connection.layer = negotiate(&mut connection.socket, host, kerberos)?;
        }
        Ok(connection)
    }

    pub fn set_timeout(&self, timeout: Duration) -> io::Result<()> {
        self.socket.get_ref().set_read_timeout(Some(timeout))?;
        self.socket.get_ref().set_write_timeout(Some(timeout))
    }

    /// Whether the other end has neither sent anything nor closed the connection. It does not wait.
    pub fn is_quiet(&self) -> bool {
        let socket = self.socket.get_ref();
        let peeked = socket.set_nonblocking(true).and_then(|()| socket.peek(&mut [0]));
        socket.set_nonblocking(false).is_ok() && peeked.is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
    }

    pub fn send(&mut self, method: &str, arguments: &Record) -> io::Result<()> {
        self.sequence = self.sequence.wrapping_add(1);
        let mut message = encode_call(method, self.sequence, arguments);
        if let Some(layer) = &mut self.layer {
            message = layer.wrap(&message)?;
        }
        if self.framed {
            let payload = std::mem::take(&mut message);
            put_bytes(&mut message, &payload);
        }
        self.socket.get_mut().write_all(&message)
    }

    /// Waits for the first byte of a reply. False if the time ran out, which leaves the connection usable.
    pub fn has_reply(&self) -> io::Result<bool> {
        match self.socket.get_ref().peek(&mut [0]) {
            Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => Ok(false),
            other => other.map(|_| true),
        }
    }

    pub fn receive(&mut self) -> io::Result<Reply> {
        let message = decode_message(&mut self.take(MAX_REPLY_BYTES))?;
        if message.sequence != self.sequence {
            return Err(malformed("it answered another call"));
        }
        Ok(match message.is_exception {
            true => Reply::Undeclared(message.body.get(Field::new(1))),
            false => Reply::Declared(message.body),
        })
    }
}

impl Read for Connection {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if !self.framed {
            return self.socket.read(buffer);
        }
        if self.frame.position() == self.frame.get_ref().len() as u64 {
            let frame = bytes(&mut self.socket.by_ref().take(MAX_REPLY_BYTES))?;
            self.frame = Cursor::new(match &mut self.layer {
                Some(layer) => layer.unwrap(&frame)?,
                None => frame,
            });
        }
        self.frame.read(buffer)
    }
}
