//! A real etcd on loopback that ends with the test. The library's tests and loadgen's share it.

use super::loopback::free_address;
use serde_json::{Value, json};
use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::path::Path;
use std::process::{Child, Command};
use std::time::{Duration, Instant};
use tempfile::TempDir;

const PATIENCE: Duration = Duration::from_secs(60);

pub struct EtcdServer {
    child: Child,
    address: SocketAddr,
    peer: SocketAddr,
    folder: TempDir,
}

impl EtcdServer {
    pub fn start() -> Self {
        let (address, peer, folder) = (free_address(), free_address(), TempDir::new().unwrap());
        let mut server = Self { child: spawn(address, peer, folder.path()), address, peer, folder };
        server.wait_until_ready();
        server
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
        self.child = spawn(self.address, self.peer, self.folder.path());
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
        let (mut stream, body) = (TcpStream::connect(self.address)?, body.to_string());
        stream.set_read_timeout(Some(PATIENCE))?;
        let head = format!("POST /v3/{path} HTTP/1.0\r\nContent-Length: {}", body.len());
        stream.write_all(format!("{head}\r\n\r\n{body}").as_bytes())?;
        let mut answer = String::new();
        stream.read_to_string(&mut answer)?;
        match answer.split_once("\r\n\r\n") {
            Some((head, body)) if head.contains(" 200 ") => Ok(serde_json::from_str(body)?),
            _ => Err(io::Error::other(answer)),
        }
    }
}

impl Drop for EtcdServer {
    fn drop(&mut self) {
        self.kill();
    }
}

fn spawn(address: SocketAddr, peer: SocketAddr, folder: &Path) -> Child {
    let log = std::fs::File::create(folder.join("log")).unwrap();
    Command::new("etcd")
        .arg("--data-dir")
        .arg(folder.join("data"))
        .arg(format!("--listen-client-urls=http://{address}"))
        .arg(format!("--advertise-client-urls=http://{address}"))
        .arg(format!("--listen-peer-urls=http://{peer}"))
        .arg(format!("--initial-advertise-peer-urls=http://{peer}"))
        .arg(format!("--initial-cluster=default=http://{peer}"))
        .stdout(log.try_clone().unwrap())
        .stderr(log)
        .spawn()
        .expect("these tests need `etcd` on the PATH; Debian has it in etcd-server")
}
