//! Who perf-gate is to GitHub. Secrets come from the environment, never from a flag.

use std::env;

use octocrab::auth::EncodingKey;
use octocrab::models::AppId;

use super::Error;

/// The variable that holds an App's private key.
const APP_KEY: &str = "PERF_GATE_APP_KEY";

/// What a request proves itself with.
pub enum Credentials {
    /// A job's token, or a personal one.
    Token(String),
    /// A GitHub App, for which octocrab gets short-lived tokens.
    App(AppId, EncodingKey),
}

impl Credentials {
    /// The App's if it has an id, and otherwise the token.
    pub fn read(app_id: Option<u64>) -> Result<Self, Error> {
        if let Some(id) = app_id {
            let pem = env::var(APP_KEY).unwrap_or_default();
            return match EncodingKey::from_rsa_pem(pem.as_bytes()) {
                Ok(key) => Ok(Self::App(id.into(), key)),
                Err(_) => Err(Error::Setup(format!(
                    "{APP_KEY} must hold the whole text of the App's private key, as in its .pem file"
                ))),
            };
        }
        let tokens = ["GITHUB_TOKEN", "GH_TOKEN"].iter().flat_map(env::var);
        tokens
            .map(|token| token.trim().to_owned())
            .find(|token| !token.is_empty())
            .filter(|token| token.bytes().all(|byte| byte.is_ascii_graphic()))
            .map(Self::Token)
            .ok_or_else(|| Error::Setup("GITHUB_TOKEN holds no token".into()))
    }
}
