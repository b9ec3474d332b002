#include "importers/har.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <istream>
#include <nlohmann/json.hpp>
#include <optional>
#include <streambuf>

#include "base/error.h"
#include "base/file.h"
#include "base/text.h"
#include "base/time.h"

namespace evpack::importers {
namespace {

using Json = nlohmann::json;

constexpr size_t kLongestString = size_t{64} << 10;
constexpr size_t kLongestRun = size_t{1} << 20;
constexpr size_t kDeepest = 100'000;

// Feeds the parser a token at a time. The parser holds each string whole, and a body can be
// gigabytes, so a string that is not wanted reaches it as `""`.
class ThinnedJson : public std::streambuf {
 public:
  ThinnedJson(int fd, std::string_view name) : fd_(fd), name_(name) {}

  // `values` is about the next string after a colon, and `others` about any other.
  void Want(bool values, bool others) {
    values_ = values;
    others_ = others;
  }
  size_t line() const { return line_; }

 private:
  int_type underflow() override {
    int_type c = Next();
    // The parser keeps all that lies between two strings or numbers, so that is bounded too.
    while (IsSpace(c) && token_ == " ") c = Next();
    if (c == '"' || (c == ',' && last_ >= '0' && last_ <= '9')) run_ = 0;
    if (c == traits_type::eof() || ++run_ > kLongestRun) return traits_type::eof();
    token_.assign(1, IsSpace(c) ? ' ' : traits_type::to_char_type(c));
    if (c == '"') TakeString(last_ == ':' ? values_ : others_);
    if (!IsSpace(c)) last_ = c;
    setg(token_.data(), token_.data(), token_.data() + token_.size());
    return traits_type::to_int_type(token_.front());
  }

  static bool IsSpace(int_type c) { return c == ' ' || c == '\t' || c == '\r' || c == '\n'; }

  int_type Next() {
    if (rest_.empty())
      rest_ = {buffer_.data(), ReadSome(fd_, buffer_.data(), buffer_.size(), name_)};
    if (rest_.empty()) return traits_type::eof();
    const char c = rest_.front();
    rest_.remove_prefix(1);
    if (c == '\n') ++line_;
    return traits_type::to_int_type(c);
  }

  void TakeString(bool wanted) {
    bool escaped = false;
    for (int_type c = Next(); escaped || c != '"'; c = Next()) {
      if (c == traits_type::eof()) return;
      escaped = !escaped && c == '\\';
      if (wanted && token_.size() <= kLongestString) token_ += traits_type::to_char_type(c);
    }
    if (token_.size() > kLongestString) Shorten();
    token_ += '"';
  }

  // Cuts where no character or escape is split. A `;` marks a path as not all there.
  void Shorten() {
    const auto wide = std::ranges::find_if(token_, [](unsigned char c) { return c >= 0x80; });
    token_.erase(wide, token_.end());
    token_.resize(std::min(token_.find("\\u"), token_.size()));
    while (token_.ends_with('\\')) token_.pop_back();
    token_ += ';';
  }

  int fd_;
  std::string_view name_;
  std::array<char, 65536> buffer_{};
  std::string_view rest_;
  std::string token_;
  int_type last_ = 0;
  size_t run_ = 0;
  size_t line_ = 1;
  bool values_ = false;
  bool others_ = true;
};

// These never leave the client.
bool IsLocalUrl(std::string_view url) {
  const std::string scheme = Lower(url.substr(0, url.find(':')));
  return scheme == "data" || scheme == "blob" || scheme == "about" || scheme == "chrome" ||
         scheme.ends_with("-extension") || url.starts_with("file:///");
}

// ISO 8601, unlike RFC 3339, allows an offset with no colon.
std::optional<int64_t> ParseStarted(std::string text) {
  const size_t sign = text.find_last_of("+-");
  if (sign != std::string::npos && sign + 5 == text.size()) text.insert(sign + 3, ":");
  return ParseTime(text);
}

class HarReader : public nlohmann::json_sax<Json> {
 public:
  HarReader(ThinnedJson& input, ActivitySink& sink) : input_(input), sink_(sink) {}

  bool saw_entries() const { return saw_entries_; }

  bool null() override { return Scalar(); }
  bool boolean(bool /*value*/) override { return Scalar(); }
  bool binary(binary_t& /*value*/) override { return Scalar(); }
  bool number_integer(number_integer_t /*value*/) override { return Scalar(); }
  bool number_float(number_float_t /*value*/, const string_t& text) override {
    if (std::string* wanted = Wanted()) *wanted = text;
    return Scalar();
  }
  bool number_unsigned(number_unsigned_t value) override {
    if (std::string* wanted = Wanted()) *wanted = std::to_string(value);
    return Scalar();
  }
  bool string(string_t& value) override {
    if (std::string* wanted = Wanted()) *wanted = value;
    return Scalar();
  }
  bool key(string_t& name) override {
    key_ = name;
    input_.Want(Wanted() != nullptr, skipped_ == 0);
    return true;
  }
  bool start_object(size_t /*size*/) override { return Enter(true); }
  bool start_array(size_t /*size*/) override { return Enter(false); }
  bool end_object() override { return Leave(); }
  bool end_array() override { return Leave(); }
  // The parser's own message quotes the input.
  bool parse_error(size_t /*offset*/, const std::string& /*token*/,
                   const Json::exception& /*error*/) override {
    return false;
  }

