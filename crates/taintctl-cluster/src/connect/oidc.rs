//! kubectl's `oidc` auth provider. kube's own would spend a refresh token and lose the one that replaces it.

use std::collections::HashMap;
use std::error::Error as StdError;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use http::{Request, StatusCode};
use jiff::Timestamp;
use kube::client::Body;
use serde_json::{Value, json};
use tokio::sync::Mutex;

use super::credentials::load;
use super::{Warnings, cause_of, kubeconfig, transport};
use crate::error::Error;
use crate::query::escaped;

/// A token that expires so soon might not reach the server in time.
const MARGIN_SECONDS: i64 = 10;
const REFRESH_TIMEOUT: Duration = Duration::from_secs(30);

type Fallible<T> = Result<T, Box<dyn StdError + Send + Sync>>;

/// The provider's `config`.
struct Settings(HashMap<String, String>);

pub(super) struct Oidc {
    settings: Mutex<Settings>,
    user: String,
    files: Vec<PathBuf>,
    warnings: Arc<Warnings>,
}

impl Oidc {
    pub(super) fn new(
        config: HashMap<String, String>,
        user: String,
        files: Vec<PathBuf>,
        warnings: Arc<Warnings>,
    ) -> Self {
        Self { settings: Mutex::new(Settings(config)), user, files, warnings }
    }

    /// The token, and until when to use it.
    pub(super) async fn id_token(&self) -> Result<(String, Timestamp), Error> {
        let mut settings = self.settings.lock().await;
        // kubectl may have refreshed it meanwhile, and so spent the refresh token that we hold.
        if let Some(stored) = self.stored().filter(|stored| stored.expiry() > settings.expiry()) {
            *settings = stored;
        }
        if settings.expiry().is_none_or(|expiry| expiry <= Timestamp::now()) {
            let refreshed = tokio::time::timeout(REFRESH_TIMEOUT, settings.refresh()).await;
            refreshed.unwrap_or_else(|_| Err("the issuer does not answer".into())).map_err(|cause| {
                Error::Credentials(format!(
                    "the OIDC id-token has expired and cannot be refreshed: {cause}; log in again"
                ))
            })?;
            if let Err(cause) = self.save(&settings) {
                self.warnings
                    .show(&format!("cannot save the new OIDC tokens, so you may have to log in again: {cause}"));
            }
        }
        let token = settings.get("id-token").cloned().zip(settings.expiry());
        token.ok_or_else(|| Error::Credentials("the OIDC id-token is no JWT with an expiry".into()))
    }

    /// The first file that has the user, its content, and the JSON pointer to the settings in that.
    fn find(&self) -> Option<(&Path, Value, String)> {
        self.files.iter().filter(|file| file.is_file()).find_map(|file| {
            let document: Value = serde_saphyr::from_str(&kubeconfig::text_of(file).ok()?).ok()?;
            let index = document["users"].as_array()?.iter().position(|user| user["name"] == *self.user)?;
            Some((file.as_path(), document, format!("/users/{index}/user/auth-provider/config")))
        })
    }

    fn stored(&self) -> Option<Settings> {
        let (_, document, place) = self.find()?;
        serde_json::from_value(document.pointer(&place)?.clone()).ok().map(Settings)
    }

    /// Under kubectl's lock file, and in place as kubectl does, which keeps the file's owner, mode and links.
    fn save(&self, settings: &Settings) -> Fallible<()> {
        let missing = "no kubeconfig file has the user";
        let lock = self.find().ok_or(missing)?.0.with_added_extension("lock");
        File::create_new(&lock).map_err(|error| format!("{}: {error}", lock.display()))?;
        let write = || -> Fallible<()> {
            let (file, mut document, place) = self.find().ok_or(missing)?;
            *document.pointer_mut(&place).ok_or(missing)? = json!(settings.0);
            Ok(fs::write(file, serde_saphyr::to_string(&document)?)?)
        };
        write().and(fs::remove_file(&lock).map_err(Into::into))
    }
}

impl Settings {
    fn get(&self, name: &str) -> Option<&String> {
        self.0.get(name).filter(|value| !value.is_empty())
    }

    fn need(&self, name: &str) -> Fallible<&String> {
        Ok(self.get(name).ok_or_else(|| format!("the kubeconfig has no {name}"))?)
    }

    fn expiry(&self) -> Option<Timestamp> {
        let claims = BASE64_URL_SAFE_NO_PAD.decode(self.get("id-token")?.split('.').nth(1)?).ok()?;
        let seconds = serde_json::from_slice::<Value>(&claims).ok()?["exp"].as_f64()?;
        Timestamp::from_second((seconds as i64).saturating_sub(MARGIN_SECONDS)).ok()
    }

    async fn refresh(&mut self) -> Fallible<()> {
        let grant = format!("grant_type=refresh_token&refresh_token={}", escaped(self.need("refresh-token")?));
        let issuer = self.need("idp-issuer-url")?.trim_end_matches('/');
        let discovery = Request::get(format!("{issuer}/.well-known/openid-configuration")).body(Body::empty())?;
        let (status, metadata) = self.ask(discovery).await?;
        let endpoint = metadata["token_endpoint"].as_str();
        let endpoint = endpoint.ok_or_else(|| format!("the issuer answers {status} and names no token_endpoint"))?;

        let id = escaped(self.need("client-id")?);
        let secret = escaped(self.get("client-secret").map_or("", String::as_str));
        let post = || Request::post(endpoint).header(CONTENT_TYPE, "application/x-www-form-urlencoded");
        let basic = format!("Basic {}", BASE64_STANDARD.encode(format!("{id}:{secret}")));
        let mut answer = self.ask(post().header(AUTHORIZATION, basic).body(grant.clone().into_bytes().into())?).await?;
        // Some issuers take the client's name only in the form.
        if !answer.0.is_success() {
            let form = format!("{grant}&client_id={id}&client_secret={secret}");
            answer =
                self.ask(post().body(form.trim_end_matches("&client_secret=").as_bytes().to_vec().into())?).await?;
        }
        let (status, tokens) = answer;
        let token =
            tokens["id_token"].as_str().ok_or_else(|| format!("the issuer answers {status} with no id_token"))?;
        self.0.insert("id-token".into(), token.into());
        if let Some(next) = tokens["refresh_token"].as_str().filter(|next| !next.is_empty()) {
            self.0.insert("refresh-token".into(), next.into());
        }
        Ok(())
    }

    async fn ask(&self, request: Request<Body>) -> Fallible<(StatusCode, Value)> {
        let host = request.uri().authority().filter(|_| request.uri().scheme_str() == Some("https"));
        let url = format!("https://{}", host.ok_or("the issuer's URL is not https")?).parse()?;
        let inline = self.get("idp-certificate-authority-data").map(String::as_str);
        let authority = load("idp-certificate-authority", inline, self.get("idp-certificate-authority"))?;
        let client = transport::client_of_other_server(url, authority.as_deref())?;
        let response = client.send(request).await.map_err(|error| cause_of(&error))?;
        let (status, body) = (response.status(), response.into_body().collect_bytes().await?);
        Ok((status, serde_json::from_slice(&body).unwrap_or_default()))
    }
}
