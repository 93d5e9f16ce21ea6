// The REST API, as the signed-in session.

const CHECK = "cloche.session";
export const session = { me: null, onWarning() {} };
export const may = (action) => session.me.actions.includes(action);
export const hasSession = () => Boolean(localStorage.getItem(CHECK));

export class Problem extends Error {
  constructor({ detail, hint, code, status }) {
    super(detail);
    Object.assign(this, { hint, code, status });
  }
}

// A file's name need not be UTF-8. The server gives each stray byte as a lone surrogate.
export const escaped = (text) =>
  [...String(text)]
    .map((it) => (/^[\udc80-\udcff]$/u.test(it) ? `%${(it.charCodeAt(0) & 255).toString(16)}` : encodeURIComponent(it.toWellFormed())))
    .join("");

export function target(path, query = {}) {
  const pairs = Object.entries(query).filter(([, value]) => value != null && value !== "");
  return `/v1/${path}${pairs.length ? "?" : ""}${pairs.map(([name, value]) => `${name}=${escaped(value)}`).join("&")}`;
}

export async function request(method, path, { query, body, content, signal, key } = {}) {
  const headers = key ? { Authorization: `Bearer ${key}` } : { "Cloche-Session": localStorage.getItem(CHECK) ?? "" };
  // Another tab may have moved the session to another team.
  if (session.me) headers["Cloche-Team"] = session.me.team_id;
  if (body) headers["Content-Type"] = "application/json";
  const response = await fetch(target(path, query), { method, headers, signal, body: body ? JSON.stringify(body) : content });
  if (response.ok) {
    if (session.me) session.onWarning(response.headers.get("cloche-warning"));
    return response;
  }
  const unknown = { detail: `the server answered ${response.status}`, status: response.status };
  const problem = new Problem(await response.json().catch(() => unknown));
  if (session.me && (problem.status === 401 || (problem.code === "team_not_found" && !path.startsWith("teams/")))) location.reload();
  throw problem;
}

export async function call(method, path, options) {
  const response = await request(method, path, options);
  return response.status === 204 ? null : response.json();
}

export const get = (path, query) => call("GET", path, { query });
export const post = (path, body = {}) => call("POST", path, { body });
export const remove = (path, query) => call("DELETE", path, { query });

export async function all(path, query = {}, most = 20000) {
  const found = [];
  let cursor = null;
  do {
    const page = await get(path, cursor ? { ...query, cursor } : query);
    found.push(...page.items);
    cursor = page.next_cursor;
  } while (cursor && found.length < most);
  return found;
}

export async function* lines(method, path, options) {
  const reader = (await request(method, path, options)).body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  try {
    for (let piece = await reader.read(); !piece.done; piece = await reader.read()) {
      const whole = (rest + piece.value).split("\n");
      rest = whole.pop();
      for (const event of whole.filter(Boolean).map((it) => JSON.parse(it))) {
        if (event.type === "error") throw new Problem(event);
        yield event;
      }
    }
  } finally {
    reader.cancel().catch(() => {});
  }
}

export function socket(path, query) {
  const url = location.origin.replace("http", "ws") + target(path, query);
  return new WebSocket(url, ["cloche", `${CHECK}.${localStorage.getItem(CHECK)}`]);
}

// It is given a type that no browser shows, since the address has the console's origin.
export async function download(path, query, name) {
  const data = await (await request("GET", path, { query })).blob();
  const href = URL.createObjectURL(new Blob([data], { type: "application/octet-stream" }));
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60000);
}

export async function redeem(ticket) {
  localStorage.setItem(CHECK, (await post("console/sessions", { secret: ticket })).check);
}

export async function signOut() {
  await remove("me");
  localStorage.removeItem(CHECK);
  location.reload();
}
