//! A network that can fail, between the agent and its broker.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};
use std::thread;

pub struct Proxy {
    port: u16,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    is_closed: AtomicBool,
    wires: Mutex<Vec<Arc<Wire>>>,
}

/// One direction of one connection.
struct Wire {
    from: TcpStream,
    to: TcpStream,
    is_to_broker: bool,
    is_stalled: AtomicBool,
}

impl Proxy {
    pub fn to(broker_port: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let proxy = Self { port: listener.local_addr().unwrap().port(), shared: Arc::default() };
        let shared = proxy.shared.clone();
        thread::spawn(move || listener.incoming().flatten().for_each(|agent| shared.join(agent, broker_port)));
        proxy
    }

    pub fn url(&self) -> String {
        format!("mqtt://127.0.0.1:{}", self.port)
    }

    pub fn cut(&self) {
        self.shared.wires.lock().unwrap().drain(..).for_each(|wire| _ = wire.from.shutdown(Shutdown::Both));
    }

    /// The present connection swallows what the agent sends from now on, and perhaps what the broker sends too.
    pub fn stall(&self, both_ways: bool) {
        for wire in self.shared.wires.lock().unwrap().iter() {
            wire.is_stalled.fetch_or(both_ways || wire.is_to_broker, SeqCst);
        }
    }

    /// While closed, it hangs up on every new connection.
    pub fn set_closed(&self, is_closed: bool) {
        self.shared.is_closed.store(is_closed, SeqCst);
    }
}

impl Shared {
    fn join(&self, agent: TcpStream, broker_port: u16) {
        let mut wires = self.wires.lock().unwrap();
        if self.is_closed.load(SeqCst) {
            return;
        }
        let Ok(broker) = TcpStream::connect(("127.0.0.1", broker_port)) else { return };
        for (from, to, is_to_broker) in [(&agent, &broker, true), (&broker, &agent, false)] {
            let [from, to] = [from, to].map(|socket| socket.try_clone().unwrap());
            let wire = Arc::new(Wire { from, to, is_to_broker, is_stalled: false.into() });
            wires.push(wire.clone());
            thread::spawn(move || wire.carry());
        }
    }
}

impl Wire {
    fn carry(&self) {
        let mut buffer = [0; 16_384];
        let _ = self.to.set_nodelay(true);
        while let Ok(count @ 1..) = (&self.from).read(&mut buffer) {
            if !self.is_stalled.load(SeqCst) && (&self.to).write_all(&buffer[..count]).is_err() {
                break;
            }
        }
        if !self.is_stalled.load(SeqCst) {
            let _ = self.to.shutdown(Shutdown::Both);
        }
    }
}
