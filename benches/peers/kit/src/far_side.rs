//! A trial's second process. It is this program again, spoken to in lines, and it ends with its
//! standard input.

use crate::usage::cpu_of_other_threads;
use std::fmt::{Debug, Display};
use std::io::{self, BufRead, BufReader, Write};
use std::process::{ChildStdin, ChildStdout, Command, Stdio};
use std::str::FromStr;
use std::time::Duration;

const CPU: &str = "cpu";

pub struct FarSide {
    questions: ChildStdin,
    answers: BufReader<ChildStdout>,
}

impl FarSide {
    /// Runs the same entry with [`Trial::far_side`](crate::Trial::far_side). Call it before any
    /// pinning, which the process would inherit.
    #[expect(clippy::zombie_processes, reason = "it outlives this process, by a moment")]
    pub fn start() -> Self {
        let mut command = Command::new("/proc/self/exe");
        command.args(std::env::args_os().skip(1)).arg("--far-side");
        let child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        Self { questions: child.stdin.unwrap(), answers: BufReader::new(child.stdout.unwrap()) }
    }

    pub fn ask<T: FromStr<Err: Debug>>(&mut self, question: impl Display) -> T {
        writeln!(self.questions, "{question}").expect("the far side runs");
        let answer = (&mut self.answers).lines().next().expect("the far side answers").unwrap();
        answer.parse().expect("both ends are this program")
    }

    pub fn cpu(&mut self) -> Duration {
        Duration::from_nanos(self.ask(CPU))
    }
}

/// Answers the next question.
pub fn answer<T: Display>(with: impl FnOnce(&str) -> T) {
    match io::stdin().lines().next() {
        Some(Ok(question)) => println!("{}", with(&question)),
        _ => std::process::exit(0),
    }
}

/// Answers all further questions.
pub fn serve<T: Display>(mut with: impl FnMut(&str) -> T) -> ! {
    loop {
        answer(|question| match question {
            CPU => cpu_of_other_threads().as_nanos().to_string(),
            _ => with(question).to_string(),
        });
    }
}
