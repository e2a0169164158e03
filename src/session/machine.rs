//! Identifies the device that a session measures on.

use super::Options;
use crate::device::{self, Device};
use crate::model::Measurements;

/// The chosen device, and empty measurements that record its subtype and conditions.
///
/// If no device can be used, the measurements hold the reason as a fault of the runner.
pub fn identify(options: &Options) -> (Option<Device>, Measurements) {
    let mut measurements = Measurements {
        subtype: options.subtype.clone(),
        ..Measurements::default()
    };
    let device = match device::select(options.device.as_deref()) {
        Ok(device) => device,
        Err(error) => {
            measurements.conditions.faults.push(error.to_string());
            return (None, measurements);
        }
    };
    measurements.conditions = device.conditions.clone();
    if measurements.subtype.is_none() {
        let Some((subtype, _)) = &device.subtype else {
            let fault =
                "neither a PCI ID nor its name says which product this GPU is; give --subtype";
            measurements.conditions.faults.push(fault.into());
            return (None, measurements);
        };
        measurements.subtype = Some(subtype.clone());
    }
    (Some(device), measurements)
}
