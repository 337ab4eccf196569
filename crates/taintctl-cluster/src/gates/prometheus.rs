//! A gate that is open while a PromQL query gives no result. No message has the server's address or a credential.

use std::path::{Path, PathBuf};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::header::AUTHORIZATION;
use http::{HeaderValue, Request, StatusCode, Uri};
use http_body_util::{BodyExt, Limited};
use kube::Client;
use kube::client::Body;
use serde_json::Value;
use taintctl_core::api::prose::{count, span};
use taintctl_core::ops::GateAnswer;

use crate::connect::{account_in, cause_of, client_of_other_server};
use crate::error::Error;
use crate::query::escaped;

const TIMEOUT: Duration = Duration::from_secs(30);
const LARGEST_ANSWER: usize = 16 << 20;
const LONGEST_QUOTE: usize = 200;

pub struct PrometheusOptions {
    /// With a user and a password, if the server wants those.
    pub url: String,
    pub token_file: Option<PathBuf>,
    pub authority_file: Option<PathBuf>,
}

pub struct Prometheus {
    client: Client,
    account: Option<(String, String)>,
    token_file: Option<PathBuf>,
}

enum Answer {
    Series(Vec<Value>),
    /// The query itself is at fault.
    Mistyped(String),
}

impl Prometheus {
    /// It opens no connection.
    pub fn new(PrometheusOptions { url, token_file, authority_file }: PrometheusOptions) -> Result<Self, Error> {
        let no_url = || Error::Config("--prometheus is no http or https URL without a query".to_owned());
        let url: Uri = url.parse().map_err(|_| no_url())?;
        let scheme = url.scheme_str().filter(|scheme| matches!(*scheme, "http" | "https") && url.query().is_none());
        let host = url.authority().and_then(|authority| authority.as_str().rsplit('@').next());
        let (scheme, host) = scheme.zip(host).ok_or_else(no_url)?;
        let server = format!("{scheme}://{host}{}", url.path()).parse().map_err(|_| no_url())?;
        let authority = authority_file.as_deref().map(read).transpose()?;
        let client = client_of_other_server(server, authority.as_deref().map(str::as_bytes))?;
        let prometheus = Self { client, account: account_in(&url), token_file };
        prometheus.authorization().map(|_| prometheus)
    }

    /// Fails only if the server finds fault with the query. One that cannot be asked now may answer later.
    pub async fn check(&self, query: &str) -> Result<(), Error> {
        match self.query(query).await {
            Ok(Answer::Mistyped(why)) => Err(Error::Config(why)),
            Ok(Answer::Series(_)) | Err(_) => Ok(()),
        }
    }

    pub async fn ask(&self, query: &str) -> Result<GateAnswer, Error> {
        Ok(match self.query(query).await.map_err(Error::Config)? {
            Answer::Series(series) if series.is_empty() => GateAnswer::Open,
            Answer::Series(series) => {
                let (results, first) = (count(series.len(), "result"), quoted(&series[0]["metric"].to_string()));
                GateAnswer::Closed(format!("gives {results}, such as {first}"))
            }
            Answer::Mistyped(why) => return Err(Error::Config(why)),
        })
    }

    async fn query(&self, query: &str) -> Result<Answer, String> {
        let exchange = tokio::time::timeout(TIMEOUT, self.exchange(query)).await;
        let (status, mut body) =
            exchange.map_err(|_| format!("Prometheus gives no answer within {}", span(TIMEOUT)))??;
        let error = body["error"].as_str().map(quoted);
        if let Some(error) = error.as_ref().filter(|_| body["errorType"] == "bad_data") {
            return Ok(Answer::Mistyped(format!("Prometheus refuses the query: {error}")));
        } else if !status.is_success() || body["status"] != "success" {
            return Err(format!("Prometheus answers {status}, and {}", error.as_deref().unwrap_or("with no result")));
        }
        let warning = body["warnings"][0].as_str().map(quoted);
        let data = &mut body["data"];
        match (data["result"].take(), data["resultType"].as_str(), warning) {
            (_, Some("scalar" | "string"), _) => {
                Ok(Answer::Mistyped("the query gives a single value, so it always has a result".to_owned()))
            }
            // A server in front of several says so if one of them has not answered.
            (Value::Array(series), _, Some(warning)) if series.is_empty() => {
                Err(format!("Prometheus warns: {warning}"))
            }
            (Value::Array(series), Some("vector" | "matrix"), _) => Ok(Answer::Series(series)),
            _ => Err("Prometheus answers with no result".to_owned()),
        }
    }

    /// The body is null unless it is JSON.
    async fn exchange(&self, query: &str) -> Result<(StatusCode, Value), String> {
        let request = Request::get(format!("/api/v1/query?query={}", escaped(query))).body(Body::empty());
        let mut request = request.map_err(|error| error.to_string())?;
        request
            .headers_mut()
            .extend(self.authorization().map_err(|error| error.to_string())?.map(|it| (AUTHORIZATION, it)));
        let response = self.client.send(request).await.map_err(|error| format!("Prometheus: {}", cause_of(&error)))?;
        let status = response.status();
        let body = Limited::new(response.into_body(), LARGEST_ANSWER).collect().await;
        let body = body.map_err(|error| format!("Prometheus' answer cannot be read: {error}"))?.to_bytes();
        Ok((status, serde_json::from_slice(&body).unwrap_or_default()))
    }

    /// The file is read each time, as a pod's token is renewed during a long roll.
    fn authorization(&self) -> Result<Option<HeaderValue>, Error> {
        let value = match (&self.token_file, &self.account) {
            (Some(file), _) => format!("Bearer {}", read(file)?.trim()),
            (None, Some((user, password))) => format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}"))),
            (None, None) => return Ok(None),
        };
        let mut value =
            HeaderValue::try_from(value).map_err(|_| Error::Config("the token is not one line of text".to_owned()))?;
        value.set_sensitive(true);
        Ok(Some(value))
    }
}

fn read(file: &Path) -> Result<String, Error> {
    std::fs::read_to_string(file).map_err(|error| Error::Config(format!("cannot read {}: {error}", file.display())))
}

fn quoted(text: &str) -> String {
    text[..text.floor_char_boundary(LONGEST_QUOTE)].to_owned()
}
