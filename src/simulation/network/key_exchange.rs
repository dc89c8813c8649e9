//! A key exchange that keeps no secret. X25519 would take a third of a simulation's time.

use snow::params::{CipherChoice, DHChoice, HashChoice, NoiseParams};
use snow::resolvers::{CryptoResolver, RingResolver};
use snow::types::{Cipher, Dh, Hash, Random};
use snow::{Builder, Error};

/// The rest of the handshake and the cipher are the real ones.
pub fn builder(params: NoiseParams) -> Builder<'static> {
    Builder::with_resolver(params, Box::new(Constant))
}

struct Constant;

const KEY: [u8; 32] = [9; 32];

impl CryptoResolver for Constant {
    fn resolve_rng(&self) -> Option<Box<dyn Random>> {
        RingResolver.resolve_rng()
    }

    fn resolve_dh(&self, _: &DHChoice) -> Option<Box<dyn Dh>> {
        Some(Box::new(Self))
    }

    fn resolve_hash(&self, choice: &HashChoice) -> Option<Box<dyn Hash>> {
        RingResolver.resolve_hash(choice)
    }

    fn resolve_cipher(&self, choice: &CipherChoice) -> Option<Box<dyn Cipher>> {
        RingResolver.resolve_cipher(choice)
    }
}

impl Dh for Constant {
    fn name(&self) -> &'static str {
        "25519"
    }

    fn pub_len(&self) -> usize {
        KEY.len()
    }

    fn priv_len(&self) -> usize {
        KEY.len()
    }

    fn set(&mut self, _: &[u8]) {}

    fn generate(&mut self, _: &mut dyn Random) -> Result<(), Error> {
        Ok(())
    }

    fn pubkey(&self) -> &[u8] {
        &KEY
    }

    fn privkey(&self) -> &[u8] {
        &KEY
    }

    fn dh(&self, _: &[u8], out: &mut [u8]) -> Result<(), Error> {
        out[..KEY.len()].copy_from_slice(&KEY);
        Ok(())
    }
}
