// An OAuth2 server from oidc-provider, with an API that takes its tokens.
//
//   node oauth2-server.mjs PORT CLIENTS_JSON

import Provider from "oidc-provider";

const [port, clients] = [Number(process.argv[2]), JSON.parse(process.argv[3])];
const provider = new Provider(`http://127.0.0.1:${port}`, {
  clients: clients.map((client) => ({ grant_types: ["client_credentials"], redirect_uris: [], response_types: [], ...client })),
  features: { clientCredentials: { enabled: true }, devInteractions: { enabled: false } },
  scopes: ["cleanup"],
  ttl: { ClientCredentials: 600 },
});

/** What the tests read at /record. */
const record = { logins: 0, tokens: [], deleted: [] };
provider.on("client_credentials.saved", (token) => record.tokens.push(token.jti));

provider.use(async (context, next) => {
  if (context.path === "/record") {
    context.body = record;
  } else if (context.path === "/revoke") {
    await Promise.all(record.tokens.map(async (value) => (await provider.ClientCredentials.find(value))?.destroy()));
    context.status = 204;
  } else if (context.path.startsWith("/v1/")) {
    const token = await provider.ClientCredentials.find(context.get("authorization").replace(/^Bearer /, ""));
    context.status = !token ? 401 : token.scopes.has("cleanup") ? 204 : 403;
    if (context.status === 204 && context.method === "DELETE") record.deleted.push(`${token.clientId} ${context.path}`);
  } else {
    record.logins += Number(context.path === "/token");
    await next();
  }
});

provider.listen(port, "127.0.0.1");
