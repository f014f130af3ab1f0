//! A client for Confluent's schema registry. Its calls block.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use parking_lot::Mutex;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value as Json, json};
use ureq::Agent;
use ureq::http::Request;
use ureq::tls::{Certificate, ClientCert, PemItem, PrivateKey, RootCerts, TlsConfig, TlsProvider};
use weir_model::{Class, Error, Result, Secret};

use crate::avro;
use crate::typed::Schema;

const MEDIA_TYPE: &str = "application/vnd.schemaregistry.v1+json";
const IN_PATH: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
const ANSWER_TIME: Duration = Duration::from_secs(10);
/// Before each try. After the last, the pipeline goes back to its checkpoint and waits longer.
const PAUSES_MS: [u64; 4] = [0, 100, 400, 1500];
const MAX_REMEMBERED: usize = 20_000;

/// Where the schema that a message is written under comes from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Schemas {
    #[default]
    Register,
    /// Weir's own, which someone else must have registered.
    LookUp,
    /// Whatever the subject has.
    Latest,
}

#[derive(Clone, Debug, Default)]
pub struct RegistrySettings {
    /// Replicas of one registry.
    pub urls: Vec<String>,
    pub basic: Option<(String, Secret)>,
    pub token: Option<Secret>,
    pub ca_pem: Option<String>,
    /// The client's certificate and its key.
    pub identity: Option<(String, Secret)>,
    pub schemas: Schemas,
}

#[derive(Debug)]
pub struct Registry {
    pub schemas: Schemas,
    agent: Agent,
    urls: Vec<String>,
    authorization: Option<Secret>,
    /// By path and body. Locked for the whole of a call, so that workers ask once and register in order.
    answers: Mutex<HashMap<(String, String), Arc<Json>>>,
}

/// A schema as the registry takes it.
pub struct Offered<'a> {
    pub subject: &'a str,
    pub text: &'a str,
    pub is_protobuf: bool,
}

impl Offered<'_> {
    fn body(&self) -> String {
        let mut body = json!({"schema": self.text});
        if self.is_protobuf {
            body["schemaType"] = "PROTOBUF".into();
        }
        body.to_string()
    }

    fn incompatible(&self, detail: &str) -> Error {
        Error::fatal(format!("the registry refuses the schema for subject {} as incompatible: {detail}", self.subject))
            .remedy("undo the change with a `cast` or `drop` step, route to a new topic, or relax the subject's compatibility")
    }
}

fn path(subject: &str) -> String {
    format!("subjects/{}", utf8_percent_encode(subject, IN_PATH))
}

