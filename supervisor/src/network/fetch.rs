//! Gets one URL for `web_fetch`. Each redirect is checked as a new destination.

use std::error::Error;
use std::time::Duration;

use brood_protocol::hosts::Destination;
use brood_protocol::link::{MAX_WEB_PAGE_BYTES, WebPage};
use reqwest::header::{ACCEPT, CONTENT_TYPE, LOCATION};
use reqwest::{Client, Response, Url};
use tokio::time::Instant;

use super::Gate;
use super::route::{self, Purpose, Route};
use crate::base::http;

const MAX_REDIRECTS: usize = 10;

/// For all its requests together. A wait for a person does not count.
const TIME_LIMIT: Duration = Duration::from_secs(30);

const WANTED: &str = "text/markdown, text/html;q=0.9, text/*;q=0.8, */*;q=0.5";

/// `may_follow` judges a redirect to another host. Errors are in words for the model.
pub async fn fetch(
    gate: &dyn Gate,
    url: &str,
    may_follow: impl Fn(&Url) -> Result<(), String>,
) -> Result<WebPage, String> {
    let mut url = Url::parse(url.trim())
        .map_err(|error| format!("Bad argument `url`: {error}. Give a whole http or https URL."))?;
    let mut time_left = TIME_LIMIT;
    for redirects in 0..=MAX_REDIRECTS {
        let to = destination(&url).map_err(|problem| format!("Cannot fetch {url}: {problem}."))?;
        let purpose = Purpose { is_tls: url.scheme() == "https", is_redirect: redirects > 0 };
        let route = route::check(gate, &to, purpose).await.map_err(|failure| match redirects {
            0 => format!("{failure}."),
            _ => format!("It redirects to {url}, and {failure}."),
        })?;
        let (began, failed) = (Instant::now(), |error| explain(&url, &error));
        let request = client(&url, &route).map_err(failed)?.get(url.clone());
        let response = request.header(ACCEPT, WANTED).timeout(time_left).send().await;
        let response = response.map_err(failed)?;
        let location =
            response.headers().get(LOCATION).filter(|_| response.status().is_redirection());
        let Some(location) = location else { return read(response).await.map_err(failed) };
        let next = url
            .join(&String::from_utf8_lossy(location.as_bytes()))
            .map_err(|error| format!("{url} redirects to a bad URL: {error}."))?;
        if next.host_str() != url.host_str() {
            may_follow(&next).map_err(|why| format!("It redirects to {next}. {why}"))?;
        }
        url = next;
        time_left = time_left.saturating_sub(began.elapsed());
    }
    Err(format!("It redirects more than {MAX_REDIRECTS} times, last to {url}."))
}

fn destination(url: &Url) -> Result<Destination, &'static str> {
    let is_web = matches!(url.scheme(), "http" | "https");
    let parts = url.host_str().zip(url.port_or_known_default()).filter(|_| is_web);
    let (name, port) = parts.ok_or("only http and https URLs can be fetched")?;
    Ok(Destination { name: name.parse()?, port })
}

/// A client that can connect only along `route`.
fn client(url: &Url, route: &Route) -> reqwest::Result<Client> {
    let builder = http::client_builder(url).no_proxy();
    match route {
        Route::Direct(addresses) => {
            builder.resolve_to_addrs(url.host_str().unwrap_or_default(), addresses).build()
        }
        Route::Upstream(users) => {
            let mut proxy = reqwest::Proxy::all(users.uri().to_string())?;
            if let Some(credentials) = users.basic_auth() {
                proxy = proxy.custom_http_auth(credentials.clone());
            }
            builder.proxy(proxy).build()
        }
    }
}

async fn read(mut response: Response) -> reqwest::Result<WebPage> {
    let content_type = response.headers().get(CONTENT_TYPE).and_then(|it| it.to_str().ok());
    let mut page = WebPage {
        url: response.url().to_string(),
        status: response.status().as_u16(),
        content_type: content_type.unwrap_or_default().to_lowercase(),
        body: Vec::new(),
        is_cut: false,
    };
    while !page.is_cut
        && let Some(chunk) = response.chunk().await?
    {
        page.body.extend_from_slice(&chunk);
        page.is_cut = page.body.len() > MAX_WEB_PAGE_BYTES;
    }
    page.body.truncate(MAX_WEB_PAGE_BYTES);
    Ok(page)
}

fn explain(url: &Url, error: &reqwest::Error) -> String {
    if error.is_timeout() {
        return format!("Cannot fetch {url}: it took too long. The limit is {TIME_LIMIT:?}.");
    }
    let causes = std::iter::successors(Some(error as &dyn Error), |&it| it.source());
    format!("Cannot fetch {url}: {}.", causes.last().unwrap_or(error))
}
