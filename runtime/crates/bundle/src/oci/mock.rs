//! A small HTTP server on loopback, which stands in for a registry or a token service in tests.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

/// A request as the mock received it.
#[derive(Clone, Debug)]
pub struct Received {
    pub method: String,
    /// The path, with the query.
    pub path: String,
    pub authorization: Option<String>,
    pub body: Vec<u8>,
}

/// What the mock answers.
pub struct Reply {
    status: u16,
    headers: String,
    body: ReplyBody,
}

enum ReplyBody {
    Bytes(Vec<u8>),
    /// Spaces, for as long as the client reads.
    Endless,
}

impl Reply {
    pub fn status(status: u16) -> Self {
        Self {
            status,
            headers: String::new(),
            body: ReplyBody::Bytes(Vec::new()),
        }
    }

    pub fn redirect(location: &str) -> Self {
        Self::status(307).header("location", location)
    }

    pub fn challenge(challenge: &str) -> Self {
        Self::status(401).header("www-authenticate", challenge)
    }

    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers += &format!("{name}: {value}\r\n");
        self
    }

    pub fn body(mut self, body: impl Into<Vec<u8>>) -> Self {
        self.body = ReplyBody::Bytes(body.into());
        self
    }

    pub fn endless(mut self) -> Self {
        self.body = ReplyBody::Endless;
        self
    }
}

/// Each mock has a port of its own, and so is another origin than every other mock.
pub struct Mock {
    pub address: SocketAddr,
    received: Arc<Mutex<Vec<Received>>>,
}

impl Mock {
    pub fn start(reply_to: impl Fn(&Received) -> Reply + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        let received = Arc::new(Mutex::new(Vec::new()));
        let log = Arc::clone(&received);
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let Ok(request) = read_request(&stream) else {
                    continue;
                };
                log.lock().unwrap().push(request.clone());
                // The client hangs up on an answer that is too long.
                write_reply(&mut stream, reply_to(&request)).ok();
            }
        });
        Self { address, received }
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.address)
    }

    pub fn received(&self) -> Vec<Received> {
        self.received.lock().unwrap().clone()
    }
}

fn read_request(stream: &TcpStream) -> io::Result<Received> {
    let mut reader = BufReader::new(stream);
    let mut first_line = String::new();
    reader.read_line(&mut first_line)?;
    let mut headers = HashMap::new();
    for line in reader.by_ref().lines() {
        let line = line?;
        let Some((name, value)) = line.split_once(": ") else {
            break;
        };
        headers.insert(name.to_ascii_lowercase(), value.to_owned());
    }
    let length = headers.get("content-length");
    let mut body = vec![0; length.map_or(0, |length| length.parse().unwrap())];
    reader.read_exact(&mut body)?;
    let mut words = first_line.split(' ');
    Ok(Received {
        method: words.next().unwrap_or_default().to_owned(),
        path: words.next().unwrap_or_default().to_owned(),
        authorization: headers.remove("authorization"),
        body,
    })
}

fn write_reply(stream: &mut TcpStream, reply: Reply) -> io::Result<()> {
    write!(stream, "HTTP/1.1 {} Mock\r\n", reply.status)?;
    write!(stream, "connection: close\r\n{}\r\n", reply.headers)?;
    match reply.body {
        ReplyBody::Bytes(bytes) => stream.write_all(&bytes),
        ReplyBody::Endless => io::copy(&mut io::repeat(b' '), stream).map(drop),
    }
}
