//! What is known of the machine around the card.

use std::fs::read_to_string;

/// The processor's model, as the kernel names it.
pub fn cpu_model() -> String {
    model_in(&read_to_string("/proc/cpuinfo").unwrap_or_default())
        .unwrap_or_else(|| std::env::consts::ARCH.into())
}

fn model_in(cpuinfo: &str) -> Option<String> {
    let field = |name: &str| {
        let pairs = cpuinfo.lines().filter_map(|line| line.split_once(':'));
        pairs
            .filter(|(key, _)| key.trim() == name)
            .map(|(_, value)| value.trim())
            .next()
    };
    // Arm kernels give only the maker's and the core's numbers.
    let arm = || {
        Some(format!(
            "arm {} {}",
            field("CPU implementer")?,
            field("CPU part")?
        ))
    };
    field("model name").map(String::from).or_else(arm)
}

/// The machine's name.
pub fn name() -> String {
    nix::unistd::gethostname()
        .unwrap_or_default()
        .to_string_lossy()
        .into()
}

/// Differs after each boot.
pub fn boot_id() -> String {
    read_to_string("/proc/sys/kernel/random/boot_id")
        .unwrap_or_default()
        .trim()
        .into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_x86_and_arm() {
        assert_eq!(
            model_in("model\t: 1\nmodel name\t: AMD EPYC 7B13\n").unwrap(),
            "AMD EPYC 7B13"
        );
        assert_eq!(
            model_in("CPU implementer\t: 0x41\nCPU part\t: 0xd4f\n").unwrap(),
            "arm 0x41 0xd4f"
        );
        assert_eq!(model_in(""), None);
    }
}
