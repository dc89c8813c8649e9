//! Values go to bytes and back, without a cluster.

use super::depth::{MAX_BUFFERED, MAX_LEVELS};
use super::samples::{COMPACT_KINDS, KINDS, Sample, Sampler};
use super::*;
use serde::{Deserialize, Serializer};

fn bytes_of<const COMPACT: bool>(value: &impl Serialize) -> Result<Vec<u8>, String> {
    let mut bytes = Vec::new();
    to_bytes::<_, COMPACT>(value, &mut bytes).map(|()| bytes)
}

fn cross<T: Serialize + DeserializeOwned>(value: &impl Serialize) -> Result<T, String> {
    from_bytes(&bytes_of::<false>(value)?)
}

#[track_caller]
fn assert_fails<T>(result: Result<T, String>, with: &str) {
    let error = result.err().expect("it should fail");
    assert!(error.contains(with), "{error}");
}

fn sample(seed: u64, kinds: u8) -> Sample {
    Sampler { rng: fastrand::Rng::with_seed(seed), kinds: 0..kinds }.any(6)
}

#[test]
fn every_sample_arrives_unchanged() {
    for seed in 0..10_000 {
        let sent = sample(seed, KINDS);
        assert_eq!(cross(&sent), Ok(sent), "seed {seed}");
    }
}

#[test]
fn every_plain_sample_arrives_unchanged_in_the_compact_form_which_is_postcard() {
    for seed in 0..5_000 {
        let sent = sample(seed, COMPACT_KINDS);
        let bytes = bytes_of::<true>(&sent).unwrap();
        assert_eq!(bytes[1..], postcard::to_stdvec(&sent).unwrap(), "seed {seed}");
        assert_eq!(from_bytes(&bytes), Ok(sent), "seed {seed}");
    }
}

#[test]
fn bytes_that_are_cut_short_or_run_on_are_refused_and_changed_ones_do_not_panic() {
    for seed in 0..3_000 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let named = bytes_of::<false>(&sample(seed, KINDS));
        for bytes in [named, bytes_of::<true>(&sample(seed, COMPACT_KINDS))] {
            let mut bytes = bytes.unwrap();
            let at = rng.usize(..bytes.len());
            assert!(from_bytes::<Sample>(&bytes[..at]).is_err(), "seed {seed}");
            assert_fails(from_bytes::<Sample>(&[&bytes[..], &[0]].concat()), "left over");
            bytes[at] = rng.u8(..);
            from_bytes::<Sample>(&bytes).ok();
        }
    }
}

#[test]
fn the_bytes_stay_as_other_builds_expect_them() {
    #[derive(Serialize)]
    struct Order {
        id: u8,
        gift: Option<()>,
    }
    let order = Order { id: 7, gift: Some(()) };
    assert_eq!(bytes_of::<false>(&order).unwrap(), b"\x04\xa2\x62id\x07\x64gift\xc6\xc7\x80");
    assert_eq!(bytes_of::<true>(&order).unwrap(), b"\x84\x07\x01");
    assert_fails(from_bytes::<u8>(b"\x44\x07"), "no known form");
}

#[test]
fn a_field_of_any_kind_is_passed_over_by_a_build_that_lacks_it() {
    #[derive(Serialize)]
    struct New {
        added: Sample,
        kept: u64,
    }
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Old {
        kept: u64,
    }
    for kept in 0..2_000 {
        assert_eq!(cross(&New { added: sample(kept, KINDS), kept }), Ok(Old { kept }));
    }
}

#[test]
fn a_field_that_is_written_but_not_read_is_refused_if_it_would_change() {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    #[serde(tag = "type", rename_all(serialize = "camelCase"))]
    struct Player {
        guild_id: Option<u8>,
    }
    assert_fails(cross::<Player>(&Player { guild_id: Some(1) }), "does not read");
    assert_eq!(cross(&Player { guild_id: None }), Ok(Player { guild_id: None }));
}

#[test]
fn a_field_that_is_left_out_where_position_counts_is_refused() {
    #[derive(Serialize, Deserialize)]
    struct Tuple(
        #[serde(default, skip_serializing_if = "Option::is_none")] Option<u8>,
        #[serde(default)] u8,
    );
    #[derive(Serialize)]
    struct Named {
        #[serde(skip_serializing_if = "Option::is_none")]
        guild: Option<u8>,
    }
    assert_fails(cross::<Tuple>(&Tuple(None, 1)), "does not fit");
    assert_fails(bytes_of::<true>(&Named { guild: None }), "`guild`");
}

