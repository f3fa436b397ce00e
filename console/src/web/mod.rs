//! The web server: its routes, and the state that its handlers share.

mod access;
mod export;
mod forms;
mod pages;
mod query;
mod sessions;

use std::net::TcpListener;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use axum::extract::{DefaultBodyLimit, State};
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Extension, Router, middleware};
use axum_server::tls_rustls::{RustlsAcceptor, RustlsConfig};

pub use self::access::Access;
use self::sessions::Sessions;
use crate::live::Live;
use crate::orders::Signer;
use crate::store::Store;

/// In bytes, as the agent's log allows.
const MAX_TEXT: usize = 1000;

/// Pages that are rendered at once. Each has a connection to the database, so this bounds the memory.
const WORKERS: usize = 8;
const MAX_FORM_BYTES: usize = 16 << 10;

struct App {
    access: Access,
    database: PathBuf,
    live: Arc<Live>,
    signer: Option<Signer>,
    /// `None` without users.
    sessions: Option<Sessions>,
}

/// The context of one authorised request.
#[derive(Clone)]
struct Visit {
    app: Arc<App>,
    /// Who is signed in.
    user: Option<String>,
}

type Visitor = Extension<Visit>;

/// An error that is shown to the user as a page, with its HTTP status.
#[derive(Debug)]
struct HttpError(StatusCode, String);

impl std::fmt::Display for HttpError {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.1)
    }
}

impl std::error::Error for HttpError {}

impl HttpError {
    fn bad(message: impl ToString) -> Self {
        Self(StatusCode::BAD_REQUEST, message.to_string())
    }

    fn missing(what: &str) -> Self {
        Self(StatusCode::NOT_FOUND, format!("There is no such {what}. It may have been forgotten for its age."))
    }
}

impl Visit {
    /// Runs `work` off the server's thread, and shows its error as a page.
    async fn answer<T: IntoResponse>(self, work: impl FnOnce(&Self, &Store) -> Result<T> + Send + 'static) -> Response {
        let run = move || match Store::open(&self.app.database).and_then(|store| work(&self, &store)) {
            Ok(answer) => answer.into_response(),
            Err(error) => {
                let HttpError(status, message) = error.downcast().unwrap_or_else(|error| {
                    log::error!("cannot answer a request: {error:#}");
                    HttpError(StatusCode::INTERNAL_SERVER_ERROR, format!("The console has failed: {error:#}"))
                });
                (status, pages::notice(&self, &message)).into_response()
            }
        };
        tokio::task::spawn_blocking(run).await.unwrap_or_else(|_| StatusCode::INTERNAL_SERVER_ERROR.into_response())
    }
}

pub struct Server {
    access: Access,
    listener: TcpListener,
    tls: Option<RustlsConfig>,
}

impl Server {
    pub fn bind(access: &Access) -> Result<Self> {
        let listener = TcpListener::bind(access.listen);
        let listener = listener.with_context(|| format!("cannot listen on {}; try another --listen", access.listen))?;
        listener.set_nonblocking(true)?;
        let access = Access { listen: listener.local_addr()?, ..access.clone() };
        Ok(Self { tls: access.tls()?.map(RustlsConfig::from_config), access, listener })
    }

    pub fn url(&self) -> String {
        format!("{}://{}/", self.access.scheme(), self.access.listen)
    }

    pub fn serve(self, database: PathBuf, live: Arc<Live>, signer: Option<Signer>) -> Result<()> {
        let sessions = self.access.users.clone().map(Sessions::new);
        let service =
            routes(Arc::new(App { access: self.access, database, live, signer, sessions })).into_make_service();
        let runtime =
            tokio::runtime::Builder::new_current_thread().max_blocking_threads(WORKERS).enable_all().build()?;
        Ok(runtime.block_on(async {
            let server = axum_server::from_tcp(self.listener)?;
            match self.tls {
                Some(config) => server.acceptor(RustlsAcceptor::new(config)).serve(service).await,
                None => server.serve(service).await,
            }
        })?)
    }
}

fn routes(app: Arc<App>) -> Router {
    let asset = |kind: &'static str, text: &'static str| get(move || async move { ([(CONTENT_TYPE, kind)], text) });
    Router::new()
        .route("/", get(pages::fleet::show))
        .route("/alarms", get(pages::history::show))
        .route("/alarms.csv", get(export::download))
        .route("/alarms/{id}", get(pages::alarm::show))
        .route("/alarms/{id}/acknowledge", post(forms::acknowledge))
        .route("/detectors", get(pages::health::list))
        .route("/detectors/{id}", get(pages::health::show))
        .route("/detectors/{id}/order", post(forms::order))
        .route("/pulse", get(async |State(app): State<Arc<App>>| pages::pulse(&app)))
        .route("/sign-out", post(sessions::sign_out))
        .layer(middleware::from_fn_with_state(app.clone(), sessions::require_user))
        .route("/sign-in", get(sessions::show).post(sessions::sign_in))
        .route("/console.css", asset("text/css", include_str!("console.css")))
        .route("/console.js", asset("text/javascript", include_str!("console.js")))
        .route("/icon.svg", asset("image/svg+xml", include_str!("icon.svg")))
        .layer(DefaultBodyLimit::max(MAX_FORM_BYTES))
        .layer(middleware::from_fn_with_state(app.clone(), access::guard))
        .with_state(app)
}
