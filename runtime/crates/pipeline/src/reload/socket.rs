//! How `runtime reload` reaches a pipeline: a Unix socket beside its checkpoint, for its owner alone.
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
use weir_model::{Class, Error, Result};

use crate::{Flags, Secrets};

const VERSION: u32 = 1;
const MAX_MESSAGE_BYTES: u64 = 4 << 20;
const REQUEST_TIME: Duration = Duration::from_secs(10);
/// The least that any system allows a socket's path.
const MAX_PATH_BYTES: usize = 100;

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

/// Its file goes when it is dropped.
pub struct Socket {
    listener: UnixListener,
    path: PathBuf,
}

impl Socket {
    /// Only the holder of the checkpoint's lock may call this, since it replaces what is there.
    pub fn bind(state_dir: &Path, pipeline: &str) -> io::Result<Self> {
        let (path, (_folder, address)) = (
            state_dir.join(file_name(pipeline)),
            address(state_dir, pipeline)?,
        );
        let _ = fs::remove_file(&path);
        let listener = UnixListener::bind(address)?;
        fs::set_permissions(&path, Permissions::from_mode(0o600))?;
        Ok(Self { listener, path })
    }

    pub async fn serve_one(
        &self,
        secrets: &Secrets,
        reload: impl AsyncFnOnce(Request) -> Result<String>,
    ) -> io::Result<()> {
        let (mut stream, _) = self.listener.accept().await?;
        if ![0, rustix::process::geteuid().as_raw()].contains(&stream.peer_cred()?.uid()) {
            return Err(io::Error::other("the caller is another user"));
        }
        let request = tokio::time::timeout(REQUEST_TIME, receive::<Request>(&mut stream)).await?;
        let outcome = match request.ok().filter(|request| request.version == VERSION) {
            Some(request) => reload(request).await,
            None => Err(
                Error::fatal("the running pipeline does not understand this request")
                    .remedy("reload with the binary that it runs, or send it SIGHUP"),
            ),
        };
        let scrub = |text: String| secrets.scrub(&text).into_owned();
        let answer = outcome
            .map(scrub)
            .map(Answer::Swapped)
            .unwrap_or_else(|error| Answer::Refused {
                is_usage: error.class == Class::Usage,
                cause: scrub(error.cause),
                remedy: error.remedy.map(scrub),
            });
        send(&mut stream, &answer).await
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

/// Asks the pipeline that `flags` describe to take its chain from them, and waits for the outcome.
pub async fn request_reload(
    flags: Flags,
    accept_change: bool,
    secrets: &Secrets,
) -> Result<String> {
    let (pipeline, state_dir) = crate::Config::locate(&flags, secrets)?;
    let connect = async {
        let (_folder, address) = address(&state_dir, &pipeline)?;
        UnixStream::connect(address).await
    };
    let mut stream = connect.await.map_err(|error: io::Error| {
        Error::fatal(format!("pipeline {pipeline} is not running from {}: {error}", state_dir.display()))
            .remedy("give the arguments that it runs with, as its user; a pipeline with no checkpoint takes SIGHUP")
    })?;
    let exchange = async {
        send(
            &mut stream,
            &Request {
                version: VERSION,
                flags: flags.anchored()?,
                accept_change,
            },
        )
        .await?;
        receive(&mut stream).await
    };
    match exchange.await {
        Ok(Answer::Swapped(text)) => Ok(text),
        Ok(Answer::Refused {
            is_usage,
            cause,
            remedy,
        }) => Err(Error {
            class: if is_usage { Class::Usage } else { Class::Fatal },
            cause,
            remedy,
        }),
        Err(error) => Err(
            Error::fatal(format!("pipeline {pipeline} gave no answer: {error}"))
                .remedy("see its log"),
        ),
    }
}

fn file_name(pipeline: &str) -> String {
    format!("{pipeline}.sock")
}

/// A path that is too long for a socket is reached through the open folder, which must outlive its use.
fn address(state_dir: &Path, pipeline: &str) -> io::Result<(File, PathBuf)> {
    let (folder, path) = (File::open(state_dir)?, state_dir.join(file_name(pipeline)));
    let short = format!(
        "/proc/self/fd/{}/{}",
        folder.as_raw_fd(),
        file_name(pipeline)
    );
    Ok((
        folder,
        if path.as_os_str().len() > MAX_PATH_BYTES {
            short.into()
        } else {
            path
        },
    ))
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
