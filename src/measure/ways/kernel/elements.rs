//! Reads the elements of a buffer on the host, and measures how two buffers differ.

use crate::plan::Element;

/// The elements in some bytes, as numbers.
pub fn values(element: Element, bytes: &[u8]) -> impl Iterator<Item = f64> {
    let elements = bytes.chunks_exact(element.size() as usize);
    elements.map(move |bytes| value(element, bytes))
}

fn value(element: Element, bytes: &[u8]) -> f64 {
    let bits = bytes
        .iter()
        .rev()
        .fold(0, |bits, byte| bits << 8 | u64::from(*byte));
    match element {
        Element::F16 => half::f16::from_bits(bits as u16).into(),
        Element::Bf16 => half::bf16::from_bits(bits as u16).into(),
        Element::F32 => f32::from_bits(bits as u32).into(),
        Element::F64 => f64::from_bits(bits),
        Element::I8 => (bits as i8).into(),
        Element::I32 => (bits as i32).into(),
        Element::I64 => bits as i64 as f64,
        Element::U8 | Element::U32 | Element::U64 => bits as f64,
    }
}

/// An element in which two buffers differ.
#[derive(Debug, PartialEq)]
pub struct Difference {
    pub index: usize,
    pub expected: f64,
    pub found: f64,
    /// The distance between the two, relative to the expected one's magnitude or the buffer's mean one.
    pub error: f64,
}

/// The elements whose bits differ, in order.
///
/// A sum that cancels to nearly zero has the rounding error of its terms. So an error is relative to
/// the buffer's mean magnitude wherever that exceeds the element's own.
pub fn differences(
    element: Element,
    expected: &[u8],
    found: &[u8],
) -> impl Iterator<Item = Difference> {
    let size = element.size() as usize;
    let (expected, found) = if expected == found {
        (&[][..], &[][..])
    } else {
        (expected, found)
    };
    let finite = values(element, expected).filter(|it| it.is_finite());
    let mean = finite.map(f64::abs).sum::<f64>() / (expected.len() / size) as f64;
    let pairs = expected
        .chunks_exact(size)
        .zip(found.chunks_exact(size))
        .enumerate();
    pairs
        .filter(|(_, (expected, found))| expected != found)
        .map(move |(index, (expected, found))| {
            let (expected, found) = (value(element, expected), value(element, found));
            let error = if expected.is_nan() && found.is_nan() || expected == 0.0 && found == 0.0 {
                0.0
            } else if expected.is_finite() && found.is_finite() {
                // Two 64-bit integers can differ and still be one `f64`.
                ((found - expected).abs() / expected.abs().max(mean)).max(f64::MIN_POSITIVE)
            } else {
                f64::INFINITY
            };
            Difference {
                index,
                expected,
                found,
                error,
            }
        })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn errors(expected: &[f32], found: &[f32]) -> Vec<f64> {
        let [expected, found] =
            [expected, found].map(|all| Vec::from_iter(all.iter().flat_map(|it| it.to_le_bytes())));
        differences(Element::F32, &expected, &found)
            .map(|it| it.error)
            .collect()
    }

    #[test]
    fn an_error_is_relative_to_the_element_or_to_the_mean() {
        assert_eq!(errors(&[8.0, 0.0], &[9.0, 1.0]), [0.125, 0.25]);
        assert_eq!(errors(&[0.0], &[1e-30]), [f64::INFINITY]);
    }

    #[test]
    fn only_a_nan_agrees_with_a_nan() {
        assert_eq!(errors(&[f32::NAN, 0.0], &[-f32::NAN, -0.0]), [0.0, 0.0]);
        assert_eq!(
            errors(&[1.0, f32::NAN, f32::INFINITY], &[f32::NAN, 1.0, 1.0]),
            [f64::INFINITY; 3]
        );
    }

    #[test]
    fn large_integers_differ_by_their_last_bit() {
        let [expected, found] = [u64::MAX, u64::MAX - 1].map(u64::to_le_bytes);
        assert!(differences(Element::U64, &expected, &found).any(|it| it.error > 0.0));
    }

    #[test]
    fn each_type_is_decoded_with_its_sign() {
        for (element, bytes) in [
            (Element::F16, &[0x00, 0xC0][..]),
            (Element::Bf16, &[0x00, 0xC0]),
            (Element::F64, &(-2_f64).to_le_bytes()),
            (Element::I8, &[0xFE]),
            (Element::I32, &(-2_i32).to_le_bytes()),
            (Element::I64, &(-2_i64).to_le_bytes()),
        ] {
            assert_eq!(Vec::from_iter(values(element, bytes)), [-2.0], "{element}");
        }
    }
}
