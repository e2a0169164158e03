//! Which answers are worth another try, and when.

use std::time::Duration;

use http::{HeaderMap, StatusCode};

/// The wait that GitHub advises when a rate limit gives no time.
const UNTOLD: Duration = Duration::from_secs(60);

/// Returns how long a rate limit asks us to wait, or `None` if the answer is not a rate limit.
///
/// Primary and secondary limits both come as 403 or 429. So does a lack of permission, which must
/// not be retried.
pub fn rate_limit(
    status: StatusCode,
    headers: &HeaderMap,
    message: &str,
    now: Duration,
    tries: u32,
) -> Option<Duration> {
    let number = |name| headers.get(name)?.to_str().ok()?.trim().parse::<u64>().ok();
    let until_reset = || {
        if number("x-ratelimit-remaining") != Some(0) {
            return None;
        }
        let reset = number("x-ratelimit-reset")?;
        Some(reset.saturating_sub(now.as_secs()))
    };
    match (status.as_u16(), number("retry-after").or_else(until_reset)) {
        (403 | 429, Some(seconds)) => Some(Duration::from_secs(seconds.max(1))),
        (429, None) => Some(growing(UNTOLD, tries)),
        (403, None) if message.to_lowercase().contains("rate limit") => {
            Some(growing(UNTOLD, tries))
        }
        _ => None,
    }
}

/// A wait that doubles with each try.
pub fn growing(first: Duration, tries: u32) -> Duration {
    first.saturating_mul(1 << tries.min(16))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn waits_as_told_and_never_for_a_permission() {
        let spent = [
            ("x-ratelimit-remaining", "0"),
            ("x-ratelimit-reset", "1030"),
        ];
        for (status, headers, message, expected) in [
            (429, &[("retry-after", "7")][..], "", Some(7)),
            (
                403,
                &[("retry-after", "7"), spent[0], spent[1]],
                "",
                Some(7),
            ),
            (403, &spent, "", Some(30)),
            (429, &[], "", Some(120)),
            (
                403,
                &[],
                "You have exceeded a secondary rate limit",
                Some(120),
            ),
            (
                403,
                &[("x-ratelimit-remaining", "9"), spent[1]],
                "Resource not accessible",
                None,
            ),
            (404, &spent, "", None),
        ] {
            let headers = headers
                .iter()
                .map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()))
                .collect();
            let wait = rate_limit(
                status.try_into().unwrap(),
                &headers,
                message,
                Duration::from_secs(1000),
                1,
            );
            assert_eq!(
                wait.map(|wait| wait.as_secs()),
                expected,
                "{status} {headers:?}"
            );
        }
    }
}
