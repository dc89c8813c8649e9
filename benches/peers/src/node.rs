//! Two nodes in two processes. The far side is node 1, and hosts the directory.

use kit::far_side::{self, FarSide};
use std::time::Duration;
use waypost::Engine;
use waypost::cluster::{Cluster, Directory, Schema};

fn cluster(node: u32, secret: &str, schema: Schema) -> Cluster {
    let mut cluster = Cluster::new(node, ([127, 0, 0, 1], 0).into(), secret);
    cluster.schema = schema;
    cluster
}

/// Starts node 1 once the near side asks. `start` gives its engine, and whatever else it made.
pub fn host<T>(schema: Schema, start: impl FnOnce(Cluster) -> (&'static Engine, T)) -> T {
    let mut made = None;
    far_side::answer(|secret| {
        let (engine, rest) = start(cluster(1, secret, schema));
        made = Some(rest);
        engine.link().expect("it is a node")
    });
    made.expect("the near side has asked")
}

/// Has the far side start node 1, and gives the settings for node 2.
pub fn guest(far: &mut FarSide, schema: Schema) -> Cluster {
    let secret = [(); 2].map(|()| format!("{:016x}", getrandom::u64().unwrap())).concat();
    let mut cluster = cluster(2, &secret, schema);
    cluster.directory = Directory::Join(far.ask(secret));
    cluster
}

pub fn wait_for_both(engine: &Engine) {
    while engine.members().len() < 2 {
        std::thread::sleep(Duration::from_millis(1));
    }
}
