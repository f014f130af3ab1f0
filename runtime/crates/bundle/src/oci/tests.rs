//! Tests of logins, redirects and limits, against mock servers on loopback.

use bytesize::ByteSize;
use docker_credential::DockerCredential;
use serde_json::json;
use weir_model::Result;
use weir_sandbox::Limits;

use super::mock::{Mock, Received, Reply};
use super::session::FindCredential;
use super::{Reference, Registry};
use crate::{Artifact, Digest, Manifest};

const FILE: &[u8] = b"a bundle";
const BASIC_CHALLENGE: &str = "Basic realm=\"mock\"";
/// The user `author`, with the password `secret`.
const BASIC_LOGIN: &str = "Basic YXV0aG9yOnNlY3JldA==";
const BEARER_LOGIN: &str = "Bearer granted";

const PASSWORD: FindCredential = |_| {
    let credential = DockerCredential::UsernamePassword("author".into(), "secret".into());
    Ok(Some(credential))
};
const IDENTITY_TOKEN: FindCredential =
    |_| Ok(Some(DockerCredential::IdentityToken("secret".into())));
const NO_CREDENTIAL: FindCredential = |_| Ok(None);

fn reference(registry: &Mock) -> Reference {
    format!("oci://{}/geo:1", registry.address).parse().unwrap()
}

fn pull(registry: &Mock, credential: FindCredential) -> Result<Vec<u8>> {
    let limits = Limits {
        component: ByteSize::kib(1),
        ..Limits::default()
    };
    let pulled = Registry::connect_with(&reference(registry), credential)?.pull(&limits)?;
    Ok(pulled.artifact.bytes)
}

fn push(registry: &Mock) -> Result<Digest> {
    let bundle = Artifact {
        bytes: FILE.to_vec(),
        signature: Some("c2ln".into()),
    };
    let manifest = Manifest {
        name: "geo".into(),
        version: "1".into(),
        description: "d".into(),
        license: "MIT".into(),
        transforms: Vec::new(),
        cases: Vec::new(),
    };
    Registry::connect_with(&reference(registry), PASSWORD)?.push(&bundle, &manifest, &[])
}

fn image_with_layer_size(size: usize) -> Reply {
    let layer = json!({"mediaType": "application/wasm", "digest": Digest::of(FILE), "size": size});
    let image = json!({"schemaVersion": 2, "config": layer, "layers": [layer]});
    Reply::status(200).body(image.to_string())
}

fn is_blob(request: &Received) -> bool {
    request.path.contains("/blobs/")
}

fn serve_bundle(request: &Received) -> Reply {
    if is_blob(request) {
        Reply::status(200).body(FILE)
    } else {
        image_with_layer_size(FILE.len())
    }
}

/// Starts a registry that challenges every request which lacks this login.
fn registry_with_login(
    challenge: &str,
    login: &'static str,
    reply_to: impl Fn(&Received) -> Reply + Send + 'static,
) -> Mock {
    let challenge = challenge.to_owned();
    Mock::start(move |request| {
        if request.authorization.as_deref() == Some(login) {
            reply_to(request)
        } else {
            Reply::challenge(&challenge)
        }
    })
}

