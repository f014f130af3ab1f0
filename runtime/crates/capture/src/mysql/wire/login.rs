//! Opens a session: greeting, TLS and password.

use std::time::Duration;

use openssl::rsa::{Padding, Rsa};
use openssl::sha::{sha1, sha256};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use weir_model::{Error, Result};

use super::fault::{DENIED_LOGIN, Fault, unexpected};
use super::url::{SslMode, Url};
use super::{Connection, Packets};
use crate::mysql::bytes::{LONGEST, Reader, little_endian};
use crate::net::{Socket, Transport};

const CONNECT_TIME: Duration = Duration::from_secs(10);
const KEEPALIVE: (Duration, Duration) = (Duration::from_secs(60), Duration::from_secs(10));
const LONGEST_GREETING: usize = 1024;
const MOST_ROUNDS: usize = 8;

const PROTOCOL_41: u32 = 1 << 9;
const SSL: u32 = 1 << 11;
/// Besides the above: long passwords and flags, transactions, and plug-in authentication with long answers.
const CAPABILITIES: u32 = 1 | 1 << 2 | PROTOCOL_41 | 1 << 13 | 1 << 15 | 1 << 19 | 1 << 21;
const UTF8MB4: u8 = 45;

const NATIVE: &str = "mysql_native_password";
const CACHING_SHA2: &str = "caching_sha2_password";
const SHA256: &str = "sha256_password";

/// Values come as their stored bytes, in UTC and unpadded. A reader that waits for room downstream is not cut off.
const SESSION: &str = "SET character_set_results = binary, time_zone = '+00:00', sql_mode = '', autocommit = 1, \
    sql_select_limit = 18446744073709551615, sql_big_selects = 1, net_write_timeout = 2000000, wait_timeout = 2000000";

pub async fn connect(url: &Url, patience: Duration) -> Result<Connection> {
    let opened = tokio::time::timeout(CONNECT_TIME, open(url, patience)).await;
    opened.unwrap_or_else(|_| Err(Error::environment(format!("no answer in {CONNECT_TIME:?}")).into())).map_err(
        |fault| {
            let mut error = fault
                .remedy_for(
                    DENIED_LOGIN,
                    "check the user and password in the source URL, and whether the user must use TLS",
                )
                .error;
            error.remedy.get_or_insert_with(|| "check that the server runs, and the host and port in the URL".into());
            error.within(format_args!("cannot connect to MySQL at {}", url.place()))
        },
    )
}

