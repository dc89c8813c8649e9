//! Resident memory for each idle session with its player.

use crate::client::{ECHO, HEADER, RESUMABLE, connect, expect, frame, login};
use crate::server::Server;
use std::io::{self, Write};
use std::net::TcpStream;

const SHARDS: usize = 2;
/// These pay what a server pays once: the pages of its code, its read buffers and its histograms.
const FIRST_SESSIONS: usize = 10;
const LOGINS_AT_ONCE: usize = 50;

struct Growth {
    once: f64,
    each: f64,
}

pub fn run(counts: &[usize]) -> io::Result<()> {
    println!("Resident bytes for each further session, in a server with {SHARDS} shards.");
    println!("Each logs in, {LOGINS_AT_ONCE} at a time or all at once, and makes one request.");
    println!("The kernel's sockets are not counted.\n");
    println!(
        "  sessions     plain   resumable   all at once   the first {FIRST_SESSIONS}, together"
    );
    for &count in counts {
        let Growth { once, each: plain } = measure(count, LOGINS_AT_ONCE, false)?;
        let resumable = measure(count, LOGINS_AT_ONCE, true)?.each;
        let storm = measure(count, count, false)?.each;
        println!("{count:>10}{plain:>10.0}{resumable:>12.0}{storm:>14.0}{once:>25.0}");
    }
    println!();
    Ok(())
}

fn measure(count: usize, at_once: usize, resumable: bool) -> io::Result<Growth> {
    let server = Server::start(SHARDS)?;
    let (mut clients, mut resident) = (Vec::new(), vec![server.resident_bytes()?]);
    for more in [FIRST_SESSIONS, count] {
        let start = clients.len();
        for id in start..start + more {
            clients.push((id as u64, connect(server.address)?));
        }
        clients[start..].chunks(at_once).try_for_each(|batch| log_in(batch, resumable))?;
        resident.push(server.resident_bytes()?);
    }
    Ok(Growth { once: resident[1] - resident[0], each: (resident[2] - resident[1]) / count as f64 })
}

fn log_in(clients: &[(u64, TcpStream)], resumable: bool) -> io::Result<()> {
    let (echo, token) = (frame(ECHO, &[7; 64 - HEADER]), frame(RESUMABLE, &[0; 16]));
    let ask_for_token = if resumable { frame(RESUMABLE, &[]) } else { Vec::new() };
    for (id, client) in clients {
        (&*client).write_all(&[&login(*id)[..], &ask_for_token, &echo].concat())?;
    }
    for (id, client) in clients {
        expect(client, &login(*id), login(*id).len())?;
        if resumable {
            expect(client, &token[..HEADER], token.len())?;
        }
        expect(client, &echo, echo.len())?;
    }
    Ok(())
}
