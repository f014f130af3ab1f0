//! The simulated target's encoding. It drops, splits and rejects changes as the log says.

use std::any::Any;
use std::sync::Arc;

use weir_connector::{
    Binding, DeadLetter, EncodeError, EncodeReport, EncodedBatch, Encoder, Encoding, Inputs,
    RecordPreview, Rejection, TableTraits,
};
use weir_model::{Changes, Result, Shape, Table};

use super::log::{Log, RecordId};

#[derive(Clone)]
pub struct SimulatedEncoding(pub Arc<Log>);

impl Encoding for SimulatedEncoding {
    fn traits(&self, _: &str) -> Result<TableTraits> {
        Ok(TableTraits::default())
    }

    fn first_shape(&self, table: Arc<Table>) -> Result<Shape> {
        Ok(Shape::new(table, "topic".into(), false))
    }

    fn bind(&self, _: Binding<'_>) -> Result<Box<dyn Encoder>> {
        Ok(Box::new(self.clone()))
    }

    fn new_batch(&self) -> Box<dyn EncodedBatch> {
        Box::new(SimulatedBatch::default())
    }

    fn refuse_inputs(&self, _: &Inputs) {}

    fn check_unrouted(&self, _: &Arc<str>) -> Result<()> {
        Ok(())
    }
}

impl Encoder for SimulatedEncoding {
    fn encode(
        &mut self,
        _: &Shape,
        changes: &mut Changes,
        out: &mut dyn EncodedBatch,
    ) -> EncodeReport {
        let out: &mut SimulatedBatch = (out as &mut dyn Any).downcast_mut().unwrap();
        let mut report = EncodeReport::default();
        for event in &changes.events {
            let change: usize = changes
                .rows
                .get(event.data.unwrap(), 0)
                .unwrap()
                .parse()
                .unwrap();
            if self.0.fails(change) {
                let error = EncodeError::Value("it does not fit".into());
                report.rejections.push(Rejection {
                    event: event.clone(),
                    error,
                });
                continue;
            }
            for id in self.0.records(change..change + 1) {
                out.records.push(SimulatedRecord {
                    ordinal: event.ordinal,
                    id,
                });
            }
        }
        report
    }

    fn encode_dead_letter(
        &mut self,
        _: &DeadLetter<'_>,
        _: &mut dyn EncodedBatch,
    ) -> Result<(), EncodeError> {
        unreachable!("the simulation's policy is to stop")
    }

    fn destinations(&self) -> Vec<Arc<str>> {
        Vec::new()
    }
}

#[derive(Default)]
pub struct SimulatedBatch {
    pub records: Vec<SimulatedRecord>,
}

pub struct SimulatedRecord {
    ordinal: u32,
    pub id: RecordId,
}

impl EncodedBatch for SimulatedBatch {
    fn clear(&mut self) {
        self.records.clear();
    }

    fn retain(&mut self, keep: &dyn Fn(u32) -> bool) {
        self.records.retain(|record| keep(record.ordinal));
    }

    fn sort(&mut self) {
        self.records.sort_by_key(|record| record.ordinal);
    }

    fn record_count(&self) -> usize {
        self.records.len()
    }

    fn for_each_size(&self, _: &mut dyn FnMut(usize)) {}

    fn destinations(&self) -> &[Arc<str>] {
        &[]
    }

    fn preview(&self) -> Vec<RecordPreview> {
        Vec::new()
    }
}
