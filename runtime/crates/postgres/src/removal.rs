//! Drops what a pipeline made on the server, and nothing else.

use weir_model::{Progress, Result};

use super::PostgresSource;
use super::lineage::{Lineage, fact};
use super::publication::{self, Publication};
use super::slot::{self, Slot};
use super::wire::Purpose;

impl PostgresSource {
    pub async fn remove(&self, progress: &Progress) -> Result<Vec<String>> {
        let mut catalog = self.connector.find().await?;
        let mut replication = self
            .connector
            .open(&catalog.endpoint, Purpose::Replication)
            .await?;
        Lineage::read(&mut replication)
            .await?
            .check_owns(progress)?;
        let mut report = Vec::new();
        if let Some(name) = progress.facts.get(fact::SLOT) {
            let outcome = match Slot::read(&mut catalog, name).await? {
                None => "does not exist",
                Some(slot) if !slot.suitable => {
                    "was left: it belongs to another database or plug-in"
                }
                Some(slot) => {
                    slot.busy().map_or(Ok(()), Err)?;
                    slot::drop(&mut replication, name)
                        .await
                        .map(|()| "was dropped")?
                }
            };
            report.push(format!("replication slot {name} {outcome}"));
        }
        if let Some(name) = progress.facts.get(fact::PUBLICATION) {
            let is_borrowed = self.settings.publication.as_ref() == Some(name);
            let outcome = match Publication::read(&mut catalog, name).await? {
                None => "does not exist",
                Some(found) if is_borrowed || !found.is_weirs() => {
                    "was left: this pipeline did not make it"
                }
                Some(_) => publication::drop(&mut catalog, name)
                    .await
                    .map(|()| "was dropped")?,
            };
            report.push(format!("publication {name} {outcome}"));
        }
        let swept = publication::sweep(&mut catalog).await?;
        report.extend(
            swept
                .iter()
                .map(|name| format!("publication {name}, of a killed trial run, was dropped")),
        );
        Ok(report)
    }
}
