//! One module for each subcommand: its `Args` and its `run`.

pub mod attack;
pub mod certify;
pub mod console;
mod decisions;
pub mod demo;
pub mod evaluate;
mod event_file;
pub mod explain;
pub mod import;
pub mod inspect;
pub mod keygen;
pub mod password;
pub mod replay;
pub mod reproduce;
pub mod score;
pub mod sign;
pub mod train;
pub mod tune;
