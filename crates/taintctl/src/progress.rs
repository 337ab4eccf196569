//! A sign of life on a terminal, for reads that take long enough to need one.

use std::io::IsTerminal;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use indicatif::{HumanBytes, ProgressBar};

const QUIET_FOR: Duration = Duration::from_millis(700);
const TICK: Duration = Duration::from_millis(100);

/// Shows `bytes` on standard error for as long as `work` runs.
pub(crate) fn while_reading<T>(bytes: Arc<AtomicU64>, work: impl FnOnce() -> T) -> T {
    if !std::io::stderr().is_terminal() {
        return work();
    }
    let (running, ended) = mpsc::channel::<()>();
    std::thread::scope(|scope| {
        scope.spawn(move || {
            let (bar, mut wait) = (ProgressBar::new_spinner(), QUIET_FOR);
            while ended.recv_timeout(wait) == Err(RecvTimeoutError::Timeout) {
                // Before the first byte, a credential plugin may be asking the user something.
                if let read @ 1.. = bytes.load(Ordering::Relaxed) {
                    bar.set_message(format!("reading: {}", HumanBytes(read)));
                    bar.tick();
                }
                wait = TICK;
            }
            bar.finish_and_clear();
        });
        let _running = running;
        work()
    })
}
