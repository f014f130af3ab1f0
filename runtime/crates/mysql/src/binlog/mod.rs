//! The binary log's format. Nothing here talks to a server.
//!
//! The log is a series of events. A transaction is a GTID event, then table maps with the row
//! events that they describe, or statements, and then its end. `tracker` follows that series and
//! holds each transaction in a `transaction::TransactionBuffer` until it commits. Only then does
//! `rows` decode its rows.

pub mod alteration;
mod cursor;
pub mod event;
pub mod gtid_event;
pub mod payload;
pub mod rows;
pub mod spool;
pub mod statement;
pub mod table_map;
pub mod tokens;
pub mod tracker;
pub mod transaction;
mod written;
