//! The file of users. Each line has a name, a colon and an Argon2id hash.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use argon2::Argon2;
use argon2::password_hash::phc::PasswordHash;
use argon2::password_hash::{PasswordHasher, PasswordVerifier};

/// In characters, as NIST SP 800-63B asks.
const MIN_PASSWORD: usize = 8;

#[derive(Default)]
pub struct Users(Vec<User>);

#[derive(Clone, PartialEq, Eq)]
pub(crate) struct User {
    pub name: String,
    hash: String,
}

impl Users {
    pub fn read(path: &Path) -> Result<Self> {
        let text = fs::read_to_string(path).with_context(|| format!("cannot read the users in {}", path.display()))?;
        let lines = text.trim_start_matches('\u{feff}').lines().map(str::trim).zip(1..);
        let parse = |(line, number): (&str, u32)| {
            let parts = line.rsplit_once(':').filter(|(_, hash)| PasswordHash::new(hash).is_ok());
            let (name, hash) = parts.with_context(|| {
                format!("{}, line {number}: that is no name with a hash; `levee password` writes them", path.display())
            })?;
            Ok(User { name: name.into(), hash: hash.into() })
        };
        lines.filter(|(line, _)| !line.is_empty() && !line.starts_with('#')).map(parse).collect::<Result<_>>().map(Self)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Adds the user, or changes their password.
    pub fn set(&mut self, name: &str, password: &str) -> Result<()> {
        let is_plain =
            name.starts_with(char::is_alphanumeric) && name == name.trim() && !name.contains(char::is_control);
        ensure!(is_plain && name.len() <= 100, "a name starts with a letter or a digit, and has up to 100 bytes");
        ensure!(password.chars().count() >= MIN_PASSWORD, "a password has at least {MIN_PASSWORD} characters");
        let hash = Argon2::default().hash_password(password.as_bytes())?.to_string();
        self.0.retain(|user| user.name != name);
        self.0.push(User { name: name.into(), hash });
        Ok(())
    }

    pub fn to_text(&self) -> String {
        self.0.iter().map(|User { name, hash }| format!("{name}:{hash}\n")).collect()
    }

    /// Takes as long for an unknown name as for a known one, so that timing does not reveal who is a user.
    pub(crate) fn verify(&self, name: &str, password: &str) -> Option<&User> {
        let user = self.0.iter().find(|user| user.name == name);
        let hash = PasswordHash::new(&user.or(self.0.first())?.hash).ok()?;
        Argon2::default().verify_password(password.as_bytes(), &hash).ok().and(user)
    }

    /// Whether the user is still listed, with the same password hash.
    pub(crate) fn contains(&self, user: &User) -> bool {
        self.0.contains(user)
    }
}
