use std::fs;
use std::panic::catch_unwind;

use fastrand::Rng;

const ROUNDS: usize = 400;

/// Runs `check` on the seeds of its target, and on those with pieces moved, dropped or changed.
fn shake(target: &str, check: fn(&[u8])) {
    let folder = format!("{}/../tests/fuzz/seeds/{target}", env!("CARGO_MANIFEST_DIR"));
    let mut seeds: Vec<_> =
        fs::read_dir(folder).unwrap().map(|it| fs::read(it.unwrap().path()).unwrap()).collect();
    seeds.sort();
    let mut random = Rng::with_seed(1);
    for round in 0..ROUNDS {
        let mut data = seeds[round % seeds.len()].clone();
        for _ in 0..round / seeds.len() % 4 {
            let mut span = || {
                let start = random.usize(..=data.len());
                start..data.len().min(start + random.usize(..8))
            };
            let (from, to) = (span(), span());
            let piece = if random.bool() { data[from].to_vec() } else { vec![random.u8(..128)] };
            data.splice(to, piece);
        }
        assert!(catch_unwind(|| check(&data)).is_ok(), "on b\"{}\"", data.escape_ascii());
    }
}

macro_rules! shake {
    ($($target:ident),*) => {$(
        #[test]
        fn $target() {
            shake(stringify!($target), super::$target);
        }
    )*};
}

shake!(
    command_line,
    config,
    host,
    link,
    rename,
    role,
    role_edit,
    secrets,
    servers,
    stream,
    terminal,
    tools,
    workflow
);
