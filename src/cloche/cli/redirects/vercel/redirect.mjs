// Points Vercel's JavaScript SDKs and its sandbox CLI at Cloche. `cloche env vercel` puts this in
// play. Every Node in that shell loads it, and all other requests go on as they are.
import dns from "node:dns";
import Module from "node:module";
import { pathToFileURL } from "node:url";

const { CLOCHE_VERCEL_URL: base, CLOCHE_VERCEL_KEY: key } = process.env;
const API = /^https:\/\/(?:api\.vercel\.com|vercel\.com\/api)(\/v\d+\/(?:sandboxes|drives)\b.*)$/s;
const MAKES_SOMETHING = /^\/v\d+\/sandboxes(?:\/[^/?]+\/fork|\/sessions\/[^/?]+\/cmd)?(?:\?|$)/;
const SDK_FILE = /((?:file:\/\/|\/|[A-Z]:\\)[^()\n]*?[/\\]sandbox[/\\]dist[/\\])api-client[/\\][\w-]+\.(c?js)/;
const STAND_INS_END = ".Im5vIGtleSI";
const RETRIED_WITHIN_MS = 60_000;

const unanswered = new Map();
const mended = new Map();
let shellsHost;

// The SDK tries again with nothing to say so. A request that equals one that has just failed gets
// that one's key, since nobody has been given what it may have made.
async function once(send, headers, request) {
  const earlier = unanswered.get(request);
  const id = earlier?.pop() ?? crypto.randomUUID();
  headers.set("idempotency-key", id);
  let response;
  try {
    return (response = await send());
  } finally {
    if (!response || response.status >= 500) {
      unanswered.set(request, [...(unanswered.get(request) ?? []), id]);
      setTimeout(() => unanswered.delete(request), RETRIED_WITHIN_MS).unref();
    }
  }
}

// domain() would put vercel.run after a route's name. The SDK is found by who is calling.
function mendDomain() {
  const [, folder, suffix] = SDK_FILE.exec(new Error().stack) ?? [];
  const file = `${folder}session.${suffix}`;
  if (folder && !mended.has(file)) {
    const loading = import(file.startsWith("file:") ? file : pathToFileURL(file).href);
    const mend = ({ Session: { prototype } }) => {
      const usual = prototype.domain;
      prototype.domain = function (port) {
        return this.routes.find((route) => route.port == port)?.url ?? usual.call(this, port);
      };
    };
    mended.set(file, loading.then(mend).catch(() => {}));
  }
  return mended.get(file);
}

async function toCloche(fetch, path, init) {
  await mendDomain();
  const headers = new Headers(init?.headers);
  if (key && headers.get("authorization")?.endsWith(STAND_INS_END)) {
    headers.set("authorization", `Bearer ${key}`);
  }
  const send = () => fetch(base + path, { ...init, headers: [...headers] });
  if (init?.method === "POST" && MAKES_SOMETHING.test(path) && !init.body?.includes('"wait":true')) {
    return once(send, headers, `${path} ${init.body}`);
  }
  const response = await send();
  if (response.ok && /\/interactive(\?|$)/.test(path)) {
    shellsHost = new URL((await response.clone().json()).url).hostname;
  }
  return response;
}

function redirected(fetch) {
  return function (input, init, ...more) {
    const url = typeof input === "string" || input instanceof URL ? String(input) : "";
    const path = API.exec(url)?.[1];
    if (path) return toCloche(fetch, path, init);
    if (shellsHost && url === `https://${shellsHost}/health`) return fetch(`${base}/health`);
    return fetch.call(this, input, init, ...more);
  };
}

if (base) {
  globalThis.fetch = redirected(globalThis.fetch);

  // The newer SDKs bring their own fetch.
  const load = Module._load;
  const seen = new WeakSet();
  Module._load = function (request, ...rest) {
    const loaded = load.call(this, request, ...rest);
    if (/(^|[/\\])undici([/\\]index\.js)?$/.test(request) && loaded?.fetch && !seen.has(loaded)) {
      seen.add(loaded);
      loaded.fetch = redirected(loaded.fetch);
    }
    return loaded;
  };

  // Previews have names under localhost, which browsers know and many resolvers do not.
  dns.lookup = new Proxy(dns.lookup, {
    apply: (lookup, self, [name, ...rest]) =>
      lookup.call(self, /^\d+-sb\w{18}\.localhost$/.test(name) ? "localhost" : name, ...rest),
  });
}
