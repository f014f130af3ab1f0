//! Holds a transaction's events until it is known to commit.
//!
//! They are unmasked data. Past a small size they go to a file that has no name, so that it is gone
//! when the process is, encrypted under a key that is only ever in memory.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::fs::FileExt;

use openssl::symm::{Cipher, encrypt};
use weir_model::Error;

const BLOCK_BYTES: usize = 1 << 20;

#[derive(Default)]
pub struct Spool {
    /// What follows the file's blocks.
    tail: Vec<u8>,
    sealed: Option<Sealed>,
}

struct Sealed {
    file: File,
    key: [u8; 32],
    blocks: u64,
}

impl Sealed {
    /// In counter mode this also decrypts. No two blocks share a counter.
    fn crypt(&self, block: u64, bytes: &[u8]) -> io::Result<Vec<u8>> {
        Ok(encrypt(
            Cipher::aes_256_ctr(),
            &self.key,
            Some(&(u128::from(block) << 64).to_be_bytes()),
            bytes,
        )?)
    }
}

impl Spool {
    pub fn is_empty(&self) -> bool {
        self.tail.is_empty() && self.sealed.is_none()
    }

    #[inline]
    pub fn push(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        while let Some(fitting) = bytes.split_off(..BLOCK_BYTES - self.tail.len()) {
            self.tail.extend_from_slice(fitting);
            self.seal()?;
        }
        self.tail.extend_from_slice(bytes);
        Ok(())
    }

    fn seal(&mut self) -> io::Result<()> {
        let sealed = match &mut self.sealed {
            Some(sealed) => sealed,
            none => {
                let mut key = [0; 32];
                openssl::rand::rand_bytes(&mut key)?;
                none.insert(Sealed {
                    file: tempfile::tempfile()?,
                    key,
                    blocks: 0,
                })
            }
        };
        let encrypted = sealed.crypt(sealed.blocks, &self.tail)?;
        sealed.file.write_all(&encrypted)?;
        sealed.blocks += 1;
        self.tail.clear();
        Ok(())
    }

    pub fn into_reader(self) -> SpoolReader {
        SpoolReader {
            spool: self,
            next_block: 0,
            block: io::Cursor::default(),
        }
    }
}

pub struct SpoolReader {
    spool: Spool,
    next_block: u64,
    block: io::Cursor<Vec<u8>>,
}

impl Read for SpoolReader {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        if self.block.position() == self.block.get_ref().len() as u64 {
            self.block = io::Cursor::new(
                match self
                    .spool
                    .sealed
                    .as_ref()
                    .filter(|sealed| self.next_block < sealed.blocks)
                {
                    Some(sealed) => {
                        let mut encrypted = vec![0; BLOCK_BYTES];
                        sealed
                            .file
                            .read_exact_at(&mut encrypted, self.next_block * BLOCK_BYTES as u64)?;
                        sealed.crypt(self.next_block, &encrypted)?
                    }
                    None => std::mem::take(&mut self.spool.tail),
                },
            );
            self.next_block += 1;
        }
        self.block.read(into)
    }
}

/// A full disk may be cleared, so this is retried.
pub fn unusable(error: io::Error) -> Error {
    Error::environment(format!(
        "cannot hold a large transaction in {}: {error}",
        std::env::temp_dir().display()
    ))
    .remedy("make room there, or set TMPDIR to a folder that has it")
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::MetadataExt;

    use super::*;

    #[test]
    fn what_is_pushed_reads_back_and_its_file_has_no_name_and_no_plain_text() {
        let mut random = fastrand::Rng::with_seed(9);
        let all = b"secret@example.com ".repeat(3 * BLOCK_BYTES / 16);
        for length in [0, 5, BLOCK_BYTES, 2 * BLOCK_BYTES + 1, all.len()] {
            let (mut spool, mut rest) = (Spool::default(), &all[..length]);
            while !rest.is_empty() {
                spool
                    .push(rest.split_off(..random.usize(..=rest.len())).unwrap())
                    .unwrap();
            }
            assert_eq!(spool.sealed.is_some(), length >= BLOCK_BYTES);
            if let Some(Sealed { file, .. }) = &spool.sealed {
                let mut stored = vec![0; BLOCK_BYTES];
                file.read_exact_at(&mut stored, 0).unwrap();
                assert!(
                    memchr::memmem::find(&stored, b"secret").is_none()
                        && file.metadata().unwrap().nlink() == 0
                );
            }
            let mut read = Vec::new();
            spool.into_reader().read_to_end(&mut read).unwrap();
            assert!(read == all[..length]);
        }
    }
}
