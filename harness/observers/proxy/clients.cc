#include "harness/observers/proxy/clients.h"

#include <fmt/core.h>

#include "base/text.h"
#include "config/constraints.h"
#include "harness/observers/proxy/trust.h"
#include "harness/observers/proxy/wire.h"
#include "harness/system/environment.h"

namespace evpack::harness {
namespace {

constexpr const char* kBundle = "/etc/evpack/authorities.pem";
constexpr const char* kJavaStore = "/etc/evpack/authorities.jks";
constexpr const char* kAptSettings = "/etc/evpack/apt.conf";
constexpr const char* kNodePreload = "/etc/evpack/proxy.cjs";

// Node's `fetch` reads no proxy variable before version 22, and Node does not export the library
// behind it. That library keeps its default dispatcher under a well-known symbol, and another of
// the same class can be given a connector.
constexpr const char* kNodeScript = R"js(
const original = globalThis.fetch;
let ready = false;

function connect({hostname, protocol, port, servername}, done) {
  const host = hostname.replace(/^\[|\]$/g, '');
  const secure = protocol === 'https:';
  port ||= secure ? 443 : 80;
  const settle = (socket, event) => socket.once('error', done).once(event, () => {
    socket.removeListener('error', done);
    done(null, socket.setNoDelay(true));
  });
  const net = require('net');
  const open = (socket) => {
    if (!secure) return done(null, socket);
    servername ||= net.isIP(host) ? undefined : host;
    settle(require('tls').connect({socket, host, servername}), 'secureConnect');
  };
  if (/^((.+\.)?localhost|127(\.\d+){3}|0\.0\.0\.0|::1?)$/.test(host) ||
      (process.env.no_proxy || '').toLowerCase().split(',').includes(host)) {
    const socket = net.connect({host, port}).once('error', done);
    return socket.once('connect', () => open(socket.removeListener('error', done)));
  }
  const path = `${net.isIPv6(host) ? `[${host}]` : host}:${port}`;
  require('http').request({host: '127.0.0.1', port: PORT, method: 'CONNECT', path, agent: false})
    .once('error', done)
    .once('connect', (answer, socket) => {
      if (answer.statusCode === 200) return open(socket);
      socket.destroy();
      done(new Error(`the proxy answered ${answer.statusCode} for ${path}`));
    })
    .end();
}

if (original) globalThis.fetch = function fetch(...all) {
  if (!ready) {
    ready = true;
    new Headers();
    for (const version of [1, 2]) {
      const key = Symbol.for(`undici.globalDispatcher.${version}`);
      const kind = globalThis[key]?.constructor;
      if (kind?.name === 'Agent') globalThis[key] = new kind({connect});
    }
  }
  return original.apply(this, all);
};
)js";

// The plan's own options come later, and so win.
void AddOptions(const std::string& name, const std::string& options, Spec& spec) {
  const std::optional<std::string> old = ValueOf(name, spec.environment);
  spec.Set(name, old ? options + " " + *old : options);
}

// JKS, which every JVM reads. With no password it checks no digest, so there is none.
std::string JavaStore(const std::vector<std::string>& certificates) {
  constexpr uint32_t kMagic = 0xfeedfeed;
  constexpr uint32_t kVersion = 2;
  constexpr uint32_t kTrustedCertificate = 2;
  std::string store;
  store += InNetworkOrder(kMagic, 4);
  store += InNetworkOrder(kVersion, 4);
  store += InNetworkOrder(certificates.size(), 4);
  for (size_t i = 0; i < certificates.size(); ++i) {
    store += InNetworkOrder(kTrustedCertificate, 4);
    store += WithLength(std::to_string(i), 2);
    store += InNetworkOrder(0, 8);  // When it was added.
    store += WithLength("X.509", 2);
    store += WithLength(certificates[i], 4);
  }
  return store;
}

}  // namespace

void PointAtProxy(Spec& spec) {
  constexpr auto kPort = config::kProxyPort;
  for (const char* name : {"http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"}) {
    spec.Set(name, fmt::format("http://127.0.0.1:{}", kPort));
  }
  for (const char* name : {"no_proxy", "NO_PROXY"}) spec.Set(name, "localhost,127.0.0.1,::1");
  for (const char* scheme : {"http", "https"}) {
    AddOptions("JAVA_TOOL_OPTIONS",
               fmt::format("-D{0}.proxyHost=127.0.0.1 -D{0}.proxyPort={1}", scheme, kPort), spec);
  }
  spec.files.push_back({kNodePreload, fmt::format("const PORT = {};\n{}", kPort, kNodeScript)});
  AddOptions("NODE_OPTIONS", fmt::format("--require {}", kNodePreload), spec);
}

void ExemptFromProxy(const std::vector<std::string>& hosts, Spec& spec) {
  if (hosts.empty()) return;
  for (const char* name : {"no_proxy", "NO_PROXY"}) {
    spec.Set(name, ValueOf(name, spec.environment).value_or("") + "," + Join(hosts, ","));
  }
  AddOptions("JAVA_TOOL_OPTIONS", "-Dhttp.nonProxyHosts=localhost|127.*|[::1]|" + Join(hosts, "|"),
             spec);
}

void TrustInSandbox(const std::vector<std::string>& certificates, Spec& spec) {
  std::string bundle;
  for (const std::string& certificate : certificates) bundle += ToPem(certificate);
  spec.files.push_back({kBundle, std::move(bundle)});
  for (const char* name : {"SSL_CERT_FILE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO",
                           "REQUESTS_CA_BUNDLE", "PIP_CERT", "AWS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS",
                           "npm_config_cafile", "CARGO_HTTP_CAINFO", "DENO_CERT"}) {
    if (!ValueOf(name, spec.environment)) spec.Set(name, kBundle);
  }
  spec.files.push_back({kAptSettings, fmt::format("Acquire::https::CAInfo \"{}\";\n", kBundle)});
  if (!ValueOf("APT_CONFIG", spec.environment)) spec.Set("APT_CONFIG", kAptSettings);
  spec.files.push_back({kJavaStore, JavaStore(certificates)});
  AddOptions("JAVA_TOOL_OPTIONS", fmt::format("-Djavax.net.ssl.trustStore={}", kJavaStore), spec);
}

}  // namespace evpack::harness
