//! Validates a broker's settings, sets up TLS, and explains TLS failures in plain words.

use std::io;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{AlertDescription, CertificateError, ClientConfig, ClientConnection, RootCertStore, StreamOwned};

use super::Broker;
use super::pinning::{PinnedVerifier, public_key};
use super::socket::Socket;

pub(super) type Stream = StreamOwned<ClientConnection, Socket>;

impl Broker {
    /// Finds every fault that shows without connecting.
    pub fn validate(&self) -> Result<()> {
        ensure!((1..=3600).contains(&self.keep_alive.as_secs()), "keep_alive must be from 1s to 1h");
        ensure!((1024..=256 << 20).contains(&self.largest_message), "largest_message must be from 1 KiB to 256 MiB");
        ensure!(self.cert_file.is_some() == self.key_file.is_some(), "cert_file and key_file go together");
        ensure!(self.ca_file.is_none() || self.pin_file.is_none(), "give ca_file or pin_file, and not both");
        let is_id = |id: &String| (1..=256).contains(&id.len()) && !id.contains(char::is_control);
        ensure!(self.client_id.iter().all(is_id), "client_id must be 1 to 256 bytes of plain text");
        if self.url.is_tls {
            client_config(self)?;
        } else {
            let has_certificates = self.ca_file.is_some() || self.pin_file.is_some() || self.cert_file.is_some();
            ensure!(!has_certificates, "certificates are given, but {} does not use TLS; write mqtts://", self.url);
        }
        self.login().map(drop)
    }
}

pub(super) fn wrap(broker: &Broker, socket: Socket) -> Result<Stream> {
    let name = ServerName::try_from(broker.url.host.clone())?;
    Ok(StreamOwned::new(ClientConnection::new(Arc::new(client_config(broker)?), name)?, socket))
}

pub fn provider() -> Arc<CryptoProvider> {
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, but unlike aws-lc it cross-compiles simply")]
    Arc::new(rustls::crypto::ring::default_provider())
}

fn client_config(broker: &Broker) -> Result<ClientConfig> {
    let provider = provider();
    let builder = ClientConfig::builder_with_provider(provider.clone()).with_safe_default_protocol_versions()?;
    let builder = match &broker.pin_file {
        Some(path) => {
            let algorithms = provider.signature_verification_algorithms;
            let pinned = PinnedVerifier { certificates: certificates(path)?, algorithms };
            builder.dangerous().with_custom_certificate_verifier(Arc::new(pinned))
        }
        None => builder.with_root_certificates(authorities(broker.ca_file.as_deref())?),
    };
    let (Some(cert_file), Some(key_file)) = (&broker.cert_file, &broker.key_file) else {
        return Ok(builder.with_no_client_auth());
    };
    Ok(builder.with_client_cert_resolver(Arc::new(identity(cert_file, key_file)?)))
}

/// A certificate and its key, to prove who we are.
pub fn identity(cert_file: &Path, key_file: &Path) -> Result<SingleCertAndKey> {
    // The parser's own error may quote a line of the key.
    let key = std::fs::read(key_file).with_context(|| format!("cannot read {}", key_file.display()))?;
    let key = PrivateKeyDer::from_pem_slice(&key).ok();
    let key = key.and_then(|key| provider().key_provider.load_private_key(key).ok());
    let key = key.with_context(|| format!("{} holds no usable, unencrypted PEM private key", key_file.display()))?;
    let chain = certificates(cert_file)?;
    ensure!(
        key.public_key() == public_key(&chain[0]).ok(),
        "{} is not a certificate for the key in {}",
        cert_file.display(),
        key_file.display()
    );
    Ok(CertifiedKey::new(chain, key).into())
}

pub fn authorities(ca_file: Option<&Path>) -> Result<RootCertStore> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(trusted(ca_file)?);
    ensure!(!roots.is_empty(), "no certificate authority is trusted; give the server's as ca_file");
    Ok(roots)
}

/// The certificates in `ca_file`, or else the system's.
pub fn trusted(ca_file: Option<&Path>) -> Result<Vec<CertificateDer<'static>>> {
    ca_file.map_or_else(|| Ok(rustls_native_certs::load_native_certs().certs), certificates)
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let found = CertificateDer::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let found = found.with_context(|| format!("cannot read certificates from {}", path.display()))?;
    ensure!(!found.is_empty(), "{} holds no PEM certificate", path.display());
    Ok(found)
}

/// What a failed handshake means, and what to do about it.
pub(super) fn explain(error: &io::Error) -> Option<&'static str> {
    use AlertDescription as Alert;
    use CertificateError as Fault;
    use rustls::Error;
    Some(match error.get_ref()?.downcast_ref()? {
        Error::InvalidCertificate(Fault::UnknownIssuer | Fault::BadSignature) => {
            "the broker's certificate is not signed by an authority that we trust; \
             give that authority as ca_file, or the certificate itself as pin_file"
        }
        Error::InvalidCertificate(Fault::ApplicationVerificationFailure) => {
            "the broker's certificate is not the one in pin_file; if it has been renewed, pin the new one"
        }
        Error::InvalidCertificate(Fault::Expired | Fault::ExpiredContext { .. }) => {
            "the broker's certificate has expired, or this machine's clock is ahead"
        }
        Error::InvalidCertificate(Fault::NotValidYet | Fault::NotValidYetContext { .. }) => {
            "the broker's certificate is not valid yet; check this machine's clock"
        }
        Error::InvalidCertificate(Fault::NotValidForName | Fault::NotValidForNameContext { .. }) => {
            "the broker's certificate is for another name, or has no subjectAltName; \
             put the URL's host there, or give the certificate as pin_file"
        }
        Error::InvalidCertificate(_) => {
            "the broker's certificate is X.509 v1, self-signed or otherwise unfit for an authority to vouch for; \
             give the certificate itself as pin_file"
        }
        Error::AlertReceived(Alert::CertificateRequired) => {
            "the broker asks for a client certificate; give cert_file and key_file"
        }
        Error::AlertReceived(
            Alert::UnknownCA | Alert::BadCertificate | Alert::CertificateExpired | Alert::DecryptError,
        ) => "the broker does not accept our client certificate; check who signed it and when it expires",
        Error::InvalidMessage(_) => "this port does not speak TLS; write mqtt://, or use the broker's TLS port",
        _ => return None,
    })
}