fn token_service() -> Mock {
    Mock::start(|_| Reply::status(200).body(r#"{"token":"granted"}"#))
}

fn bearer_challenge(token_service: &Mock) -> String {
    let realm = token_service.url("/token");
    format!(r#"Bearer realm="{realm}",service="mock",scope="repository:geo:pull,push""#)
}

/// Returns a handler that redirects every request to the same path on another host.
fn redirect_to(other: &Mock) -> impl Fn(&Received) -> Reply + Send + 'static {
    let base = other.url("");
    move |request| Reply::redirect(&format!("{base}{}", request.path))
}

/// Redirects each request once within its own host, and then serves the bundle.
fn redirect_within_host(request: &Received) -> Reply {
    if request.path.starts_with("/moved") {
        serve_bundle(request)
    } else {
        Reply::redirect(&format!("/moved{}", request.path))
    }
}

#[track_caller]
fn assert_asked_with_no_login(host: &Mock) {
    let requests = host.received();
    assert!(!requests.is_empty());
    for request in requests {
        assert_eq!(request.authorization, None, "{}", request.path);
    }
}

#[test]
fn a_host_that_the_registry_redirects_to_cannot_ask_for_the_password() {
    for credential in [PASSWORD, IDENTITY_TOKEN] {
        let other_tokens = token_service();
        let other =
            registry_with_login(&bearer_challenge(&other_tokens), BEARER_LOGIN, serve_bundle);
        let registry = Mock::start(redirect_to(&other));

        let error = pull(&registry, credential).unwrap_err();

        assert_eq!(error.cause, "the registry answered 401 Unauthorized");
        assert_asked_with_no_login(&other);
        assert!(other_tokens.received().is_empty());
    }
}

#[test]
fn another_host_gets_no_login_even_when_it_redirects_to_itself() {
    let storage = Mock::start(redirect_within_host);
    let registry = registry_with_login(BASIC_CHALLENGE, BASIC_LOGIN, redirect_to(&storage));

    assert_eq!(pull(&registry, PASSWORD).unwrap(), FILE);
    assert_asked_with_no_login(&storage);
}

#[test]
fn a_redirect_within_the_registry_keeps_the_login() {
    let basic = registry_with_login(BASIC_CHALLENGE, BASIC_LOGIN, redirect_within_host);
    assert_eq!(pull(&basic, PASSWORD).unwrap(), FILE);

    let challenge = bearer_challenge(&token_service());
    let bearer = registry_with_login(&challenge, BEARER_LOGIN, redirect_within_host);
    assert_eq!(pull(&bearer, PASSWORD).unwrap(), FILE);
}

#[test]
fn the_registrys_own_token_service_gets_the_credential() {
    let tokens = token_service();
    let registry = registry_with_login(&bearer_challenge(&tokens), BEARER_LOGIN, serve_bundle);
    for credential in [PASSWORD, IDENTITY_TOKEN, NO_CREDENTIAL] {
        assert_eq!(pull(&registry, credential).unwrap(), FILE);
    }

    let [with_password, with_token, anonymous] = tokens.received().try_into().unwrap();
    let wanted = "service=mock&scope=repository%3Ageo%3Apull%2Cpush";
    assert_eq!(with_password.path, format!("/token?{wanted}"));
    assert_eq!(with_password.authorization.as_deref(), Some(BASIC_LOGIN));
    assert_eq!(with_token.method, "POST");
    assert_eq!(
        String::from_utf8(with_token.body).unwrap(),
        format!("{wanted}&grant_type=refresh_token&refresh_token=secret&client_id=weir")
    );
    assert_eq!(anonymous.authorization, None);
    for request in registry.received() {
        assert_ne!(request.authorization.as_deref(), Some(BASIC_LOGIN));
    }
}

#[test]
fn a_token_service_cannot_pass_the_credential_on_by_a_redirect() {
    let other = Mock::start(|_| Reply::status(403));
    let tokens = Mock::start(redirect_to(&other));
    let registry = registry_with_login(&bearer_challenge(&tokens), BEARER_LOGIN, serve_bundle);
    for credential in [PASSWORD, IDENTITY_TOKEN] {
        assert!(pull(&registry, credential).is_err());
    }

    assert_asked_with_no_login(&other);
    assert!(
        other
            .received()
            .iter()
            .all(|request| request.body.is_empty())
    );
}

#[test]
fn an_upload_to_another_host_carries_no_login_and_the_image_keeps_its_bytes() {
    let storage = Mock::start(|_| Reply::status(201));
    let upload_url = storage.url("/upload");
    let registry = registry_with_login(BASIC_CHALLENGE, BASIC_LOGIN, move |request| {
        if is_blob(request) {
            Reply::status(202).header("location", &upload_url)
        } else {
            Reply::status(201)
        }
    });

    let digest = push(&registry).unwrap();

    assert_asked_with_no_login(&storage);
    assert_eq!(storage.received()[1].body, FILE);
    assert_eq!(
        digest.to_string(),
        "sha256:f66291e17b8e4dc3ee68804b86c60362923e03b82afdca2e249377dcbdae513c"
    );
}

#[test]
fn an_answer_with_no_end_is_cut_off() {
    let endless_image = Mock::start(|_| Reply::status(200).endless());
    let error = pull(&endless_image, NO_CREDENTIAL).unwrap_err();
    assert!(error.cause.contains("not a WebAssembly artifact"));

    let endless_error = Mock::start(|_| Reply::status(503).endless());
    let error = pull(&endless_error, NO_CREDENTIAL).unwrap_err();
    assert_eq!(error.cause, "the registry answered 503 Service Unavailable");

    let endless_file = Mock::start(|request| {
        if is_blob(request) {
            Reply::status(200).endless()
        } else {
            serve_bundle(request)
        }
    });
    let error = pull(&endless_file, NO_CREDENTIAL).unwrap_err();
    assert!(error.cause.contains("the file is larger than"));
}

#[test]
fn a_file_that_is_declared_too_large_is_not_asked_for() {
    let registry = Mock::start(|_| image_with_layer_size(1025));
    let error = pull(&registry, NO_CREDENTIAL).unwrap_err();
    assert!(error.cause.contains("the file is larger than"));
    assert!(!registry.received().iter().any(is_blob));
}

#[test]
fn a_file_that_does_not_match_its_digest_is_refused() {
    let registry = Mock::start(|_| image_with_layer_size(FILE.len()));
    let error = pull(&registry, NO_CREDENTIAL).unwrap_err();
    assert!(
        error
            .cause
            .contains("a file that does not match its digest")
    );
}

#[test]
fn a_refusal_quotes_the_registry_and_has_a_remedy() {
    let registry = Mock::start(|_| Reply::status(404).body(r#"{"errors":[{"message":"gone"}]}"#));
    let error = pull(&registry, NO_CREDENTIAL).unwrap_err();
    assert_eq!(error.cause, "the registry answered 404 Not Found (gone)");
    assert!(error.to_string().contains("check the name and tag"));
}

#[test]
fn a_circle_of_redirects_ends() {
    let registry = Mock::start(|request| match request.path.as_str() {
        "/v2/" => Reply::status(200),
        path => Reply::redirect(path),
    });
    let error = pull(&registry, NO_CREDENTIAL).unwrap_err();
    assert!(error.cause.ends_with("too many redirects"));
}
