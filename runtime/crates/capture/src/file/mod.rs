//! The file source: JSON Lines from a file, a pipe or standard input.

mod lines;
mod script;

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::PathBuf;
use std::sync::Arc;

use tokio::sync::mpsc;
use weir_model::{Batch, Error, Findings, Mark, Position, Progress, Result, Table};

use self::lines::Lines;
pub use self::script::script;
use crate::schemaless::Decoder;
use crate::{Feed, SourceSettings, Start};

/// The fact that identifies the file: a digest of the start of what was read.
const IDENTITY: &str = "file";
const IDENTIFYING_BYTES: u64 = 4096;

#[derive(Clone)]
pub(crate) struct FileSource {
    /// `None` for standard input.
    path: Option<PathBuf>,
    settings: SourceSettings,
}

impl FileSource {
    pub fn new(settings: SourceSettings) -> Result<Self> {
        let path = Some(settings.url.expose())
            .filter(|&url| url != "-")
            .map(|url| settings.base.join(url));
        if path.is_none() && settings.access.is_limited() {
            return Err(
                Error::usage("a pipeline from the API cannot read standard input")
                    .remedy("set source.url"),
            );
        }
        path.iter()
            .try_for_each(|path| settings.access.check_file(path))?;
        Ok(Self { path, settings })
    }

    pub fn can_resume(&self) -> bool {
        self.path.as_ref().is_some_and(|path| path.is_file())
    }

    pub fn inspect(&self, progress: &Progress, findings: &mut Findings) -> Vec<Arc<Table>> {
        // Opening a pipe would disturb its writer.
        let is_pipe = self
            .path
            .as_ref()
            .is_none_or(|path| path.exists() && !path.is_file() && !path.is_dir());
        if !is_pipe && findings.note(self.open(progress)).is_some() {
            findings.passed.push(format!("{} can be read", self.name()));
        }
        Vec::new()
    }

    pub fn sample(&self, rows: usize) -> Result<Vec<Batch>> {
        let mut lines = self.open(&Progress::default())?;
        let (mut decoder, mut batch) = (Decoder::new(self.settings.clone()), Batch::default());
        while batch.len() < rows && self.decode_next(&mut lines, &mut decoder, &mut batch)? {}
        Ok(vec![batch])
    }

    /// Ends at the end of the input, whatever `start` says.
    pub async fn run(&self, feed: Feed, _start: &Start) -> Result<()> {
        let (sender, mut batches) = mpsc::channel(1);
        let (source, progress) = (self.clone(), feed.saved());
        // Not a task of the runtime, which would wait for a read of standard input at exit.
        std::thread::Builder::new()
            .name("file".into())
            .spawn(move || {
                if let Err(error) = source.read(&progress, &sender) {
                    let _ = sender.blocking_send(Err(error));
                }
            })
            .map_err(|error| Error::fatal(format!("cannot start a thread: {error}")))?;
        let forward = async {
            while let Some(batch) = batches.recv().await {
                feed.send(&mut batch?).await;
            }
            Ok(())
        };
        let result = tokio::select! {
            result = forward => result,
            () = feed.stopping() => Ok(()),
        };
        feed.settle().await;
        result
    }

    fn read(&self, progress: &Progress, sender: &mpsc::Sender<Result<Batch>>) -> Result<()> {
        let mut lines = self.open(progress)?;
        let mut decoder = Decoder::new(self.settings.clone());
        let mut batch = Batch::default();
        let is_file = self.can_resume();
        if is_file {
            batch.marks.push(Mark::Fact(
                IDENTITY.into(),
                Some(self.identity(IDENTIFYING_BYTES)?),
            ));
            let _ = sender.blocking_send(Ok(std::mem::take(&mut batch)));
        }
        loop {
            let before = lines.position();
            let more = self.decode_next(&mut lines, &mut decoder, &mut batch);
            let would_wait = !is_file && !lines.has_line_at_hand();
            if !matches!(more, Ok(true)) || batch.is_full() || would_wait {
                batch.marks.push(Mark::Position(if more.is_ok() {
                    lines.position()
                } else {
                    before
                }));
                if sender
                    .blocking_send(Ok(std::mem::take(&mut batch)))
                    .is_err()
                    || !more?
                {
                    return Ok(());
                }
            }
        }
    }

    /// False at the end of the input.
    fn decode_next(
        &self,
        lines: &mut Lines,
        decoder: &mut Decoder,
        batch: &mut Batch,
    ) -> Result<bool> {
        let Some((origin, text)) = lines.next().map_err(|error| error.within(self.name()))? else {
            return Ok(false);
        };
        decoder
            .decode(text, &origin, batch)
            .map_err(|error| error.within(format_args!("{}, {origin}", self.name())))?;
        Ok(true)
    }

    fn open(&self, progress: &Progress) -> Result<Lines> {
        let Some(path) = &self.path else {
            return Ok(Lines::new(Box::new(std::io::stdin()), 0, 0));
        };
        if path.is_dir() {
            return Err(
                Error::usage(format!("the source {} is a folder", self.name()))
                    .remedy("name a JSON Lines file"),
            );
        }
        let mut file = File::open(path).map_err(|error| self.unreadable(&error))?;
        let (offset, lines) = match progress.position {
            None | Some(Position::File { offset: 0, .. }) => {
                return Ok(Lines::new(Box::new(file), 0, 0));
            }
            Some(Position::File { offset, lines }) => (offset, lines),
            Some(_) => return Err(self.not_the_same()),
        };
        let stored = progress
            .facts
            .get(IDENTITY)
            .ok_or_else(|| self.not_the_same())?;
        let length = stored
            .split_once(':')
            .and_then(|(length, _)| length.parse().ok())
            .unwrap_or(0);
        if file
            .metadata()
            .map_err(|error| self.unreadable(&error))?
            .len()
            < offset
            || *stored != self.identity(length)?
        {
            return Err(self.not_the_same());
        }
        file.seek(SeekFrom::Start(offset))
            .map_err(|error| self.unreadable(&error))?;
        Ok(Lines::new(Box::new(file), offset, lines))
    }

    /// The length and digest of the file's first line, or of as much of it as `most` allows. Later
    /// lines may be mended, and more may be added.
    fn identity(&self, most: u64) -> Result<String> {
        let mut start = Vec::new();
        let read = |path| File::open(path)?.take(most).read_to_end(&mut start);
        self.path
            .as_ref()
            .map(read)
            .transpose()
            .map_err(|error| self.unreadable(&error))?;
        start.truncate(memchr::memchr(b'\n', &start).unwrap_or(start.len()));
        let digest: String = openssl::sha::sha256(&start)
            .iter()
            .map(|byte| format!("{byte:02x}"))
            .collect();
        Ok(format!("{}:{digest}", start.len()))
    }

    fn name(&self) -> String {
        self.path.as_ref().map_or_else(
            || "standard input".into(),
            |path| path.display().to_string(),
        )
    }

    fn unreadable(&self, error: &std::io::Error) -> Error {
        Error::fatal(format!("cannot read the source file {}: {error}", self.name()))
            .remedy("give the path of a JSON Lines file, a postgres:// or mysql:// URL, or - for standard input")
    }

    fn not_the_same(&self) -> Error {
        Error::fatal(format!(
            "{} is not the source that this pipeline's checkpoint belongs to",
            self.name()
        ))
        .remedy("give this pipeline another --name, or forget the checkpoint with `runtime remove`")
    }
}
