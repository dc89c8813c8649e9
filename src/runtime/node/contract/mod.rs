//! One test suite for every back end of the cluster directory.

mod cases;
mod client;
#[cfg(feature = "etcd")]
mod etcd;
#[cfg(feature = "etcd")]
#[path = "../../../../tests/support/etcd_server.rs"]
mod etcd_server;
#[cfg(feature = "etcd")]
#[path = "../../../../tests/support/loopback.rs"]
mod loopback;

use super::acceptor::Acceptor;
use super::embedded::{Guest, Host};
use crate::protocol::DirectoryState;
use crate::protocol::link::handshake::Credentials;
use client::{Client, PATIENCE};

const SECRET: &[u8] = b"a secret that only tests use";

/// Two nodes' ways into one empty directory. The fields drop in this order.
struct Pair {
    first: Client,
    second: Client,
    _server: Box<dyn std::any::Any>,
}

fn host_and_guest() -> Pair {
    let listener = mio::net::TcpListener::bind(([127, 0, 0, 1], 0).into()).unwrap();
    let (address, mut acceptor) = (listener.local_addr().unwrap(), None);
    let own = Credentials::new(SECRET, (1, 1), true);
    let first = Client::new(|reporter| {
        let host = Host::start(
            DirectoryState::new(0, std::time::Duration::ZERO, super::wall_clock(), 0),
            PATIENCE,
            reporter,
        )
        .unwrap();
        let admit = host.admit();
        acceptor = Some(
            Acceptor::start(listener, own.clone(), move |agreed, stream| {
                admit(stream, agreed.cipher)
            })
            .unwrap(),
        );
        host
    });
    let second =
        Client::new(|reporter| Guest::start(address.to_string(), own, PATIENCE, reporter).unwrap());
    Pair { first, second, _server: Box::new(acceptor) }
}

fn guest_and_host() -> Pair {
    let Pair { first, second, _server } = host_and_guest();
    Pair { first: second, second: first, _server }
}

macro_rules! for_every_back_end {
    ($($case:ident,)*) => {$(
        mod $case {
            fn check(pair: super::Pair) {
                super::cases::$case(&pair.first, &pair.second);
            }

            #[test]
            fn host() {
                check(super::host_and_guest());
            }

            #[test]
            fn guest() {
                check(super::guest_and_host());
            }

            #[cfg(feature = "etcd")]
            #[test]
            fn etcd() {
                check(super::etcd::pair());
            }
        }
    )*};
}

for_every_back_end! {
    a_repeated_join_gives_the_same_member,
    a_node_number_is_taken_until_its_member_leaves,
    joins_at_once_get_distinct_members_and_one_wins_a_number,
    a_swap_needs_the_current_epoch,
    one_of_many_swaps_at_once_wins,
    an_entry_outlives_its_owner_who_comes_back_under_the_same_number,
 locks_and_actors_have_keys_of_their_own,
 epochs_start_at_the_wall_clock,
 a_stale_swap_among_many_loses_alone,
    an_ended_ticket_stays_ended_when_its_lease_id_returns,
    a_lease_ends_unless_it_is_renewed,
    a_renewal_overtakes_a_flood_of_queries,
}
