// A certified OpenID provider on loopback: node server.js PORT CALLBACK...
// Its login page takes anyone, with the claims that they type. `age` backdates the login, in seconds.
import { generateKeyPairSync } from "node:crypto";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import Provider from "oidc-provider";

const [port, ...callbacks] = process.argv.slice(2);
const people = new Map();
const key = generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey.export({ format: "jwk" });

const provider = new Provider(`http://localhost:${port}`, {
  clients: [{ client_id: "evalhub", client_secret: "only-for-tests", redirect_uris: callbacks }],
  jwks: { keys: [key] },
  cookies: { keys: ["only-for-tests"] },
  claims: { email: ["email", "email_verified"], profile: ["name"] },
  features: { devInteractions: { enabled: false } },
  findAccount: (context, sub) => ({ accountId: sub, claims: () => ({ sub, ...people.get(sub) }) }),
  async loadExistingGrant({ oidc }) {
    const grant = new provider.Grant({ clientId: "evalhub", accountId: oidc.session.accountId });
    grant.addOIDCScope("openid email profile");
    await grant.save();
    return grant;
  },
});

async function logIn(request, response) {
  if (request.method === "GET") {
    response.setHeader("Content-Type", "text/html");
    return response.end('<link rel="icon" href="data:,"><form method="post"><input name="email"></form>');
  }
  const { email, sub = email, name, verified, age = 0 } = Object.fromEntries(new URLSearchParams(await text(request)));
  people.set(sub, { email, name, email_verified: verified !== "no" });
  const login = { accountId: sub, ts: Math.floor(Date.now() / 1000) - age };
  await provider.interactionFinished(request, response, { login });
}

const protocol = provider.callback();
createServer((request, response) =>
  (request.url.startsWith("/interaction/") ? logIn : protocol)(request, response),
).listen(port, "127.0.0.1");
