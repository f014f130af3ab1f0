//! `runtime bundle`.

use std::fs::OpenOptions;
use std::io::{IsTerminal, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use clap::Subcommand;
use weir_authoring::{Project, roomy};
use weir_bundle::{
    Artifact, Digest, Manifest, PrivateKey, Reference, Registry, Trust, signature_path, write_whole,
};
use weir_model::{Error, Result};

use crate::commands::Context;
use crate::transform::read_keys;

const PASSWORD_VARIABLES: [&str; 2] = ["WEIR_KEY_PASSWORD", "COSIGN_PASSWORD"];

#[derive(Subcommand)]
pub enum BundleCommand {
    /// Make a key pair, NAME.key and NAME.pub, with the password from WEIR_KEY_PASSWORD or the terminal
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
        let outcome = match self {
            Self::Keygen { name } => keygen(&name)?,
            Self::Pack {
                project,
                output,
                key,
            } => pack(context, &project, output, key.as_deref())?,
            Self::Sign { file, key } => {
                let bytes = Artifact::read(&file, &roomy())?.bytes;
                let signature = PrivateKey::read(&key, || password(false))?.sign(&bytes)?;
                write_whole(&signature_path(&file), signature.to_string().as_bytes())?;
                format!(
                    "signed {} in {}",
                    Digest::of(&bytes),
                    signature_path(&file).display()
                )
            }
            Self::Verify { place, keys } => {
                let (artifact, trust) = (weir_authoring::open(&place)?, trust(&keys)?);
                let voucher = trust
                    .admit(&artifact)
                    .map_err(|error| untrusted(&place, error))?;
                format!("{place} is {}, {voucher}", Digest::of(&artifact.bytes))
            }
            Self::Push { file, reference } => push(context, &file, &reference.parse()?)?,
            Self::Pull {
                reference,
                output,
                keys,
            } => pull(&reference.parse()?, output, &trust(&keys)?)?,
        };
        context.print(&(outcome + "\n"))
    }
}

fn keygen(name: &Path) -> Result<String> {
    let [private, public] = ["key", "pub"].map(|kind| name.with_added_extension(kind));
    if let Some(taken) = [&private, &public].into_iter().find(|file| file.exists()) {
        return Err(Error::usage(format!("{} already exists", taken.display()))
            .remedy("give the new pair another name"));
    }
    let key = PrivateKey::generate()?;
    for (path, mode, pem) in [
        (&private, 0o600, key.sealed_pem(&password(true)?)?),
        (&public, 0o644, key.public_pem()?),
    ] {
        let file = OpenOptions::new()
            .write(true)
            .create_new(true)
            .mode(mode)
            .open(path);
        file.and_then(|mut file| {
            file.write_all(pem.as_bytes())
                .and_then(|()| file.sync_all())
        })
        .map_err(|error| Error::fatal(format!("cannot write {}: {error}", path.display())))?;
    }
    Ok(format!(
        "wrote {}, to keep secret, and {}, to list in [trust]",
        private.display(),
        public.display()
    ))
}

/// Empty where there is no one to ask.
fn password(is_new: bool) -> Result<String> {
    if let Some(password) = PASSWORD_VARIABLES
        .iter()
        .find_map(|name| std::env::var(name).ok())
    {
        return Ok(password);
    }
    if !std::io::stdin().is_terminal() {
        if is_new {
            tracing::warn!(
                "the key has no password, since {} is not set",
                PASSWORD_VARIABLES[0]
            );
        }
        return Ok(String::new());
    }
    let ask = |prompt| {
        rpassword::prompt_password(prompt)
            .map_err(|error| Error::fatal(format!("cannot read a password: {error}")))
    };
    let password = ask("Password for the private key: ")?;
    if is_new && ask("Once more: ")? != password {
        return Err(Error::usage("the two passwords differ"));
    }
    Ok(password)
}

fn pack(
    context: &Context,
    project: &Path,
    output: Option<PathBuf>,
    key: Option<&Path>,
) -> Result<String> {
    let project = Project::open(project)?;
    let key = key
        .map(|key| PrivateKey::read(key, || password(false)))
        .transpose()?;
    let (mut bundle, manifest) =
        project.pack(&context.host(true), &mut |text| _ = context.print(text))?;
    bundle.signature = key
        .map(|key| key.sign(&bundle.bytes))
        .transpose()?
        .map(|signature| signature.to_string());
    let output = output.unwrap_or_else(|| project.folder.join(manifest.file_name()));
    bundle.write(&output)?;
    let signed = if bundle.signature.is_some() {
        " and signed"
    } else {
        ""
    };
    Ok(format!(
        "\npacked{signed} {}, {}",
        output.display(),
        Digest::of(&bundle.bytes)
    ))
}

fn push(context: &Context, file: &Path, reference: &Reference) -> Result<String> {
    let bundle = Artifact::read(file, &roomy())?;
    let (code, manifest) = bundle.open()?;
    let manifest = manifest.ok_or_else(|| {
        Error::usage(format!("{} is not a bundle", file.display()))
            .remedy("push what `runtime bundle pack` wrote")
    })?;
    if bundle.signature.is_none() {
        tracing::warn!(
            "{} has no signature, so only its digest can vouch for it",
            file.display()
        );
    }
    let guest = context.host(false).sandbox.load(&code, &roomy())?;
    let digest = Registry::connect(reference)?.push(&bundle, &manifest, guest.imports())?;
    Ok(format!("pushed {}", reference.pinned(digest)))
}

fn pull(reference: &Reference, output: Option<PathBuf>, trust: &Trust) -> Result<String> {
    let pulled = Registry::connect(reference)?.pull(&roomy())?;
    if !trust.keys.is_empty() {
        trust
            .admit(&pulled.artifact)
            .map_err(|error| untrusted(&reference.to_string(), error))?;
    }
    let named = pulled
        .artifact
        .open()?
        .1
        .as_ref()
        .map(Manifest::file_name)
        .map(PathBuf::from);
    let output = output.or(named).ok_or_else(|| {
        Error::usage(format!("{reference} is a component with no manifest"))
            .remedy("name its file with --output")
    })?;
    pulled.artifact.write(&output)?;
    Ok(format!(
        "pulled {} to {}",
        reference.pinned(pulled.digest),
        output.display()
    ))
}

fn trust(keys: &[PathBuf]) -> Result<Trust> {
    Ok(Trust {
        keys: read_keys(keys)?,
        digests: Vec::new(),
    })
}

/// Nothing is wrong with the command line, so this ends with status 1.
fn untrusted(name: &str, error: Error) -> Error {
    Error {
        class: weir_model::Class::Fatal,
        ..error.within(format_args!("{name} is not trusted"))
    }
}
