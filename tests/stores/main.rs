//! The real stores. Both pass the tests of `contract` and `engine`. Those of PostgreSQL need its feature,
//! and its server's programs.

mod contract;
mod engine;
#[cfg(feature = "postgres")]
#[path = "../support/loopback.rs"]
mod loopback;
#[cfg(feature = "postgres")]
mod postgres;
#[cfg(feature = "postgres")]
#[path = "../support/postgres_server.rs"]
mod postgres_server;
mod rows;
mod sqlite;

/// Takes an expression that makes an empty [`Site`](rows::Site).
#[macro_export]
macro_rules! shared_tests {
    ($site:expr) => {
        $crate::shared_tests!($site, contract:
            a_load_makes_a_row_and_each_later_one_takes_it_over
            an_old_owner_is_fenced_also_after_a_delete
            a_repeat_is_made_and_a_lower_sequence_is_not
            one_commit_answers_for_each_write_in_its_order
            every_bit_of_ids_and_contents_survives
            pages_of_due_rows_leave_none_out
            a_row_is_due_only_while_it_has_a_time
            a_row_of_64_mib_survives
            looking_for_a_row_makes_none
            one_cluster_at_a_time_may_reserve_it
            many_may_create_one_store_at_once
            rivals_for_the_same_rows_neither_fail_nor_share_an_owner
        );
        $crate::shared_tests!($site, engine:
            what_was_answered_is_there_for_the_next_engine
            a_timer_fires_in_the_next_engine_unasked
            a_second_engine_is_refused_until_the_first_has_ended
            ids_that_are_only_read_or_deleted_get_no_row
        );
    };
    ($site:expr, $module:ident: $($test:ident)*) => {$(
        #[test]
        fn $test() {
            $crate::$module::$test(&$site);
        }
    )*};
}
