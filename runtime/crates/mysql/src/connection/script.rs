//! Runs several statements in one round trip.
//!
//! The library sends them as one text. The wire client does not offer the server that, and sends
//! each as its turn comes. Either way the first statement that fails is the last to run.

use super::{Client, Connection, QueryError};

/// The most statements that are sent at once, since those after a failure are sent again.
const MOST_STATEMENTS: usize = 200;

/// The rows of one statement, or why the server has refused it.
pub type Answer = Result<Vec<Vec<String>>, QueryError>;

impl Connection {
    /// Begins a script. The answer to each statement must then be read in turn, until one fails.
    pub fn start_script(&mut self, statements: Vec<String>) {
        self.unsent = statements.into();
    }

    /// Moves on to the script's next statement. If this returns true, its rows must be read to
    /// their end with [`Self::next_row`].
    pub async fn start_answer(&mut self) -> Result<bool, QueryError> {
        match &mut self.client {
            Client::Library(library) => {
                let statements = Vec::from(std::mem::take(&mut self.unsent));
                if !statements.is_empty() {
                    library.start_query(&statements.join(";\n")).await?;
                }
                Ok(true)
            }
            Client::Wire(wire) => match self.unsent.pop_front() {
                Some(statement) => wire.start_query(&statement).await,
                None => Ok(false),
            },
        }
    }

    /// Returns the rows of the script's next statement.
    pub async fn next_answer(&mut self) -> Answer {
        let mut rows = Vec::new();
        if self.start_answer().await? {
            while let Some(row) = self.next_row().await? {
                rows.push(row.into_texts()?);
            }
        }
        Ok(rows)
    }

    /// Runs every statement, whatever becomes of the others. It fails only with the connection.
    pub async fn try_each(&mut self, statements: &[String]) -> Result<Vec<Answer>, QueryError> {
        let mut answers = Vec::new();
        while answers.len() < statements.len() {
            let left = &statements[answers.len()..];
            let script = &left[..left.len().min(MOST_STATEMENTS)];
            self.start_script(script.to_vec());
            for _ in script {
                match self.next_answer().await {
                    Ok(rows) => answers.push(Ok(rows)),
                    Err(failure) if failure.code.is_none() => return Err(failure),
                    Err(refusal) => {
                        answers.push(Err(refusal));
                        break;
                    }
                }
            }
        }
        Ok(answers)
    }
}
