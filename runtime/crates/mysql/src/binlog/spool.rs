//! Holds a transaction's bytes until it is known to commit.
//!
//! They are unmasked data. Past a small size they go to a file that has no name, so that it is gone
//! when the process is, encrypted under a key that is only ever in memory.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::fs::FileExt;

use openssl::symm::{Cipher, encrypt};
use weir_model::Error;

const BLOCK_BYTES: usize = 1 << 20;

/// Bytes that are appended to, and then read once from the start.
#[derive(Default)]
pub struct Spool {
    /// The whole blocks, once there is one.
    file: Option<EncryptedFile>,
    /// The bytes after the last whole block.
    tail: Vec<u8>,
}

impl Spool {
    pub fn is_empty(&self) -> bool {
        self.tail.is_empty() && self.file.is_none()
    }

    #[inline]
    pub fn push(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        while let Some(rest_of_block) = bytes.split_off(..BLOCK_BYTES - self.tail.len()) {
            self.tail.extend_from_slice(rest_of_block);
            self.spill_tail()?;
        }
        self.tail.extend_from_slice(bytes);
        Ok(())
    }

    fn spill_tail(&mut self) -> io::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            None => self.file.insert(EncryptedFile::create()?),
        };
        file.append_block(&self.tail)?;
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

struct EncryptedFile {
    file: File,
    key: [u8; 32],
    block_count: u64,
}

impl EncryptedFile {
    fn create() -> io::Result<Self> {
        let mut key = [0; 32];
        openssl::rand::rand_bytes(&mut key)?;
        Ok(Self {
            file: tempfile::tempfile()?,
            key,
            block_count: 0,
        })
    }

    fn append_block(&mut self, plain: &[u8]) -> io::Result<()> {
        let encrypted = self.apply_cipher(self.block_count, plain)?;
        self.file.write_all(&encrypted)?;
        self.block_count += 1;
        Ok(())
    }

    fn read_block(&self, index: u64) -> io::Result<Vec<u8>> {
        let mut encrypted = vec![0; BLOCK_BYTES];
        let offset = index * BLOCK_BYTES as u64;
        self.file.read_exact_at(&mut encrypted, offset)?;
        self.apply_cipher(index, &encrypted)
    }

    /// Encrypts or decrypts a block, which in counter mode is the same thing. The block's index is
    /// the high half of the counter, so no two blocks share a counter.
    fn apply_cipher(&self, index: u64, bytes: &[u8]) -> io::Result<Vec<u8>> {
        let counter = (u128::from(index) << 64).to_be_bytes();
        let cipher = Cipher::aes_256_ctr();
        Ok(encrypt(cipher, &self.key, Some(&counter), bytes)?)
    }
}

pub struct SpoolReader {
    spool: Spool,
    next_block: u64,
    block: io::Cursor<Vec<u8>>,
}

impl SpoolReader {
    /// Moves on to the file's next block, then to the tail, and after that to nothing.
    fn load_next_block(&mut self) -> io::Result<()> {
        let bytes = match &self.spool.file {
            Some(file) if self.next_block < file.block_count => file.read_block(self.next_block)?,
            _ => std::mem::take(&mut self.spool.tail),
        };
        self.block = io::Cursor::new(bytes);
        self.next_block += 1;
        Ok(())
    }
}

impl Read for SpoolReader {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        if self.block.position() == self.block.get_ref().len() as u64 {
            self.load_next_block()?;
        }
        self.block.read(into)
    }
}

/// Returns the error for a spool whose file failed. A full disk may be cleared, so it is retried.
pub fn spool_failed(error: io::Error) -> Error {
    let folder = std::env::temp_dir();
    Error::environment(format!(
        "cannot hold a large transaction in {}: {error}",
        folder.display()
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
            let mut spool = Spool::default();
            let mut rest = &all[..length];
            while !rest.is_empty() {
                let piece = rest.split_off(..random.usize(..=rest.len())).unwrap();
                spool.push(piece).unwrap();
            }
            assert_eq!(spool.file.is_some(), length >= BLOCK_BYTES);
            if let Some(EncryptedFile { file, .. }) = &spool.file {
                let mut stored = vec![0; BLOCK_BYTES];
                file.read_exact_at(&mut stored, 0).unwrap();
                assert!(memchr::memmem::find(&stored, b"secret").is_none());
                assert_eq!(file.metadata().unwrap().nlink(), 0);
            }
            let mut read = Vec::new();
            spool.into_reader().read_to_end(&mut read).unwrap();
            assert!(read == all[..length]);
        }
    }
}
