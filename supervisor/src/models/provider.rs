//! What all requests to one provider share: connections, keys, slots, a cooldown and a catalog.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use brood_protocol::api::{Error, ErrorCode, Node};
use parking_lot::Mutex;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use reqwest::{Client, Method, RequestBuilder, Url};
use secrecy::ExposeSecret;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::Instant;

use super::catalog::{self, Catalog};
use super::endpoint::Endpoint;
use super::failure::Failure;
use super::http;
use super::pace::{self, Cooldown};
use super::scripted::Scripts;
use crate::base::os::{SharedSlot, SharedSlots, Stamps};
use crate::base::places::Places;
use crate::base::secrets;
use crate::config::Api;
use crate::launcher::Launcher;

const DEFAULT_MAX_REQUESTS: usize = 64;
const CATALOG_TIMEOUT: Duration = Duration::from_secs(15);
const CATALOG_LIFETIME: Duration = Duration::from_secs(3600);
/// Long enough that a fan-out asks a broken server once.
const CATALOG_FAILURE_LIFETIME: Duration = Duration::from_secs(5);
const MAX_CATALOG_PAGES: usize = 100;
const MAX_CATALOG_BYTES: usize = 32 << 20;

pub struct Provider {
    pub endpoint: Endpoint,
    launcher: Launcher,
    client: OnceLock<Result<Client, Failure>>,
    /// Locked while they are resolved, so that a command runs once however many runs wait for it.
    headers: tokio::sync::Mutex<Option<HeaderMap>>,
    max_requests: usize,
    slots: Semaphore,
    /// A `max_requests` that the user set binds all their supervisors together.
    shared_slots: Option<SharedSlots>,
    cooldown: Mutex<Cooldown>,
    has_answered: AtomicBool,
    catalog: tokio::sync::Mutex<Option<Fetched>>,
    scripts: Mutex<Option<(Stamps, Arc<Scripts>)>>,
}

/// Given back on drop.
pub struct RequestSlot<'a> {
    _own: SemaphorePermit<'a>,
    _shared: Option<SharedSlot>,
}

struct Fetched {
    catalog: Result<Arc<Catalog>, Error>,
    expires: Instant,
}

impl Provider {
    pub fn new(endpoint: Endpoint, launcher: Launcher, places: &Places) -> Self {
        let shared_slots = endpoint.config.max_requests.map(|_| {
            let url = endpoint.base_url.as_ref().map_or("", Url::as_str);
            SharedSlots::new(places, &format!("requests to {} at {url}", endpoint.name))
        });
        let max_requests =
            endpoint.config.max_requests.map_or(DEFAULT_MAX_REQUESTS, |it| it.get() as usize);
        Self {
            endpoint,
            launcher,
            client: OnceLock::new(),
            headers: Default::default(),
            max_requests,
            slots: Semaphore::new(max_requests),
            shared_slots,
            cooldown: Mutex::default(),
            has_answered: AtomicBool::new(false),
            catalog: Default::default(),
            scripts: Mutex::default(),
        }
    }

    /// What a scripted provider plays. Its runs share one copy until the file changes.
    pub fn scripts(&self) -> Result<Arc<Scripts>, Error> {
        let mut loaded = self.scripts.lock();
        if let Some((stamps, scripts)) = &mut *loaded
            && stamps.hold()
        {
            return Ok(Arc::clone(scripts));
        }
        let stamps = self.endpoint.config.script.as_deref().map(Stamps::of).unwrap_or_default();
        let scripts = Arc::new(Scripts::load(&self.endpoint)?);
        *loaded = Some((stamps, Arc::clone(&scripts)));
        Ok(scripts)
    }

    /// The headers that sign a request in.
    pub async fn authenticate(&self) -> Result<HeaderMap, Error> {
        let mut headers = self.headers.lock().await;
        match &*headers {
            Some(headers) => Ok(headers.clone()),
            None => Ok(headers.insert(self.resolve_headers().await?).clone()),
        }
    }

