// An OpenID Connect provider for tests. Its one argument is JSON: {port, folder, redirectUri, groups: {email: [...]}}.
// Whoever gives a listed address is signed in as that user.
import { readFileSync } from "node:fs";
import { createServer } from "node:https";
import Provider from "oidc-provider";

const { port, folder, redirectUri, groups } = JSON.parse(process.argv[2]);
const provider = new Provider(`https://127.0.0.1:${port}`, {
  clients: [{ client_id: "tunefork", client_secret: "client-secret", redirect_uris: [redirectUri] }],
  claims: { email: ["email", "email_verified"], groups: ["groups"] },
  conformIdTokenClaims: false,
  features: { devInteractions: { enabled: false } },
  findAccount: (_, email) => ({
    accountId: email,
    claims: () => ({ sub: email, email, email_verified: true, groups: groups[email] }),
  }),
});

async function signIn(request, response) {
  const email = new URL(request.url, provider.issuer).searchParams.get("email");
  if (!Object.hasOwn(groups, email)) {
    response.setHeader("Content-Type", "text/html");
    return response.end("<form><label>Email <input name=email></label><button>Continue</button></form>");
  }
  const grant = new provider.Grant({ accountId: email, clientId: "tunefork" });
  grant.addOIDCScope("openid email groups");
  const result = { login: { accountId: email }, consent: { grantId: await grant.save() } };
  return provider.interactionFinished(request, response, result);
}

const protocol = provider.callback();
const tls = { key: readFileSync(`${folder}/key.pem`), cert: readFileSync(`${folder}/certificate.pem`) };
createServer(tls, (request, response) =>
  (request.url.startsWith("/interaction/") ? signIn : protocol)(request, response),
).listen(port, "127.0.0.1", () => console.log("ready"));
