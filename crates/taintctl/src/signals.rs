//! Requests to stop.

use tokio::sync::oneshot;

pub(crate) fn first(last_words: impl FnOnce() + Send + 'static) -> std::io::Result<impl Future<Output = ()>> {
    Ok(Signals::new()?.first(last_words))
}

impl Signals {
    /// The first signal lets an operation tidy up. The second calls `last_words`, and ends the process.
    pub(crate) fn first(mut self, last_words: impl FnOnce() + Send + 'static) -> impl Future<Output = ()> {
        let (sender, receiver) = oneshot::channel();
        tokio::spawn(async move {
            self.next().await;
            _ = sender.send(());
            let code = self.next().await;
            last_words();
            std::process::exit(code.into());
        });
        async { _ = receiver.await }
    }
}

/// From its creation on, Ctrl-C, SIGTERM and a hang-up no longer end the process by themselves.
pub(crate) struct Signals {
    #[cfg(unix)]
    kinds: [tokio::signal::unix::Signal; 2],
    #[cfg(unix)]
    hang_up: Option<tokio::signal::unix::Signal>,
}

#[cfg(unix)]
impl Signals {
    pub(crate) fn new() -> std::io::Result<Self> {
        use tokio::signal::unix::{SignalKind, signal};
        let hang_up = (!ignores_hang_up()).then(|| signal(SignalKind::hangup())).transpose()?;
        Ok(Self { kinds: [signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?], hang_up })
    }

    /// Waits for one, and returns the exit code that a shell gives for it.
    pub(crate) async fn next(&mut self) -> u8 {
        let [interrupt, terminate] = &mut self.kinds;
        // Only a first signal can be a hang-up. A terminal that closes sends two, and tidying up must go on.
        let mut hang_up = self.hang_up.take();
        tokio::select! {
            _ = interrupt.recv() => 130,
            _ = terminate.recv() => 143,
            Some(()) = async { hang_up.as_mut()?.recv().await } => 129,
        }
    }
}

/// Whether it runs under `nohup`. Only Linux tells; elsewhere it goes by `nohup` taking the terminal away.
#[cfg(unix)]
fn ignores_hang_up() -> bool {
    use std::io::IsTerminal;
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let ignored = status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
    ignored.map_or(!std::io::stderr().is_terminal(), |mask| mask & 1 == 1)
}

#[cfg(not(unix))]
impl Signals {
    pub(crate) fn new() -> std::io::Result<Self> {
        Ok(Self {})
    }

    pub(crate) async fn next(&mut self) -> u8 {
        match tokio::signal::ctrl_c().await {
            Ok(()) => 130,
            Err(_) => std::future::pending().await,
        }
    }
}
