//! Reads the refs in one table of git's reftable format.

/// Where the header gives its version, and in version 2 its hash.
const VERSION: usize = 4;
const HASH: std::ops::Range<usize> = 24..28;

/// Each ref's name, with the id that it has in this table. A damaged table gives what came before.
pub fn refs(table: &[u8]) -> Vec<(Vec<u8>, &[u8])> {
    let (header, id_bytes) = match table.get(VERSION) {
        Some(1) => (HASH.start, 20),
        _ if table.get(HASH) == Some(b"s256") => (HASH.end, 32),
        _ => (HASH.end, 20),
    };
    let (mut found, mut start, mut skip) = (Vec::new(), 0, header);
    while let Some(length) = table.get(start..).and_then(|it| block(it, skip, id_bytes, &mut found))
    {
        let padding = table[start + length..].iter().take_while(|byte| **byte == 0).count();
        (start, skip) = (start + length + padding, 0);
    }
    found
}

/// Adds the refs of the block that `bytes` begin with, and gives its length. The first block counts
/// the file's header as its own, and has that much to `skip`.
fn block<'a>(
    bytes: &'a [u8],
    skip: usize,
    id_bytes: usize,
    found: &mut Vec<(Vec<u8>, &'a [u8])>,
) -> Option<usize> {
    let &[b'r', high, middle, low] = bytes.get(skip..)?.first_chunk()? else { return None };
    let length = u32::from_be_bytes([0, high, middle, low]) as usize;
    let (body, restarts) = bytes.get(skip + 4..length)?.split_last_chunk()?;
    let offsets = 3 * usize::from(u16::from_be_bytes(*restarts));
    let (mut records, mut name) = (&body[..body.len().checked_sub(offsets)?], Vec::new());
    while !records.is_empty() {
        name.truncate(number(&mut records)?);
        let suffix_and_kind = number(&mut records)?;
        name.extend(records.split_off(..suffix_and_kind >> 3)?);
        let _update_index = number(&mut records)?;
        // A deletion, an id, an id with the one that it peels to, or the name of another ref.
        match suffix_and_kind & 7 {
            0 => {}
            ids @ (1 | 2) => {
                found.push((name.clone(), &records.split_off(..ids * id_bytes)?[..id_bytes]))
            }
            _ => {
                let target = number(&mut records)?;
                records.split_off(..target)?;
            }
        }
    }
    Some(length)
}

/// git's variable-length integer.
fn number(bytes: &mut &[u8]) -> Option<usize> {
    let mut value = 0_usize;
    loop {
        let byte = *bytes.split_off_first()?;
        value |= usize::from(byte & 0x7f);
        if byte & 0x80 == 0 {
            return Some(value);
        }
        value = value.checked_add(1)?.checked_mul(0x80)?;
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: prop::test_runner::RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn any_block_gives_only_whole_ids(length in 0..120_u8, rest in prop::collection::vec(0..24_u8, 0..100)) {
            let table = [&b"REFT\x01"[..], &[0; 19], &[b'r', 0, 0, length], &rest].concat();
            prop_assert!(super::refs(&table).iter().all(|(_, id)| id.len() == 20));
        }
    }
}
