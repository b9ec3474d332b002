#include "harness/observers/proxy/dialects/meter.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "harness/observers/proxy/dialects/event_stream.h"
#include "harness/observers/proxy/dialects/tools.h"
#include "rules/events.h"

namespace evpack::harness::dialects {
namespace {

constexpr uint64_t kMostTokens = std::numeric_limits<uint64_t>::max();
// Above a request's, since a response repeats parts of that, and may hold embeddings.
constexpr JsonLimits kResponseLimits = {.depth = 256, .values = 4'000'000};

// Finds the JSON in a body, which may be an event stream, one object or a list of them.
class FramingMeter final : public ModelMeter {
 public:
  FramingMeter(std::unique_ptr<Tally> tally, bool edits)
      : tally_(std::move(tally)),
        edits_(edits),
        events_(edits, [this](auto name, auto data) { return ReadEvent(name, data); }) {}

  std::string Pass(std::string_view bytes) override {
    std::string passed;
    std::string_view rest = bytes;
    if (form_ == Form::kUndecided) {
      // White space and a byte order mark may come before any form.
      const size_t start = std::min(rest.find_first_not_of(" \t\r\n\xef\xbb\xbf"), rest.size());
      passed = events_.Take(rest.substr(0, start));
      rest.remove_prefix(start);
      if (rest.starts_with('{') || rest.starts_with('[')) passed += events_.Finish();
      if (!rest.empty()) Decide(rest.front());
    }
    if (form_ == Form::kObject) Hold(rest);
    if (form_ == Form::kList) TakeList(rest);
    if (form_ == Form::kEvents) {
      passed += events_.Take(rest);
    } else if (edits_) {
      passed += rest;
    }
    if (events_.overflowed()) Unreadable();
    if (!edits_) passed = bytes;
    return passed;
  }

  std::string Finish() override {
    std::string passed = events_.Finish();
    if (form_ == Form::kObject) {
      if (const auto body = Parse(held_)) tally_->Whole(*body);
    } else if (!read_any_ || !held_.empty()) {
      Unreadable();
    }
    if (form_ == Form::kList) tally_->usage.counted = false;
    tally_->usage.over = true;
    form_ = Form::kSpent;
    held_ = std::string();
    return passed;
  }

  bool edits() const override { return edits_; }
  const ModelUsage& usage() const override { return tally_->usage; }

 private:
  enum class Form : uint8_t { kUndecided, kEvents, kObject, kList, kSpent };

  void Decide(char first) {
    form_ = first == '{' ? Form::kObject : first == '[' ? Form::kList : Form::kEvents;
    if (form_ == Form::kList && !tally_->streams_lists()) GiveUp();
  }

  void Unreadable() {
    if (tally_->usage.over) return;
    tally_->usage.unknown = true;
    tally_->usage.counted = false;
  }

  void GiveUp() {
    Unreadable();
    form_ = Form::kSpent;
    held_ = std::string();
  }

  void Hold(std::string_view bytes) {
    if (held_.size() + bytes.size() > kMostModelBytes) return GiveUp();
    held_ += bytes;
  }

  void TakeList(std::string_view bytes) {
    for (const char c : bytes) {
      if (form_ != Form::kList) return;
      if (!std::exchange(in_list_, true)) continue;
      if (held_.empty() && c != '{') {
        if (c == ']') {
          form_ = Form::kSpent;
        } else if (c != ',' && kJsonSpace.find(c) == kJsonSpace.npos) {
          GiveUp();
        }
        continue;
      }
      Hold({&c, 1});
      nesting_.Take(c);
      if (!nesting_.outside()) continue;
      ReadEvent("", held_);
      held_.clear();
    }
  }

  std::optional<Json> Parse(std::string_view text) {
    try {
      return ReadObject(text, kResponseLimits);
    } catch (const Error&) {
      Unreadable();
      return std::nullopt;
    }
  }

  bool ReadEvent(std::string_view name, std::string_view data) {
    data = Trim(data);
    if (tally_->usage.over || data.empty()) return true;
    if (!data.starts_with('{') && IsOneOf(name, "ping keepalive")) return true;
    read_any_ = true;
    if (data == "[DONE]") {
      tally_->Done();
      tally_->usage.over = true;
      return true;
    }
    const auto event = Parse(data);
    if (!event) return true;
    tally_->Event(Has(*event, "type") ? TextAt(*event, "type") : name, *event);
    return !tally_->IsUnasked(*event);
  }

  std::unique_ptr<Tally> tally_;
  bool edits_;
  Form form_ = Form::kUndecided;
  EventStream events_;
  // The object so far, be it the body or an element of the list.
  std::string held_;
  Nesting nesting_;
  bool in_list_ = false;
  bool read_any_ = false;
};

}  // namespace

std::optional<size_t> Tally::Call(v1::Tool::Site site, std::string_view name) {
  const size_t place = usage.called.size();
  if (place == kMostTools) {
    usage.unknown = true;
    return std::nullopt;
  }
  usage.called.emplace_back();
  Amend(place, site, name);
  return place;
}

void Tally::Amend(size_t place, v1::Tool::Site site, std::string_view name) {
  usage.called[place].set_site(site);
  usage.called[place].set_name(std::string(CalledName(name)));
}

void Tally::Trace(std::string_view tool) {
  if (!WasCalled(tool)) Call(v1::Tool::PROVIDER, tool);
}

bool Tally::WasCalled(std::string_view tool) const {
  return std::any_of(usage.called.begin(), usage.called.end(), [&](const v1::Tool& call) {
    return call.site() == v1::Tool::PROVIDER && call.name() == tool;
  });
}

std::string_view CalledName(std::string_view name) { return IsName(name) ? name : "(unnamed)"; }

std::optional<uint64_t> TokenCount(const Json& value) {
  if (value.is_number_unsigned()) return value.get<uint64_t>();
  // A whole number that is too large is parsed as a float.
  if (value.is_number_float() && value.get<double>() >= 0x1p64) return kMostTokens;
  return std::nullopt;
}

std::optional<uint64_t> TotalTokens(const Json& usage, std::string_view input,
                                    std::string_view output) {
  if (Has(usage, "total_tokens")) return TokenCount(At(usage, "total_tokens"));
  const auto in = TokenCount(At(usage, input));
  const auto out = TokenCount(At(usage, output));
  if (!in || !out) return std::nullopt;
  return rules::AddTokens(*in, *out);
}

std::unique_ptr<ModelMeter> MakeMeter(std::unique_ptr<Tally> tally, bool edits) {
  return std::make_unique<FramingMeter>(std::move(tally), edits);
}

}  // namespace evpack::harness::dialects
