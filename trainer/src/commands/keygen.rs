//! `levee keygen`: a key pair in minisign's format.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use minisign::{KeyAlgorithm, KeyPair, SecretKey, SecretKeyBox};

#[derive(clap::Args)]
pub struct Args {
    /// Where to write the public key, which goes to the gateways
    #[arg(short, long, value_name = "FILE", default_value = "levee.pub")]
    public_key: PathBuf,

    #[command(flatten)]
    secret: Secret,
}

/// Where a secret key is, and what protects it.
#[derive(clap::Args)]
pub struct Secret {
    /// The secret key, which stays on this machine
    #[arg(short, long, visible_alias = "key", value_name = "FILE", default_value = "levee.key")]
    pub secret_key: PathBuf,

    /// A file whose first line is the password that encrypts the secret key
    #[arg(long, value_name = "FILE")]
    pub password_file: Option<PathBuf>,
}

impl Secret {
    pub fn unlock(&self) -> Result<SecretKey> {
        let unlock = || {
            let text = fs::read_to_string(&self.secret_key).context("`levee keygen` makes one")?;
            ensure!(!text.starts_with("untrusted comment: minisign public key"), "that is the public key");
            let key = SecretKeyBox::from(text);
            match self.password()? {
                None => key
                    .into_unencrypted_secret_key()
                    .context("if it has a password, pass --password-file (to the console, --operator-password-file)"),
                password => Ok(key.into_secret_key(password)?),
            }
        };
        unlock().with_context(|| format!("cannot use the secret key {}", self.secret_key.display()))
    }

    fn password(&self) -> Result<Option<String>> {
        let Some(path) = &self.password_file else { return Ok(None) };
        let text = fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
        let line = text.lines().next().filter(|line| !line.is_empty());
        Ok(Some(line.with_context(|| format!("{} has no password on its first line", path.display()))?.to_owned()))
    }
}

pub fn run(Args { public_key, secret }: Args) -> Result<()> {
    for path in [&public_key, &secret.secret_key] {
        ensure!(!path.exists(), "{} exists, and a key is never overwritten; name another file", path.display());
    }
    let pair = match secret.password()? {
        None => KeyPair::generate_unencrypted_keypair(KeyAlgorithm::Ed25519)?,
        password => KeyPair::generate_encrypted_keypair(KeyAlgorithm::Ed25519, password)?,
    };
    create(&secret.secret_key, &pair.sk.to_box(Some("levee secret key"))?.to_bytes(), 0o600)?;
    // A secret key without its public key is useless, and would block the next attempt.
    create(&public_key, &pair.pk.to_box()?.to_bytes(), 0o644)
        .inspect_err(|_| _ = fs::remove_file(&secret.secret_key))?;
    let (secret_path, public_path) = (secret.secret_key.display(), public_key.display());
    log::info!("wrote {secret_path} (keep it secret) and {public_path} (for the gateways)");
    Ok(writeln!(io::stdout(), "{}", pair.pk.to_base64())?)
}

pub fn create(path: &Path, bytes: &[u8], #[cfg_attr(not(unix), expect(unused))] mode: u32) -> Result<()> {
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, mode);
    let file = options.write(true).create_new(true).open(path);
    let written = file.and_then(|mut file| file.write_all(bytes).and_then(|()| file.sync_all()));
    written.with_context(|| format!("cannot write {}", path.display()))
}
