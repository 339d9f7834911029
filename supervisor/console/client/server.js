// The console's own server, and the secret that it asks for.

/** @typedef {{ own: string, sockets: string[], cwd: string }} Supervisors */

const secret = () => sessionStorage.getItem("secret") ?? "";

/** Moves the secret from the address bar into this tab, and says whether there was one. */
export function takeSecret() {
  const given = /^#token=(\w+)/.exec(location.hash)?.[1];
  if (!given) return false;
  sessionStorage.setItem("secret", given);
  history.replaceState(null, "", "#runs");
  return true;
}

/** @returns {Promise<Supervisors | null>} Null if the secret is refused. */
export async function listSupervisors() {
  const response = await fetch("/api/supervisors", {
    headers: { Authorization: `Bearer ${secret()}` },
  });
  return response.status === 401 ? null : response.json();
}

/** @param {string} socket */
export const openSocket = (socket) =>
  new WebSocket(`ws://${location.host}/api/connect?${new URLSearchParams({ socket })}`, [
    "brood",
    secret(),
  ]);
