//! Running one statement: progress, Ctrl-C, output and timing.

use std::future;
use std::pin::pin;
use std::time::{Duration, Instant};

use tonic::Code;
use tonic::transport::Channel;

use super::split::Statement;
use super::status::StatusLine;
use crate::Credentials;
use crate::client::{Client, Outcome};
use crate::error::{Error, Result};
use crate::lexer::Escapes;
use crate::output::Output;
use crate::terminal::{Interrupts, counted, elapsed, say};

const CLOSE_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Runner {
    channel: Channel,
    credentials: Credentials,
    pub client: Client,
    pub output: Output,
    pub escapes: Escapes,
    timing: bool,
    /// Spares the many sessions that never begin a transaction from asking about one.
    pub has_begun: bool,
}

impl Runner {
    pub async fn open(channel: Channel, credentials: Credentials, output: Output, timing: bool) -> Result<Self> {
        let client = Client::log_in(channel.clone(), &credentials).await?;
        Ok(Self { escapes: escapes_of(&client).await?, channel, credentials, client, output, timing, has_begun: false })
    }

    /// Replaces a session that the server no longer knows.
    pub async fn reopen(&mut self) -> Result<()> {
        self.client = Client::log_in(self.channel.clone(), &self.credentials).await?;
        self.escapes = escapes_of(&self.client).await?;
        Ok(())
    }

    pub async fn is_in_transaction(&self) -> bool {
        self.has_begun
            && matches!(tokio::time::timeout(CLOSE_TIMEOUT, self.client.is_in_transaction()).await, Ok(Ok(true)))
    }

    pub async fn close(self) -> Output {
        // The statements have had their effect, and a session that stays open expires.
        let _ = tokio::time::timeout(CLOSE_TIMEOUT, self.client.close()).await;
        self.output
    }

    pub async fn run(&mut self, statement: &Statement<'_>, interrupts: &mut Interrupts) -> Result<()> {
        let began = Instant::now();
        // Ctrl-C may have come between two statements.
        interrupts.cancel(future::ready(Ok(()))).await?;
        self.has_begun |= statement.starts_with(&["BEGIN", "START"]);
        let status = StatusLine::start();
        let (outcome, interrupted) = self.execute(statement.text, &status, interrupts).await?;
        let summary = match outcome {
            Outcome::Updated(count) if count > 0 => format!("OK, {} written", counted(count.unsigned_abs(), "row")),
            Outcome::Updated(_) => "OK".to_owned(),
            Outcome::Rows(_) if interrupted => return Err(Error::Cancelled),
            Outcome::Rows(rows) => {
                let rows = rows.on_progress(status.reporter());
                let written = interrupts.cancel(self.output.write(rows, &status.bar)).await?;
                let rows = counted(written.rows, "row");
                if written.cut_short { format!("First {rows}; --max-rows shows more") } else { rows }
            }
        };
        drop(status);
        if self.timing || self.output.is_terminal() {
            say(format_args!("{summary} ({})", elapsed(began.elapsed())));
        }
        if statement.starts_with(&["SET", "RESET"]) {
            self.escapes = escapes_of(&self.client).await?;
        }
        if interrupted {
            say("The statement finished before it could be cancelled.");
            return Err(Error::Cancelled);
        }
        Ok(())
    }

    /// Waits for the outcome, and tells whether Ctrl-C came too late to prevent it. The first Ctrl-C asks the server
    /// to stop and waits to hear whether it did, because a write may be committing. The second gives up.
    async fn execute(&self, sql: &str, status: &StatusLine, interrupts: &mut Interrupts) -> Result<(Outcome, bool)> {
        let cancelling = || status.bar.set_message("cancelling; Ctrl-C again stops waiting");
        let mut interrupted = false;
        let mut start = pin!(self.client.start(sql));
        let mut execution = tokio::select! {
            execution = &mut start => execution?,
            () = interrupts.next() => {
                interrupted = true;
                cancelling();
                interrupts.abandon(start).await?
            }
        };
        while execution.is_running() && !interrupted {
            if let Some(done) = execution.progress() {
                status.reporter()(done);
            }
            tokio::select! {
                news = execution.wait() => news?,
                () = interrupts.next() => interrupted = true,
            }
        }
        let finish = async {
            if interrupted && execution.is_running() {
                cancelling();
                execution.cancel().await?;
            }
            execution.finish().await
        };
        match interrupts.abandon(finish).await {
            Err(error) if interrupted && error.code() == Some(Code::Cancelled) => Err(Error::Cancelled),
            outcome => Ok((outcome?, interrupted)),
        }
    }
}

async fn escapes_of(client: &Client) -> Result<Escapes> {
    let setting = client.setting("spark.sql.parser.escapedStringLiterals").await?;
    Ok(if setting.is_some_and(|value| value.trim().eq_ignore_ascii_case("true")) { Escapes::Off } else { Escapes::On })
}
