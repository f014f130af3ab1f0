//! The binary log's format. Nothing here talks to a server.

pub mod event;
pub mod payload;
pub mod place;
pub mod rows;
pub mod spool;
pub mod statement;
pub mod table_map;
pub mod tracker;
pub mod transaction;
