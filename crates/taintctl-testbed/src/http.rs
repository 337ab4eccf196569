//! Just enough of an HTTP server on loopback to stand in for a webhook, an extender or a download site.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

/// ureq has no cryptography of its own here, and looks for the process's.
pub(crate) fn enable_tls() {
    #[expect(deprecated, reason = "ring lacks post-quantum key exchange, and is what kube uses")]
    rustls::crypto::ring::default_provider().install_default().ok();
}

pub struct Request {
    pub method: String,
    /// With the query.
    pub path: String,
    /// Whole lines.
    pub headers: Vec<String>,
    pub body: Vec<u8>,
}

/// A status code and a body.
pub type Response = (u16, Vec<u8>);

/// The status code and body from a plain HTTP server on this loopback port, if it answers.
pub fn get(port: u16, path: &str) -> Option<(u16, String)> {
    let agent: ureq::Agent = ureq::Agent::config_builder().proxy(None).http_status_as_error(false).build().into();
    let mut response = agent.get(format!("http://127.0.0.1:{port}{path}")).call().ok()?;
    Some((response.status().as_u16(), response.body_mut().read_to_string().ok()?))
}

pub struct Server {
    address: SocketAddr,
    stopped: Arc<AtomicBool>,
}

impl Server {
    pub fn start(answer: impl Fn(Request) -> Response + Send + Sync + 'static) -> Self {
        Self::listen(move |stream| serve(stream, &answer))
    }

    /// Runs `handle` on a thread of its own for each connection.
    pub(crate) fn listen(handle: impl Fn(TcpStream) -> io::Result<()> + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").expect("a free port");
        let server = Self { address: listener.local_addr().expect("its address"), stopped: Arc::default() };
        let (stopped, handle) = (Arc::clone(&server.stopped), Arc::new(handle));
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten().take_while(|_| !stopped.load(Ordering::SeqCst)) {
                let handle = Arc::clone(&handle);
                std::thread::spawn(move || handle(stream));
            }
        });
        server
    }

    pub fn port(&self) -> u16 {
        self.address.port()
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.stopped.store(true, Ordering::SeqCst);
        TcpStream::connect(self.address).ok();
    }
}

pub(crate) fn read_request(stream: &mut impl BufRead) -> io::Result<Request> {
    let mut lines = stream.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let first = lines.next().unwrap_or_default();
    let headers: Vec<_> = lines.collect();
    let [method, path, _] = first.split(' ').collect::<Vec<_>>()[..] else {
        return Err(io::ErrorKind::InvalidData.into());
    };
    let length =
        headers.iter().find_map(|line| line.to_ascii_lowercase().strip_prefix("content-length:")?.trim().parse().ok());
    let mut body = vec![0; length.unwrap_or(0)];
    stream.read_exact(&mut body)?;
    Ok(Request { method: method.to_owned(), path: path.to_owned(), headers, body })
}

pub(crate) fn serve(stream: impl Read + Write, answer: &impl Fn(Request) -> Response) -> io::Result<()> {
    let mut stream = BufReader::new(stream);
    let (code, body) = answer(read_request(&mut stream)?);
    let stream = stream.get_mut();
    write!(
        stream,
        "HTTP/1.1 {code} -\r\nContent-Type: application/json\r\nContent-Length: {}\r\nConnection: close\r\n\r\n",
        body.len()
    )?;
    stream.write_all(&body)?;
    stream.flush()
}
