#include "importers/squid_log.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <ctime>
#include <utility>

#include "base/text.h"
#include "base/time.h"

namespace evpack::importers {
namespace {

using Format = SquidLogFormat;

constexpr size_t kAbsent = std::string_view::npos;
// Squid cuts its own lines at 8 KiB, headers aside.
constexpr size_t kLongestLine = size_t{256} << 10;
// With these, Squid turns down a request that it cannot take, before it looks at any rule.
constexpr std::array<std::string_view, 9> kMalformed = {"400", "405", "411", "413", "414",
                                                        "417", "431", "501", "505"};

// `digits` times `unit`, if that is a number from 0 to what a time can hold.
std::optional<int64_t> Scaled(std::string_view digits, int64_t unit) {
  int64_t number = 0;
  const char* end = digits.data() + digits.size();
  const auto [stop, error] = std::from_chars(digits.data(), end, number);
  if (error != std::errc() || stop != end || number < 0 ||
      __builtin_mul_overflow(number, unit, &number)) {
    return std::nullopt;
  }
  return number;
}

int64_t UnitOfDecimals(size_t decimals) {
  int64_t unit = kSecond;
  for (; decimals > 0 && unit > 1; --decimals) unit /= 10;
  return unit;
}

// A number of `unit`s that may have decimals.
std::optional<int64_t> Decimal(std::string_view text, int64_t unit) {
  const size_t point = text.find('.');
  const std::optional<int64_t> whole = Scaled(text.substr(0, point), unit);
  if (!whole || point == kAbsent) return whole;
  const std::string_view decimals = text.substr(point + 1, 9);
  const std::optional<int64_t> part = Scaled(decimals, UnitOfDecimals(decimals.size()));
  if (!part) return std::nullopt;
  return Plus(*whole, *part / (kSecond / unit));
}

bool Logged(std::string_view field) { return !field.empty() && field != "-"; }

bool ChoseServer(const Format::Fields& fields) {
  const std::string_view hierarchy = fields[Format::kHierarchy];
  return (Logged(hierarchy) && !hierarchy.ends_with("NONE")) || Logged(fields[Format::kServer]);
}

// Squid answered without either a rule's refusal or a try to forward.
bool HasNoResult(const Format::Fields& fields) {
  const std::string_view result = fields[Format::kResult];
  return (result.starts_with("NONE") || result.starts_with("TAG_NONE")) && !ChoseServer(fields);
}

// The status decides nothing by itself, since a server can send any.
v1::Outcome OutcomeOf(const Format::Fields& fields) {
  const std::string_view result = fields[Format::kResult];
  const auto has = [result](std::string_view word) { return result.find(word) != kAbsent; };
  if (has("DENIED") && !has("DENIED_REPLY")) {
    // With `ssl_bump`, Squid may have greeted the server before it refused.
    return ChoseServer(fields) ? v1::OUTCOME_ATTEMPTED : v1::OUTCOME_BLOCKED;
  }
  if (ChoseServer(fields) || has("HIT") || has("REFRESH")) return v1::OUTCOME_ALLOWED;
  if (HasNoResult(fields)) {
    const bool malformed = std::ranges::count(kMalformed, fields[Format::kStatus]) > 0;
    return malformed ? v1::OUTCOME_BLOCKED : v1::OUTCOME_ATTEMPTED;
  }
  const bool answered = fields[Format::kStatus].starts_with('2');
  return answered && (has("MISS") || has("TUNNEL")) ? v1::OUTCOME_ALLOWED : v1::OUTCOME_ATTEMPTED;
}

void SetDestination(const Format::Fields& fields, v1::Request& request) {
  if (!fields[Format::kUrl].empty()) {
    // `error:invalid-request` and the like are not a host and a port, so they name nothing.
    SetTarget(fields[Format::kUrl], request);
    return;
  }
  const std::string_view domain = fields[Format::kDomain];
  const int64_t port = Scaled(fields[Format::kPort], 1).value_or(0);
  request.mutable_host()->assign(Logged(domain) ? domain : "");
  request.set_port(port <= UINT16_MAX ? static_cast<uint32_t>(port) : 0);
  request.clear_path();
  if (fields[Format::kPath].starts_with('/')) SetPath(fields[Format::kPath], request);
}

void Describe(const Format::Fields& fields, v1::Request& request) {
  const std::string_view method = fields[Format::kMethod];
  const std::string_view url = fields[Format::kUrl];
  // Only a tunnel's target has no slash.
  const bool tunnel =
      method.empty() && Logged(url) && url.find('/') == kAbsent && !url.starts_with("error:");
  request.mutable_method()->assign(tunnel ? "CONNECT" : Logged(method) ? method : "");
  SetDestination(fields, request);
  request.set_protocol(v1::PROTOCOL_TCP);
  request.set_outcome(OutcomeOf(fields));
  request.set_tls_unchecked(request.outcome() == v1::OUTCOME_ALLOWED &&
                            request.method() == "CONNECT");
  std::string& label = *request.mutable_label();
  label = fields[Format::kResult];
  if (!label.empty() && !fields[Format::kStatus].empty()) label += '/';
  label += fields[Format::kStatus];
}

}  // namespace

SquidLog::SquidLog(SquidLogFormat format, ActivitySink& sink)
    : format_(std::move(format)), sink_(sink), fraction_unit_(kMillisecond) {
  const Format::Part* fraction = format_.Find(Format::kFraction);
  if (fraction != nullptr && fraction->precision > 0) {
    fraction_unit_ = UnitOfDecimals(fraction->precision);
  }
}

void SquidLog::Feed(std::string_view bytes) {
  while (!bytes.empty()) {
    const size_t end = bytes.find('\n');
    if (end != kAbsent && partial_.empty()) {
      TakeLine(bytes.substr(0, end));
    } else {
      if (partial_.size() <= kLongestLine) partial_ += bytes.substr(0, end);
      if (end == kAbsent) return;
      Finish();
    }
    bytes.remove_prefix(end + 1);
  }
}

void SquidLog::Finish() {
  if (!partial_.empty()) TakeLine(partial_);
  partial_.clear();
}

void SquidLog::TakeLine(std::string_view line) {
  ++line_;
  if (line.size() > kLongestLine) return sink_.OnBadLine(line_, "is longer than 256 KiB");
  if (line.starts_with("\xEF\xBB\xBF")) line.remove_prefix(3);
  line = Trim(line);
  if (line.empty()) return;
  Format::Fields fields;
  const std::string_view problem = format_.Cut(line, fields);
  if (!problem.empty()) return sink_.OnBadLine(line_, problem);
  const std::optional<int64_t> began = Began(fields);
  if (!began) return sink_.OnBadLine(line_, "has a time that cannot be read");
  // A connection that closed before it asked for anything, as a health check's does.
  const std::string_view url = fields[Format::kUrl];
  if ((url == "error:transaction-end-before-headers" || url == "error:accept-client-connection") &&
      (HasNoResult(fields) || (fields[Format::kResult].empty() && !ChoseServer(fields)))) {
    return;
  }
  if (is_other_ && is_other_(fields[Format::kClient])) return;
  Describe(fields, request_);
  sink_.OnRequest(*began, request_);
}

std::optional<int64_t> SquidLog::Began(const Format::Fields& fields) {
  if (Logged(fields[Format::kStart])) return Decimal(fields[Format::kStart], kSecond);
  const std::string_view seconds = fields[Format::kSeconds];
  const std::string_view fraction = fields[Format::kFraction];
  const std::string_view elapsed = fields[Format::kElapsed];
  const auto ended = seconds.empty() ? Date(fields[Format::kDate]) : Scaled(seconds, kSecond);
  const auto more = fraction.empty() ? 0 : Scaled(fraction, fraction_unit_);
  // It is negative if the clock stepped back.
  const auto took = elapsed.empty() || elapsed.front() == '-' ? 0 : Decimal(elapsed, kMillisecond);
  if (!ended || !more || !took) return std::nullopt;
  return Plus(*ended, *more) - *took;
}

std::optional<int64_t> SquidLog::Date(std::string_view text) {
  if (text == last_date_) return last_date_ns_;
  last_date_ = text;
  last_date_ns_.reset();
  const Format::Part* part = format_.Find(Format::kDate);
  if (part == nullptr) return std::nullopt;
  const bool local = part->code == "tl";
  const std::string& pattern = part->argument;
  tm parts{};
  const char* end = strptime(last_date_.c_str(), pattern.c_str(), &parts);
  if (end == nullptr || *end != '\0' || parts.tm_year < 70 || parts.tm_year > 360)
    return std::nullopt;
  const int64_t offset = parts.tm_gmtoff;
  parts.tm_isdst = -1;
  const bool zoned = !local || pattern.find("%z") != kAbsent;
  last_date_ns_ = (zoned ? timegm(&parts) - offset : mktime(&parts)) * kSecond;
  return last_date_ns_;
}

std::vector<std::string> SquidLog::BlindSpots() const {
  std::vector<std::string> spots = {
      "traffic that did not go through Squid",
      "methods, paths and TLS server names inside a tunnel",
      "requests still open when Squid is killed, since it logs each as it ends",
      "requests that an access_log rule leaves out",
      "Squid's own name lookups, which even a denied request can cause",
      "which process or identity made a request"};
  if (!format_.Find(Format::kElapsed) && !format_.Find(Format::kStart)) {
    spots.emplace_back("when a request began: the logformat has no %tr, so it is dated at its end");
  }
  if (!format_.Find(Format::kResult)) {
    spots.emplace_back("which requests were denied: the logformat has no %Ss");
  }
  return spots;
}

}  // namespace evpack::importers
