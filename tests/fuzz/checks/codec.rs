//! The native codec against a plain reading of the wire.

use super::frame::{self, Frame, Tail};
use waypost::gate::{Codec, Decoded, Native, Outgoing, Status};

pub fn check(mut input: &[u8]) {
    let (frames, tail) = frame::split(input, usize::MAX);
    for frame in frames {
        check_frame(input, &frame);
        input = &input[frame.size()..];
    }
    match (Native.decode(input, 0), tail) {
        (Err(refusal), Tail::BadLength) => assert_eq!(refusal.status(), Status::BadFrame),
        (Ok(Decoded::Incomplete { need, .. }), Tail::Empty | Tail::Unfinished) => {
            assert!(need > input.len(), "the gate would wait for bytes that it has");
        }
        (found, _) => panic!("found {found:?} in a tail that is {tail:?}"),
    }
}

fn check_frame(input: &[u8], frame: &Frame) {
    let Ok(Decoded::Frame { header, payload, len, .. }) = Native.decode(input, 0) else {
        panic!("missed {frame:?}");
    };
    let rpc = (frame.rpc != 0).then_some(u64::from(frame.rpc));
    assert_eq!((header.opcode, header.rpc, len), (frame.opcode, rpc, frame.size()));
    assert_eq!(input[payload], frame.payload);

    for cut in 0..len {
        let found = Native.decode(&input[..cut], cut.saturating_sub(1));
        assert!(
            matches!(found, Ok(Decoded::Incomplete { need, .. }) if cut < need && need <= len),
            "found {found:?} in the first {cut} of {len} bytes"
        );
    }

    // Output is appended to a buffer that already holds other frames.
    let mut written = input[..len].to_vec();
    Native.encode(Outgoing::Reply(header, &frame.payload), &mut written).expect("it fits a frame");
    assert_eq!(written, [&input[..len], &Frame { status: 0, ..frame.clone() }.to_bytes()].concat());
}
