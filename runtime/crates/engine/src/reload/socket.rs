//! How `runtime reload` reaches a pipeline: a Unix socket beside its checkpoint, for its owner
//! alone.
//!
//! The caller sends a request and closes its side, and gets one answer. Both are JSON.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{UnixListener, UnixStream};
use weir_config::{Flags, Secrets};
use weir_connector::Connectors;
use weir_model::{Class, Error, Result};

use crate::config::Config;

const PROTOCOL_VERSION: u32 = 1;
const MAX_MESSAGE_BYTES: u64 = 4 << 20;
const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
/// The least that any system allows a socket's path.
const MAX_PATH_BYTES: usize = 100;
const OWNER_ONLY: u32 = 0o600;
const ROOT_USER: u32 = 0;

#[derive(Serialize, Deserialize)]
pub struct Request {
    version: u32,
    pub flags: Flags,
    pub accept_change: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Answer {
    Swapped(String),
    Refused {
        is_usage: bool,
        cause: String,
        remedy: Option<String>,
    },
}

impl Answer {
    fn new(outcome: Result<String>, secrets: &Secrets) -> Self {
        let scrub = |text: String| secrets.scrub(&text).into_owned();
        match outcome {
            Ok(text) => Self::Swapped(scrub(text)),
            Err(error) => Self::Refused {
                is_usage: error.class == Class::Usage,
                cause: scrub(error.cause),
                remedy: error.remedy.map(scrub),
            },
        }
    }

    fn into_outcome(self) -> Result<String> {
        match self {
            Self::Swapped(text) => Ok(text),
            Self::Refused {
                is_usage,
                cause,
                remedy,
            } => {
                let class = if is_usage { Class::Usage } else { Class::Fatal };
                Err(Error {
                    remedy,
                    ..Error::new(class, cause)
                })
            }
        }
    }
}

/// The listening end. Its file goes when it is dropped.
pub struct ControlSocket {
    listener: UnixListener,
    path: PathBuf,
}

impl ControlSocket {
    /// Only the holder of the checkpoint's lock may call this, since it replaces what is there.
    pub fn bind(state_dir: &Path, pipeline: &str) -> io::Result<Self> {
        let address = Address::new(state_dir, pipeline)?;
        let _ = fs::remove_file(&address.path);
        let listener = UnixListener::bind(address.short_path())?;
        fs::set_permissions(&address.path, Permissions::from_mode(OWNER_ONLY))?;
        Ok(Self {
            listener,
            path: address.path,
        })
    }

    /// Waits for a caller, and answers with the outcome of `reload`.
    pub async fn serve_one(
        &self,
        secrets: &Secrets,
        reload: impl AsyncFnOnce(Request) -> Result<String>,
    ) -> io::Result<()> {
        let (mut stream, _) = self.listener.accept().await?;
        let caller = stream.peer_cred()?.uid();
        if caller != ROOT_USER && caller != rustix::process::geteuid().as_raw() {
            return Err(io::Error::other("the caller is another user"));
        }
        let outcome =
            match tokio::time::timeout(REQUEST_TIMEOUT, receive::<Request>(&mut stream)).await? {
                Ok(request) if request.version == PROTOCOL_VERSION => reload(request).await,
                _ => Err(
                    Error::fatal("the running pipeline does not understand this request")
                        .remedy("reload with the binary that it runs, or send it SIGHUP"),
                ),
            };
        send(&mut stream, &Answer::new(outcome, secrets)).await
    }
}

impl Drop for ControlSocket {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

/// Asks the pipeline that `flags` describe to take its chain from them, and waits for the outcome.
pub async fn request_reload(
    flags: Flags,
    accept_change: bool,
    secrets: &Secrets,
    connectors: &Connectors,
) -> Result<String> {
    let (pipeline, state_dir) = Config::locate(&flags, secrets, connectors)?;
    let mut stream = connect(&state_dir, &pipeline).await.map_err(|error| {
        let folder = state_dir.display();
        Error::fatal(format!(
            "pipeline {pipeline} is not running from {folder}: {error}"
        ))
        .remedy(
            "give the arguments that it runs with, as its user; a pipeline with no checkpoint \
             takes SIGHUP",
        )
    })?;
    match ask(&mut stream, flags, accept_change).await {
        Ok(answer) => answer.into_outcome(),
        Err(error) => Err(
            Error::fatal(format!("pipeline {pipeline} gave no answer: {error}"))
                .remedy("see its log"),
        ),
    }
}

async fn connect(state_dir: &Path, pipeline: &str) -> io::Result<UnixStream> {
    let address = Address::new(state_dir, pipeline)?;
    UnixStream::connect(address.short_path()).await
}

async fn ask(stream: &mut UnixStream, flags: Flags, accept_change: bool) -> io::Result<Answer> {
    let request = Request {
        version: PROTOCOL_VERSION,
        flags: flags.anchored()?,
        accept_change,
    };
    send(stream, &request).await?;
    receive(stream).await
}

/// Where a pipeline's socket is.
struct Address {
    path: PathBuf,
    folder: File,
    file_name: String,
}

impl Address {
    fn new(state_dir: &Path, pipeline: &str) -> io::Result<Self> {
        let file_name = format!("{pipeline}.sock");
        Ok(Self {
            path: state_dir.join(&file_name),
            folder: File::open(state_dir)?,
            file_name,
        })
    }

    /// Returns a path that is short enough for a socket. It may lead through the open folder, and
    /// so holds only while `self` lives.
    fn short_path(&self) -> PathBuf {
        if self.path.as_os_str().len() <= MAX_PATH_BYTES {
            return self.path.clone();
        }
        format!(
            "/proc/self/fd/{}/{}",
            self.folder.as_raw_fd(),
            self.file_name
        )
        .into()
    }
}

async fn send(stream: &mut UnixStream, message: &impl Serialize) -> io::Result<()> {
    stream.write_all(&serde_json::to_vec(message)?).await?;
    stream.shutdown().await
}

async fn receive<T: DeserializeOwned>(stream: &mut UnixStream) -> io::Result<T> {
    let mut bytes = Vec::new();
    stream
        .take(MAX_MESSAGE_BYTES)
        .read_to_end(&mut bytes)
        .await?;
    Ok(serde_json::from_slice(&bytes)?)
}