 private:
  enum Depth : uint8_t { kOutside, kRoot, kLog, kEntries, kEntry, kRequest, kResponse };

  struct Entry {
    size_t line = 0;
    std::string started;
    std::string method;
    std::string url;
    std::string status;
  };

  bool In(Depth depth) const { return skipped_ == 0 && depth_ == depth; }

  std::string* Wanted() {
    if (In(kEntry) && key_ == "startedDateTime") return &entry_.started;
    if (In(kRequest) && key_ == "method") return &entry_.method;
    if (In(kResponse) && key_ == "status") return &entry_.status;
    return In(kRequest) && key_ == "url" ? &entry_.url : nullptr;
  }

  bool Scalar() {
    if (In(kEntries)) sink_.OnBadLine(input_.line(), "has an entry that is not an object");
    return true;
  }

  std::optional<Depth> Inner(bool object) const {
    if (!object) return In(kLog) && key_ == "entries" ? std::optional(kEntries) : std::nullopt;
    if (In(kOutside)) return kRoot;
    if (In(kRoot) && key_ == "log") return kLog;
    if (In(kEntries)) return kEntry;
    if (In(kEntry) && key_ == "request") return kRequest;
    if (In(kEntry) && key_ == "response") return kResponse;
    return std::nullopt;
  }

  bool Enter(bool object) {
    if (const std::optional<Depth> inner = Inner(object)) {
      depth_ = *inner;
      saw_entries_ = saw_entries_ || depth_ == kEntries;
      if (depth_ == kEntry) entry_ = {.line = input_.line()};
    } else {
      Scalar();
      ++skipped_;
    }
    input_.Want(false, skipped_ == 0);
    return skipped_ <= kDeepest;
  }

  bool Leave() {
    if (skipped_ > 0) {
      --skipped_;
    } else {
      if (depth_ == kEntry) Report();
      depth_ = depth_ == kResponse ? kEntry : static_cast<Depth>(depth_ - 1);
    }
    input_.Want(false, skipped_ == 0);
    return true;
  }

  void Report() {
    if (IsLocalUrl(entry_.url)) return;
    const std::optional<int64_t> began = ParseStarted(entry_.started);
    if (!began) {
      return sink_.OnBadLine(entry_.line, "starts an entry with no zoned `startedDateTime`");
    }
    v1::Request request;
    request.set_method(entry_.method);
    if (!SetTarget(entry_.url, request)) {
      return sink_.OnBadLine(entry_.line, "starts an entry whose `request.url` names no host");
    }
    request.set_protocol(v1::PROTOCOL_TCP);
    // A client cannot tell who refused it, nor how far a request got that had no answer.
    unsigned status = 0;
    std::from_chars(entry_.status.data(), entry_.status.data() + entry_.status.size(), status);
    const bool answered = status >= 100 && status != 407;
    request.set_outcome(answered ? v1::OUTCOME_ALLOWED : v1::OUTCOME_ATTEMPTED);
    request.set_label(status == 0 ? "no answer" : std::to_string(status));
    sink_.OnRequest(*began, request);
  }

  ThinnedJson& input_;
  ActivitySink& sink_;
  Depth depth_ = kOutside;
  // How deep the parser is in something of no interest.
  size_t skipped_ = 0;
  std::string key_;
  Entry entry_;
  bool saw_entries_ = false;
};

}  // namespace

void ReadHar(int fd, const std::string& name, ActivitySink& sink) {
  ThinnedJson input(fd, name);
  std::istream stream(&input);
  HarReader reader(input, sink);
  const bool whole = Json::sax_parse(stream, &reader);
  if (!reader.saw_entries()) {
    Fail("{}:{}: {}; give a HAR file, as uncompressed JSON in UTF-8", name, input.line(),
         whole ? "no `log.entries`" : "not valid JSON");
  }
  if (!whole) sink.OnBadLine(input.line(), "is not valid JSON, so the rest was not read");
}

std::vector<std::string> HarBlindSpots() {
  return {"requests that the client did not record, or that were removed from the file",
          "other programs' traffic, name lookups, and messages on a WebSocket",
          "whether an answer came from the server, a proxy or a cache",
          "whether a request with no answer left the sandbox",
          "the transport: HTTP/3 is recorded as TCP"};
}

}  // namespace evpack::importers
