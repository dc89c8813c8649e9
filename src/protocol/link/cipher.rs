//! A connection's bytes after its handshake, as records: `u16 length | ciphertext and tag`.

use super::Fault;
use snow::StatelessTransportState;
use std::sync::Arc;

const TAG_BYTES: usize = 16;
const MAX_PLAINTEXT: usize = u16::MAX as usize - TAG_BYTES;

/// The two directions, which may be used on different threads.
pub struct Cipher {
    pub sealer: Sealer,
    pub opener: Opener,
}

impl Cipher {
    pub(super) fn new(keys: StatelessTransportState) -> Self {
        let keys = Arc::new(keys);
        let opener = Opener { keys: keys.clone(), records: 0, partial: Vec::new() };
        Self { sealer: Sealer { keys, records: 0 }, opener }
    }
}

pub struct Sealer {
    keys: Arc<StatelessTransportState>,
    records: u64,
}

impl Sealer {
    /// Writes the records to the start of `out`, which only grows, and returns their length.
    pub fn seal(&mut self, plain: &[u8], out: &mut Vec<u8>) -> usize {
        let total = plain.len() + plain.len().div_ceil(MAX_PLAINTEXT) * (2 + TAG_BYTES);
        out.resize(out.len().max(total), 0);
        for (plain, record) in
            plain.chunks(MAX_PLAINTEXT).zip(out.chunks_mut(2 + MAX_PLAINTEXT + TAG_BYTES))
        {
            let len = self.keys.write_message(self.records, plain, &mut record[2..]);
            record[..2].copy_from_slice(&(len.expect("the record fits") as u16).to_le_bytes());
            self.records += 1;
        }
        total
    }
}

pub struct Opener {
    keys: Arc<StatelessTransportState>,
    records: u64,
    /// The start of a record.
    partial: Vec<u8>,
}

impl Opener {
    /// Writes the plaintext of the records that `input` completes to the start of `out`, which only
    /// grows, and returns its length.
    pub fn open(&mut self, input: &[u8], out: &mut Vec<u8>) -> Result<usize, Fault> {
        let mut partial = std::mem::take(&mut self.partial);
        let is_joined = !partial.is_empty();
        partial.extend_from_slice(if is_joined { input } else { &[] });

        let (mut rest, mut len) = (if is_joined { &partial[..] } else { input }, 0);
        out.resize(out.len().max(rest.len()), 0);
        while let Some((&length, behind)) = rest.split_first_chunk()
            && let Some((record, behind)) =
                behind.split_at_checked(u16::from_le_bytes(length).into())
        {
            let read = self.keys.read_message(self.records, record, &mut out[len..]);
            len += read.map_err(|_| "a record was changed, repeated or left out on its way")?;
            (self.records, rest) = (self.records + 1, behind);
        }
        let left = rest.len();
        match is_joined {
            true => _ = partial.drain(..partial.len() - left),
            false => partial.extend_from_slice(&input[input.len() - left..]),
        }
        self.partial = partial;
        Ok(len)
    }
}

#[cfg(all(test, not(waypost_loom)))]
mod tests {
    use super::*;
    use crate::protocol::link::handshake::{Credentials, Purpose, greeting, hello, welcome};

    fn connect(wishes: [bool; 2]) -> [Option<Cipher>; 2] {
        let [dialler, acceptor] = wishes.map(|wish| Credentials::new(b"secret", (1, 1), wish));
        let (dialling, hello) = hello(&dialler, &greeting([1; 32]), Purpose::Directory).unwrap();
        let (accepted, answer) =
            welcome(&acceptor, &greeting([1; 32]), hello[..].try_into().unwrap()).unwrap();
        [dialling.on_welcome(&answer).unwrap().cipher, accepted.cipher]
    }

    fn seal(plain: &[u8]) -> (Vec<u8>, Opener) {
        let ([near, far], mut records) = (connect([true; 2]), Vec::new());
        near.unwrap().sealer.seal(plain, &mut records);
        (records, far.unwrap().opener)
    }

    #[test]
    fn a_connection_is_in_the_clear_only_if_both_ends_want_that() {
        for wishes in [[false, false], [true, false], [false, true]] {
            assert_eq!(connect(wishes).map(|cipher| cipher.is_some()), [wishes.contains(&true); 2]);
        }
    }

    #[test]
    fn records_open_however_they_are_cut() {
        let plain: Vec<_> = (0..2 * MAX_PLAINTEXT + 1).map(|at| (at % 251) as u8).collect();
        for piece in [1, 17, 65_537, 65_538, usize::MAX] {
            let ((records, mut opener), mut out, mut opened) =
                (seal(&plain), Vec::new(), Vec::new());
            for bytes in records.chunks(piece) {
                let len = opener.open(bytes, &mut out).unwrap();
                opened.extend_from_slice(&out[..len]);
            }
            assert!(opened == plain, "in pieces of {piece}");
        }
    }

    #[test]
    fn no_changed_or_repeated_record_opens() {
        let (records, mut opener) = seal(b"a message");
        assert!(opener.open(&records.repeat(2), &mut Vec::new()).is_err());
        for at in 0..records.len() {
            let (mut changed, mut opener) = seal(b"a message");
            changed[at] ^= 1;
            assert!(matches!(opener.open(&changed, &mut Vec::new()), Err(_) | Ok(0)), "byte {at}");
        }
    }
}
