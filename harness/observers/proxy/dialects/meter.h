#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>

#include "harness/observers/proxy/dialects/dialects.h"
#include "harness/observers/proxy/dialects/json.h"

namespace evpack::harness::dialects {

// What one dialect makes of the JSON in one response.
class Tally {
 public:
  virtual ~Tally() = default;

  // A response that is not streamed.
  virtual void Whole(const Json& body) = 0;
  // An event of a stream. `type` is its own, or else the name that the stream gave it.
  virtual void Event(std::string_view type, const Json& event) = 0;
  // The stream has said `[DONE]`.
  virtual void Done() {}
  // Whether the client would not have got this event, had the request not been edited.
  virtual bool IsUnasked(const Json&) const { return false; }
  // Whether a stream may come as a JSON list of its events.
  virtual bool streams_lists() const { return false; }

  ModelUsage usage;

 protected:
  // Adds a call, and returns its place unless there are too many.
  std::optional<size_t> Call(v1::Tool::Site site, std::string_view name);
  void Amend(size_t place, v1::Tool::Site site, std::string_view name);
  // Adds a call of a provider's tool that only left traces, unless one is known.
  void Trace(std::string_view tool);
  bool WasCalled(std::string_view tool) const;
};

// What a call of this name is recorded as.
std::string_view CalledName(std::string_view name);

// Nothing unless it is a whole number that is not negative. It saturates, as rules::AddTokens does.
std::optional<uint64_t> TokenCount(const Json& value);
// From an OpenAI `usage`: its total, or else the sum of the two counts named.
std::optional<uint64_t> TotalTokens(const Json& usage, std::string_view input,
                                    std::string_view output);

// With `edits`, it drops the events that were not asked for.
std::unique_ptr<ModelMeter> MakeMeter(std::unique_ptr<Tally> tally, bool edits);

}  // namespace evpack::harness::dialects
