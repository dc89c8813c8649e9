//! The payload types that come with the gate.

use waypost::gate::{Bytes, Decode, Encode, Status};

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
