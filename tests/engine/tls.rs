//! Certificates and handshakes.

use crate::support::*;
use std::io::Write;
use std::net::SocketAddr;
use std::path::Path;
use std::sync::{Arc, Mutex, mpsc};
use waypost::gate::rustls::server::{ClientHello, ResolvesServerCert, WebPkiClientVerifier};
use waypost::gate::rustls::sign::CertifiedKey;
use waypost::gate::rustls::{self, ClientConfig, ServerConfig};
use waypost::gate::{Bytes, CertificateError, Certificates, Gate, Login, Native};

fn connect(gate: SocketAddr, config: ClientConfig) -> LayeredClient {
    LayeredClient::over(gate, ClientLayers::silent(Stack::TLS, Some(config.into())))
}

fn assert_pings(client: &mut LayeredClient) {
    assert_eq!(client.ask(PING, 1, b"ping"), Frame::reply(PING, 1, b"ping"));
}

fn save(
    folder: &Path,
    chain: impl AsRef<[u8]>,
    key: impl AsRef<[u8]>,
) -> Result<Certificates, CertificateError> {
    std::fs::write(folder.join("chain.pem"), chain).unwrap();
    std::fs::write(folder.join("key.pem"), key).unwrap();
    Certificates::from_pem_files(folder.join("chain.pem"), folder.join("key.pem"))
}

#[test]
fn files_work_as_people_save_them() {
    let (folder, engine) = (tempfile::tempdir().unwrap(), engine(1));
    let (chain, key) = (USUAL.certificate.pem(), USUAL.key.serialize_pem());
    let forms: [fn(&str) -> String; 4] = [
        |text| text.replace('\n', "\r\n"),
        |text| format!("\u{feff}{text}"),
        |text| text.trim_end().to_owned(),
        |text| format!("Bag Attributes\n    friendlyName: Zoë\n{text}\n\n"),
    ];
    let joined = (key.clone() + &chain, key.clone() + &chain);
    for (chain, key) in forms.map(|form| (form(&chain), form(&key))).into_iter().chain([joined]) {
        let gate = gate().tls(save(folder.path(), chain, key).unwrap());
        assert_pings(&mut connect(engine.listen("127.0.0.1:0", gate).unwrap(), USUAL.client()));
    }
}

#[test]
fn a_chain_is_whole_also_if_its_files_were_joined_with_no_newline() {
    let (folder, engine, issuer) = (tempfile::tempdir().unwrap(), engine(1), Identity::new());
    let chain = USUAL.certificate.pem().trim_end().to_owned() + &issuer.certificate.pem();
    let gate = gate().tls(save(folder.path(), chain, USUAL.key.serialize_pem()).unwrap());
    let mut socket =
        std::net::TcpStream::connect(engine.listen("127.0.0.1:0", gate).unwrap()).unwrap();
    let name = "game.example".try_into().unwrap();
    let mut client = rustls::ClientConnection::new(USUAL.client().into(), name).unwrap();
    client.complete_io(&mut socket).unwrap();
    assert_eq!(client.peer_certificates().unwrap(), [USUAL.der().0, issuer.der().0].concat());
}

#[test]
fn a_wrong_file_is_named_with_its_fault() {
    let folder = tempfile::tempdir().unwrap();
    let (chain, key) = (USUAL.certificate.pem().into_bytes(), USUAL.key.serialize_pem());
    let block = |label| format!("-----BEGIN {label}-----\nAAAA\n-----END {label}-----\n");
    let cases = [
        (key.clone().into_bytes(), key.clone(), "chain.pem\" holds no PEM certificate"),
        (USUAL.certificate.der().to_vec(), key.clone(), "chain.pem\" is not PEM text"),
        (chain[..100].to_vec(), key.clone(), "chain.pem\" is cut off"),
        (include_bytes!("../fixtures/certificate-version-1.pem").into(), key.clone(), "version 1"),
        (block("CERTIFICATE").into_bytes(), key, "chain.pem\" begins with a certificate that"),
        (chain.clone(), USUAL.certificate.pem(), "key.pem\" holds no PEM private key"),
        (chain.clone(), block("ENCRYPTED PRIVATE KEY"), "key.pem\" holds a key with a password"),
        (chain.clone(), block("PRIVATE KEY"), "key.pem\" must hold RSA"),
        (chain, Identity::new().key.serialize_pem(), "key.pem\" is not the key of the first"),
    ];
    for (chain, key, words) in cases {
        let error = save(folder.path(), chain, key).unwrap_err().to_string();
        assert!(error.contains(words), "{error}");
    }
    let error = Certificates::from_pem_files("missing.pem", "key.pem").unwrap_err().to_string();
    assert!(error.starts_with("\"missing.pem\" cannot be read"), "{error}");
}

#[test]
fn a_reload_reaches_new_clients_and_a_bad_one_changes_nothing() {
    let (folder, engine, renewed) = (tempfile::tempdir().unwrap(), engine(1), Identity::new());
    let certificates = save(folder.path(), USUAL.certificate.pem(), USUAL.key.serialize_pem());
    let certificates = certificates.unwrap();
    let gate = engine.listen("127.0.0.1:0", gate().tls(certificates.clone())).unwrap();
    let mut first = connect(gate, USUAL.client());
    assert_pings(&mut first);

    save(folder.path(), renewed.certificate.pem(), USUAL.key.serialize_pem()).unwrap_err();
    certificates.reload().unwrap_err();
    assert_pings(&mut connect(gate, USUAL.client()));

    save(folder.path(), renewed.certificate.pem(), renewed.key.serialize_pem()).unwrap();
    certificates.reload().unwrap();
    assert_pings(&mut connect(gate, renewed.client()));
    assert_pings(&mut first);
}

