//! The orders that start a runner's agent in a run's sandbox.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use brood_protocol::api::{Error, ErrorCode, RunId};
use brood_protocol::keeper::{AgentOrders, CommandOrders, Environment, LoginFile, SandboxSpec};
use serde_json::Value;

use super::Runner;
use super::built_in::Situation;
use crate::base::places::Places;
use crate::base::secrets;
use crate::config::Api;

/// These would lead the agent to the user's own settings.
const IN_HOME: [(&str, &str); 4] = [
    ("HOME", ""),
    ("XDG_CONFIG_HOME", ".config"),
    ("XDG_DATA_HOME", ".local/share"),
    ("XDG_STATE_HOME", ".local/state"),
];

pub const GATEWAY_VARIABLES: [&str; 3] = ["BROOD_GATEWAY_URL", "BROOD_GATEWAY_KEY", "BROOD_MODEL"];

/// Where the gateway serves brood's tools over MCP.
pub const TOOLS_PATH: &str = "/mcp";

/// What an agent needs to call its model through brood. It has no `Debug`, since it holds a token.
pub struct GatewayAccess {
    pub origin: String,
    pub key: String,
    /// The model's id at its provider.
    pub model: String,
    pub api: Option<Api>,
    pub accepts_images: bool,
    /// Its context window and its output limit.
    pub limits: Option<(u32, u32)>,
}

impl GatewayAccess {
    pub fn url(&self) -> String {
        format!("{}/v1", self.origin)
    }

    pub fn tools_url(&self) -> String {
        format!("{}{TOOLS_PATH}", self.origin)
    }
}

pub struct Launch {
    pub orders: AgentOrders,
    pub mode: Option<String>,
    pub survives_cancel: bool,
    /// `_meta` of its session.
    pub session: Value,
    /// Why it can be given none of brood's tools.
    pub toolless: Option<&'static str>,
}

impl Runner {
    /// `sandbox` is the one that the run's shell would have.
    pub fn launch(
        &self,
        run: &RunId,
        mut sandbox: SandboxSpec,
        server: &GatewayAccess,
        places: &Places,
    ) -> Result<Launch, Error> {
        let directory = super::directory(places, run);
        let (home, confinement) = (directory.join("home"), &mut sandbox.confinement);
        let gateway = Some(server).filter(|_| !self.config.login);
        let situation = Situation { gateway, server, cwd: &confinement.cwd };
        let settings = self.built_in.map(|it| (it.configure)(&situation)).unwrap_or_default();

        let mut env: Vec<(OsString, OsString)> = Vec::new();
        let in_home = |path: &str| -> PathBuf { home.join(path).components().collect() };
        env.extend(IN_HOME.map(|(name, path)| (name.into(), in_home(path).into())));
        env.extend(
            settings
                .scratch_variables
                .iter()
                .map(|name| (name.into(), (&confinement.scratch).into())),
        );
        env.extend(settings.env.into_iter().map(|(name, value)| (name.into(), value.into())));
        for (name, value) in &self.config.env {
            env.push((name.into(), self.fill_in(value, gateway)?.into()));
        }
        let args =
            self.config.command[1..].iter().map(|it| self.fill_in(it, gateway).map(Into::into));
        let args: Vec<OsString> = args.collect::<Result<_, _>>()?;

        let given = self.config.read.iter().map(|it| places.expand(it));
        match self.program {
            Some(_) => confinement.read.extend(given.flat_map(|it| it.canonicalize())),
            None => confinement.read.extend(given),
        }
        confinement.home = Some(home.clone());
        confinement.hosts.added.extend(self.spec().hosts);

        let command = CommandOrders {
            program: (&self.config.command[0]).into(),
            args,
            cwd: confinement.cwd.clone(),
            environment: Environment(env),
        };
        let login = |(name, users)| LoginFile { users, copy: home.join::<PathBuf>(name) };
        let mut orders = AgentOrders {
            files: settings.files.into_iter().map(|(path, text)| (home.join(path), text)).collect(),
            logins: self.logins(places).into_iter().map(login).collect(),
            log: directory.join("stderr"),
            command,
            sandbox,
        };
        if let Some(program) = &self.program {
            point_at(&mut orders, program);
        }
        let mode = self.config.mode.as_deref().or(self.built_in.and_then(|it| it.mode));
        Ok(Launch {
            orders,
            mode: mode.map(Into::into),
            session: settings.session,
            toolless: settings.toolless,
            survives_cancel: self.built_in.is_some_and(|it| it.survives_cancel),
        })
    }

    fn fill_in(&self, value: &str, gateway: Option<&GatewayAccess>) -> Result<String, Error> {
        let mut value = value.to_owned();
        let values = gateway.iter().flat_map(|it| [it.url(), it.key.clone(), it.model.clone()]);
        for (name, own) in GATEWAY_VARIABLES.into_iter().zip(values) {
            let is_bare = value.strip_prefix('$') == Some(name);
            value = if is_bare { own } else { value.replace(&format!("${{{name}}}"), &own) };
        }
        // A Pod gets none of this machine's variables.
        secrets::expand(&value, if self.program.is_some() { secrets::variable } else { |_| None })
            .map_err(|why| ErrorCode::InvalidConfig.with(format!("[runners.{}]: {why}", self.name)))
    }
}

/// Has `orders` start this `program`, and opens its installation to their sandbox.
pub fn point_at(AgentOrders { command, sandbox, .. }: &mut AgentOrders, program: &Path) {
    // An interpreter's script is an argument.
    let scripts = command.args.iter().map(Path::new).filter(|it| it.is_absolute());
    sandbox.confinement.read.extend(scripts.chain([program]).filter_map(installation));

    // A sandbox opens each `bin` on the path, with the libraries beside it.
    let real = program.canonicalize().ok();
    let bins = [program].into_iter().chain(real.as_deref());
    let bins = bins.filter_map(Path::parent).filter(|it| it.ends_with("bin"));
    if let Some((_, path)) = sandbox.environment.0.iter_mut().find(|it| it.0 == "PATH") {
        bins.for_each(|bin| path.extend([":".as_ref(), bin.as_os_str()]));
    }
    let packaged = real.as_deref().filter(|it| in_packages(it).is_some());
    command.program = packaged.unwrap_or(program).into();
}

/// What must be readable for this file to run: all the packages that it is among, or else itself.
fn installation(file: &Path) -> Option<PathBuf> {
    let real = file.canonicalize().ok().filter(|it| it.is_file())?;
    Some(in_packages(&real).unwrap_or(&real).into())
}

fn in_packages(real: &Path) -> Option<&Path> {
    real.ancestors().filter(|it| it.ends_with("node_modules")).last()
}
