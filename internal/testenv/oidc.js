// A provider of OpenID Connect for tests. Its arguments are its port, the client's secret and its redirect URL.
// The name that is typed at its sign-in page is an account, as JSON with the claims.
import Provider from "oidc-provider";

const [port, secret, redirect] = process.argv.slice(1);
const accounts = new Map();
const provider = new Provider(`http://127.0.0.1:${port}`, {
  clients: [{ client_id: "millrace", client_secret: secret, redirect_uris: [redirect] }],
  claims: { email: ["email", "email_verified"], profile: ["groups"] },
  pkce: { required: () => true },
  findAccount: (_, id) => ({ accountId: id, claims: () => accounts.get(id) }),
});
const finish = provider.interactionFinished.bind(provider);
provider.interactionFinished = (request, response, result, options) => {
  if (result.login) {
    const claims = JSON.parse(result.login.accountId);
    accounts.set(claims.sub, claims);
    result.login.accountId = claims.sub;
  }
  return finish(request, response, result, options);
};
provider.listen(Number(port), "127.0.0.1");
