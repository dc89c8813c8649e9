//! The native codec, on 64-byte frames.

use criterion::{Criterion, Throughput};
use std::hint::black_box;
use waypost::gate::{Codec, Decoded, Header, Native, Outgoing};

const FRAMES: u64 = 1000;

pub fn framing(criterion: &mut Criterion) {
    // The gate reaches its codec through a trait object too.
    let codec: &dyn Codec = black_box(&Native);
    let payload = vec![7u8; 52];
    let encode = |out: &mut Vec<u8>| {
        out.clear();
        for rpc in 1..=FRAMES {
            let header = Header::new(1, Some(rpc));
            codec.encode(Outgoing::Reply(header, &payload), out).unwrap();
        }
        assert_eq!(out.len() as u64, 64 * FRAMES);
    };
    let mut stream = Vec::new();
    encode(&mut stream);

    let mut group = criterion.benchmark_group("framing");
    group.throughput(Throughput::Elements(FRAMES));
    group.bench_function("encode_1000", |b| b.iter(|| encode(black_box(&mut stream))));
    group.bench_function("decode_1000", |b| {
        b.iter(|| {
            let (mut input, mut frames) = (black_box(&stream[..]), 0);
            while let Ok(Decoded::Frame { header, len, .. }) = codec.decode(input, 0) {
                frames += 1;
                assert_eq!(header.rpc, Some(frames));
                input = &input[len..];
            }
            assert_eq!(frames, FRAMES);
        });
    });
}
