//! An HTTP proxy whose every `CONNECT` leads to the plane, whatever host it names.

use std::io::{self, BufReader, Write};
use std::net::{Shutdown, TcpStream};
use std::sync::{Arc, Mutex};

use crate::ControlPlane;
use crate::http::{Request, Server, read_request};

pub struct Tunnel {
    server: Server,
    requests: Arc<Mutex<Vec<Request>>>,
}

impl Tunnel {
    pub fn start(plane: &ControlPlane) -> Self {
        Self::to(plane.port())
    }

    /// To another port on loopback.
    pub fn to(port: u16) -> Self {
        let requests = Arc::<Mutex<Vec<_>>>::default();
        let seen = Arc::clone(&requests);
        let server = Server::listen(move |mut client| {
            let mut from_client = BufReader::new(client.try_clone()?);
            let request = read_request(&mut from_client)?;
            seen.lock().expect("no panic").push(request);
            let mut server = TcpStream::connect(("127.0.0.1", port))?;
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
            let mut to_server = server.try_clone()?;
            std::thread::spawn(move || {
                io::copy(&mut from_client, &mut to_server).ok();
                to_server.shutdown(Shutdown::Both)
            });
            io::copy(&mut server, &mut client).map(drop)
        });
        Self { server, requests }
    }

    pub fn port(&self) -> u16 {
        self.server.port()
    }

    /// The requests since the last call.
    pub fn take_requests(&self) -> Vec<Request> {
        std::mem::take(&mut self.requests.lock().expect("no panic"))
    }
}
