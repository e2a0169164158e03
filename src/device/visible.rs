//! `CUDA_VISIBLE_DEVICES` and `--device`, resolved without CUDA.
//!
//! An index counts cards in PCI bus order. CUDA's own order may differ on a machine of mixed cards,
//! so children never get an index: they get the UUID that it was resolved to.

/// The identifiers by which a device can be selected.
#[derive(Debug, Clone, Default)]
pub struct Names {
    /// `GPU-...` or `MIG-...`. Empty for a card that does not answer.
    pub uuid: String,
    /// The card's UUID; the same as `uuid` outside MIG.
    pub parent: String,
    /// The GPU instance and compute instance of a MIG slice.
    pub instance: Option<(u32, u32)>,
}

/// The positions in `all` that a value of `CUDA_VISIBLE_DEVICES` leaves, in its order. Never empty.
pub fn resolve(all: &[Names], list: &str) -> Result<Vec<usize>, String> {
    let wrong = |cause: String| format!("CUDA_VISIBLE_DEVICES={list:?}: {cause}");
    // An index names a card, and of a card under MIG, CUDA takes the first slice.
    let starts_card =
        |&i: &usize| i == 0 || all[i].instance.is_none() || all[i].parent != all[i - 1].parent;
    let cards: Vec<usize> = (0..all.len()).filter(starts_card).collect();
    let mut chosen = Vec::new();
    for item in list.split(',') {
        let found = match item.parse::<i64>() {
            Ok(index) => usize::try_from(index)
                .ok()
                .and_then(|index| cards.get(index).copied()),
            Err(_) if item.contains(char::is_whitespace) => {
                return Err(wrong("remove its spaces".into()));
            }
            Err(_) => by_uuid(all, item).map_err(wrong)?,
        };
        match found {
            Some(index) if chosen.contains(&index) => {
                return Err(wrong(format!("`{item}` is in it twice")));
            }
            Some(index) => chosen.push(index),
            // As in CUDA, an invalid item ends the list.
            None => break,
        }
    }
    if chosen.is_empty() {
        return Err(wrong(
            "it leaves no GPU visible; unset it, or name one that `nvidia-smi -L` lists".into(),
        ));
    }
    Ok(chosen)
}

/// The position among the visible devices that `--device` names.
pub fn choose(visible: &[Names], choice: &str) -> Result<usize, String> {
    let found = match choice.parse::<usize>() {
        Ok(index) => Some(index).filter(|&index| index < visible.len()),
        Err(_) => by_uuid(visible, choice).map_err(|cause| format!("--device: {cause}"))?,
    };
    found.ok_or_else(|| {
        format!("--device {choice} is not a visible GPU; `perf-gate device` lists them")
    })
}

fn by_uuid(all: &[Names], text: &str) -> Result<Option<usize>, String> {
    let starts = |uuid: &str, prefix: &str| uuid.to_lowercase().starts_with(&prefix.to_lowercase());
    // Before driver 470 a slice was `MIG-<card's UUID>/<GPU instance>/<compute instance>`.
    let old_style = || match *text.strip_prefix("MIG-")?.split('/').collect::<Vec<_>>() {
        [card, gi, ci] => Some((card, (gi.parse().ok()?, ci.parse().ok()?))),
        _ => None,
    };
    let named = |names: &Names| match old_style() {
        Some((card, instance)) => starts(&names.parent, card) && names.instance == Some(instance),
        None => {
            text.len() > "GPU-".len() && (starts(&names.uuid, text) || starts(&names.parent, text))
        }
    };
    let found: Vec<usize> = (0..all.len()).filter(|&index| named(&all[index])).collect();
    match *found {
        [] => Ok(None),
        [only] => Ok(Some(only)),
        _ => Err(format!(
            "`{text}` matches {} devices; give one's whole UUID",
            found.len()
        )),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn machine() -> Vec<Names> {
        let card = |uuid: &str| Names {
            uuid: uuid.into(),
            parent: uuid.into(),
            instance: None,
        };
        let slice = |uuid: &str, gi| Names {
            uuid: uuid.into(),
            instance: Some((gi, 0)),
            ..card("GPU-cc")
        };
        vec![
            card("GPU-aa1"),
            card("GPU-aa2"),
            slice("MIG-x", 7),
            slice("MIG-y", 8),
            card("GPU-dd"),
        ]
    }

    #[test]
    fn every_form_resolves() {
        for (list, expected) in [
            ("1,0", &[1, 0][..]),
            ("0,-1,1", &[0]),
            ("0,9,1", &[0]),
            ("0,", &[0]),
            ("3,2", &[4, 2]),
            ("GPU-aa2,GPU-D", &[1, 4]),
            ("MIG-y", &[3]),
            ("MIG-GPU-cc/8/0", &[3]),
        ] {
            assert_eq!(resolve(&machine(), list).unwrap(), expected, "{list}");
        }
    }

    #[test]
    fn doubt_is_an_error() {
        for (list, cause) in [
            ("", "no GPU visible"),
            ("-1", "no GPU visible"),
            ("GPU-zz", "no GPU visible"),
            ("GPU-aa", "matches 2"),
            ("GPU-cc", "matches 2"),
            ("0,GPU-aa1", "twice"),
            ("0, 1", "spaces"),
        ] {
            assert!(
                resolve(&machine(), list).unwrap_err().contains(cause),
                "{list}"
            );
        }
    }

    #[test]
    fn a_choice_counts_visible_devices() {
        assert_eq!(choose(&machine(), "3"), Ok(3));
        assert_eq!(choose(&machine(), "GPU-dd"), Ok(4));
        assert!(choose(&machine(), "5").is_err());
    }
}
