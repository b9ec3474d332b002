#include "harness/observers/proxy/http.h"

// Beast 1.74 asserts that the end of an empty chunked body arrives in one piece. It copes with one
// that does not, and no client may abort a debug build.
#define BOOST_DISABLE_ASSERTS

#include <algorithm>
#include <boost/beast/http/buffer_body.hpp>
#include <boost/beast/http/parser.hpp>
#include <charconv>
#include <set>

#include "base/error.h"
#include "base/text.h"

namespace evpack::harness {
namespace {

namespace http = boost::beast::http;

// Also bounds a chunk's header and the trailers. Beast holds no field of 64 KiB.
constexpr size_t kMaxHeadSize = 64'000;

template <typename View>
std::string Text(View view) {
  return {view.data(), view.size()};
}

template <bool kIsRequest>
class BeastReader final : public HttpReader {
 public:
  explicit BeastReader(bool no_body) {
    parser_.header_limit(kMaxHeadSize);
    parser_.body_limit(UINT64_MAX);
    parser_.skip(no_body);
  }

  std::optional<HttpHead> ReadHead(std::string& input) override {
    // Beast wants the space after a status, which some servers leave out when they give no reason.
    constexpr size_t kStatusEnd = std::string_view("HTTP/1.1 200").size();
    if (!kIsRequest && input.starts_with("HTTP/") && input.find('\r') == kStatusEnd) {
      input.insert(kStatusEnd, " ");
    }
    input.erase(0, Put(input));
    if (!parser_.is_header_done()) return std::nullopt;
    const auto& message = parser_.get();
    HttpHead head;
    if constexpr (kIsRequest) {
      head.method = Text(message.method_string());
      head.target = Text(message.target());
    } else {
      head.status = message.result_int();
      head.reason = Text(message.reason());
    }
    head.version = message.version();
    head.keep_alive = parser_.keep_alive();
    head.chunked = parser_.chunked();
    if (const auto length = parser_.content_length()) head.length = *length;
    for (const auto& field : message) {
      head.fields.emplace_back(Text(field.name_string()), Text(field.value()));
    }
    return head;
  }

  std::string ReadBody(std::string& input) override {
    std::string body(input.size(), '\0');
    auto& room = parser_.get().body();
    room.data = body.data();
    room.size = body.size();
    std::string_view rest = input;
    while (!parser_.is_done()) {
      const size_t used = Put(rest);
      if (used == 0) break;
      rest.remove_prefix(used);
    }
    body.resize(body.size() - room.size);
    input.erase(0, input.size() - rest.size());
    return body;
  }

  void EndOfInput() override {
    if (parser_.is_done()) return;
    boost::beast::error_code error;
    parser_.put_eof(error);
    if (error) Fail("the message is cut short");
  }

  bool Done() const override { return parser_.is_done(); }

 private:
  size_t Put(std::string_view input) {
    if (input.empty()) return 0;
    boost::beast::error_code error;
    const size_t used = parser_.put(boost::asio::const_buffer(input.data(), input.size()), error);
    const bool incomplete = error == http::error::need_more;
    if (error == http::error::header_limit || (incomplete && input.size() - used > kMaxHeadSize)) {
      Fail("the headers are longer than {} bytes", kMaxHeadSize);
    }
    if (error && !incomplete) Fail("this is not well-formed HTTP/1 ({})", error.message());
    return used;
  }