async fn open(url: &Url, patience: Duration) -> Result<Connection, Fault> {
    let mut socket = reach(url).await?;
    // Read exactly, so that nothing sent in the clear can pass for part of the TLS session.
    let length = little_endian(&socket.read_u32_le().await?.to_le_bytes()[..3]) as usize;
    let mut greeting = vec![
        0;
        Some(length)
            .filter(|&length| length <= LONGEST_GREETING)
            .ok_or_else(unexpected)?
    ];
    socket.read_exact(&mut greeting).await?;
    if greeting.first() == Some(&0xff) {
        return Err(Fault::parse(&greeting));
    }
    let Greeting {
        is_mariadb,
        offers,
        mut challenge,
    } = Greeting::parse(&greeting).ok_or_else(unexpected)?;

    let tls = url.tls.as_ref().filter(|_| {
        offers & SSL != 0 && (url.socket.is_none() || url.ssl_mode > SslMode::Preferred)
    });
    if tls.is_none() && url.ssl_mode >= SslMode::Required {
        return Err(Error::fatal(
            "the server does not offer TLS, which the URL's ssl-mode requires",
        )
        .remedy("give the server a certificate, or use ssl-mode=preferred")
        .into());
    }
    let capabilities = CAPABILITIES | if tls.is_some() { SSL } else { 0 };
    let mut hello = [
        &capabilities.to_le_bytes()[..],
        &(LONGEST as u32).to_le_bytes(),
        &[UTF8MB4],
        &[0; 23],
    ]
    .concat();
    let glance = socket.glance();
    let transport: Box<dyn Transport> = match tls {
        Some(tls) => {
            socket
                .write_all(&[&[hello.len() as u8, 0, 0, 1][..], &hello].concat())
                .await?;
            Box::new(tls.handshake(socket, &url.host).await?)
        }
        None => Box::new(socket),
    };
    let mut connection = Connection::new(transport, glance, patience, is_mariadb);
    let is_private = tls.is_some() || url.socket.is_some();

    let password = url.password.expose().as_bytes();
    if challenge.method != CACHING_SHA2 {
        challenge.method = NATIVE.into();
    }
    let answer = challenge.first_answer(password, is_private)?;
    hello.extend(
        [
            url.user.as_bytes(),
            &[0, answer.len() as u8],
            &answer,
            challenge.method.as_bytes(),
            &[0],
        ]
        .concat(),
    );
    connection.send(1 + u8::from(tls.is_some()), &hello).await?;
    prove(&mut connection, challenge, password, is_private).await?;

    // The server gives up on a lock before the client gives up on the server.
    let (unlimited, lock_seconds) = (
        if is_mariadb {
            "max_statement_time"
        } else {
            "max_execution_time"
        },
        (patience.as_secs() / 2).max(1),
    );
    connection
        .execute(&format!(
            "{SESSION}, {unlimited} = 0, lock_wait_timeout = {lock_seconds}"
        ))
        .await?;
    connection
        .execute("SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        .await?;
    Ok(connection)
}

async fn reach(url: &Url) -> std::io::Result<Socket> {
    if let Some(path) = &url.socket {
        return Socket::unix(path).await;
    }
    let mut result = Err(std::io::Error::other("the host has no address"));
    for address in tokio::net::lookup_host((url.host.as_str(), url.port)).await? {
        result = Socket::tcp(address, Some(KEEPALIVE)).await;
        if result.is_ok() {
            break;
        }
    }
    result
}

async fn prove(
    connection: &mut Connection,
    mut challenge: Challenge,
    password: &[u8],
    is_private: bool,
) -> Result<(), Fault> {
    for _ in 0..MOST_ROUNDS {
        let packets: &mut Packets = &mut connection.packets;
        let answer = match packets.receive().await? {
            [0, ..] => return Ok(()),
            packet @ [0xff, ..] => return Err(Fault::parse(packet)),
            [0xfe, switch @ ..] => {
                let mut switch = Reader(switch);
                let method = String::from_utf8_lossy(switch.until_nul()).into();
                challenge = Challenge {
                    method,
                    nonce: switch.take(20).unwrap_or_default().to_vec(),
                };
                challenge.first_answer(password, is_private)?
            }
            // The cached digest has matched, and the verdict follows.
            [1, 3] => continue,
            [1, 4] if is_private => [password, &[0]].concat(),
            // Asks for the server's public key.
            [1, 4] => vec![2],
            [1, key @ ..] => challenge.encrypt(password, key).ok_or_else(unexpected)?,
            _ => break,
        };
        connection
            .send(connection.packets.sequence.wrapping_add(1), &answer)
            .await?;
    }
    Err(unexpected().into())
}

struct Greeting {
    is_mariadb: bool,
    offers: u32,
    challenge: Challenge,
}

impl Greeting {
    fn parse(packet: &[u8]) -> Option<Self> {
        let mut packet = Reader(packet);
        packet.byte().filter(|&protocol| protocol == 10)?;
        let is_mariadb = String::from_utf8_lossy(packet.until_nul()).contains("MariaDB");
        packet.take(4)?;
        let start = &packet.take(9)?[..8];
        let offers = packet
            .number(2)
            .filter(|&low| low as u32 & PROTOCOL_41 != 0)? as u32;
        packet.take(16)?;
        let nonce = [start, &packet.take(13)?[..12]].concat();
        Some(Self {
            is_mariadb,
            offers,
            challenge: Challenge {
                method: String::from_utf8_lossy(packet.until_nul()).into(),
                nonce,
            },
        })
    }
}

struct Challenge {
    method: String,
    nonce: Vec<u8>,
}

impl Challenge {
    fn first_answer(&self, password: &[u8], is_private: bool) -> Result<Vec<u8>> {
        Ok(match self.method.as_str() {
            NATIVE | CACHING_SHA2 if password.is_empty() => Vec::new(),
            NATIVE => xor(
                &sha1(password),
                &sha1(&[&self.nonce[..], &sha1(&sha1(password))].concat()),
            ),
            CACHING_SHA2 => xor(
                &sha256(password),
                &sha256(&[&sha256(&sha256(password))[..], &self.nonce].concat()),
            ),
            SHA256 if is_private || password.is_empty() => [password, &[0]].concat(),
            // Asks for the server's public key.
            SHA256 => vec![1],
            other => {
                return Err(Error::fatal(format!(
                    "the user logs in with {}, which Weir does not support",
                    other.escape_debug()
                ))
                .remedy(format!(
                    "give the user a password with {CACHING_SHA2} or {NATIVE}"
                )));
            }
        })
    }

    fn encrypt(&self, password: &[u8], key_pem: &[u8]) -> Option<Vec<u8>> {
        let key = Rsa::public_key_from_pem(key_pem).ok()?;
        let mut encrypted = vec![0; key.size() as usize];
        key.public_encrypt(
            &xor(&[password, &[0]].concat(), &self.nonce),
            &mut encrypted,
            Padding::PKCS1_OAEP,
        )
        .ok()?;
        Some(encrypted)
    }
}

fn xor(bytes: &[u8], mask: &[u8]) -> Vec<u8> {
    bytes
        .iter()
        .zip(mask.iter().cycle())
        .map(|(byte, mask)| byte ^ mask)
        .collect()
}
