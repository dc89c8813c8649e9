//! A real etcd on loopback that ends with the test. The library's tests and loadgen's share it.

use super::loopback::free_address;
use serde_json::{Value, json};
use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::time::{Duration, Instant};
use tempfile::TempDir;

const PATIENCE: Duration = Duration::from_secs(60);

pub struct EtcdServer {
    child: Child,
    address: SocketAddr,
    peer: SocketAddr,
    /// Where it also listens with TLS.
    tls: Option<SocketAddr>,
    folder: TempDir,
}

impl EtcdServer {
    pub fn start() -> Self {
        Self::start_in(TempDir::new().unwrap(), None)
    }

    /// The folder has `ca.pem`, and the `certificate.pem` and `key.pem` that both ends may use.
    pub fn start_with_tls() -> (Self, PathBuf) {
        let (folder, address) = (TempDir::new().unwrap(), free_address());
        let name = format!("subjectAltName=IP:{}", address.ip());
        let request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes";
        for rest in [
            "-subj /CN=ca -keyout ca.key -out ca.pem",
            "-subj /CN=node -keyout key.pem -out certificate.pem -CA ca.pem -CAkey ca.key \
             -addext basicConstraints=CA:FALSE",
        ] {
            let made = Command::new("openssl")
                .args(request.split(' ').chain(rest.split(' ')))
                .args(["-addext", &name])
                .current_dir(&folder)
                .output();
            assert!(made.expect("this test needs `openssl` on the PATH").status.success());
        }
        let path = folder.path().into();
        (Self::start_in(folder, Some(address)), path)
    }

    fn start_in(folder: TempDir, tls: Option<SocketAddr>) -> Self {
        let (address, peer) = (free_address(), free_address());
        let mut server =
            Self { child: spawn(address, peer, tls, folder.path()), address, peer, tls, folder };
        server.wait_until_ready();
        server
    }

    pub fn tls_url(&self) -> String {
        format!("https://{}", self.tls.unwrap())
    }

    pub fn require_password(&self, name: &str, password: &str) {
        self.post("auth/user/add", &json!({"name": name, "password": password})).unwrap();
        self.post("auth/user/grant", &json!({"user": name, "role": "root"})).unwrap();
        self.post("auth/enable", &json!({})).unwrap();
    }

    /// It restarts meanwhile.
    pub fn copy_data(&mut self) -> TempDir {
        self.kill();
        let copy = TempDir::new().unwrap();
        assert!(
            Command::new("cp")
                .arg("-r")
                .arg(self.folder.path().join("data"))
                .arg(copy.path())
                .status()
                .unwrap()
                .success()
        );
        self.restart();
        copy
    }

    /// Restarts it with the data of a copy, or with none.
    pub fn restore(&mut self, copy: Option<TempDir>) {
        self.kill();
        let data = self.folder.path().join("data");
        std::fs::remove_dir_all(&data).unwrap();
        copy.iter().for_each(|copy| std::fs::rename(copy.path().join("data"), &data).unwrap());
        self.restart();
    }

    pub fn has_compacted(&self) -> bool {
        self.post("kv/range", &json!({"key": "AA==", "revision": 1}))
            .is_err_and(|error| error.to_string().contains("compacted"))
    }

    pub fn metrics(&self) -> String {
        self.request("GET /metrics", "").unwrap()
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    pub fn kill(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
    }

    /// Kills it, and starts it again with the same data and address.
    pub fn restart(&mut self) {
        self.kill();
        self.child = spawn(self.address, self.peer, self.tls, self.folder.path());
        self.wait_until_ready();
    }

    /// Discards all history.
    pub fn compact(&self) {
        // Takes a watch that stopped at the last real change out of what is kept.
        let write = || self.post("kv/put", &json!({"key": "AA=="})).unwrap();
        write();
        let revision = &write()["header"]["revision"];
        self.post("kv/compaction", &json!({"revision": revision, "physical": true})).unwrap();
    }

    fn wait_until_ready(&mut self) {
        let deadline = Instant::now() + PATIENCE;
        while let Err(error) = self.post("kv/range", &json!({"key": "AA=="})) {
            if self.child.try_wait().unwrap().is_some() || Instant::now() > deadline {
                let log = std::fs::read_to_string(self.folder.path().join("log")).unwrap();
                panic!("etcd did not start: {error}\n{log}");
            }
            std::thread::sleep(Duration::from_millis(20));
        }
    }

    /// Calls etcd's JSON gateway, where keys are in base64.
    fn post(&self, path: &str, body: &Value) -> io::Result<Value> {
        Ok(serde_json::from_str(&self.request(&format!("POST /v3/{path}"), &body.to_string())?)?)
    }

    fn request(&self, line: &str, body: &str) -> io::Result<String> {
        let mut stream = TcpStream::connect(self.address)?;
        stream.set_read_timeout(Some(PATIENCE))?;
        stream.write_all(
            format!("{line} HTTP/1.0\r\nContent-Length: {}\r\n\r\n{body}", body.len()).as_bytes(),
        )?;
        let mut answer = String::new();
        stream.read_to_string(&mut answer)?;
        match answer.split_once("\r\n\r\n") {
            Some((head, body)) if head.contains(" 200 ") => Ok(body.into()),
            _ => Err(io::Error::other(answer)),
        }
    }
}

impl Drop for EtcdServer {
    fn drop(&mut self) {
        self.kill();
    }
}

fn spawn(address: SocketAddr, peer: SocketAddr, tls: Option<SocketAddr>, folder: &Path) -> Child {
    let tls_url = tls.map_or(String::new(), |address| format!(",https://{address}"));
    let tls_flags = [
        "--cert-file=certificate.pem",
        "--key-file=key.pem",
        "--trusted-ca-file=ca.pem",
        "--client-cert-auth",
    ];
    let log = std::fs::File::create(folder.join("log")).unwrap();
    Command::new("etcd")
        .arg("--data-dir")
        .arg(folder.join("data"))
        .arg(format!("--listen-client-urls=http://{address}{tls_url}"))
        .args(tls.map(|_| tls_flags).into_iter().flatten())
        .current_dir(folder)
        .arg(format!("--advertise-client-urls=http://{address}"))
        .arg(format!("--listen-peer-urls=http://{peer}"))
        .arg(format!("--initial-advertise-peer-urls=http://{peer}"))
        .arg(format!("--initial-cluster=default=http://{peer}"))
        .stdout(log.try_clone().unwrap())
        .stderr(log)
        .spawn()
        .expect("these tests need `etcd` on the PATH; Debian has it in etcd-server")
}
