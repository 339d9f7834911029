//! Resolves a config value that may be secret, which can mean running a command.

use std::time::Duration;

use brood_protocol::keeper::{CommandOrders, Environment};
use secrecy::SecretString;
use tokio_util::sync::CancellationToken;

use super::Launcher;
use crate::base::secrets::{Unresolved, command, expand, remember_renewable, variable};

/// Long enough to unlock a password manager.
const COMMAND_TIMEOUT: Duration = Duration::from_secs(30);

/// Resolves `value`, which is masked from then on.
pub async fn resolve_secret(value: &str, launcher: &Launcher) -> Result<SecretString, Unresolved> {
    let text = match command(value) {
        Some(command) => run_for_secret("/bin/sh", &["-c", command], launcher)
            .await
            .map_err(Unresolved::Command)?,
        None => expand(value, variable)?,
    };
    let secret = text.trim();
    // The token of `Bearer TOKEN` is as secret without its scheme.
    let token = secret.split_once(' ').map(|(_, token)| token);
    remember_renewable(value, [secret].into_iter().chain(token));
    Ok(secret.into())
}

/// Runs with the supervisor's environment, in a directory that no run can write.
pub async fn run_for_secret(
    program: &str,
    args: &[&str],
    launcher: &Launcher,
) -> Result<String, String> {
    let orders = CommandOrders {
        program: program.into(),
        args: args.iter().map(Into::into).collect(),
        cwd: "/".into(),
        environment: Environment(std::env::vars_os().collect()),
    };
    let never = CancellationToken::new();
    let output = tokio::time::timeout(COMMAND_TIMEOUT, launcher.output(orders, None, &never)).await;
    let output = output.map_err(|_| format!("gave nothing within {COMMAND_TIMEOUT:?}"))?;
    let output = output.map_err(|error| format!("cannot be run: {error}"))?;
    // Its stderr is left out, since that may hold the secret too.
    match String::from_utf8(output.stdout) {
        _ if !output.status.success() => {
            Err(format!("failed ({}); try it in a shell", output.status))
        }
        Ok(text) if !text.trim().is_empty() => Ok(text),
        _ => Err("printed no text".into()),
    }
}
