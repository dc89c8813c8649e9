//! Why etcd could not be used, in one line.

use super::layout::BadRecord;
use std::error::Error;
use std::time::Duration;

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("{0}")]
    Client(String),
    #[error("no answer within {0:.1?}")]
    Silent(Duration),
    #[error("the watch on the members ended: {0}")]
    WatchEnded(String),
    #[error("the key {key} {cause}")]
    Record { key: String, cause: BadRecord },
    #[error("node {0} has another secret")]
    Secret(u32),
    #[error("a transaction's answer lacks its read")]
    NoRead,
}

impl From<etcd_client::Error> for Failure {
    /// A gRPC status prints all its layers and metadata, where only the root cause helps.
    fn from(error: etcd_client::Error) -> Self {
        let etcd_client::Error::GRpcStatus(status) = error else {
            return Self::Client(error.to_string());
        };
        let root = std::iter::successors(status.source(), |&cause| cause.source()).last();
        Self::Client(root.map_or_else(|| status.message().into(), ToString::to_string))
    }
}
