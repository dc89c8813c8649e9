//! Users' values as a store keeps them: always by name, and never read in part.

use super::encoding::{from_all_bytes, to_bytes};
use super::handles::{decoding_for, encoding_for_a_store};
use super::schema::naming;
use crate::Error;
use crate::id::EngineId;
use serde::Serialize;
use serde::de::DeserializeOwned;

pub fn encode<T: Serialize>(value: &T) -> Result<Vec<u8>, Error> {
    let mut bytes = Vec::with_capacity(384);
    let encode = || naming::<T, _>("encode", || to_bytes::<T, false>(value, &mut bytes));
    encoding_for_a_store(encode).map(|()| bytes)
}

pub fn decode<Stored, T>(bytes: &[u8], engine: EngineId) -> Result<T, Error>
where
    Stored: Serialize + DeserializeOwned + Into<T>,
{
    naming::<Stored, _>("decode", || {
        decoding_for(engine, || from_all_bytes(bytes)).map(Stored::into)
    })
}
