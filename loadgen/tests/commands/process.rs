//! Starts the binary, and reads what it leaves behind.

use std::io::{BufRead, BufReader};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::{Child, ChildStderr, Command, ExitStatus, Output, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;

/// The binary with these whitespace-separated arguments.
pub fn loadgen(arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_loadgen"));
    command.args(arguments.split_whitespace());
    command
}

/// A `loadgen serve` that ends with the test.
pub struct Server {
    child: Child,
    log: Option<BufReader<ChildStderr>>,
    pub gate: SocketAddr,
    pub link: Option<SocketAddr>,
    pub admin: Option<SocketAddr>,
}

impl Server {
    pub fn start(shards: usize) -> Self {
        Self::with(&format!("--shards {shards}"))
    }

    pub fn with(flags: &str) -> Self {
        Self::of(loadgen(&format!("serve {flags}")))
    }

    pub fn of(command: Command) -> Self {
        Self::spawn(command, Stdio::null())
    }

    pub fn logging(flags: &str) -> Self {
        Self::spawn(loadgen(&format!("serve {flags}")), Stdio::piped())
    }

    fn spawn(mut command: Command, log: Stdio) -> Self {
        let mut child = command.stdout(Stdio::piped()).stderr(log).spawn().unwrap();
        let mut line = String::new();
        BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        let ready: Value = serde_json::from_str(&line).expect("a ready line");
        let address = |key| ready[key].as_str().map(|address| address.parse().unwrap());
        Self {
            log: child.stderr.take().map(BufReader::new),
            child,
            gate: address("gate").unwrap(),
            link: address("link"),
            admin: address("admin"),
        }
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Reads the log up to a line with `words`.
    pub fn wait_for_log(&mut self, words: &str) {
        let log = self.log.as_mut().expect("it was started with `logging`");
        assert!(log.lines().any(|line| line.unwrap().contains(words)), "no {words:?} in the log");
    }

    pub fn stop_with(mut self, signal: Signal) -> ExitStatus {
        self.signal(signal);
        self.child.wait().unwrap()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// A `loadgen run` that got as far as its report.
pub struct Run {
    pub report: String,
    pub summary: Value,
    pub out: PathBuf,
    _parent: TempDir,
}

impl Run {
    #[track_caller]
    pub fn expect_exit(code: i32, flags: &str) -> Self {
        // A closed loop needs no search for its rate.
        let sets_pace = flags.contains("--rate") || flags.contains("--depth");
        Self::with_flags(code, &format!("{flags}{}", if sets_pace { "" } else { " --depth 16" }))
    }

    #[track_caller]
    pub fn with_flags(code: i32, flags: &str) -> Self {
        let parent = tempfile::tempdir().unwrap();
        let out = parent.path().join("not/yet/there");
        let Output { status, stdout, stderr } =
            loadgen(&format!("run {flags} --out")).arg(&out).output().unwrap();
        let (report, log) = (String::from_utf8(stdout).unwrap(), String::from_utf8_lossy(&stderr));
        assert_eq!(status.code(), Some(code), "{flags}\n{report}\n{log}");
        let json = std::fs::read(out.join("summary.json")).unwrap();
        Self { report, summary: serde_json::from_slice(&json).unwrap(), out, _parent: parent }
    }

    #[track_caller]
    pub fn clean(flags: &str) -> Self {
        let run = Self::expect_exit(0, flags);
        assert!(run.report.contains("nothing was lost, repeated or reordered"), "{}", run.report);
        assert_eq!(run.count("faults"), 0);
        assert!(run.count("sent") > 0);
        assert_eq!(run.count("answered"), run.count("sent"));
        run
    }

    /// The counts of lost, repeated, reordered and otherwise wrong.
    #[track_caller]
    pub fn faults(&self) -> [u64; 4] {
        let faults = ["lost", "repeated", "reordered", "wrong"].map(|key| self.count(key));
        assert_eq!(self.count("faults"), faults.iter().sum::<u64>());
        faults
    }

    /// The integer at a path such as `paths/retry/count`.
    #[track_caller]
    pub fn count(&self, path: &str) -> u64 {
        let value = self.summary.pointer(&format!("/{path}")).and_then(Value::as_u64);
        value.unwrap_or_else(|| panic!("no integer at {path} in {:#}", self.summary))
    }
}
