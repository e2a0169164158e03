//! Chooses the architecture that a kernel is compiled for.

use super::Request;
use crate::measure::ways::kernel::Fault;

/// From this compute capability on, some instructions need a target such as `sm_90a`.
const FIRST_WITH_SPECIFIC_FEATURES: i32 = 90;

/// What a compiler can generate code for.
pub struct Supported {
    /// Compute capabilities, as 90 for 9.0.
    pub architectures: Vec<i32>,
    /// Whether it knows targets such as `sm_90a`, as it does from CUDA 12 on.
    pub has_specific_features: bool,
}

/// The architecture to compile for.
#[derive(Debug, PartialEq, Eq)]
pub struct Target {
    /// Its name for the compiler: `sm_90a` for a cubin, or `compute_90` for PTX.
    pub arch: String,
    /// This is set if it is not the card's own, and the user did not ask for it.
    pub warning: Option<String>,
}

impl Target {
    /// The config's `arch`, or else the best one for the card.
    pub fn choose(request: &Request, supported: &Supported) -> Result<Self, Fault> {
        match &request.settings.arch {
            Some(arch) => Ok(Self {
                arch: arch.clone(),
                warning: None,
            }),
            None => Self::for_card(request.capability, supported).map_err(Fault::Runner),
        }
    }

    /// A cubin is preferred, since unlike PTX it loads under a driver that is older than the compiler.
    fn for_card(card: i32, supported: &Supported) -> Result<Self, String> {
        let fitting = supported.architectures.iter().filter(|it| **it <= card);
        let Some(&newest) = fitting.max() else {
            return Err(format!(
                "the CUDA toolkit no longer compiles for this card's sm_{card}; set CUDA_HOME to an older one"
            ));
        };
        if newest < card {
            return Ok(Self {
                arch: format!("compute_{newest}"),
                warning: Some(format!(
                    "the CUDA toolkit does not know this card's sm_{card}, so the driver compiled PTX for compute_{newest}; \
                     a newer toolkit may give other code"
                )),
            });
        }
        let is_specific = supported.has_specific_features && card >= FIRST_WITH_SPECIFIC_FEATURES;
        let suffix = if is_specific { "a" } else { "" };
        Ok(Self {
            arch: format!("sm_{card}{suffix}"),
            warning: None,
        })
    }

    /// Whether the compiler stops at PTX, and leaves the rest to the driver.
    pub fn is_ptx(&self) -> bool {
        self.arch.starts_with("compute_")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_card_gets_its_own_features_or_the_newest_that_fit() {
        let supported = |has_specific_features| Supported {
            architectures: vec![75, 80, 86, 89, 90],
            has_specific_features,
        };
        for (card, is_cuda_12, arch, warns) in [
            (80, true, "sm_80", false),
            (90, true, "sm_90a", false),
            (90, false, "sm_90", false),
            (87, true, "compute_86", true),
            (120, true, "compute_90", true),
        ] {
            let target = Target::for_card(card, &supported(is_cuda_12)).unwrap();
            assert_eq!((&*target.arch, target.warning.is_some()), (arch, warns));
        }
        assert!(
            Target::for_card(70, &supported(true))
                .unwrap_err()
                .contains("sm_70")
        );
    }
}
