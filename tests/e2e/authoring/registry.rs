//! Bundles with the CNCF Distribution registry, oras and cosign.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};
use weir_tests::{Certificate, Finished, Port, Process, Runtime, Workdir, installed};

/// The user `author`, with the password `secret`.
const HTPASSWD: &str = "author:$2b$04$3ETbHvysQi7dOWfS90zST.iP9odENQicWZkBKSlkBQQQ4LItSlzMq";

struct Registry {
    port: Port,
    _process: Process,
    _folder: Workdir,
}

impl Registry {
    fn start(more: impl FnOnce(&Workdir, &mut Value)) -> Self {
        let folder = Workdir::new("registry");
        let port = Port::reserve();
        let storage = json!({"filesystem": {"rootdirectory": folder.path().join("data")}});
        let mut config =
            json!({"version": "0.1", "storage": storage, "http": {"addr": port.to_string()}});
        more(&folder, &mut config);
        let mut command = Command::new(installed("bin/docker-registry", "registry"));
        command
            .arg("serve")
            .arg(folder.write("config.yml", config.to_string()));
        let mut process = folder.spawn("the registry", &mut command);
        process.wait_until("the registry to listen", || port.is_listening());
        Self {
            port,
            _process: process,
            _folder: folder,
        }
    }
}

fn weir(runtime: &Runtime, command: &str) -> Finished {
    runtime.run(command.split(' '))
}

fn tool(runtime: &Runtime, command: &str) -> Finished {
    let (name, arguments) = command.split_once(' ').unwrap();
    let mut command = Command::new(installed(&format!("bin/{name}"), "registry"));
    command
        .args(arguments.split(' '))
        .env("HOME", runtime.path())
        .env("COSIGN_PASSWORD", "secret");
    runtime
        .folder()
        .spawn(name, command.env_remove("DOCKER_CONFIG"))
        .wait()
}

fn run_step(runtime: &Runtime, reference: &str, more: &str) -> Finished {
    let step = format!("transform = [{{ use = '{reference}', grant = ['email']{more} }}]");
    let source = "source = { url = 'in.jsonl', tables = ['t'], key = 'id' }";
    runtime.write(
        "pipeline.toml",
        format!("state_dir = 'state'\n{source}\ntrust.keys = ['weir.pub']\n{step}"),
    );
    runtime.write("in.jsonl", "{\"id\":1,\"email\":\"a!\"}\n");
    weir(runtime, "run")
}

#[test]
fn a_bundle_goes_there_and_back_and_oras_pulls_it() {
    let registry = Registry::start(|_, _| ());
    let runtime = Runtime::new();
    let name = format!("{}/team/geo:1.2", registry.port);
    runtime.pack_project("");
    weir(&runtime, &format!("bundle push geo.wasm oci://{name}")).expect_success();
    weir(
        &runtime,
        &format!("bundle pull oci://{name} --key weir.pub"),
    )
    .expect_success();
    tool(
        &runtime,
        &format!("oras pull --plain-http {name} --output by-oras"),
    )
    .expect_success();
    for copy in ["geo-1.2.wasm", "by-oras/geo-1.2.wasm"] {
        assert!(
            runtime.read(copy) == runtime.read("geo.wasm"),
            "{copy} differs"
        );
    }
    weir(&runtime, "bundle verify geo-1.2.wasm").expect_success();

    tool(
        &runtime,
        &format!("oras push --plain-http {name}-oras geo.wasm:application/wasm"),
    )
    .expect_success();
    weir(
        &runtime,
        &format!("bundle pull oci://{name}-oras --output back.wasm"),
    )
    .expect_success();
    assert!(runtime.read("back.wasm") == runtime.read("geo.wasm"));
    run_step(&runtime, &format!("oci://{name}-oras"), "")
        .expect_code(2)
        .expect_log("it has no signature");
    run_step(
        &runtime,
        &format!("oci://{name}"),
        ", limits.component = '1KiB'",
    )
    .expect_log("limits.component");
    weir(&runtime, &format!("bundle pull oci://{name}-none"))
        .expect_code(1)
        .expect_log("check the name and tag");
}

