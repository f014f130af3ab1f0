//! The file source: JSON Lines from a file, a pipe or standard input.
//!
//! Its position is the end of the last line that is done. A run goes on from there only in the file
//! that the checkpoint identifies, and ends at the end of the input.

mod decoder;
mod input;
mod lines;
mod position;
mod script;
mod settings;

use std::sync::Arc;

use async_trait::async_trait;
use tokio::sync::mpsc;
use weir_connector::{Feed, Inspection, Selection, Source, SourceContext, Start};
use weir_model::{Batch, Error, Findings, Position, Progress, Result};

use self::decoder::LineDecoder;
use self::input::Input;
use self::lines::Lines;
use self::position::FilePosition;
pub use self::script::script;
pub use self::settings::keys;

pub fn build(context: SourceContext<'_>) -> Result<Arc<dyn Source>> {
    settings::check(context.section)?;
    Ok(Arc::new(FileSource {
        input: Input::of(&context)?,
        selection: context.selection,
    }))
}

#[derive(Clone)]
struct FileSource {
    input: Input,
    selection: Selection,
}

#[async_trait]
impl Source for FileSource {
    async fn inspect(&self, progress: &Progress, _: &Start, findings: &mut Findings) -> Inspection {
        // Opening a pipe would disturb its writer.
        if !self.input.is_pipe() && findings.note(self.input.open(progress)).is_some() {
            findings.passed.push(format!("{} can be read", self.input));
        }
        Inspection::default()
    }

    async fn sample(&self, rows: usize) -> Result<Vec<Batch>> {
        let mut reader = self.open(&Progress::default(), self.decoder())?;
        let mut batch = Batch::default();
        while batch.len() < rows {
            if reader.read_line(&mut batch)? == LineRead::EndOfInput {
                break;
            }
        }
        Ok(vec![batch])
    }

    /// Ends at the end of the input, whatever the start asks for.
    async fn run(&self, feed: Feed, _: &Start) -> Result<()> {
        let decoder = self.decoder();
        let filter = decoder.filter().clone();
        let batches = self.start_reading(feed.saved(), decoder)?;
        let result = tokio::select! {
            result = forward(batches, &feed) => result,
            () = feed.stopping() => Ok(()),
        };
        // The lines before a bad one are still published.
        feed.flush().await;
        if result.is_ok() {
            filter.warn_of_unmatched();
        }
        result
    }

    fn describe(&self, position: &Position) -> Option<String> {
        let position = FilePosition::from_stored(position)?;
        Some(format!("line {}", position.next_line_number()))
    }

    fn can_resume(&self) -> bool {
        self.input.is_regular_file()
    }
}

impl FileSource {
    fn decoder(&self) -> LineDecoder {
        LineDecoder::new(self.selection.clone())
    }

    fn open(&self, progress: &Progress, decoder: LineDecoder) -> Result<ChangeReader<'_>> {
        Ok(ChangeReader {
            input: &self.input,
            lines: self.input.open(progress)?,
            decoder,
        })
    }

    /// Starts the thread that reads. It is no task of the async runtime, which at exit would wait
    /// for a read of standard input.
    fn start_reading(
        &self,
        progress: Progress,
        decoder: LineDecoder,
    ) -> Result<mpsc::Receiver<Result<Batch>>> {
        let (sender, batches) = mpsc::channel(1);
        let source = self.clone();
        let read = move || {
            if let Err(error) = source.read(&progress, decoder, &sender) {
                // If the run has ended, nobody needs to hear of it.
                let _ = sender.blocking_send(Err(error));
            }
        };
        std::thread::Builder::new()
            .name("file".into())
            .spawn(read)
            .map_err(|error| Error::fatal(format!("cannot start a thread: {error}")))?;
        Ok(batches)
    }

    /// Sends batches until the input ends, a line is bad, or the run has ended.
    fn read(
        &self,
        progress: &Progress,
        decoder: LineDecoder,
        sender: &mpsc::Sender<Result<Batch>>,
    ) -> Result<()> {
        let mut reader = self.open(progress, decoder)?;
        let is_regular_file = self.input.is_regular_file();
        if is_regular_file {
            let identity = Batch::of_marks(vec![self.input.identity_mark()?]);
            if sender.blocking_send(Ok(identity)).is_err() {
                return Ok(());
            }
        }
        let mut batch = Batch::default();
        loop {
            let before_line = reader.lines.position();
            let outcome = reader.read_line(&mut batch);
            // What a pipe has given must not be held back while its writer is silent.
            let would_wait = !is_regular_file && !reader.lines.has_line_at_hand();
            let done = match outcome {
                Ok(LineRead::Decoded) if !batch.is_full() && !would_wait => continue,
                Ok(_) => reader.lines.position(),
                // The next run starts with the bad line, which may have been mended by then.
                Err(_) => before_line,
            };
            batch.marks.push(done.mark());
            let has_run_ended = sender
                .blocking_send(Ok(std::mem::take(&mut batch)))
                .is_err();
            if has_run_ended || outcome? == LineRead::EndOfInput {
                return Ok(());
            }
        }
    }
}

async fn forward(mut batches: mpsc::Receiver<Result<Batch>>, feed: &Feed) -> Result<()> {
    while let Some(batch) = batches.recv().await {
        feed.send(&mut batch?).await;
    }
    Ok(())
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum LineRead {
    Decoded,
    EndOfInput,
}

/// An open input, whose errors say where in it they are.
struct ChangeReader<'a> {
    input: &'a Input,
    lines: Lines,
    decoder: LineDecoder,
}

impl ChangeReader<'_> {
    /// Reads one line, and adds its event to the batch if it has one.
    fn read_line(&mut self, batch: &mut Batch) -> Result<LineRead> {
        let input = self.input;
        let Some(line) = self.lines.next().map_err(|error| error.within(input))? else {
            return Ok(LineRead::EndOfInput);
        };
        self.decoder
            .decode(line.text, &line.origin, batch)
            .map_err(|error| error.within(format_args!("{input}, {}", line.origin)))?;
        Ok(LineRead::Decoded)
    }
}
