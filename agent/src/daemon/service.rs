//! Readiness and watchdog notifications for systemd. They do nothing when the agent runs without it.

#[derive(Clone, Copy)]
pub(super) enum Notice {
    Ready,
    Alive,
    Stopping,
}

#[cfg(unix)]
pub(super) fn notify(notice: Notice) {
    use sd_notify::NotifyState;
    let state = match notice {
        Notice::Ready => NotifyState::Ready,
        Notice::Alive => NotifyState::Watchdog,
        Notice::Stopping => NotifyState::Stopping,
    };
    if let Err(error) = sd_notify::notify(&[state]) {
        log::debug!("cannot notify systemd: {error}");
    }
}

#[cfg(not(unix))]
pub(super) fn notify(_: Notice) {}
