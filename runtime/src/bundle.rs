//! `runtime bundle`: the commands that pack, sign, verify, push and pull bundles.
//!
//! Each command returns the line that says what it has done.

use std::fs::OpenOptions;
use std::io::{self, IsTerminal, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use clap::Subcommand;
use weir_authoring::{PackedBundle, Project, generous_limits, open_artifact};
use weir_bundle::{
    Artifact, Digest, PrivateKey, Reference, Registry, Trust, signature_path, write_whole,
};
use weir_model::{Class, Error, Result};

use crate::commands::Context;
use crate::transform::{case_reporter, read_keys};

const WEIR_PASSWORD_VARIABLE: &str = "WEIR_KEY_PASSWORD";
const COSIGN_PASSWORD_VARIABLE: &str = "COSIGN_PASSWORD";
const PASSWORD_PROMPT: &str = "Password for the private key: ";
const PRIVATE_KEY_MODE: u32 = 0o600;
const PUBLIC_KEY_MODE: u32 = 0o644;

#[derive(Subcommand)]
pub enum BundleCommand {
    /// Make a key pair, NAME.key and NAME.pub, with the password from WEIR_KEY_PASSWORD or the
    /// terminal
    Keygen {
        #[arg(default_value = "weir")]
        name: PathBuf,
    },
    /// Make a project into one file, if its cases pass
    Pack {
        #[arg(default_value = ".")]
        project: PathBuf,
        /// Where to write it; NAME-VERSION.wasm in the project by default
        #[arg(short, long, value_name = "FILE")]
        output: Option<PathBuf>,
        /// Also sign it with this private key
        #[arg(long, value_name = "FILE")]
        key: Option<PathBuf>,
    },
    /// Write FILE.sig, a signature of the file's exact bytes
    Sign {
        file: PathBuf,
        /// The private key
        #[arg(long, value_name = "FILE", default_value = "weir.key")]
        key: PathBuf,
    },
    /// Check that one of the keys signed the file
    Verify {
        #[arg(value_name = "FILE|oci://...")]
        place: String,
        /// A public key
        #[arg(long = "key", value_name = "FILE", default_value = "weir.pub")]
        keys: Vec<PathBuf>,
    },
    /// Send a bundle, with its signature, to a registry
    Push {
        file: PathBuf,
        #[arg(value_name = "oci://HOST/NAME:TAG")]
        reference: String,
    },
    /// Fetch a bundle, with its signature, from a registry
    Pull {
        #[arg(value_name = "oci://HOST/NAME:TAG[@DIGEST]")]
        reference: String,
        /// Where to write it; NAME-VERSION.wasm by default
        #[arg(short, long, value_name = "FILE")]
        output: Option<PathBuf>,
        /// Refuse it unless this public key signed it
        #[arg(long = "key", value_name = "FILE")]
        keys: Vec<PathBuf>,
    },
}

impl BundleCommand {
    pub fn run(self, context: &Context) -> Result<()> {
        let summary = match self {
            Self::Keygen { name } => keygen(&name)?,
            Self::Pack {
                project,
                output,
                key,
            } => pack(context, &project, output, key.as_deref())?,
            Self::Sign { file, key } => sign(&file, &key)?,
            Self::Verify { place, keys } => verify(&place, &keys)?,
            Self::Push { file, reference } => push(context, &file, &reference.parse()?)?,
            Self::Pull {
                reference,
                output,
                keys,
            } => pull(&reference.parse()?, output, &keys)?,
        };
        context.print(&format!("{summary}\n"))
    }
}

fn keygen(name: &Path) -> Result<String> {
    let private_file = name.with_added_extension("key");
    let public_file = name.with_added_extension("pub");
    for file in [&private_file, &public_file] {
        if file.exists() {
            let cause = format!("{} already exists", file.display());
            return Err(Error::usage(cause).remedy("give the new pair another name"));
        }
    }
    let key = PrivateKey::generate()?;
    let private_pem = key.sealed_pem(&new_password()?)?;
    let public_pem = key.public_pem()?;
    create_key_file(&private_file, PRIVATE_KEY_MODE, &private_pem)?;
    create_key_file(&public_file, PUBLIC_KEY_MODE, &public_pem)?;
    Ok(format!(
        "wrote {}, to keep secret, and {}, to list in [trust]",
        private_file.display(),
        public_file.display()
    ))
}

/// Writes a new file, and never replaces one: a key that is overwritten is lost.
fn create_key_file(path: &Path, mode: u32, pem: &str) -> Result<()> {
    let write = || -> io::Result<()> {
        let mut file = OpenOptions::new()
            .write(true)
            .create_new(true)
            .mode(mode)
            .open(path)?;
        file.write_all(pem.as_bytes())?;
        file.sync_all()
    };
    write().map_err(|error| Error::fatal(format!("cannot write {}: {error}", path.display())))
}

/// Returns the password for a new key, which is empty where there is no one to ask.
fn new_password() -> Result<String> {
    if let Some(password) = password_from_environment() {
        return Ok(password);
    }
    if !io::stdin().is_terminal() {
        tracing::warn!("the key has no password, since {WEIR_PASSWORD_VARIABLE} is not set");
        return Ok(String::new());
    }
    let password = prompt(PASSWORD_PROMPT)?;
    if prompt("Once more: ")? != password {
        return Err(Error::usage("the two passwords differ"));
    }
    Ok(password)
}

/// Returns the password of an existing key, which is empty where there is no one to ask.
fn existing_password() -> Result<String> {
    match password_from_environment() {
        Some(password) => Ok(password),
        None if io::stdin().is_terminal() => prompt(PASSWORD_PROMPT),
        None => Ok(String::new()),
    }
}

fn password_from_environment() -> Option<String> {
    std::env::var(WEIR_PASSWORD_VARIABLE)
        .or_else(|_| std::env::var(COSIGN_PASSWORD_VARIABLE))
        .ok()
}

fn prompt(question: &str) -> Result<String> {
    rpassword::prompt_password(question)
        .map_err(|error| Error::fatal(format!("cannot read a password: {error}")))
}

fn pack(
    context: &Context,
    project: &Path,
    output: Option<PathBuf>,
    key_file: Option<&Path>,
) -> Result<String> {
    let project = Project::open(project)?;
    // The key is read first, so that a wrong password does not cost a build.
    let key = match key_file {
        Some(file) => Some(PrivateKey::read(file, existing_password)?),
        None => None,
    };
    let PackedBundle {
        mut artifact,
        manifest,
    } = project.pack(&context.host(true), &mut case_reporter(context))?;
    let mut done = "packed";
    if let Some(key) = key {
        artifact.signature = Some(key.sign(&artifact.bytes)?.to_string());
        done = "packed and signed";
    }
    let output = output.unwrap_or_else(|| project.folder.join(manifest.file_name()));
    artifact.write(&output)?;
    let digest = Digest::of(&artifact.bytes);
    Ok(format!("\n{done} {}, {digest}", output.display()))
}

fn sign(file: &Path, key_file: &Path) -> Result<String> {
    let bytes = Artifact::read(file, &generous_limits())?.bytes;
    let key = PrivateKey::read(key_file, existing_password)?;
    let signature_file = signature_path(file);
    write_whole(&signature_file, key.sign(&bytes)?.to_string().as_bytes())?;
    let digest = Digest::of(&bytes);
    Ok(format!("signed {digest} in {}", signature_file.display()))
}

fn verify(place: &str, key_files: &[PathBuf]) -> Result<String> {
    let artifact = open_artifact(place)?;
    let trust = trust_in(key_files)?;
    let reason = trust
        .admit(&artifact)
        .map_err(|error| untrusted(place, error))?;
    Ok(format!(
        "{place} is {}, {reason}",
        Digest::of(&artifact.bytes)
    ))
}

fn push(context: &Context, file: &Path, reference: &Reference) -> Result<String> {
    let bundle = Artifact::read(file, &generous_limits())?;
    let file = file.display();
    let (code, manifest) = bundle.open()?;
    let Some(manifest) = manifest else {
        return Err(Error::usage(format!("{file} is not a bundle"))
            .remedy("push what `runtime bundle pack` wrote"));
    };
    if bundle.signature.is_none() {
        tracing::warn!("{file} has no signature, so only its digest can vouch for it");
    }
    // The registry's layout lists a component's imports.
    let sandbox = context.host(false).sandbox;
    let guest = sandbox.load(&code, &generous_limits())?;
    let digest = Registry::connect(reference)?.push(&bundle, &manifest, guest.imports())?;
    Ok(format!("pushed {}", reference.pinned(digest)))
}

fn pull(reference: &Reference, output: Option<PathBuf>, key_files: &[PathBuf]) -> Result<String> {
    let trust = trust_in(key_files)?;
    let pulled = Registry::connect(reference)?.pull(&generous_limits())?;
    if !key_files.is_empty()
        && let Err(error) = trust.admit(&pulled.artifact)
    {
        return Err(untrusted(&reference.to_string(), error));
    }
    let (_code, manifest) = pulled.artifact.open()?;
    let output = match (output, manifest) {
        (Some(output), _) => output,
        (None, Some(manifest)) => manifest.file_name().into(),
        (None, None) => {
            let cause = format!("{reference} is a component with no manifest");
            return Err(Error::usage(cause).remedy("name its file with --output"));
        }
    };
    pulled.artifact.write(&output)?;
    let pinned = reference.pinned(pulled.digest);
    Ok(format!("pulled {pinned} to {}", output.display()))
}

fn trust_in(key_files: &[PathBuf]) -> Result<Trust> {
    Ok(Trust {
        keys: read_keys(key_files)?,
        digests: Vec::new(),
    })
}

/// Nothing is wrong with the command line, so this error ends the program with status 1.
fn untrusted(name: &str, error: Error) -> Error {
    Error {
        class: Class::Fatal,
        ..error.within(format_args!("{name} is not trusted"))
    }
}
