//! The kinds of source and target that this binary has. A new one is one more line here.

use weir_connector::Connectors;

pub const CONNECTORS: Connectors = Connectors {
    sources: &[
        weir_postgres::SOURCE,
        weir_mysql::SOURCE,
        weir_kafka::SOURCE,
        weir_files::SOURCE,
    ],
    // Standard output is last, since it takes any pipeline that names no other target.
    targets: &[weir_kafka::TARGET, weir_files::TARGET],
};
