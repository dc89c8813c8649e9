//! Instructions for each request, by callgrind. The engine runs under the simulator's clock, so the
//! counts do not depend on the machine's noise. It needs `valgrind`.

mod workloads;

use std::process::Command;
use workloads::{REQUESTS, WORKLOADS};

fn main() {
    let asked = std::env::args().nth(1);
    if let Some((_, run)) = WORKLOADS.iter().find(|(name, _)| Some(*name) == asked.as_deref()) {
        return run();
    }
    println!(
        "Instructions for each request, with the simulator's sockets and links in place of the kernel's."
    );
    for (name, _) in WORKLOADS {
        println!("{:>8.1}  {name}", count(name) as f64 / REQUESTS as f64);
    }
}

/// Runs this program again, and counts only within `workloads::counted`.
fn count(workload: &str) -> u64 {
    let file = tempfile::NamedTempFile::new().unwrap();
    let status = Command::new("valgrind")
        // Otherwise a long copy is one `rep movsb`, which counts once for each byte.
        .env("GLIBC_TUNABLES", "glibc.cpu.x86_rep_movsb_threshold=0x10000000")
        .args(["--quiet", "--tool=callgrind", "--toggle-collect=*workloads::counted*"])
        .arg(format!("--callgrind-out-file={}", file.path().display()))
        .args([std::env::current_exe().unwrap().as_os_str(), workload.as_ref()])
        .status();
    assert!(status.expect("cannot run valgrind").success(), "`{workload}` failed");
    let profile = std::fs::read_to_string(file).unwrap();
    let total = profile.lines().find_map(|line| line.strip_prefix("totals: ")?.trim().parse().ok());
    total.filter(|&total| total > 0).expect("callgrind has counted nothing")
}
