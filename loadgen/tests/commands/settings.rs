//! `loadgen serve --config` reads files as people save them, and names what is wrong in them.

use std::io::{Read, Write};
use std::net::TcpStream;

use tempfile::NamedTempFile;
use waypost::Config;

use crate::process::{Server, loadgen};
use crate::refusals::assert_refused;

fn file(contents: impl AsRef<[u8]>) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, contents).unwrap();
    file
}

fn applied(contents: impl AsRef<[u8]>, flags: &str) -> Config {
    let mut command = loadgen(&format!("serve --print-config {flags} --config"));
    let output = command.arg(file(contents).path()).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    toml::from_slice(&output.stdout).unwrap()
}

#[test]
fn flags_override_the_file_which_overrides_the_demo_s_defaults() {
    let text = "shards = 7\nlease = '9s'\nmax_actors = 5";
    let summary = |c: Config| (c.shards, c.lease.as_secs(), c.max_actors, c.max_per_actor, c.pin);
    assert_eq!(summary(applied(text, "")), (7, 9, 5, 1 << 16, true));
    let flags = "--shards 3 --lease-ms 2000 --link 127.0.0.1:0 --secret-file unread";
    assert_eq!(summary(applied(text, flags)), (3, 2, 5, 1 << 16, false));
    assert!(applied("pin = true", flags).pin);
}

#[test]
fn a_file_saved_on_windows_reads_the_same() {
    let text = include_str!("../../../docs/waypost.toml").replace("retries = 5", "retries = 6");
    let mut expected = Config::default();
    expected.retries = 6;
    let crlf = text.replace('\n', "\r\n");
    assert_eq!(applied(format!("\u{feff}{crlf}"), ""), expected);
    assert_eq!(applied([b"# caf\xe9\r\n", crlf.as_bytes()].concat(), ""), expected);

    let utf16: Vec<_> =
        format!("\u{feff}{crlf}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let utf16 = file(utf16);
    assert_refused(loadgen("serve --config").arg(utf16.path()), "UTF-16; save it as UTF-8");
}

#[test]
fn a_mistake_is_named_with_its_key_and_its_reason() {
    for (text, cause) in [
        ("windw = 1", "unknown field `windw`"),
        ("[cluster]\nlease = '1s'", "unknown field `cluster`"),
        ("\"a\\nb\" = 1", "unknown field `a b`"),
        ("window = 0", "`window`: 0 is not between 1 and 65536"),
        ("window = -1", "`window`: invalid value: integer `-1`"),
        ("lease = 5", "`lease`: invalid type: integer `5`, expected a duration"),
        ("linger = 'soon'", "`linger`: invalid value: string \"soon\", expected a duration"),
        ("max_frame_bytes = 'big'", "`max_frame_bytes`: invalid value: string \"big\""),
        ("pin = true\r\nlease = 5s\r\n", "line 2, \"lease = 5s\": "),
        ("pin = true\npin = false", "line 2, \"pin = false\": duplicate key"),
    ] {
        assert_refused(loadgen("serve --config").arg(file(text).path()), cause);
    }
    assert_refused(&mut loadgen("serve --config no/such/file"), "cannot read \"no/such/file\"");
    let huge = file("#".repeat(2 << 20));
    assert_refused(loadgen("serve --config").arg(huge.path()), "larger than 1 MiB");
}

#[test]
fn the_file_reaches_the_gate() {
    let (settings, mut command) = (file("shards = 1\nmax_frame_bytes = '1 KiB'"), loadgen("serve"));
    command.arg("--config").arg(settings.path());
    let server = Server::of(command);
    let (mut client, mut refusal) = (TcpStream::connect(server.gate).unwrap(), Vec::new());
    client.write_all(&[0, 8, 0, 0, 1, 0, 0, 0, 1, 0, 0, 0]).unwrap();
    client.read_to_end(&mut refusal).unwrap();
    assert_eq!(refusal[4..8], [0, 0, 14, 0], "a frame of 2 KiB closes the session with BadFrame");
}
