//! What all requests to one provider share: connections, keys, slots, a cooldown and a catalog.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use brood_protocol::api::{Error, ErrorCode, Node};
use parking_lot::Mutex;
use reqwest::{Client, Method, RequestBuilder, Url};
use tokio::sync::{Notify, Semaphore, SemaphorePermit};
use tokio::time::Instant;

use super::catalog::{self, Catalog};
use super::endpoint::Endpoint;
use super::failure::{Failure, Kind};
use super::http;
use super::pace::{self, Concurrency, Cooldown};
use super::scripted::Scripts;
use super::sign_in::{Credentials, SignIn};
use crate::base::os::{SharedSlot, SharedSlots, Stamps};
use crate::base::places::Places;
use crate::config::Api;
use crate::launcher::Launcher;

const DEFAULT_MAX_REQUESTS: usize = 64;
const DEFAULT_IDLE_TIMEOUT: Duration = Duration::from_secs(300);
const MAX_IDLE_TIMEOUT: Duration = Duration::from_secs(24 * 3600);
const CATALOG_TIMEOUT: Duration = Duration::from_secs(15);
const CATALOG_LIFETIME: Duration = Duration::from_secs(3600);
/// Long enough that a fan-out asks a broken server once.
const CATALOG_FAILURE_LIFETIME: Duration = Duration::from_secs(5);
const MAX_CATALOG_PAGES: usize = 100;
const MAX_CATALOG_BYTES: usize = 32 << 20;

pub struct Provider {
    pub endpoint: Endpoint,
    sign_in: SignIn,
    client: OnceLock<Result<Client, Failure>>,
    max_requests: usize,
    slots: Semaphore,
    /// A `max_requests` that the user set binds all their supervisors together.
    shared_slots: Option<SharedSlots>,
    cooldown: Mutex<Cooldown>,
    concurrency: Mutex<Concurrency>,
    /// A request has closed.
    has_room: Notify,
    has_answered: AtomicBool,
    catalog: tokio::sync::Mutex<Option<Fetched>>,
    scripts: Mutex<Option<(Stamps, Arc<Scripts>)>>,
}

/// Given back on drop.
pub struct RequestSlot<'a> {
    _own: SemaphorePermit<'a>,
    _shared: Option<SharedSlot>,
    provider: &'a Provider,
    cuts: u64,
}

impl RequestSlot<'_> {
    /// Gives the number of the provider's requests that have succeeded.
    pub fn note_rate_limit(&self) -> u64 {
        self.provider.concurrency.lock().note_rate_limit(self.cuts, Instant::now())
    }

    pub fn note_success(&self) {
        self.provider.concurrency.lock().note_success(Instant::now());
    }
}

impl Drop for RequestSlot<'_> {
    fn drop(&mut self) {
        self.provider.concurrency.lock().leave();
        self.provider.has_room.notify_waiters();
    }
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
            sign_in: SignIn::new(launcher),
            client: OnceLock::new(),
            max_requests,
            slots: Semaphore::new(max_requests),
            shared_slots,
            cooldown: Mutex::default(),
            concurrency: Mutex::default(),
            has_room: Notify::new(),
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

    /// How long a reply may get no further.
    pub fn idle_timeout(&self) -> Duration {
        self.endpoint.config.idle_timeout.unwrap_or(DEFAULT_IDLE_TIMEOUT).min(MAX_IDLE_TIMEOUT)
    }

    pub async fn authenticate(&self) -> Result<Arc<Credentials>, Error> {
        self.sign_in.credentials(&self.endpoint).await
    }

    /// Fails if it cannot sign in. A token service that is only down is left to a turn's retries.
    pub async fn check_sign_in(&self) -> Result<(), Error> {
        match self.authenticate().await?.check(&self.endpoint).await {
            Err(Failure { kind: Kind::Unauthenticated, message, .. }) => {
                let name = &self.endpoint.name;
                Err(ErrorCode::Unauthenticated.with(format!("provider `{name}` {message}")))
            }
            _ => Ok(()),
        }
    }

    /// Drops `refused` credentials, and says so, if there may now be others.
    pub async fn expire(&self, refused: &Arc<Credentials>) -> bool {
        self.sign_in.expire(&self.endpoint, refused).await
    }

    /// A request with no credentials yet. `api` is the one whose own headers it needs.
    pub fn request(
        &self,
        method: Method,
        url: Url,
        api: Option<Api>,
    ) -> Result<RequestBuilder, Failure> {
        let client = self.client.get_or_init(|| http::client(&url, &self.endpoint));
        let request = client.as_ref().map_err(Failure::clone)?.request(method, url);
        Ok(match api {
            Some(Api::Anthropic) => request.header("anthropic-version", "2023-06-01"),
            _ => request,
        })
    }

    async fn get(
        &self,
        url: Url,
        credentials: &Credentials,
        max_bytes: usize,
    ) -> Result<String, Failure> {
        let request = self.request(Method::GET, url, Some(self.endpoint.api))?;
        http::text(&mut http::send(request.headers(credentials.headers())).await?, max_bytes).await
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
        loop {
            while let Some(wait) = self.cooling() {
                tokio::time::sleep(pace::scattered(wait)).await;
            }
            let room = self.has_room.notified();
            if let Some(cuts) = self.concurrency.lock().enter() {
                return RequestSlot { _own: slot, _shared: shared, provider: self, cuts };
            }
            waiting();
            room.await;
        }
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
            let page = self.get(url, &*self.authenticate().await.ok()?, MAX_CATALOG_BYTES).await;
            let mut loaded = Catalog::new();
            catalog::read_page(&page.ok()?, &mut loaded).ok()?;
            return catalog::window(&loaded, id);
        }
        catalog::window(&*self.catalog(false).await.ok()?, id)
    }

    /// Its live catalog, fetched if there is no recent one or `refresh` is set.
    pub async fn catalog(&self, refresh: bool) -> Result<Arc<Catalog>, Error> {
        if let Some(platform) = &self.endpoint.platform {
            return self.check_sign_in().await.map(|()| platform.catalog().into());
        }
        let mut cached = self.catalog.lock().await;
        if let Some(fetched) = cached.as_ref().filter(|it| !refresh && it.expires > Instant::now())
        {
            return fetched.catalog.clone();
        }
        let credentials = self.authenticate().await?;
        let fetched = tokio::time::timeout(CATALOG_TIMEOUT, self.fetch_catalog(&credentials)).await;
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

    async fn fetch_catalog(&self, credentials: &Credentials) -> Result<Catalog, Failure> {
        let (mut catalog, mut cursor, mut room) = (Catalog::new(), None, MAX_CATALOG_BYTES);
        let Some(base_url) = &self.endpoint.base_url else { return Ok(catalog) };
        for _ in 0..MAX_CATALOG_PAGES {
            let url = catalog::page_url(base_url.clone(), self.endpoint.api, cursor.as_deref());
            let page = self.get(url, credentials, room).await?;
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
        if let Some(allowed) =
            self.concurrency.lock().allowed().filter(|it| *it < self.max_requests)
        {
            detail += &format!(", held to {allowed} at once by its rate limit");
        }
        if let Some(wait) = self.cooling() {
            detail += &format!(", cooling down for {:.1}s", wait.as_secs_f64());
        }
        Node::service(format!("provider {}", self.endpoint.name), detail)
    }
}
