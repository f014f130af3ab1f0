//! Statements for MySQL and MariaDB, sent through the server's own command-line client.

use std::io::{BufRead, BufReader, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::{Child, Command};
use std::thread;

use crate::{Flavor, WAIT_LIMIT};

const OPTIONS: &str = "--no-defaults --protocol=tcp --host=127.0.0.1 --user=root --batch \
    --comments --unbuffered --force \
    --skip-column-names --skip-reconnect --default-character-set=utf8mb4 --max-allowed-packet=1G \
    --local-infile=1";
/// How the client's own errors start, 2000 to 2099: it has lost the server.
const CLIENT_ERROR: &str = "ERROR 20";
/// How the error starts with which the server ends an idle session.
const IDLE_TIMEOUT_ERROR: &str = "ERROR 4031";
/// Selected after each call's statements, to show where their output ends.
const END: &str = "weir: end of output";

/// One database of a server. It lasts as long as the server does.
#[derive(Clone, Debug)]
pub struct MysqlDatabase {
    flavor: Flavor,
    port: u16,
    name: String,
}

impl MysqlDatabase {
    pub(crate) fn new(flavor: Flavor, port: u16, name: &str) -> Self {
        Self {
            flavor,
            port,
            name: name.to_owned(),
        }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    pub fn flavor(&self) -> Flavor {
        self.flavor
    }

    /// Returns the URL for `root`.
    pub fn url(&self) -> String {
        self.url_as("root")
    }

    /// Returns the URL for `user` or `user:password`.
    pub fn url_as(&self, credentials: &str) -> String {
        format!(
            "mysql://{credentials}@127.0.0.1:{}/{}",
            self.port, self.name
        )
    }

    /// Opens a session as `root`.
    #[track_caller]
    pub fn connect(&self) -> MysqlSession {
        match self.try_connect() {
            Ok(session) => session,
            Err(error) => panic!("connect to {}: {error}", self.url()),
        }
    }

    pub fn try_connect(&self) -> Result<MysqlSession, String> {
        // One socket for all three streams keeps rows and errors in order, and has a time-out,
        // which a pipe has not.
        let (ours, theirs) = UnixStream::pair().expect("create a socket pair");
        ours.set_read_timeout(Some(WAIT_LIMIT))
            .expect("set a time-out");
        ours.set_write_timeout(Some(WAIT_LIMIT))
            .expect("set a time-out");
        let stream = || OwnedFd::from(theirs.try_clone().expect("copy a socket"));
        let client = Command::new(self.flavor.client())
            .env_clear()
            .args(OPTIONS.split(' '))
            .args([
                format!("--port={}", self.port),
                format!("--database={}", self.name),
            ])
            .stdin(stream())
            .stdout(stream())
            .stderr(stream())
            .spawn()
            .expect("start the command-line client");
        drop(theirs);
        let mut session = MysqlSession {
            client,
            socket: BufReader::new(ours),
        };
        // Only a statement shows whether the client could log in.
        session.try_execute("")?;
        Ok(session)
    }

    /// Runs statements in one new session. Each commits by itself, unless they say otherwise.
    #[track_caller]
    pub fn execute(&self, sql: &str) {
        self.connect().execute(sql);
    }

    /// Returns what [`MysqlSession::rows`] does, in a new session.
    #[track_caller]
    pub fn rows(&self, sql: &str) -> Vec<Vec<Option<String>>> {
        self.connect().rows(sql)
    }

    #[track_caller]
    pub fn value(&self, sql: &str) -> String {
        self.connect().value(sql)
    }
}

/// One connection. The client splits text at semicolons, so a compound statement needs `DELIMITER`
/// lines around it.
pub struct MysqlSession {
    client: Child,
    socket: BufReader<UnixStream>,
}

impl MysqlSession {
    #[track_caller]
    pub fn execute(&mut self, sql: &str) {
        self.rows(sql);
    }

    /// Runs statements. An error is the client's text, such as `ERROR 1146 (42S02) ...`. Statements
    /// after a failed one still run.
    pub fn try_execute(&mut self, sql: &str) -> Result<(), String> {
        self.try_rows(sql).map(drop)
    }

    /// Returns the rows of all queries, in the server's text form. The client prints the text
    /// `NULL` as it does a null, and bytes as they are, so select `HEX(...)` where either matters.
    #[track_caller]
    pub fn rows(&mut self, sql: &str) -> Vec<Vec<Option<String>>> {
        match self.try_rows(sql) {
            Ok(rows) => rows,
            Err(error) => panic!("{sql:.2000}: {error}"),
        }
    }

    /// Returns the one value that a query returns.
    #[track_caller]
    pub fn value(&mut self, sql: &str) -> String {
        match self.rows(sql).concat().as_slice() {
            [Some(value)] => value.clone(),
            other => panic!("{sql}: expected one value, got {other:?}"),
        }
    }

    pub fn try_rows(&mut self, sql: &str) -> Result<Vec<Vec<Option<String>>>, String> {
        let mut input = self.socket.get_ref().try_clone().expect("copy a socket");
        let text = format!("{sql}\n;\nSELECT '{END}';\n");
        // The client may answer more than the socket holds before it has read all. Reading shows
        // any failure.
        let lines = thread::scope(|scope| {
            scope.spawn(move || input.write_all(text.as_bytes()));
            self.read_answer()
        })?;
        if let Some(first) = lines.iter().position(|line| line.starts_with("ERROR ")) {
            return Err(lines[first..].join("\n"));
        }
        Ok(lines.iter().map(|line| parse_row(line)).collect())
    }

    fn read_answer(&mut self) -> Result<Vec<String>, String> {
        let mut lines = Vec::new();
        loop {
            let mut bytes = Vec::new();
            let outcome = self.socket.read_until(b'\n', &mut bytes);
            let line =
                String::from_utf8_lossy(bytes.strip_suffix(b"\n").unwrap_or(&bytes)).into_owned();
            if line == END {
                return Ok(lines);
            }
            // Once the server is lost, the end will not come.
            let is_lost = line.starts_with(CLIENT_ERROR) || line.starts_with(IDLE_TIMEOUT_ERROR);
            let has_read = matches!(outcome, Ok(1..));
            lines.push(line);
            if is_lost || !has_read {
                let _ = self.client.kill();
                lines.retain(|line| line.starts_with("ERROR"));
                return Err(format!(
                    "{}\nthe session is over ({outcome:?})",
                    lines.join("\n")
                ));
            }
        }
    }
}

impl Drop for MysqlSession {
    fn drop(&mut self) {
        let _ = self.client.kill();
        let _ = self.client.wait();
    }
}

fn parse_row(line: &str) -> Vec<Option<String>> {
    line.split('\t').map(parse_cell).collect()
}

/// Undoes the escapes of the client's batch mode.
fn parse_cell(text: &str) -> Option<String> {
    if text == "NULL" {
        return None;
    }
    // Escaped backslashes go first, so that the `n` after one is not taken for a line feed.
    let mut parts = Vec::new();
    for part in text.split("\\\\") {
        parts.push(
            part.replace("\\n", "\n")
                .replace("\\t", "\t")
                .replace("\\0", "\0"),
        );
    }
    Some(parts.join("\\"))
}
