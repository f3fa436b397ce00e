//! Signing in and out.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use axum::Form;
use axum::extract::{Request, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Redirect, Response};
use serde::Deserialize;

use super::{App, Visit, pages};
use crate::users::{User, Users};

const COOKIE: &str = "levee_session";
/// The length of a shift. An open page keeps its session alive.
const MAX_IDLE: Duration = Duration::from_hours(12);
/// Sign-ins are serialised, so this delay limits guessing to two passwords a second.
const FAILURE_DELAY: Duration = Duration::from_millis(500);

pub(super) struct Sessions {
    users: PathBuf,
    /// By token, with when each was last used.
    open: Mutex<HashMap<String, (User, Instant)>>,
    sign_in_lock: Arc<tokio::sync::Mutex<()>>,
}

#[derive(Deserialize)]
pub(super) struct Credentials {
    name: String,
    password: String,
}

impl Sessions {
    pub fn new(users: PathBuf) -> Self {
        Self { users, open: Mutex::default(), sign_in_lock: Arc::default() }
    }

    fn open(&self) -> MutexGuard<'_, HashMap<String, (User, Instant)>> {
        let mut open = self.open.lock().unwrap_or_else(PoisonError::into_inner);
        open.retain(|_, (_, used)| used.elapsed() < MAX_IDLE);
        open
    }

    /// The file is read each time, so that removing a user, or changing a password, takes effect at once.
    fn user(&self, headers: &HeaderMap) -> Option<String> {
        let mut open = self.open();
        let (user, used) = open.get_mut(token(headers)?)?;
        *used = Instant::now();
        Users::read(&self.users).ok()?.contains(user).then(|| user.name.clone())
    }

    /// Returns the new session's token.
    fn start(&self, Credentials { name, password }: &Credentials) -> Option<String> {
        let users = Users::read(&self.users).inspect_err(|error| log::error!("{error:#}")).ok()?;
        let Some(user) = users.verify(name, password) else {
            // The name is left out, since people type their password there.
            log::warn!("a sign-in has failed");
            std::thread::sleep(FAILURE_DELAY);
            return None;
        };
        log::info!("{name} has signed in");
        let token = crate::random_id();
        self.open().insert(token.clone(), (user.clone(), Instant::now()));
        Some(token)
    }
}

fn token(headers: &HeaderMap) -> Option<&str> {
    let lines = headers.get_all(header::COOKIE).into_iter().filter_map(|line| line.to_str().ok());
    lines.flat_map(|line| line.split(';')).find_map(|pair| pair.trim().strip_prefix(COOKIE)?.strip_prefix('='))
}

pub(super) async fn require_user(State(app): State<Arc<App>>, mut request: Request, next: Next) -> Response {
    let user = match app.sessions.as_ref().map(|sessions| sessions.user(request.headers())) {
        Some(None) => return Redirect::to("/sign-in").into_response(),
        user => user.flatten(),
    };
    request.extensions_mut().insert(Visit { app, user });
    next.run(request).await
}

pub(super) async fn show(State(app): State<Arc<App>>) -> Response {
    if app.sessions.is_some() { pages::sign_in(false).into_response() } else { Redirect::to("/").into_response() }
}

pub(super) async fn sign_in(State(app): State<Arc<App>>, Form(credentials): Form<Credentials>) -> Response {
    let Some(sessions) = &app.sessions else { return Redirect::to("/").into_response() };
    // The worker holds the lock, so that disconnecting does not cut the delay short.
    let guard = sessions.sign_in_lock.clone().lock_owned().await;
    let secure = if app.access.tls_cert.is_some() { "; Secure" } else { "" };
    let start = move || {
        let _guard = guard;
        app.sessions.as_ref()?.start(&credentials)
    };
    match tokio::task::spawn_blocking(start).await.ok().flatten() {
        Some(token) => {
            let cookie = format!("{COOKIE}={token}; Path=/; HttpOnly; SameSite=Lax{secure}");
            ([(header::SET_COOKIE, cookie)], Redirect::to("/")).into_response()
        }
        None => (StatusCode::FORBIDDEN, pages::sign_in(true)).into_response(),
    }
}

pub(super) async fn sign_out(State(app): State<Arc<App>>, headers: HeaderMap) -> Redirect {
    if let Some((sessions, token)) = app.sessions.as_ref().zip(token(&headers)) {
        sessions.open().remove(token);
    }
    Redirect::to("/sign-in")
}
