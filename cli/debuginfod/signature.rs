//! Checking the IMA signature that a server sends with a file, as `ima:enforcing` asks.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use aws_lc_rs::digest::{self, Digest};
use aws_lc_rs::signature::{self as schemes, UnparsedPublicKey, VerificationAlgorithm};
use ureq::tls::{PemItem, parse_pem};

/// The response header that holds the signature, in hex.
pub const HEADER: &str = "X-DEBUGINFOD-IMASIGNATURE";
const FOLDERS_VARIABLE: &str = "DEBUGINFOD_IMA_CERT_PATH";
/// Where Fedora and its relatives keep their IMA certificates.
const DEFAULT_FOLDERS: &str = "/etc/keys/ima";

/// A hash, and the RSA and ECDSA schemes that sign it.
type Algorithms = (&'static digest::Algorithm, [&'static dyn VerificationAlgorithm; 3]);

/// By the hash's number in the kernel's `enum hash_algo`. SHA-1 is left out, since it can be forged.
fn algorithms(hash: u8) -> Option<Algorithms> {
    use schemes::*;
    Some(match hash {
        4 => {
            (&digest::SHA256, [&RSA_PKCS1_2048_8192_SHA256, &ECDSA_P256_SHA256_ASN1, &ECDSA_P384_SHA256_ASN1])
        }
        5 => {
            (&digest::SHA384, [&RSA_PKCS1_2048_8192_SHA384, &ECDSA_P256_SHA384_ASN1, &ECDSA_P384_SHA384_ASN1])
        }
        6 => {
            (&digest::SHA512, [&RSA_PKCS1_2048_8192_SHA512, &ECDSA_P256_SHA512_ASN1, &ECDSA_P384_SHA512_ASN1])
        }
        _ => return None,
    })
}

/// Succeeds only if `signature` is that of the whole file at `path`, by a key that this host trusts.
pub fn verify(path: &Path, signature: Option<&str>) -> Result<()> {
    let signature = signature.context("the file has no IMA signature, and ima:enforcing requires one")?;
    let bytes = hex::decode(signature.trim()).unwrap_or_default();
    // The kernel's `struct signature_v2_hdr`: a type, a version, the hash, a key ID and a size. The key ID
    // is only a hint, so every key is tried.
    let [3, 2, hash, _, _, _, _, _, _, signed @ ..] = &bytes[..] else {
        bail!("the file's IMA signature is not of version 2, and ima:enforcing requires that it is checked");
    };
    let (hash, schemes) = algorithms(*hash)
        .context("the file's IMA signature uses a weak or unknown hash, and ima:enforcing refuses it")?;
    let folders = std::env::var_os(FOLDERS_VARIABLE).unwrap_or(DEFAULT_FOLDERS.into());
    let keys: Vec<Vec<u8>> = std::env::split_paths(&folders).flat_map(|folder| keys_in(&folder)).collect();
    let folders = format!("{} ({FOLDERS_VARIABLE})", folders.display());
    ensure!(!keys.is_empty(), "ima:enforcing needs a certificate, and there is none in {folders}");
    let digest = digest_of(path, hash)?;
    let has_signed = |key: &Vec<u8>| {
        schemes
            .iter()
            .any(|scheme| UnparsedPublicKey::new(*scheme, key).verify_digest(&digest, signed).is_ok())
    };
    ensure!(
        keys.iter().any(has_signed),
        "the file's IMA signature fits no certificate in {folders}, and ima:enforcing refuses it"
    );
    Ok(())
}

/// The public keys of the PEM and DER certificates in `folder`.
fn keys_in(folder: &Path) -> Vec<Vec<u8>> {
    let key_of = |der: &[u8]| {
        let der = der.into();
        Some(webpki::EndEntityCert::try_from(&der).ok()?.subject_public_key_info().to_vec())
    };
    let paths = folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    let mut keys = Vec::new();
    for bytes in paths.filter(|path| path.is_file()).filter_map(|path| std::fs::read(path).ok()) {
        keys.extend(key_of(&bytes));
        for item in parse_pem(&bytes).map_while(Result::ok) {
            if let PemItem::Certificate(certificate) = item {
                keys.extend(key_of(certificate.der()));
            }
        }
    }
    keys
}

fn digest_of(path: &Path, hash: &'static digest::Algorithm) -> Result<Digest> {
    let (mut file, mut context) =
        (BufReader::with_capacity(256 << 10, File::open(path)?), digest::Context::new(hash));
    loop {
        let part = file.fill_buf()?;
        if part.is_empty() {
            return Ok(context.finish());
        }
        context.update(part);
        let length = part.len();
        file.consume(length);
    }
}
