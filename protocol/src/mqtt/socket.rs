//! A TCP socket that batches its reads during a flood of messages.
//!
//! Waking, reading and acknowledging cost more than judging a message does. So in a flood, a read that would
//! find the socket empty lets some messages gather first. A quiet stream or a short burst never waits.

use std::io::{self, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::thread;
use std::time::{Duration, Instant};

/// A flood is a mean gap between messages of less than this, over a whole [`RATE_WINDOW`].
const FLOOD_GAP: Duration = Duration::from_micros(200);
const RATE_WINDOW: Duration = Duration::from_millis(5);
const FLOOD_PAUSE: Duration = Duration::from_micros(500);

pub(super) struct Socket {
    pub tcp: TcpStream,
    meter: RateMeter,
    /// The last read took all that there was, and nothing has been sent since that the broker may be waiting for.
    is_drained: bool,
}

/// Tries each address of the host. The timeout holds for connecting, and for every read and write.
pub fn dial(host: &str, port: u16, timeout: Duration) -> io::Result<TcpStream> {
    let mut socket = Err(io::Error::other("the name has no address"));
    for address in (host, port).to_socket_addrs()? {
        socket = socket.or_else(|_| TcpStream::connect_timeout(&address, timeout));
    }
    let socket = socket?;
    socket.set_nodelay(true)?;
    socket.set_read_timeout(Some(timeout))?;
    socket.set_write_timeout(Some(timeout))?;
    Ok(socket)
}

impl Socket {
    pub fn new(tcp: TcpStream) -> Self {
        Self { tcp, meter: RateMeter::new(Instant::now()), is_drained: false }
    }

    pub fn count_message(&mut self) {
        self.meter.messages = self.meter.messages.saturating_add(1);
    }
}

impl Read for Socket {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.meter.shows_flood(Instant::now()) && self.is_drained {
            thread::sleep(FLOOD_PAUSE);
        }
        self.tcp.read(buffer).inspect(|&count| self.is_drained = count < buffer.len())
    }
}

impl Write for Socket {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.is_drained = false;
        self.tcp.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.tcp.flush()
    }
}

struct RateMeter {
    /// When the present window began, and what has come in it.
    since: Instant,
    messages: u32,
    /// Whether the previous window was a flood.
    was_flood: bool,
}

impl RateMeter {
    fn new(now: Instant) -> Self {
        Self { since: now, messages: 0, was_flood: false }
    }

    fn shows_flood(&mut self, now: Instant) -> bool {
        let span = now - self.since;
        if span >= RATE_WINDOW {
            *self = Self { was_flood: FLOOD_GAP * self.messages > span, ..Self::new(now) };
        }
        self.was_flood
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many of the messages are followed by a pause, where each comes so many microseconds after the last.
    fn pauses(gaps: &[u64]) -> usize {
        let mut now = Instant::now();
        let mut meter = RateMeter::new(now);
        let is_paused = |gap: &&u64| {
            (now, meter.messages) = (now + Duration::from_micros(**gap), meter.messages + 1);
            meter.shows_flood(now)
        };
        gaps.iter().filter(is_paused).count()
    }

    #[test]
    fn only_a_lasting_flood_is_made_to_wait() {
        assert_eq!(pauses(&[250; 10_000]), 0);
        assert_eq!(pauses(&[[1_000_000].as_slice(), &[10; 400]].concat().repeat(10)), 0);
        assert_eq!(pauses(&[10; 10_000]), 9501);
        assert_eq!(pauses(&[[10; 10_000], [1000; 10_000]].concat()), 9505);
    }
}
