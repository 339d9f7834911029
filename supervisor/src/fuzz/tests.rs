use std::fs;
use std::panic::catch_unwind;

use fastrand::Rng;

use super::{Check, TARGETS};

const SEEDS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/fuzz/seeds");
const ROUNDS: usize = 400;

/// Runs `check` on the seeds of its target, and on those with pieces moved, dropped or changed.
fn shake(target: &str, check: Check) {
    let folder = format!("{SEEDS}/{target}");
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

#[test]
fn each_target_holds_near_its_seeds() {
    assert_eq!(fs::read_dir(SEEDS).unwrap().count(), TARGETS.len());
    let broken =
        TARGETS.iter().filter(|(name, check)| catch_unwind(|| shake(name, *check)).is_err());
    assert_eq!(Vec::from_iter(broken.map(|it| it.0)), [""; 0]);
}
