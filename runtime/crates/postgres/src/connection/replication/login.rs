//! The start of a session: from the first packet to the server's readiness.

use postgres_protocol::authentication::md5_hash;
use postgres_protocol::authentication::sasl::{
    ChannelBinding, SCRAM_SHA_256, SCRAM_SHA_256_PLUS, ScramSha256,
};
use postgres_protocol::message::frontend;
use weir_model::{Error, Result};

use super::Fault;
use super::frames::{Inbox, not_postgres};
use super::url::{Binding, Url};
use crate::net::Outbox;

/// What the server says about itself and the session.
#[derive(Clone, Debug, Default)]
pub struct Greeting {
    /// As in `17.2`.
    pub release: String,
    pub major: u32,
    pub standby: bool,
    pub process: u32,
    pub encrypted: bool,
}

/// `end_point` is the digest of the server's certificate, where the connection has one.
pub async fn log_in(
    inbox: &mut Inbox,
    outbox: &mut Outbox,
    url: &Url,
    parameters: &[(&str, &str)],
    end_point: Option<Vec<u8>>,
) -> Result<Greeting, Fault> {
    outbox
        .send(|out| frontend::startup_message(parameters.iter().copied(), out))
        .await?;
    let end_point = end_point.filter(|_| url.binding != Binding::Disable);
    let mut login = Login {
        url,
        end_point,
        scram: None,
        bound: false,
        accepted: false,
    };
    let mut greeting = Greeting::default();
    loop {
        let frame = inbox.receive().await?;
        match (frame.tag, frame.body.split_first_chunk()) {
            (b'E', _) => return Err(Fault::parse(frame.body)),
            (b'R', Some((kind, rest))) => {
                login
                    .answer(u32::from_be_bytes(*kind), rest, outbox)
                    .await?
            }
            (b'K', Some((process, _))) => greeting.process = u32::from_be_bytes(*process),
            (b'S', _) => greeting.note(&String::from_utf8_lossy(frame.body)),
            (b'Z', _) if login.accepted => return Ok(greeting),
            (b'N' | b'v', _) => {}
            _ => return Err(not_postgres().into()),
        }
    }
}

impl Greeting {
    pub fn has_failover_slots(&self) -> bool {
        self.major >= 17 && !self.standby
    }

    fn note(&mut self, setting: &str) {
        match setting.trim_end_matches('\0').split_once('\0') {
            Some(("in_hot_standby", value)) => self.standby = value == "on",
            Some(("server_version", value)) => {
                self.release = value.split(' ').next().unwrap_or_default().to_owned();
                let digits = value.split(|c: char| !c.is_ascii_digit()).next();
                self.major = digits.and_then(|digits| digits.parse().ok()).unwrap_or(0);
            }
            _ => {}
        }
    }
}

struct Login<'a> {
    url: &'a Url,
    end_point: Option<Vec<u8>>,
    /// An exchange in which the server has yet to prove that it knows the password.
    scram: Option<ScramSha256>,
    bound: bool,
    accepted: bool,
}

impl Login<'_> {
    /// Answers one request, by its number in the protocol.
    async fn answer(&mut self, request: u32, data: &[u8], outbox: &mut Outbox) -> Result<()> {
        let failed = |error| Error::fatal(format!("the SCRAM exchange failed: {error}"));
        match (request, &mut self.scram) {
            (0, None) => {
                self.accepted = true;
                self.insist_on_binding()
            }
            (3, None) => {
                let password = self.password()?;
                outbox
                    .send(|out| frontend::password_message(password, out))
                    .await
            }
            (5, None) => {
                let salt = *data.first_chunk().ok_or_else(not_postgres)?;
                let hash = md5_hash(self.url.user.as_bytes(), self.password()?, salt);
                outbox
                    .send(|out| frontend::password_message(hash.as_bytes(), out))
                    .await
            }
            (10, None) => self.begin_scram(data, outbox).await,
            (11, Some(scram)) => {
                scram.update(data).map_err(failed)?;
                outbox
                    .send(|out| frontend::sasl_response(scram.message(), out))
                    .await
            }
            (12, Some(scram)) => {
                scram.finish(data).map_err(failed)?;
                self.scram = None;
                Ok(())
            }
            (_, Some(_)) => Err(Error::fatal(
                "the server broke off the SCRAM exchange without proving itself",
            )),
            (_, None) => Err(unknown_method()),
        }
    }

    async fn begin_scram(&mut self, mechanisms: &[u8], outbox: &mut Outbox) -> Result<()> {
        let offered = |name: &str| {
            mechanisms
                .split(|&byte| byte == 0)
                .any(|offer| offer == name.as_bytes())
        };
        let (mechanism, binding) = match self.end_point.take() {
            Some(digest) if offered(SCRAM_SHA_256_PLUS) => (
                SCRAM_SHA_256_PLUS,
                ChannelBinding::tls_server_end_point(digest),
            ),
            _ if !offered(SCRAM_SHA_256) => return Err(unknown_method()),
            Some(_) => (SCRAM_SHA_256, ChannelBinding::unrequested()),
            None => (SCRAM_SHA_256, ChannelBinding::unsupported()),
        };
        self.bound = mechanism == SCRAM_SHA_256_PLUS;
        let scram = ScramSha256::new(self.password()?, binding);
        let scram = self.scram.insert(scram);
        outbox
            .send(|out| frontend::sasl_initial_response(mechanism, scram.message(), out))
            .await
    }

    fn password(&self) -> Result<&[u8]> {
        self.insist_on_binding()?;
        self.url
            .password
            .as_ref()
            .map(|password| password.expose().as_bytes())
            .ok_or_else(|| {
                Error::fatal(format!(
                    "the server wants a password for user {}",
                    self.url.user
                ))
                .remedy("put it in the source URL, or in PGPASSWORD")
            })
    }

    fn insist_on_binding(&self) -> Result<()> {
        if self.url.binding == Binding::Require && !self.bound {
            return Err(Error::fatal(
                "channel_binding=require, but the server does not offer SCRAM over TLS",
            )
            .remedy("use TLS, and scram-sha-256 for this user in pg_hba.conf"));
        }
        Ok(())
    }
}

fn unknown_method() -> Error {
    Error::fatal("the server asks for a way of logging in that Weir does not have")
        .remedy("use scram-sha-256, md5, password or cert for this user in pg_hba.conf")
}
