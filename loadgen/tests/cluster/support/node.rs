//! One `loadgen serve` process, which ends with the test.

use super::{Client, wait_until};
use rustix::process::{Pid, Signal, WaitOptions, kill_process, waitpid};
use serde_json::Value;
use std::io::{BufRead, BufReader};
use std::net::SocketAddr;
use std::process::{Child, Command, Stdio};
use tempfile::NamedTempFile;

pub struct Node {
    pub number: u32,
    pub gate: SocketAddr,
    pub link: SocketAddr,
    process: Process,
}

struct Process {
    child: Child,
    log: NamedTempFile,
}

impl Process {
    /// With its first line of output, which is empty if it has failed.
    fn spawn(command: &mut Command) -> (Self, String) {
        let (log, mut line) = (NamedTempFile::new().unwrap(), String::new());
        let mut child =
            command.stdout(Stdio::piped()).stderr(log.reopen().unwrap()).spawn().unwrap();
        BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        (Self { child, log }, line)
    }

    fn log(&self) -> String {
        std::fs::read_to_string(&self.log).unwrap()
    }

    fn exit_code(&mut self) -> Option<i32> {
        wait_until("the node exits", || self.child.try_wait().unwrap().is_some());
        self.child.wait().unwrap().code()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
        if std::thread::panicking() {
            eprintln!("--- the log of process {}\n{}", self.child.id(), self.log());
        }
    }
}

impl Node {
    pub fn start(command: &mut Command) -> Self {
        let (process, line) = Process::spawn(command);
        let ready: Value = serde_json::from_str(&line).expect("a ready line");
        let address = |key: &str| ready[key].as_str().unwrap().parse().unwrap();
        let number = ready["node"].as_u64().unwrap() as u32;
        Self { number, gate: address("gate"), link: address("link"), process }
    }

    /// The one line with which the command fails.
    #[track_caller]
    pub fn refusal(command: &mut Command) -> String {
        let (mut process, ready) = Process::spawn(command);
        assert_eq!(ready, "", "the node started");
        assert_eq!(process.exit_code(), Some(2));
        let log = process.log();
        assert_eq!(log.lines().count(), 1);
        log.trim_end().into()
    }

    /// Waits until each knows of all.
    pub fn introduce(nodes: &[&Self]) {
        for node in nodes {
            nodes.iter().for_each(|other| node.wait_for_log(&other.event("Joined")));
        }
    }

    pub fn login(&self, id: u64) -> Client {
        let mut client = Client::connect(self.gate);
        client.login(id);
        client
    }

    pub fn log(&self) -> String {
        self.process.log()
    }

    #[track_caller]
    pub fn wait_for_log(&self, text: &str) {
        wait_until(&format!("node {} logs {text:?}", self.number), || self.log().contains(text));
    }

    /// The latest one.
    pub fn incarnation(&self) -> u64 {
        let (log, own) = (self.log(), format!("Joined(Member {{ node: {}, ", self.number));
        let (_, rest) = log.rsplit_once(&own).expect("a node logs its own joining");
        let (number, _) = rest.strip_prefix("incarnation: ").unwrap().split_once(',').unwrap();
        number.parse().unwrap()
    }

    /// How a log names this incarnation's joining or leaving.
    fn event(&self, kind: &str) -> String {
        format!("{kind}(Member {{ node: {}, incarnation: {},", self.number, self.incarnation())
    }

    #[track_caller]
    pub fn wait_for_end_of(&self, other: &Self) {
        self.wait_for_log(&other.event("Left"));
    }

    pub fn kill(&mut self) {
        self.process.child.kill().unwrap();
        self.process.child.wait().unwrap();
    }

    #[track_caller]
    pub fn shut_down(&mut self) {
        self.terminate();
        assert_eq!(self.exit_code(), Some(0));
    }

    pub fn terminate(&self) {
        self.signal(Signal::TERM);
    }

    pub fn exit_code(&mut self) -> Option<i32> {
        self.process.exit_code()
    }

    /// Returns once all its threads stand still.
    pub fn pause(&self) {
        self.signal(Signal::STOP);
        waitpid(Some(Pid::from_child(&self.process.child)), WaitOptions::UNTRACED).unwrap();
    }

    pub fn resume(&self) {
        self.signal(Signal::CONT);
    }

    /// Resumes a node whose lease has ended, and waits for its next incarnation.
    pub fn resume_and_rejoin(&self) {
        let ended = self.incarnation();
        self.resume();
        wait_until("the node has joined again", || self.incarnation() > ended);
    }

    fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.process.child), signal).unwrap();
    }
}
