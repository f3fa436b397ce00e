//! The control room's side of Levee: every agent's alarms in a database, a browser and a SIEM.
//!
//! ```text
//! broker --subscriber--> store --web--> browser
//!                          \--forward--> syslog, webhooks
//! ```
//!
//! Each part has a thread and a connection to the database, which holds all that matters: a kill at any time is safe.

mod forward;
mod live;
mod orders;
mod settings;
pub mod store;
mod subscriber;
pub mod users;
mod web;

use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};

use anyhow::{Result, anyhow};
use minisign::SecretKey;

use crate::live::Live;
pub use crate::settings::Settings;
use crate::store::Store;

/// A running console, which stops only when the process ends.
pub struct Console {
    pub url: String,
    server: JoinHandle<Result<()>>,
}

impl Console {
    /// Without an operator key, the console sends no commands.
    pub fn start(settings: Settings, operator_key: Option<SecretKey>) -> Result<Self> {
        settings.validate()?;
        let forwarders = forward::Forwarder::all(&settings.forwarding)?;
        let server = web::Server::bind(&settings.access)?;
        let (database, live) = (settings.database()?, Arc::new(Live::default()));
        let lock = store::create_and_lock(&database)?;
        for forwarder in forwarders {
            forwarder.spawn(Store::open(&database)?, live.clone())?;
        }
        settings.retention.spawn(Store::open(&database)?);
        let (commands, to_publish) = mpsc::channel();
        subscriber::spawn(settings.broker, Store::open(&database)?, live.clone(), to_publish)?;

        log::info!("keeping alarms in {}", database.display());
        let signer = operator_key.map(|key| orders::Signer { key, commands });
        let url = server.url();
        let server = thread::spawn(move || {
            let _lock = lock;
            server.serve(database, live, signer)
        });
        Ok(Self { url, server })
    }

    pub fn wait(self) -> Result<()> {
        self.server.join().map_err(|_| anyhow!("the web server has failed"))?
    }
}

/// 128 cryptographically random bits, in hex.
fn random_id() -> String {
    format!("{:032x}", rand::random::<u128>())
}
