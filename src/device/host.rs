//! Facts about the host machine.

use procfs::{CpuInfo, Current};

/// The processor's model, as the kernel names it. The subtype of a machine without a GPU comes from this.
pub fn cpu_model() -> String {
    let model = CpuInfo::current().ok().and_then(|info| model_in(&info));
    model.unwrap_or_else(|| std::env::consts::ARCH.into())
}

fn model_in(info: &CpuInfo) -> Option<String> {
    let field = |name: &str| info.get_field(0, name);
    if let Some(model) = field("model name") {
        return Some(model.into());
    }
    // Arm kernels give only the maker's and the core's numbers.
    Some(format!(
        "arm {} {}",
        field("CPU implementer")?,
        field("CPU part")?
    ))
}

/// The machine's name.
pub fn name() -> String {
    nix::unistd::gethostname()
        .unwrap_or_default()
        .to_string_lossy()
        .into()
}

/// An id that differs after each boot.
pub fn boot_id() -> String {
    procfs::sys::kernel::random::boot_id()
        .unwrap_or_default()
        .trim()
        .into()
}

#[cfg(test)]
mod tests {
    use procfs::FromBufRead;

    use super::*;

    #[test]
    fn reads_x86_and_arm() {
        let model = |fields: &str| {
            let text = format!("processor\t: 0\n{fields}\nprocessor\t: 1\n{fields}\n");
            model_in(&CpuInfo::from_buf_read(text.as_bytes()).unwrap())
        };
        assert_eq!(
            model("model\t: 1\nmodel name\t: AMD EPYC 7B13\n").unwrap(),
            "AMD EPYC 7B13"
        );
        assert_eq!(
            model("CPU implementer\t: 0x41\nCPU part\t: 0xd4f\n").unwrap(),
            "arm 0x41 0xd4f"
        );
        assert_eq!(model(""), None);
    }
}