    async fn resolve_headers(&self) -> Result<HeaderMap, Error> {
        let Endpoint { name: provider, api, config, .. } = &self.endpoint;
        let resolve = async |value| {
            crate::launcher::resolve_secret(value, &self.launcher)
                .await
                .map_err(|why| self.endpoint.unauthenticated(&why))
        };
        let mut headers = HeaderMap::new();
        let mut set = |name: &str, value: &str| {
            let header = HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value).ok());
            let (name, mut value) = header.ok_or_else(|| {
                ErrorCode::InvalidConfig.with(format!(
                    "`providers.{provider}` gives the header {name:?} a character that HTTP does \
                     not allow; a key or a header must be one line"
                ))
            })?;
            value.set_sensitive(true);
            headers.insert(name, value);
            Ok::<_, Error>(())
        };
        if *api == Api::Anthropic {
            set("anthropic-version", "2023-06-01")?;
        }
        if let Some(key) = config.api_key.as_ref().filter(|key| !key.is_empty()) {
            let key = resolve(key).await?;
            match api {
                Api::Anthropic => set("x-api-key", key.expose_secret())?,
                Api::Gemini => set("x-goog-api-key", key.expose_secret())?,
                _ => set("authorization", &format!("Bearer {}", key.expose_secret()))?,
            }
        }
        for (name, value) in &config.headers {
            // Masking a plain value such as an app's title would garble the files that runs read.
            if value.contains(['$', '!']) || secrets::is_secret(name, value) {
                set(name, resolve(value).await?.expose_secret())?;
            } else {
                set(name, value)?;
            }
        }
        Ok(headers)
    }

    /// Drops `refused` headers if a command made them, since it may now give others.
    pub async fn expire(&self, refused: &HeaderMap) -> bool {
        let renewable = self.endpoint.credentials().any(|value| secrets::command(value).is_some());
        if renewable {
            self.headers.lock().await.take_if(|headers| headers == refused);
        }
        renewable
    }

    pub fn request(&self, method: Method, url: Url) -> Result<RequestBuilder, Failure> {
        let client = self.client.get_or_init(|| http::client(&url));
        Ok(client.as_ref().map_err(Failure::clone)?.request(method, url))
    }

    /// Waits for a request slot and for the end of any cooldown, calling `waiting` if it has to.
    pub async fn admit(&self, mut waiting: impl FnMut()) -> RequestSlot<'_> {
        if self.slots.available_permits() == 0 || self.shared_slots.is_some() || self.is_cooling() {
            waiting();
        }
        let slot = self.slots.acquire().await.expect("the semaphore is never closed");
        let shared = match &self.shared_slots {
            Some(slots) => Some(slots.acquire(self.max_requests as u32).await),
            None => None,
        };
        while let Some(wait) = self.cooling() {
            tokio::time::sleep(pace::scattered(wait)).await;
        }
        RequestSlot { _own: slot, _shared: shared }
    }

    fn cooling(&self) -> Option<Duration> {
        self.cooldown.lock().remaining(Instant::now())
    }

    pub fn is_cooling(&self) -> bool {
        self.cooling().is_some()
    }

    /// Holds every request back for `wait`.
    pub fn cool_down(&self, wait: Duration) {
        self.cooldown.lock().extend(Instant::now(), wait);
    }

    /// Whether a request has ever reached it, which shows that its address is right.
    pub fn has_answered(&self) -> bool {
        self.has_answered.load(Ordering::Relaxed)
    }

    pub fn note_answer(&self) {
        self.has_answered.store(true, Ordering::Relaxed);
    }

    /// The context window with which it says that it serves the model `id`.
    pub async fn window(&self, id: &str) -> Option<u32> {
        let base_url = self.endpoint.base_url.as_ref()?;
        if let Some(url) = catalog::loaded_models_url(&self.endpoint.name, base_url) {
            let request = self.request(Method::GET, url).ok()?;
            let mut response =
                http::send(request.headers(self.authenticate().await.ok()?)).await.ok()?;
            let mut loaded = Catalog::new();
            catalog::read_page(
                &http::text(&mut response, MAX_CATALOG_BYTES).await.ok()?,
                &mut loaded,
            )
            .ok()?;
            return catalog::window(&loaded, id);
        }
        catalog::window(&*self.catalog(false).await.ok()?, id)
    }

    /// Its live catalog, fetched if there is no recent one or `refresh` is set.
    pub async fn catalog(&self, refresh: bool) -> Result<Arc<Catalog>, Error> {
        let mut cached = self.catalog.lock().await;
        if let Some(fetched) = cached.as_ref().filter(|it| !refresh && it.expires > Instant::now())
        {
            return fetched.catalog.clone();
        }
        let headers = self.authenticate().await?;
        let fetched = tokio::time::timeout(CATALOG_TIMEOUT, self.fetch_catalog(&headers)).await;
        let fetched = fetched.unwrap_or_else(|_| Err(Failure::fatal("it took too long")));
        let catalog = fetched.map(Arc::new).map_err(|failure| {
            let name = &self.endpoint.name;
            ErrorCode::ProviderError
                .with(format!("provider `{name}` did not list its models: {failure}"))
        });
        let lifetime = if catalog.is_ok() { CATALOG_LIFETIME } else { CATALOG_FAILURE_LIFETIME };
        *cached = Some(Fetched { catalog: catalog.clone(), expires: Instant::now() + lifetime });
        catalog
    }

    /// Its catalog, if one is at hand.
    pub fn cached_catalog(&self) -> Option<Arc<Catalog>> {
        self.catalog.try_lock().ok()?.as_ref()?.catalog.as_ref().ok().cloned()
    }

    async fn fetch_catalog(&self, headers: &HeaderMap) -> Result<Catalog, Failure> {
        let (mut catalog, mut cursor, mut room) = (Catalog::new(), None, MAX_CATALOG_BYTES);
        let Some(base_url) = &self.endpoint.base_url else { return Ok(catalog) };
        for _ in 0..MAX_CATALOG_PAGES {
            let url = catalog::page_url(base_url.clone(), self.endpoint.api, cursor.as_deref());
            let request = self.request(Method::GET, url)?.headers(headers.clone());
            let page = http::text(&mut http::send(request).await?, room).await?;
            room = room.saturating_sub(page.len());
            match catalog::read_page(&page, &mut catalog)? {
                Some(next) if cursor.as_ref() != Some(&next) => cursor = Some(next),
                _ => return Ok(catalog),
            }
        }
        Err(Failure::fatal(format!("it has more than {MAX_CATALOG_PAGES} pages")))
    }

    pub fn node(&self) -> Node {
        let open = self.max_requests - self.slots.available_permits();
        let mut detail = format!("{open} of {} requests open", self.max_requests);
        if let Some(wait) = self.cooling() {
            detail += &format!(", cooling down for {:.1}s", wait.as_secs_f64());
        }
        Node::service(format!("provider {}", self.endpoint.name), detail)
    }
}
