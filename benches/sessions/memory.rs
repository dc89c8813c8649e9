//! Resident memory for each idle session with its player.

use crate::client::{ECHO, HEADER, RESUMABLE, connect, expect, frame, login};
use crate::server::Server;
use std::io::{self, Write};

const SHARDS: usize = 2;

pub fn run(counts: &[u64]) -> io::Result<()> {
    println!("Growth of a fresh server with {SHARDS} shards, in resident bytes for each session.");
    println!("All log in at once and make one request. The kernel's sockets are not counted.\n");
    println!("{:>10}{:>10}{:>12}", "sessions", "plain", "resumable");
    for &count in counts {
        let (plain, resumable) = (measure(count, false)?, measure(count, true)?);
        println!("{count:>10}{plain:>10.0}{resumable:>12.0}");
    }
    println!();
    Ok(())
}

fn measure(count: u64, resumable: bool) -> io::Result<f64> {
    let server = Server::start(SHARDS)?;
    let before = server.resident_bytes()?;
    let clients = (0..count).map(|_| connect(server.address)).collect::<io::Result<Vec<_>>>()?;
    let echo = frame(ECHO, &[7; 64 - HEADER]);
    let (ask_token, token) = (frame(RESUMABLE, &[]), frame(RESUMABLE, &[0; 16]));
    for (id, mut client) in (0..).zip(&clients) {
        client.write_all(
            &[&login(id)[..], if resumable { &ask_token[..] } else { &[] }, &echo].concat(),
        )?;
    }
    for (id, client) in (0..).zip(&clients) {
        expect(client, &login(id), login(id).len())?;
        if resumable {
            expect(client, &token[..HEADER], token.len())?;
        }
        expect(client, &echo, echo.len())?;
    }
    Ok((server.resident_bytes()? - before) / count as f64)
}