#[test]
fn a_reference_is_resolved_once_and_a_moved_tag_is_refused_under_a_pin() {
    let registry = Registry::start(|_, _| ());
    let runtime = Runtime::new();
    let reference = format!("oci://{}/geo:1.2", registry.port);
    let push = |more| {
        runtime.pack_project(more);
        let said = weir(&runtime, &format!("bundle push geo.wasm {reference}"))
            .expect_success()
            .stdout;
        said.trim().trim_start_matches("pushed ").to_owned()
    };
    let pinned = push("");
    let first = run_step(&runtime, &reference, "").expect_success();
    assert_eq!(first.json_lines()[0]["value"]["data"]["email"], "x");
    let ran = first
        .stderr
        .lines()
        .find(|line| line.contains("signed by"))
        .unwrap();
    let digest = ran
        .split([' ', ','])
        .find(|word| word.starts_with("sha256:"))
        .unwrap();

    assert_ne!(push("description = 'newer'"), pinned);
    run_step(&runtime, &pinned, "")
        .expect_code(2)
        .expect_log("tag 1.2 has moved");
    run_step(&runtime, &pinned.replace(":1.2@", "@"), "")
        .expect_success()
        .expect_log(digest);
    run_step(&runtime, &reference, "")
        .expect_success()
        .expect_log(digest);
    drop(registry);
    run_step(&runtime, &reference, "")
        .expect_success()
        .expect_log(digest);

    let cache = fs::read_dir(runtime.path().join("state/default.bundles")).unwrap();
    let mut files = cache.map(|entry| entry.unwrap().path());
    fs::write(
        files
            .find(|path| path.extension().unwrap() == "wasm")
            .unwrap(),
        runtime.read("geo.wasm"),
    )
    .unwrap();
    run_step(&runtime, &reference, "")
        .expect_code(1)
        .expect_log("cannot reach");
}

#[test]
fn tls_is_verified_and_saved_credentials_are_used() {
    let authority = Certificate::authority("registries");
    let certificate = authority.issue("localhost");
    let registry = Registry::start(|folder, config| {
        config["auth"] =
            json!({"htpasswd": {"realm": "test", "path": folder.write("htpasswd", HTPASSWD)}});
        config["http"]["tls"] = json!({
            "certificate": folder.write("server.crt", certificate.pem()),
            "key": folder.write("server.key", certificate.key_pem()),
        });
    });
    let runtime = Runtime::new();
    let home = runtime.path().display().to_string();
    let runtime = runtime
        .env("HOME", &home)
        .env("DOCKER_CONFIG", &format!("{home}/.docker"));
    runtime.pack_project("");
    let host = format!("localhost:{}", registry.port.number());
    let push = format!("bundle push geo.wasm oci://{host}/geo:1");
    weir(&runtime, &push)
        .expect_code(1)
        .expect_log("certificate");

    let authority = runtime.write("ca.crt", authority.pem());
    let runtime = runtime.env("SSL_CERT_FILE", authority.to_str().unwrap());
    weir(&runtime, &push)
        .expect_code(1)
        .expect_log("docker login");
    tool(
        &runtime,
        &format!("oras login --plain-http=false --ca-file ca.crt -u author -p secret {host}"),
    )
    .expect_success();
    weir(&runtime, &push).expect_success();
}

#[test]
fn cosign_and_weir_take_each_others_keys_and_signatures() {
    let runtime = Runtime::new().env("COSIGN_PASSWORD", "secret");
    runtime.pack_project("");
    tool(&runtime, "cosign generate-key-pair").expect_success();
    let verify = |pair| {
        let offline = "--insecure-ignore-tlog --signature geo.wasm.sig geo.wasm";
        tool(
            &runtime,
            &format!("cosign verify-blob --key {pair}.pub {offline}"),
        )
    };
    for (pair, other) in [("weir", "cosign"), ("cosign", "weir")] {
        weir(&runtime, &format!("bundle sign geo.wasm --key {pair}.key")).expect_success();
        verify(pair).expect_success();
        verify(other).expect_code(1);

        fs::remove_file(runtime.path().join("geo.wasm.sig")).unwrap();
        let offline =
            "--use-signing-config=false --tlog-upload=false --bundle geo.wasm.sig geo.wasm";
        tool(
            &runtime,
            &format!("cosign sign-blob --yes --key {pair}.key {offline}"),
        )
        .expect_success();
        weir(
            &runtime,
            &format!("bundle verify geo.wasm --key {pair}.pub"),
        )
        .expect_success();
        weir(
            &runtime,
            &format!("bundle verify geo.wasm --key {other}.pub"),
        )
        .expect_code(1);
    }
}
