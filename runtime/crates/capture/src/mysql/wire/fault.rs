//! The server's errors, sorted into those that pass and those that last.

use weir_model::Error;

use crate::mysql::bytes::Reader;

pub const DENIED_DATABASE: u16 = 1044;
pub const DENIED_LOGIN: u16 = 1045;
pub const NO_TABLE: u16 = 1146;
pub const DENIED_RIGHT: u16 = 1227;
pub const CANNOT_DUMP: u16 = 1236;
/// MariaDB's. MySQL reports it as `CANNOT_DUMP`.
pub const SAME_SERVER_ID: u16 = 4052;

/// Too many connections, a shutdown, a killed session, a lock, a network fault, a changed table.
const PASSING: [u16; 22] = [
    1037, 1040, 1041, 1053, 1129, 1135, 1152, 1158, 1159, 1160, 1161, 1184, 1203, 1205, 1213, 1226,
    1317, 1412, 1927, 3032, 3169, 4031,
];
/// Errors whose text has only names. Any other may quote a value, such as a snapshot's cursor.
const QUOTABLE: [u16; 15] = [
    1044, 1045, 1049, 1054, 1130, 1142, 1143, 1146, 1193, 1227, 1236, 1381, 1698, 3159, 4052,
];

#[derive(Debug)]
pub struct Fault {
    /// 0 if the server said nothing.
    pub code: u16,
    pub error: Error,
}

impl Fault {
    /// Reads an error packet.
    pub fn parse(packet: &[u8]) -> Self {
        let mut packet = Reader(packet);
        let code = packet.byte().and_then(|_| packet.number(2)).unwrap_or(0) as u16;
        if packet.0.starts_with(b"#") {
            packet.take(6);
        }
        let is_passing = PASSING.contains(&code);
        let cause = match is_passing || QUOTABLE.contains(&code) {
            true => format!(
                "{} (error {code})",
                String::from_utf8_lossy(packet.0).replace(char::is_control, " ")
            ),
            false => format!(
                "the server answered with error {code}, whose text is withheld as it may quote a value"
            ),
        };
        Self {
            code,
            error: if is_passing {
                Error::environment(cause)
            } else {
                Error::fatal(cause)
            },
        }
    }

    #[must_use]
    pub fn remedy_for(self, code: u16, remedy: impl Into<String>) -> Self {
        if self.code == code {
            Self {
                error: self.error.remedy(remedy),
                ..self
            }
        } else {
            self
        }
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self { code: 0, error }
    }
}

impl From<std::io::Error> for Fault {
    fn from(error: std::io::Error) -> Self {
        Error::environment(error.to_string()).into()
    }
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        fault.error
    }
}

pub fn unexpected() -> Error {
    Error::fatal("the server's answer does not follow MySQL's protocol")
        .remedy("check the host and port in the source URL")
}
