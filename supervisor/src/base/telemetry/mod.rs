//! brood's own log, and its traces. Neither ever touches stdout, which may carry a protocol.

mod spans;

use std::env;

use opentelemetry::trace::TracerProvider;
use opentelemetry_otlp::{Protocol, SpanExporter, WithExportConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::SdkTracerProvider;
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;

pub use self::spans::RunTrace;
use super::secrets::variable;

const OWN: &str = "brood_supervisor";

/// Dropping this sends the spans that are still waiting.
pub struct Telemetry(Option<SdkTracerProvider>);

impl Telemetry {
    pub fn start() -> Self {
        let log = tracing_subscriber::fmt::layer()
            .with_writer(std::io::stderr)
            .with_target(false)
            .with_filter(log_filter());
        let (provider, failure) = match is_exporting().then(provider).transpose() {
            Ok(provider) => (provider, None),
            Err(error) => (None, Some(error)),
        };
        let export = provider.as_ref().map(|provider| {
            let layer = tracing_opentelemetry::layer().with_tracer(provider.tracer("brood"));
            let plain = layer
                .with_location(false)
                .with_threads(false)
                .with_tracked_inactivity(false)
                .with_target(false);
            plain.with_filter(Targets::new().with_target(OWN, LevelFilter::INFO))
        });
        tracing_subscriber::registry().with(log).with(export).init();
        if let Some(error) = failure {
            tracing::warn!("traces are not exported: {error}");
        }
        Self(provider)
    }
}

impl Drop for Telemetry {
    fn drop(&mut self) {
        if let Some(Err(error)) = self.0.as_ref().map(SdkTracerProvider::shutdown) {
            tracing::warn!("some traces were not exported: {error}");
        }
    }
}

/// `BROOD_LOG` is a level for brood's own lines, or `target=level` pairs with commas between.
fn log_filter() -> Targets {
    let own = |level: LevelFilter| Targets::new().with_target(OWN, level);
    let asked = variable("BROOD_LOG")
        .and_then(|asked| asked.parse().map(own).or_else(|_| asked.parse()).ok());
    asked.unwrap_or_else(|| own(LevelFilter::WARN))
}

/// brood contacts nothing that the user did not name, so there is no default endpoint unless the
/// exporter is asked for by name.
fn is_exporting() -> bool {
    let has_endpoint = ["OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"]
        .into_iter()
        .any(|it| variable(it).is_some());
    let is_chosen = variable("OTEL_TRACES_EXPORTER")
        .map_or(has_endpoint, |names| names.split(',').any(|it| it.trim() == "otlp"));
    is_chosen && !is_true("OTEL_SDK_DISABLED")
}

fn is_true(name: &str) -> bool {
    variable(name).is_some_and(|value| value.eq_ignore_ascii_case("true"))
}

fn provider() -> Result<SdkTracerProvider, Box<dyn std::error::Error>> {
    crate::base::http::install_tls();
    let asked = variable("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL")
        .or_else(|| variable("OTEL_EXPORTER_OTLP_PROTOCOL"));
    let protocol = match asked.as_deref() {
        None | Some("http/protobuf") => Protocol::HttpBinary,
        Some("http/json") => Protocol::HttpJson,
        Some(other) => return Err(format!("use http/protobuf or http/json, not {other}").into()),
    };
    let exporter = SpanExporter::builder().with_http().with_protocol(protocol).build()?;
    let is_named = variable("OTEL_SERVICE_NAME").is_some()
        || env::var("OTEL_RESOURCE_ATTRIBUTES").is_ok_and(|it| it.contains("service.name="));
    let resource =
        if is_named { Resource::builder() } else { Resource::builder().with_service_name("brood") };
    Ok(SdkTracerProvider::builder()
        .with_batch_exporter(exporter)
        .with_resource(resource.build())
        .build())
}
