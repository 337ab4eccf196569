//! A gateway in front of the API server, which goes wrong as a test tells it to.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use jiff::fmt::rfc2822::DateTimePrinter;
use jiff::{SignedDuration, Timestamp};
use rustls::{ServerConnection, StreamOwned};
use serde_json::Value;

use crate::http::{Request, Server, read_request};
use crate::{ControlPlane, tls};

/// What the proxy does with one request.
#[derive(Clone, Debug)]
pub enum Fault {
    None,
    /// Answers by itself. Each header is a whole line, such as `Retry-After: 1`.
    Answer {
        code: u16,
        headers: Vec<String>,
        body: String,
    },
    /// Closes the connection, and the server never gets the request.
    Reset,
    /// The server carries the request out, and the client's connection is closed.
    LoseReply,
    DelayRequest(Duration),
    DelayReply(Duration),
    /// Closes the connection once the server has been silent for this long, as a load balancer does.
    CutWhenIdle(Duration),
    /// Moves the reply's `Date` by this many seconds.
    SkewDate(i64),
    AddHeader(String),
    /// Asks the server for JSON, whatever the client accepts.
    OnlyJson,
}

impl Fault {
    /// A gateway's own answer, which is no `Status`.
    pub fn plain(code: u16) -> Self {
        Self::Answer { code, headers: Vec::new(), body: "the gateway says no".to_owned() }
    }
}

pub struct Proxy {
    server: Server,
}

impl Proxy {
    /// `decide` runs on a thread of its own for each request, so it may block or act on the cluster.
    pub fn start(plane: &ControlPlane, decide: impl Fn(&Request) -> Fault + Send + Sync + 'static) -> Self {
        Self::presenting(&plane.identity, plane, decide)
    }

    /// One that shows its clients another certificate than the plane's.
    pub fn presenting(
        identity: &tls::Identity,
        plane: &ControlPlane,
        decide: impl Fn(&Request) -> Fault + Send + Sync + 'static,
    ) -> Self {
        let (tls, authority, port) = (identity.server_config(), plane.identity.authority.clone(), plane.port());
        let api = plane.api.clone();
        let server = Server::listen(move |stream| {
            stream.set_nodelay(true)?;
            let connection = ServerConnection::new(Arc::clone(&tls)).map_err(io::Error::other)?;
            let mut client = BufReader::new(StreamOwned::new(connection, stream));
            let request = read_request(&mut client)?;
            let client = client.get_mut();
            let fault = decide(&request);
            if let Fault::DelayRequest(wait) = fault {
                std::thread::sleep(wait);
            }
            match fault {
                // The server may be another test's by now.
                _ if api.is_stopped() => return Ok(()),
                Fault::Reset => return Ok(()),
                Fault::Answer { code, headers, body } => answer(client, code, &headers, &body)?,
                fault => forward(&request, &fault, tls::connect(port, &authority)?, client)?,
            }
            client.conn.send_close_notify();
            client.flush()
        });
        Self { server }
    }

    /// A copy of one of the plane's kubeconfigs that leads through the proxy. Client certificates do not get through.
    pub fn reroute(&self, kubeconfig: PathBuf) -> PathBuf {
        let mut config: Value = serde_json::from_slice(&std::fs::read(&kubeconfig).expect("a file")).expect("JSON");
        config["clusters"][0]["cluster"]["server"] = format!("https://127.0.0.1:{}", self.server.port()).into();
        let copy = kubeconfig.with_extension(format!("{}.kubeconfig", fastrand::u64(..)));
        std::fs::write(&copy, config.to_string()).expect("a file");
        copy
    }
}

fn answer(client: &mut impl Write, code: u16, headers: &[String], body: &str) -> io::Result<()> {
    let headers: String = headers.iter().map(|line| format!("{line}\r\n")).collect();
    write!(client, "HTTP/1.1 {code} -\r\n{headers}Content-Length: {}\r\nConnection: close\r\n\r\n{body}", body.len())
}

/// An error leaves the client's connection without a proper end.
fn forward(
    request: &Request,
    fault: &Fault,
    mut server: StreamOwned<rustls::ClientConnection, TcpStream>,
    client: &mut impl Write,
) -> io::Result<()> {
    let is_passed_on = |line: &&String| !(matches!(fault, Fault::OnlyJson) && line.starts_with("accept:"));
    let headers: String = request.headers.iter().filter(is_passed_on).map(|line| format!("{line}\r\n")).collect();
    let head = format!("{} {} HTTP/1.1\r\n{headers}Connection: close\r\n\r\n", request.method, request.path);
    server.write_all(&[head.as_bytes(), &request.body].concat())?;

    let mut server = BufReader::new(server);
    let mut head: Vec<_> = server.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    match fault {
        Fault::LoseReply => return Err(io::ErrorKind::ConnectionAborted.into()),
        Fault::DelayReply(wait) => std::thread::sleep(*wait),
        Fault::CutWhenIdle(limit) => server.get_ref().sock.set_read_timeout(Some(*limit))?,
        Fault::SkewDate(seconds) => {
            let then = Timestamp::now() + SignedDuration::from_secs(*seconds);
            head.retain(|line| !line.starts_with("Date:"));
            head.push(format!("Date: {}", DateTimePrinter::new().timestamp_to_rfc9110_string(&then).expect("a date")));
        }
        Fault::AddHeader(line) => head.push(line.clone()),
        Fault::None | Fault::Answer { .. } | Fault::Reset | Fault::OnlyJson | Fault::DelayRequest(_) => {}
    }
    write!(client, "{}\r\n\r\n", head.join("\r\n"))?;
    io::copy(&mut server, client).map(drop)
}