impl Registry {
    pub fn new(settings: RegistrySettings) -> Result<Self> {
        let certificates = |pem: &str, key: &str| {
            let found = ureq::tls::parse_pem(pem.as_bytes()).filter_map(|item| match item {
                Ok(PemItem::Certificate(certificate)) => Some(certificate),
                _ => None,
            });
            Some(found.collect::<Vec<Certificate<'_>>>())
                .filter(|found| !found.is_empty())
                .ok_or_else(|| Error::usage(format!("the registry's {key} holds no certificate")))
        };
        let roots = settings
            .ca_pem
            .as_ref()
            .map(|pem| certificates(pem, "ssl_ca_pem"))
            .transpose()?;
        let identity = settings.identity.as_ref().map(|(chain, key)| {
            let key = PrivateKey::from_pem(key.expose().as_bytes());
            let key = key.map_err(|_| {
                Error::usage("the registry's ssl_key_pem holds no unencrypted PKCS#8 key")
            })?;
            Ok(ClientCert::new_with_certs(
                &certificates(chain, "ssl_certificate_pem")?,
                key,
            ))
        });
        let tls = TlsConfig::builder()
            .provider(TlsProvider::NativeTls)
            .root_certs(roots.map_or(RootCerts::PlatformVerifier, |roots| {
                RootCerts::new_with_certs(&roots)
            }))
            .client_cert(identity.transpose()?);
        let config = Agent::config_builder()
            .tls_config(tls.build())
            .http_status_as_error(false)
            .proxy(None);
        let basic = settings
            .basic
            .map(|(user, password)| STANDARD.encode(format!("{user}:{}", password.expose())));
        let bearer = settings
            .token
            .map(|token| format!("Bearer {}", token.expose()));
        Ok(Self {
            agent: config
                .max_redirects(0)
                .timeout_global(Some(ANSWER_TIME))
                .build()
                .into(),
            authorization: basic
                .map(|basic| format!("Basic {basic}"))
                .or(bearer)
                .map(Secret::new),
            urls: settings.urls,
            schemas: settings.schemas,
            answers: Mutex::default(),
        })
    }

    /// Registers the schema, or only looks it up.
    pub(crate) fn id(&self, offered: &Offered<'_>) -> Result<u32> {
        let registers = self.schemas == Schemas::Register;
        let path = path(offered.subject) + if registers { "/versions" } else { "" };
        match self.remembered(&path, offered.body())? {
            Ok(answer) => id_in(&answer),
            Err((409, detail)) => Err(offered.incompatible(&detail)),
            Err((404, _)) if !registers => Err(Error::fatal(format!(
                "subject {} does not have this schema: {}",
                offered.subject, offered.text
            ))
            .remedy("register it, or set schemas = \"latest\" to write under the subject's own")),
            Err(refusal) => {
                Err(refused(&refusal).within(format_args!("subject {}", offered.subject)))
            }
        }
    }

    /// Finds what `id` would fail on, and registers nothing.
    pub(crate) fn try_out(&self, offered: &Offered<'_>) -> Result<()> {
        if self.schemas == Schemas::LookUp {
            return self.id(offered).map(drop);
        }
        let (subject, body) = (path(offered.subject), offered.body());
        // A schema that the subject has had before is taken, however it compares with the latest.
        if self.call(&subject, &body)?.is_ok() {
            return Ok(());
        }
        match self.call(
            &format!("compatibility/{subject}/versions/latest?verbose=true"),
            &body,
        )? {
            Ok(answer) if answer["is_compatible"] == false => {
                Err(offered.incompatible(&shown(&answer["messages"])))
            }
            Ok(_) | Err((404, _)) => Ok(()),
            Err(refusal) => Err(refused(&refusal)),
        }
    }

    /// As it was when this process first asked.
    pub(crate) fn latest(&self, subject: &str) -> Result<(u32, Schema)> {
        match self.remembered(&format!("{}/versions/latest", path(subject)), String::new())? {
            Ok(answer) => Ok((
                id_in(&answer)?,
                avro_in(&answer).map_err(|error| error.within(format!("subject {subject}")))?,
            )),
            Err((404, _)) => Err(
                Error::fatal(format!("the registry has no subject {subject}"))
                    .remedy("have its owner register a schema, or check subject_strategy"),
            ),
            Err(refusal) => Err(refused(&refusal)),
        }
    }

    /// `None` if there is no such schema.
    pub(crate) fn by_id(&self, id: u32) -> Result<Option<Schema>> {
        match self.call(&format!("schemas/ids/{id}"), "")? {
            Ok(answer) => avro_in(&answer)
                .map(Some)
                .map_err(|error| error.within(format_args!("schema {id}"))),
            Err((404, _)) => Ok(None),
            Err(refusal) => Err(refused(&refusal)),
        }
    }

    fn remembered(&self, path: &str, body: String) -> Result<Result<Arc<Json>, Refusal>> {
        let (mut answers, key) = (self.answers.lock(), (path.to_owned(), body));
        if let Some(answer) = answers.get(&key) {
            return Ok(Ok(answer.clone()));
        }
        if answers.len() >= MAX_REMEMBERED {
            answers.clear();
        }
        Ok(self
            .call(path, &key.1)?
            .map(|answer| answers.entry(key).or_insert(answer.into()).clone()))
    }

    /// A GET if there is no body.
    fn call(&self, path: &str, body: &str) -> Result<Result<Json, Refusal>> {
        let mut outcome = Err(Error::usage("the schema registry has no `url`"));
        for pause in PAUSES_MS {
            std::thread::sleep(Duration::from_millis(pause));
            for url in &self.urls {
                outcome = self.attempt(url, path, body);
                if !outcome
                    .as_ref()
                    .is_err_and(|error| error.class == Class::Environment)
                {
                    return outcome;
                }
            }
        }
        outcome
    }

    fn attempt(&self, url: &str, path: &str, body: &str) -> Result<Result<Json, Refusal>> {
        let mut request = Request::builder()
            .uri(format!("{}/{path}", url.trim_end_matches('/')))
            .header("accept", MEDIA_TYPE);
        if let Some(authorization) = &self.authorization {
            request = request.header("authorization", authorization.expose());
        }
        let response = match body {
            "" => request.body(()).map(|made| self.agent.run(made)),
            _ => request
                .method("POST")
                .header("content-type", MEDIA_TYPE)
                .body(body)
                .map(|made| self.agent.run(made)),
        };
        let unreached = |error: ureq::Error| match format!(
            "cannot reach the schema registry at {url}: {error}"
        ) {
            cause if cause.contains("certificate") => {
                Error::fatal(cause).remedy("check its ssl_ca_pem and host name")
            }
            cause => Error::environment(cause).remedy("check its `url`, and that it runs"),
        };
        let mut response = response
            .map_err(ureq::Error::from)
            .flatten()
            .map_err(unreached)?;
        let answer: Json = response
            .body_mut()
            .read_to_string()
            .map_err(unreached)?
            .parse()
            .unwrap_or_default();
        match response.status().as_u16() {
            200 => Ok(Ok(answer)),
            status @ (408 | 429 | 500..) => Err(Error::environment(format!(
                "the schema registry at {url} answered {status}"
            ))),
            status => Ok(Err((status, shown(&answer["message"])))),
        }
    }
}

/// A status, with the registry's words.
type Refusal = (u16, String);

fn shown(said: &Json) -> String {
    if said.is_null() {
        return "it gives no reason".into();
    }
    said.as_str()
        .map_or_else(|| said.to_string(), str::to_owned)
        .replace(char::is_control, " ")
        .chars()
        .take(600)
        .collect()
}

fn refused((status, detail): &Refusal) -> Error {
    let error = Error::fatal(format!("the schema registry answered {status}: {detail}"));
    if matches!(status, 401 | 403) {
        error.remedy("check its `username` and `password`, or `token`")
    } else {
        error
    }
}

fn id_in(answer: &Json) -> Result<u32> {
    let id = answer["id"].as_u64().and_then(|id| id.try_into().ok());
    id.ok_or_else(|| {
        Error::fatal("the schema registry's answer has no id").remedy("check its `url`")
    })
}

fn avro_in(answer: &Json) -> Result<Schema> {
    if answer["schemaType"]
        .as_str()
        .is_some_and(|kind| kind != "AVRO")
    {
        return Err(Error::fatal(format!(
            "it is {}, and Weir can use only Avro here",
            shown(&answer["schemaType"])
        )));
    }
    avro::parse(answer["schema"].as_str().unwrap_or_default())
        .map_err(|why| Error::fatal(format!("Weir cannot use it: {why}")))
}
