//! A real PostgreSQL on loopback that ends with the test. The library's tests, its benchmark and
//! loadgen's tests share it.

// Each of them uses a part.
#![allow(dead_code)]

use super::loopback::free_address;
use rustix::process::{Pid, Signal, geteuid, kill_process};
use std::fs;
use std::net::SocketAddr;
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use tempfile::TempDir;

pub const PASSWORD: &str = "hunter2-secret";
const PATIENCE: Duration = Duration::from_secs(60);

pub struct PostgresServer {
    child: Option<Child>,
    address: SocketAddr,
    folder: TempDir,
}

impl PostgresServer {
    pub fn start() -> Self {
        let mut server = Self::create();
        server.restart();
        server
    }

    /// It then takes only TLS. Also gives the file of the authority that has signed for its address.
    pub fn start_with_tls() -> (Self, PathBuf) {
        let mut server = Self::create();
        let mut authority = rcgen::CertificateParams::default();
        authority.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
        authority.distinguished_name.push(rcgen::DnType::CommonName, "authority");
        let [authority_key, key] = [(); 2].map(|()| rcgen::KeyPair::generate().unwrap());
        let root = server.write("root.pem", &authority.self_signed(&authority_key).unwrap().pem());
        let own = rcgen::CertificateParams::new([server.address.ip().to_string()]).unwrap();
        let own = own.signed_by(&key, &rcgen::Issuer::new(authority, authority_key)).unwrap();
        server.write("data/server.crt", &own.pem());
        server.write("data/server.key", &key.serialize_pem());
        server.write("data/pg_hba.conf", "hostssl all all all scram-sha-256\n");
        server.write("data/postgresql.auto.conf", "ssl = on\n");
        server.restart();
        (server, root)
    }

    fn create() -> Self {
        let server = Self { child: None, address: free_address(), folder: TempDir::new().unwrap() };
        give_to_server(server.folder.path());
        server.write("password", PASSWORD);
        let flags =
            "-D data -U waypost --pwfile password -A scram-sha-256 -E UTF8 --no-locale --no-sync";
        server.run("initdb", &Vec::from_iter(flags.split(' ')));
        server
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn url(&self) -> String {
        self.url_of("postgres")
    }

    pub fn url_of(&self, database: &str) -> String {
        format!("postgres://waypost:{PASSWORD}@{}/{database}", self.address)
    }

    /// Makes an empty one, and gives its URL.
    pub fn create_database(&self, name: &str) -> String {
        self.sql("postgres", &format!("CREATE DATABASE {name}"));
        self.url_of(name)
    }

    /// Gives a line for each row, with `|` between the columns.
    pub fn sql(&self, database: &str, statements: &str) -> String {
        self.run("psql", &["-XAtq", "-c", statements, &self.url_of(database)])
    }

    /// Runs one of PostgreSQL's programs in the server's folder, and gives its output.
    pub fn run(&self, program: &str, arguments: &[&str]) -> String {
        let done = self.command(program).args(arguments).output().expect(MISSING);
        assert!(done.status.success(), "{arguments:?}: {}", String::from_utf8_lossy(&done.stderr));
        String::from_utf8(done.stdout).unwrap().trim().into()
    }

    /// Ends all its processes at once and with no checkpoint, so that it must recover from its log.
    pub fn kill(&mut self) {
        // After SIGKILL its sessions would live on, and its shared memory would stay.
        if let Some(mut child) = self.child.take() {
            kill_process(Pid::from_child(&child), Signal::QUIT).ok();
            child.wait().ok();
        }
    }

    /// Kills it, and starts it again with the same data and address.
    pub fn restart(&mut self) {
        self.kill();
        let (ip, port) = (self.address.ip().to_string(), self.address.port().to_string());
        let log = self.folder.path().join("log");
        let mut command = self.command("postgres");
        command.args(["-D", "data", "-h", &ip, "-p", &port, "-k", ""]).stdout(Stdio::null());
        self.child = Some(command.stderr(fs::File::create(&log).unwrap()).spawn().expect(MISSING));
        let (deadline, status) =
            (Instant::now() + PATIENCE, self.folder.path().join("data/postmaster.pid"));
        // The first line is its process id, and the last its state.
        let own = format!("{}\n", self.child.as_ref().unwrap().id());
        let is_ready = |text: String| text.starts_with(&own) && text.trim_end().ends_with("ready");
        while !fs::read_to_string(&status).is_ok_and(is_ready) {
            let has_ended = self.child.as_mut().unwrap().try_wait().unwrap().is_some();
            if has_ended || Instant::now() > deadline {
                self.child.take_if(|_| has_ended);
                panic!("PostgreSQL did not start:\n{}", fs::read_to_string(log).unwrap());
            }
            std::thread::sleep(Duration::from_millis(10));
        }
    }

    fn write(&self, name: &str, text: &str) -> PathBuf {
        let path = self.folder.path().join(name);
        fs::write(&path, text).unwrap();
        fs::set_permissions(&path, fs::Permissions::from_mode(0o600)).unwrap();
        give_to_server(&path);
        path
    }

    fn command(&self, program: &str) -> Command {
        // Debian keeps the server's programs off the PATH.
        let versions = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
        let folders = versions.map(|version| version.path().join("bin"));
        let folder = folders.filter(|folder| folder.join("initdb").exists()).max();
        let mut command = Command::new(folder.unwrap_or_default().join(program));
        if let Some((user, group)) = account() {
            command.uid(user).gid(group);
        }
        command.current_dir(&self.folder).stdin(Stdio::null());
        command
    }
}

impl Drop for PostgresServer {
    fn drop(&mut self) {
        self.kill();
    }
}

const MISSING: &str = "these tests need `initdb` and `postgres`; Debian has them in postgresql";

/// The server refuses to run as root.
fn account() -> Option<(u32, u32)> {
    geteuid().is_root().then(|| {
        let accounts = fs::read_to_string("/etc/passwd").unwrap();
        let line = accounts.lines().find(|line| line.starts_with("postgres:")).expect(MISSING);
        let mut numbers = line.split(':').skip(2).map(|number| number.parse().unwrap());
        (numbers.next().unwrap(), numbers.next().unwrap())
    })
}

fn give_to_server(path: &Path) {
    if let Some((user, group)) = account() {
        chown(path, Some(user), Some(group)).unwrap();
    }
}
