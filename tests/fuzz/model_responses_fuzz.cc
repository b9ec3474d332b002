// The input is a byte that picks a path, a byte that picks how the body is cut, and a response's
// body.

#include <tuple>

#include "tests/fuzz/model_target.h"
#include "tests/fuzz/target.h"

namespace evpack::fuzz {
namespace {

auto Comparable(const harness::ModelUsage& usage) {
  return std::tuple(usage.tokens, usage.counted, usage.over, usage.unknown,
                    Serialized(usage.called));
}

struct Metered {
  std::string passed;
  harness::ModelUsage usage;
};

Metered Meter(harness::ModelMeter& meter, std::string_view body, size_t step) {
  std::string passed;
  std::optional<harness::ModelUsage> when_over;
  for (size_t at = 0; at < body.size(); at += step) {
    const std::string_view piece = body.substr(at, step);
    const std::string returned = meter.Pass(piece);
    Require(meter.edits() || returned == piece, "a meter that does not edit returns its input");
    passed += returned;
    if (meter.usage().over && !when_over) when_over = meter.usage();
  }
  passed += meter.Finish();
  Require(meter.usage().over, "a response that has ended is over");
  Require(!when_over || Comparable(*when_over) == Comparable(meter.usage()),
          "nothing changes once a response is over");
  return {passed, meter.usage()};
}

}  // namespace

void Check(std::string_view input) {
  if (input.size() < 2 || !harness::IsModelCall("POST", ModelPath(input[0]))) return;
  const std::string_view body = input.substr(2);
  const auto run = [&](const char* request, size_t step) {
    return Meter(*harness::ReadModelRequest("POST", ModelPath(input[0]), "", request).meter, body,
                 step);
  };
  constexpr char kStreamed[] = R"({"model":"m","stream":true})";
  const Metered whole = run(kStreamed, body.size());
  const Metered cut = run(kStreamed, 1 + static_cast<unsigned char>(input[1]) % 16);
  Require(whole.passed == cut.passed && Comparable(whole.usage) == Comparable(cut.usage),
          "how a response is cut makes no difference");
  const Metered unedited = run(R"({"model":"m"})", body.size());
  Require(unedited.passed == body && Comparable(unedited.usage) == Comparable(whole.usage),
          "editing makes no difference to the usage");
  Require(whole.passed == body || body.find("data") != body.npos, "only events are dropped");
  Require(whole.usage.called.size() <= 1024, "the calls are bounded");
  for (const v1::Tool& tool : whole.usage.called) {
    Require(IsShortName(tool.name()) || tool.name() == "(unnamed)", "a call has a short name");
  }
}

}  // namespace evpack::fuzz
