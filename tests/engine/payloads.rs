//! The payload types that come with the gate.

use waypost::ActorId;
use waypost::gate::{
    Bytes, Codec, Decode, Encode, Native, Outgoing, Refusal, Resume, ResumeToken, Status,
};

fn decoded<T: Decode>(payload: &'static [u8]) -> Result<T, Status> {
    T::decode(Bytes::from_static(payload)).map_err(|refusal| refusal.status())
}

#[test]
fn integers_are_little_endian_and_fill_their_payload() {
    let mut out = vec![9];
    0x0102_u16.encode(&mut out);
    (-2_i32).encode(&mut out);
    assert_eq!(out, [9, 2, 1, 0xfe, 0xff, 0xff, 0xff]);
    assert_eq!(decoded(&[2, 1]), Ok(0x0102_u16));
    assert_eq!(decoded::<u16>(&[2]), Err(Status::BadPayload));
    assert_eq!(decoded::<u16>(&[2, 1, 0]), Err(Status::BadPayload));
    assert_eq!([decoded(&[]), decoded(&[0])], [Ok(()), Err(Status::BadPayload)]);
}

fn encoded(value: impl Encode) -> Vec<u8> {
    let mut out = Vec::new();
    value.encode(&mut out);
    out
}

#[test]
fn flags_floats_arrays_and_ids_go_both_ways() {
    #[track_caller]
    fn assert_form<T: Encode + Decode + PartialEq + std::fmt::Debug>(
        value: T,
        bytes: &'static [u8],
    ) {
        assert_eq!(decoded(bytes).as_ref(), Ok(&value));
        assert_eq!(encoded(value), bytes);
        assert_eq!(decoded::<T>(&bytes[1..]), Err(Status::BadPayload));
    }
    assert_form(true, &[1]);
    assert_form(false, &[0]);
    assert_form(1.0_f32, &[0, 0, 0x80, 0x3f]);
    assert_form(-2.0_f64, &[0, 0, 0, 0, 0, 0, 0, 0xc0]);
    assert_form([1_u8, 2, 3], &[1, 2, 3]);
    assert_form(ActorId::new(258), &[2, 1, 0, 0, 0, 0, 0, 0]);
    assert_eq!(decoded::<bool>(&[2]), Err(Status::BadPayload));
}

#[test]
fn a_client_can_read_a_token_and_write_a_resume() {
    let token: ResumeToken = decoded(&[7; 16]).unwrap();
    assert_eq!(encoded(Resume::new(token, 3)), [&[7; 16][..], &3_u64.to_le_bytes()].concat());
}

#[test]
fn a_status_is_found_by_its_number() {
    for number in 1..=16 {
        assert_eq!(Status::try_from(number).map(|status| status as u16), Ok(number));
    }
    assert_eq!([0, 17, 1024].map(Status::try_from), [Err(0), Err(17), Err(1024)]);
}

#[test]
fn the_native_wire_sends_a_games_code_if_it_is_in_the_games_range() {
    for (code, status) in [(1024, 1024), (65_535, 65_535), (1023, 12), (66_560, 12), (-1, 12)] {
        let (refusal, mut out) = (Refusal::new(Status::Denied, "no").with_code(code), Vec::new());
        Native.encode(Outgoing::Close(&refusal), &mut out).unwrap();
        assert_eq!(u16::from_le_bytes([out[6], out[7]]), status, "code {code}");
    }
}
