use std::time::Duration;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use tokio::task::JoinHandle;

/// Quick statements show nothing.
const DELAY: Duration = Duration::from_millis(400);
const TICK: Duration = Duration::from_millis(100);

/// A line on standard error, if that is a terminal, that shows a statement's progress until it is dropped.
pub struct StatusLine {
    pub bar: ProgressBar,
    ticker: JoinHandle<()>,
}

impl StatusLine {
    pub fn start() -> Self {
        let style = ProgressStyle::with_template("{spinner} {elapsed} {prefix}{wide_msg}");
        let bar = ProgressBar::hidden().with_style(style.unwrap_or_else(|_| ProgressStyle::default_spinner()));
        bar.set_message("running; Ctrl-C cancels");
        let ticking = bar.clone();
        let ticker = tokio::spawn(async move {
            tokio::time::sleep(DELAY).await;
            ticking.set_draw_target(ProgressDrawTarget::stderr());
            while !ticking.is_finished() {
                ticking.tick();
                tokio::time::sleep(TICK).await;
            }
        });
        Self { bar, ticker }
    }

    /// A function that shows the share of the work that is done. Work may go on after all input is read.
    pub fn reporter(&self) -> impl Fn(f64) + Send + 'static {
        let bar = self.bar.clone();
        move |done| bar.set_prefix(format!("{:.0}% ", (done * 100.0).min(99.0)))
    }
}

impl Drop for StatusLine {
    fn drop(&mut self) {
        self.ticker.abort();
        self.bar.finish_and_clear();
    }
}
