//! Signing in with Kerberos: SASL's GSSAPI mechanism (RFC 4752) in Thrift's SASL messages.

use std::io::{self, BufReader, Read, Write};
use std::net::TcpStream;

use super::binary::{array, bytes, malformed, put_bytes};
use super::gssapi::Context;

const START: u8 = 1;
const OK: u8 = 2;
const COMPLETE: u8 = 5;
const MAX_TOKEN_BYTES: u64 = 1 << 20;

#[derive(Debug, Clone)]
pub struct Kerberos {
    /// The server's principal, in which `_HOST` stands for its host name.
    pub service: String,
    /// Our principal and its keytab. Without them the ticket cache is used.
    pub login: Option<(String, String)>,
    pub least_protection: Protection,
}

/// What happens to messages after signing in. The numbers are SASL's.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Protection {
    Authentication = 1,
    Integrity = 2,
    Privacy = 4,
}

/// Signs or encrypts each frame.
pub(super) struct Layer {
    context: Context,
    encrypts: bool,
}

impl Layer {
    pub fn wrap(&mut self, message: &[u8]) -> io::Result<Vec<u8>> {
        self.context.wrap(message, self.encrypts)
    }

    pub fn unwrap(&mut self, frame: &[u8]) -> io::Result<Vec<u8>> {
        self.context.unwrap(frame, self.encrypts)
    }
}

/// Signs in, with the strongest protection that the server offers.
pub(super) fn negotiate(
    socket: &mut BufReader<TcpStream>,
    host: &str,
    kerberos: &Kerberos,
) -> io::Result<Option<Layer>> {
    let service = kerberos.service.replace("_HOST", &host.to_ascii_lowercase());
    let mut context = Context::new(&service, kerberos.login.as_ref())?;
    let (mut token, mut established) = context.step(&[])?;
    send(socket, START, b"GSSAPI")?;
    let offer = loop {
        send(socket, OK, &token)?;
        let challenge = receive(socket, OK)?;
        if established {
            break context.unwrap(&challenge, false)?;
        }
        (token, established) = context.step(&challenge)?;
    };
    let offered = |protection: &Protection| offer.first().is_some_and(|bits| bits & *protection as u8 != 0);
    let strongest = [Protection::Privacy, Protection::Integrity, Protection::Authentication].into_iter().find(offered);
    let Some(protection) = strongest.filter(|&protection| protection >= kerberos.least_protection) else {
        return Err(io::Error::other("it offers less protection than 'hadoop.rpc.protection' asks for"));
    };
    let is_layered = protection != Protection::Authentication;
    let largest_frame = if is_layered { 0xff } else { 0 };
    let choice = [protection as u8, largest_frame, largest_frame, largest_frame];
    send(socket, COMPLETE, &context.wrap(&choice, false)?)?;
    receive(socket, COMPLETE)?;
    Ok(is_layered.then_some(Layer { context, encrypts: protection == Protection::Privacy }))
}

fn send(socket: &mut BufReader<TcpStream>, status: u8, payload: &[u8]) -> io::Result<()> {
    let mut message = vec![status];
    put_bytes(&mut message, payload);
    socket.get_mut().write_all(&message)
}

fn receive(socket: &mut impl Read, expected: u8) -> io::Result<Vec<u8>> {
    let [status] = array(socket)?;
    if !(START..=COMPLETE).contains(&status) {
        return Err(malformed("it does not speak SASL"));
    }
    let payload = bytes(&mut socket.take(MAX_TOKEN_BYTES))?;
    if status != expected {
        return Err(io::Error::other(format!("it refused the Kerberos login: {}", String::from_utf8_lossy(&payload))));
    }
    Ok(payload)
}
