//! How a running agent is told to stop or to reload, by another thread or by a signal.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::{io, thread};

/// Clones control the same agent.
#[derive(Clone, Debug, Default)]
pub struct Control(Arc<Requests>);

#[derive(Debug, Default)]
struct Requests {
    stop: AtomicBool,
    reload: AtomicBool,
}

impl Control {
    /// Stops at SIGTERM or Ctrl-C, and reloads at SIGHUP.
    pub fn from_signals() -> io::Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
        let this = Self::default();
        #[cfg(unix)]
        {
            use tokio::signal::unix::{SignalKind as Kind, signal};
            let _context = runtime.enter();
            let stop: fn(&Self) = Self::stop;
            for (kind, request) in [(Kind::terminate(), stop), (Kind::hangup(), Self::reload)] {
                let (mut signals, control) = (signal(kind)?, this.clone());
                runtime.spawn(async move {
                    while signals.recv().await.is_some() {
                        request(&control);
                    }
                });
            }
        }
        let control = this.clone();
        thread::spawn(move || runtime.block_on(tokio::signal::ctrl_c()).map(|()| control.stop()));
        Ok(this)
    }

    pub fn stop(&self) {
        self.0.stop.store(true, Relaxed);
    }

    pub fn is_stopping(&self) -> bool {
        self.0.stop.load(Relaxed)
    }

    /// Reads every model file again, changed or not.
    pub fn reload(&self) {
        self.0.reload.store(true, Relaxed);
    }

    pub(super) fn take_reload(&self) -> bool {
        self.0.reload.swap(false, Relaxed)
    }
}