#[test]
fn a_login_sees_the_name_and_the_certificate_that_the_users_own_config_asks_for() {
    let (engine, player) = (engine(1), Identity::new());
    let verifier = WebPkiClientVerifier::builder_with_provider(player.roots().into(), provider());
    let builder = ServerConfig::builder_with_provider(provider());
    let builder = builder.with_safe_default_protocol_versions().unwrap();
    let builder = builder.with_client_cert_verifier(verifier.build().unwrap());
    let config = builder.with_single_cert(USUAL.der().0, USUAL.der().1).unwrap();
    let describe = async |_: Bytes, login: Login| {
        let seen = [login.server_name().unwrap().as_bytes(), &login.certificates()[0]].concat();
        Ok((ActorId::new(1), seen))
    };
    let gate = Gate::new(Native).login(LOGIN, describe).tls(config);
    let gate = engine.listen("127.0.0.1:0", gate).unwrap();

    for version in rustls::ALL_VERSIONS {
        let builder = ClientConfig::builder_with_provider(provider());
        let builder = builder.with_protocol_versions(&[version]).unwrap();
        let builder = builder.with_root_certificates(USUAL.roots());
        let config = builder.with_client_auth_cert(player.der().0, player.der().1).unwrap();
        let seen = [b"game.example", &player.certificate.der()[..]].concat();
        assert_eq!(connect(gate, config).ask(LOGIN, 1, b""), Frame::reply(LOGIN, 1, &seen));
    }
    let mut stranger = connect(gate, USUAL.client());
    stranger.flush();
    let alert = Carried::TlsFailed("received fatal alert: CertificateRequired".into());
    assert_eq!(stranger.rest(), [alert]);
}

/// Tells of each hello, and then waits for a word. It panics at false.
#[derive(Debug)]
struct Slow(mpsc::Sender<()>, Mutex<mpsc::Receiver<bool>>, Arc<dyn ResolvesServerCert>);

impl ResolvesServerCert for Slow {
    fn resolve(&self, hello: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        self.0.send(()).unwrap();
        let goes_on = self.1.lock().unwrap().recv().unwrap();
        assert!(goes_on, "a resolver's panic");
        self.2.resolve(hello)
    }
}

#[test]
fn a_handshake_runs_beside_the_shard_and_its_panic_ends_only_its_connection() {
    let ((enter, entered), (release, released)) = (mpsc::channel(), mpsc::channel());
    let (engine, mut config) = (engine(1), USUAL.server());
    config.cert_resolver = Arc::new(Slow(enter, released.into(), config.cert_resolver));
    let gate = engine.listen("127.0.0.1:0", gate().tls(config)).unwrap();
    release.send(true).unwrap();
    let mut established = connect(gate, USUAL.client());
    assert_pings(&mut established);

    let mut slow = connect(gate, USUAL.client());
    slow.socket.write_all(&slow.layers.take_output()).unwrap();
    assert_eq!(entered.iter().take(2).count(), 2);
    assert_pings(&mut established);
    [false, true].into_iter().for_each(|word| release.send(word).unwrap());
    assert_eq!(slow.rest(), []);
    assert_pings(&mut connect(gate, USUAL.client()));
}

#[test]
fn a_handshake_that_has_begun_ends_before_another_begins() {
    let ((enter, entered), (release, released)) = (mpsc::channel(), mpsc::channel());
    let (engine, mut config) = (engine(1), USUAL.server());
    config.cert_resolver = Arc::new(Slow(enter, released.into(), config.cert_resolver));
    let gate = engine.listen("127.0.0.1:0", gate().tls(config)).unwrap();
    let greet = || {
        let mut client = connect(gate, USUAL.client());
        client.socket.write_all(&client.layers.take_output()).unwrap();
        client
    };
    [true; 2].into_iter().for_each(|word| release.send(word).unwrap());
    let mut established = connect(gate, USUAL.client());
    assert_pings(&mut established);
    // A few turns, after which the shard has read all that was written before.
    let mut catch_up = || (0..4).for_each(|_| assert_pings(&mut established));
    let mut begun = greet();
    assert_eq!(entered.iter().take(2).count(), 2);
    let _running = greet();
    entered.recv().unwrap();
    let _waiting = greet();
    catch_up();
    begun.flush();
    catch_up();
    release.send(true).unwrap();
    assert_pings(&mut begun);
    release.send(true).unwrap();
}

#[test]
fn plaintext_and_tampering_end_only_that_connection() {
    let engine = engine(1);
    let gate = listen_over(&engine, Stack::TLS);
    let mut plain = Client::connect(gate);
    plain.write(&request(PING, 1, b"ping"));
    let mut answer = Vec::new();
    std::io::Read::read_to_end(&mut plain.socket(), &mut answer).unwrap();
    assert_eq!((answer[0], answer.len()), (21, 7), "one alert");

    let mut client = connect(gate, USUAL.client());
    assert_pings(&mut client);
    client.layers.send(&request(PING, 2, b"changed"));
    let mut record = client.layers.take_output();
    record[10] ^= 1;
    client.socket.write_all(&record).unwrap();
    assert_eq!(client.rest(), [Carried::TlsFailed("received fatal alert: BadRecordMac".into())]);
    assert_eq!(engine.stats().unwrap().counters.transport_errors, 2);
}
