//! The files in `tests/fixtures/`, which hold each version of what is stored or crosses nodes.

use serde::Serialize;
use serde::de::DeserializeOwned;
use std::collections::BTreeSet;
use std::path::Path;

/// Returns the file's bytes, once they have proved to be what this build has `written`.
#[track_caller]
pub fn check(name: &str, written: &[u8]) -> Vec<u8> {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name);
    if !path.exists() && std::env::var_os("WRITE_FIXTURES").is_some() {
        std::fs::write(&path, written).unwrap();
    }
    let how = "`WRITE_FIXTURES=1 cargo test --lib --features etcd fixture` writes a missing one";
    let stored = std::fs::read(&path).unwrap_or_else(|error| panic!("{name}: {error}; {how}"));
    assert!(stored == written, "{name} is not what this build writes, so raise the version; {how}");
    stored
}

/// Fails unless the samples show each variant of the enum, so that no new one is left out.
#[track_caller]
pub fn every_variant<T: Serialize + DeserializeOwned, const N: usize>(samples: [T; N]) -> [T; N] {
    let tags: BTreeSet<_> = samples.iter().map(|s| postcard::to_stdvec(s).unwrap()[0]).collect();
    let missing = (0..=127).find(|tag| !tags.contains(tag)).unwrap();
    // No variant has this tag, so its failure is that of an unknown one.
    let failure = |tag| postcard::from_bytes::<T>(&[tag]).err();
    let name = std::any::type_name::<T>();
    assert_eq!(failure(missing), failure(127), "no sample shows variant {missing} of {name}");
    samples
}

/// Some slot's key, whose fields only its table can set.
pub fn key<Key: DeserializeOwned>() -> Key {
    postcard::from_bytes(&[5, 2]).unwrap()
}

pub fn node_info() -> crate::protocol::NodeInfo {
    use crate::protocol::IdSet;
    crate::protocol::NodeInfo {
        node: 1,
        link: ([127, 0, 0, 1], 0).into(),
        name: Some("localhost:1".into()),
        shards: 1,
        hosts_actors: true,
        max_transfer_bytes: 1 << 20,
        types: [11, 12].into(),
        factories: [
            IdSet::Range { first: 14, last: 15 },
            IdSet::Named { kind: 16, is_durable: true },
        ]
        .into(),
        incarnation: 13,
    }
}