  http::parser<kIsRequest, http::buffer_body> parser_;
};

std::optional<HttpTarget> ParseAuthority(std::string_view text, uint16_t default_port) {
  if (const size_t at = text.rfind('@'); at != std::string_view::npos) text.remove_prefix(at + 1);
  uint16_t port = default_port;
  const size_t colon = text.find(':', text.starts_with('[') ? text.find(']') : 0);
  if (colon != std::string_view::npos) {
    const char* last = text.data() + text.size();
    const auto [end, error] = std::from_chars(text.data() + colon + 1, last, port);
    if (error != std::errc() || end != last) return std::nullopt;
  }
  if (port == 0) return std::nullopt;
  return HttpTarget{.host = std::string(text.substr(0, colon)), .port = port};
}

// `rest` is what follows a URL's `//`, or a path with its query.
std::optional<HttpTarget> ParseUrl(std::string_view rest, uint16_t default_port) {
  rest = rest.substr(0, rest.find('#'));
  const size_t query = std::min(rest.find('?'), rest.size());
  const size_t path = std::min(rest.find('/'), query);
  std::optional<HttpTarget> target = ParseAuthority(rest.substr(0, path), default_port);
  if (!target) return std::nullopt;
  target->path = path == query ? "/" : rest.substr(path, query - path);
  target->query = rest.substr(query);
  return target;
}

std::optional<HttpTarget> ParseUrlOf(std::string_view scheme, std::string_view url,
                                     uint16_t default_port) {
  const std::string start = fmt::format("{}://", scheme);
  if (Lower(url.substr(0, start.size())) != start) return std::nullopt;
  return ParseUrl(url.substr(start.size()), default_port);
}

}  // namespace

std::vector<std::string_view> HttpHead::Values(std::string_view name) const {
  std::vector<std::string_view> values;
  for (const auto& [key, value] : fields) {
    if (key.size() == name.size() && Lower(key) == name) values.emplace_back(value);
  }
  return values;
}

void HttpHead::Remove(std::string_view name) {
  std::erase_if(fields, [&](const auto& field) { return Lower(field.first) == name; });
}

std::vector<std::string_view> HttpHead::MethodOverrides() const {
  std::vector<std::string_view> methods;
  for (const auto& [name, value] : fields) {
    if (!name.starts_with('x') && !name.starts_with('X')) continue;
    // Behind CGI, `_` and `-` are one.
    std::string key = Lower(name);
    std::ranges::replace(key, '_', '-');
    if (key == "x-http-method-override" || key == "x-http-method" || key == "x-method-override") {
      methods.emplace_back(value);
    }
  }
  return methods;
}

bool HttpHead::AmbiguousFraming() const {
  const std::vector<std::string_view> lengths = Values("content-length");
  const std::vector<std::string_view> codings = Values("transfer-encoding");
  if (lengths.size() + codings.size() > 1) return true;
  if (!codings.empty()) return version < 11 || Lower(codings[0]) != "chunked";
  return !lengths.empty() && lengths[0].find_first_not_of("0123456789") != std::string_view::npos;
}

std::string HttpHead::EndToEndFields() const {
  static const std::set<std::string> kNeverPassed = {"connection",
                                                     "content-length",
                                                     "host",
                                                     "keep-alive",
                                                     "proxy-authenticate",
                                                     "proxy-authorization",
                                                     "proxy-connection",
                                                     "te",
                                                     "trailer",
                                                     "transfer-encoding",
                                                     "upgrade"};
  std::set<std::string> dropped;
  for (const std::string_view value : Values("connection")) {
    for (const std::string_view name : Split(value, ',')) dropped.insert(Lower(Trim(name)));
  }
  std::string lines;
  for (const auto& [name, value] : fields) {
    const std::string key = Lower(name);
    if (kNeverPassed.contains(key) || dropped.contains(key)) continue;
    lines.append(name).append(": ").append(value).append("\r\n");
  }
  return lines;
}

std::string HttpHead::UpgradeFields() const {
  std::string lines = "Connection: upgrade\r\n";
  for (const std::string_view value : Values("upgrade")) {
    lines += fmt::format("Upgrade: {}\r\n", value);
  }
  return lines;
}

std::unique_ptr<HttpReader> HttpReader::For(Kind kind) {
  if (kind == Kind::kRequest) return std::make_unique<BeastReader<true>>(false);
  return std::make_unique<BeastReader<false>>(kind == Kind::kResponseToHead);
}

std::optional<HttpTarget> ParseTarget(const HttpHead& request) {
  const std::string_view rest = request.target;
  if (request.method == "CONNECT") {
    if (rest.find_first_of("/?#") != std::string_view::npos) return std::nullopt;
    return ParseAuthority(rest, 0);
  }
  return ParseUrlOf("http", rest, 80);
}

std::optional<HttpTarget> ParseInnerTarget(const HttpHead& request, const HttpTarget& tunnel,
                                           std::string_view scheme) {
  const auto port = static_cast<uint16_t>(tunnel.port);
  const std::vector<std::string_view> hosts = request.Values("host");
  if (hosts.size() > 1 || Lower(request.method) == "connect") return std::nullopt;
  const std::optional<HttpTarget> named = hosts.empty() ? tunnel : ParseAuthority(hosts[0], port);
  const bool whole = !request.target.starts_with('/');
  std::optional<HttpTarget> target =
      whole ? ParseUrlOf(scheme, request.target, port) : ParseUrl(request.target, port);
  if (!named || !target) return std::nullopt;
  if (!whole) {
    target->host = named->host;
    target->port = named->port;
  }
  const bool agree = Lower(target->host) == Lower(named->host) && target->port == named->port;
  return agree || hosts.empty() ? target : std::nullopt;
}

}  // namespace evpack::harness