#[test]
fn a_128_bit_number_in_the_buffer_is_refused_and_not_taken_for_a_narrower_one() {
    #[derive(Serialize, Deserialize)]
    #[serde(untagged)]
    enum Number {
        Wide(u128),
        Narrow(u64),
    }
    assert_fails(cross::<Number>(&Number::Wide(1)), "u128");
}

#[test]
fn bytes_and_lists_of_them_are_read_as_each_other() {
    let bytes = bytes::Bytes::from(vec![200; 1000]);
    assert_eq!(bytes_of::<false>(&bytes).unwrap()[4..], bytes);
    assert_eq!(cross(&bytes), Ok(bytes.to_vec()));
    assert_eq!(cross(&bytes.to_vec()), Ok(bytes));
}

#[test]
fn a_small_value_allocates_nothing_and_stays_on_its_stack() {
    struct StackLeft;
    impl Serialize for StackLeft {
        fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
            stacker::remaining_stack().serialize(out)
        }
    }
    let (mut bytes, mut read) = (Vec::with_capacity(64), None);
    // A new stack would be larger than this one.
    stacker::grow(1 << 20, || {
        let counted = allocation_counter::measure(|| {
            to_bytes::<_, false>(&(1, [StackLeft]), &mut bytes).unwrap();
            read = from_bytes::<(u8, [Option<usize>; 1])>(&bytes).ok();
        });
        assert_eq!(counted.count_total, 0);
    });
    assert!(matches!(read, Some((1, [Some(..0x10_0000)]))), "{read:?}");
}

/// One level for each link.
#[derive(Serialize, Deserialize)]
#[serde(transparent)]
struct Chain(Option<Box<Chain>>);

fn chain(links: u32) -> Chain {
    (0..links).fold(Chain(None), |rest, _| Chain(Some(rest.into())))
}

impl Chain {
    fn len(&self) -> u32 {
        std::iter::successors(self.0.as_ref(), |link| link.0.as_ref()).count() as u32
    }
}

impl Drop for Chain {
    fn drop(&mut self) {
        while let Some(mut next) = self.0.take() {
            self.0 = next.0.take();
        }
    }
}

#[test]
fn the_depth_limit_holds_on_both_sides_in_both_forms() {
    for (write, link) in [(bytes_of::<false> as fn(&Chain) -> _, SOME), (bytes_of::<true>, 1)] {
        assert_fails(write(&chain(MAX_LEVELS + 1)), "20000 levels");
        let mut bytes = write(&chain(MAX_LEVELS)).unwrap();
        assert_eq!(from_bytes::<Chain>(&bytes).unwrap().len(), MAX_LEVELS);
        bytes.insert(1, link);
        assert_fails(from_bytes::<Chain>(&bytes), "20000 levels");
        bytes[0] = write(&chain(0)).unwrap()[0];
        assert_fails(from_bytes::<Chain>(&bytes), "header");
    }
}

#[test]
fn depth_inside_the_buffer_crosses_even_from_a_small_stack() {
    #[derive(Serialize, Deserialize)]
    struct Flat {
        #[serde(flatten)]
        variant: Variant,
    }
    #[derive(Serialize, Deserialize)]
    enum Variant {
        Holds { chain: Chain },
    }
    let sent = Flat { variant: Variant::Holds { chain: chain(19_000) } };
    let Variant::Holds { chain } =
        stacker::grow(64 << 10, || cross::<Flat>(&sent)).unwrap().variant;
    assert_eq!(chain.len(), 19_000);
}

#[test]
fn the_buffer_has_its_own_depth_limit() {
    #[derive(Serialize, Deserialize)]
    #[serde(tag = "kind")]
    enum List {
        End,
        More { rest: Box<List> },
    }
    let list = |levels| (1..levels).fold(List::End, |rest, _| List::More { rest: rest.into() });
    let bytes = bytes_of::<false>(&list(MAX_BUFFERED)).unwrap();
    assert!(bytes_of::<false>(&from_bytes::<List>(&bytes).unwrap()) == Ok(bytes));
    assert_fails(cross::<List>(&list(MAX_BUFFERED + 1)), "6000 levels");
}
