#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

// HTTP/1 messages as the proxy reads and writes them, with no I/O. Nothing is passed on as it came:
// heads and framing are written afresh, so a server sees the message that the proxy checked.
namespace evpack::harness {

struct HttpHead {
  // Of a request.
  std::string method;
  std::string target;
  // Of a response.
  unsigned status = 0;
  std::string reason;

  // 10 or 11.
  unsigned version = 0;
  bool keep_alive = false;
  bool chunked = false;
  std::optional<uint64_t> length;
  std::vector<std::pair<std::string, std::string>> fields;

  // For both, `name` is in lower case.
  std::vector<std::string_view> Values(std::string_view name) const;
  void Remove(std::string_view name);
  // The values of the headers that many servers take for the method.
  std::vector<std::string_view> MethodOverrides() const;
  // Whether two programs could disagree on where the body ends.
  bool AmbiguousFraming() const;
  // Header lines, less Host and those that concern one hop or the framing.
  std::string EndToEndFields() const;
  // The header lines that ask for, or agree to, the protocols in Upgrade.
  std::string UpgradeFields() const;
};

// Reads one message. Both reads take what they use from the front of `input`, and throw Error, with
// no text of the message, if it is malformed or its head is too long.
class HttpReader {
 public:
  enum class Kind : uint8_t { kRequest, kResponse, kResponseToHead };

  static std::unique_ptr<HttpReader> For(Kind kind);
  virtual ~HttpReader() = default;

  // Nothing until the head is whole. Call it no more after that.
  virtual std::optional<HttpHead> ReadHead(std::string& input) = 0;
  // The next part of the body, without chunk framing or trailers.
  virtual std::string ReadBody(std::string& input) = 0;
  // Says that no more will come, once the head is read. Throws Error if that cuts the message.
  virtual void EndOfInput() = 0;
  virtual bool Done() const = 0;
};

// What a request to a proxy asks for.
struct HttpTarget {
  // As spelt, without user-info.
  std::string host;
  uint32_t port = 0;
  // Both are empty for CONNECT. A query starts with `?`.
  std::string path;
  std::string query;
};

// Reads `host:port` for CONNECT, and otherwise an `http://` URL.
std::optional<HttpTarget> ParseTarget(const HttpHead& request);
// Reads a request in a tunnel: a path, or a URL of that scheme. Its host and port are those of the
// URL or the `Host`, and the tunnel's where neither says. Nothing if the two differ.
std::optional<HttpTarget> ParseInnerTarget(const HttpHead& request, const HttpTarget& tunnel,
                                           std::string_view scheme);

}  // namespace evpack::harness
