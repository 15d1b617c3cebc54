//! What both commands show to a person.

use std::borrow::Cow;
use std::fmt::{Display, Write as _};
use std::io::{self, Write as _};
use std::process::ExitCode;
use std::time::Duration;

use indicatif::HumanCount;

use crate::error::{Error, Result};

/// Spells out the characters that would move the cursor, drive the terminal or reorder the text around them.
pub fn printable(text: &str) -> Cow<'_, str> {
    escape(text, |_| false)
}

/// As [`printable`], for text that has lines of its own.
pub fn printable_lines(text: &str) -> Cow<'_, str> {
    escape(text, |c| c == '\n')
}

fn escape(text: &str, keep: fn(char) -> bool) -> Cow<'_, str> {
    let is_unsafe =
        |c: char| (c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')) && !keep(c);
    if !text.contains(is_unsafe) {
        return text.into();
    }
    let mut escaped = String::with_capacity(text.len() + 8);
    for c in text.chars() {
        match c {
            _ if !is_unsafe(c) => escaped.push(c),
            '\n' | '\r' | '\t' => escaped.extend(c.escape_default()),
            // The spelling that both JSON and SQL read back.
            _ => _ = write!(escaped, "\\u{:04x}", u32::from(c)),
        }
    }
    escaped.into()
}

/// Writes a line to standard error. Messages quote data, so they are made printable too.
pub fn say(message: impl Display) {
    let _ = writeln!(io::stderr(), "{}", printable_lines(&message.to_string()));
}

/// Reports how a command ended. `place` prefixes the message. The codes above 128 are those of SIGINT and SIGPIPE.
pub fn conclude(result: Result<()>, place: &str) -> ExitCode {
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(Error::Io(error)) if error.kind() == io::ErrorKind::BrokenPipe => ExitCode::from(141),
        Err(error) => {
            say(format_args!("{place}error: {error}"));
            ExitCode::from(if matches!(error, Error::Cancelled | Error::Abandoned) { 130 } else { 1 })
        }
    }
}

/// Notices every Ctrl-C from its creation on, also those that arrive while nothing awaits it.
pub struct Interrupts {
    #[cfg(unix)]
    signal: tokio::signal::unix::Signal,
    #[cfg(windows)]
    signal: tokio::signal::windows::CtrlC,
}

impl Interrupts {
    pub fn listen() -> io::Result<Self> {
        #[cfg(unix)]
        let signal = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::interrupt())?;
        #[cfg(windows)]
        let signal = tokio::signal::windows::ctrl_c()?;
        Ok(Self { signal })
    }

    pub async fn next(&mut self) {
        self.signal.recv().await;
    }

    /// Runs `work`, and drops it at Ctrl-C.
    pub async fn cancel<T>(&mut self, work: impl Future<Output = Result<T>>) -> Result<T> {
        self.race(work, Error::Cancelled).await
    }

    /// As [`Self::cancel`], for work that dropping may not stop.
    pub async fn abandon<T>(&mut self, work: impl Future<Output = Result<T>>) -> Result<T> {
        self.race(work, Error::Abandoned).await
    }

    async fn race<T>(&mut self, work: impl Future<Output = Result<T>>, interrupted: Error) -> Result<T> {
        tokio::select! {
            biased;
            () = self.next() => Err(interrupted),
            result = work => result,
        }
    }
}

/// `1 row`, `12,000 rows`.
pub fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", HumanCount(count), if count == 1 { "" } else { "s" })
}

pub fn elapsed(duration: Duration) -> String {
    match duration.as_secs_f64() {
        seconds if seconds < 1.0 => format!("{:.1} ms", seconds * 1e3),
        seconds => format!("{seconds:.2} s"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_are_spelled_out() {
        assert_eq!(printable("a\x1b[2J\u{9b}\u{202e}\r\né"), r"a\u001b[2J\u009b\u202e\r\né");
        assert_eq!(printable_lines("a\n\x07"), "a\n\\u0007");
    }
}
