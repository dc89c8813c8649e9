//! Clusters of real `loadgen serve` processes, and what each failure may cost.
//!
//! With the feature `etcd`, the cases also run against a real etcd, which must be on the PATH.
//! The feature `postgres` adds a case that starts a real PostgreSQL.

/// Makes a test for each directory from each function that takes a `Fleet`.
macro_rules! with_each_directory {
    ($($case:ident),* $(,)?) => {$(
        mod $case {
            use crate::support::Fleet;

            #[test]
            fn embedded() {
                super::$case(&Fleet::embedded());
            }

            #[cfg(feature = "etcd")]
            #[test]
            fn etcd() {
                super::$case(&Fleet::etcd());
            }
        }
    )*};
}

mod deaths;
mod drain;
#[cfg(feature = "etcd")]
mod etcd;
mod joining;
mod moves;
#[cfg(feature = "postgres")]
mod postgres;
mod refusals;
mod stored;
mod support;
