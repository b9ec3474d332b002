#include "importers/activity.h"

#include <charconv>

#include "base/text.h"

namespace evpack::importers {
namespace {

constexpr size_t kNone = std::string_view::npos;

uint16_t DefaultPort(const std::string& scheme) {
  if (scheme == "http" || scheme == "ws") return 80;
  if (scheme == "https" || scheme == "wss") return 443;
  return scheme == "ftp" ? 21 : 0;
}

// The length of `text` up to the first of these. It is much faster than `find_first_of`.
template <char... kStops>
size_t LengthBefore(std::string_view text) {
  ((text = text.substr(0, text.find(kStops))), ...);
  return text.size();
}

}  // namespace

void SetPath(std::string_view rest, v1::Request& request) {
  size_t end = LengthBefore<'?', '#', ';'>(rest);
  // A server that takes `#` for a letter could be led anywhere by what follows.
  if (rest.substr(end).starts_with('#') && rest.find("..", end) != kNone) {
    request.clear_path();
    return;
  }
  // Path parameters carry session ids. The `;` stays, to show that the path is not all there.
  if (rest.substr(end).starts_with(';')) ++end;
  request.mutable_path()->assign(end == 0 ? "/" : rest.substr(0, end));
}

bool SetTarget(std::string_view target, v1::Request& request) {
  request.clear_host();
  request.clear_port();
  request.clear_path();
  const bool tunnel = request.method() == "CONNECT";
  uint16_t port = 0;
  const size_t scheme = LengthBefore<':', '/', '?', '#'>(target);
  if (target.substr(scheme).starts_with("://")) {
    port = DefaultPort(Lower(target.substr(0, scheme)));
    target.remove_prefix(scheme + 3);
  } else if (!tunnel) {
    return false;
  }

  std::string_view host = target.substr(0, LengthBefore<'/', '?', '#'>(target));
  const std::string_view rest = target.substr(host.size());
  if (host.find('@') != kNone) {
    // Programs disagree on whether a backslash ends the host.
    if (host.find('\\') != kNone) return false;
    host.remove_prefix(host.rfind('@') + 1);
  }
  if (const size_t colon = host.find(':', host.starts_with('[') ? host.find(']') : 0);
      colon != kNone) {
    const std::string_view digits = host.substr(colon + 1);
    const char* end = digits.data() + digits.size();
    const auto [stop, error] = std::from_chars(digits.data(), end, port);
    if (!digits.empty() && (error != std::errc() || stop != end)) return false;
    host = host.substr(0, colon);
  }
  if (host.empty() || host == "-") return false;
  request.mutable_host()->assign(host);
  request.set_port(port);
  if (!tunnel) SetPath(rest, request);
  return true;
}

}  // namespace evpack::importers
