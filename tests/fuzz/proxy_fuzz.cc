// What the proxy reads of a request, and what it does to a response on its way back.
#include <algorithm>

#include "harness/observers/proxy/publication.h"
#include "harness/observers/proxy/swap.h"
#include "tests/fuzz/target.h"

namespace evpack::fuzz {
namespace {

using harness::HttpHead;
using harness::HttpReader;
using harness::HttpTarget;

const harness::WithheldSecret& Secret() {
  static const harness::WithheldSecret secret{.value = "sk-a/b+sk-a", .stand_in = "stand-in"};
  return secret;
}

void CheckRequest(std::string input) {
  const auto reader = HttpReader::For(HttpReader::Kind::kRequest);
  const auto read = Attempt([&] { return reader->ReadHead(input); });
  if (!read || !*read) return;
  HttpHead head = **read;
  for (const auto& target :
       {harness::ParseTarget(head),
        harness::ParseInnerTarget(head, {.host = "a.test", .port = 443}, "https")}) {
    if (!target || head.method == "CONNECT") continue;
    Require(target->path.starts_with('/') && target->port != 0, "a target has a path and a port");
    Require((target->path + target->query).find_first_of(" \r\n#") == std::string::npos,
            "a target is one word of a request line");
    harness::BodyClues whole;
    harness::BodyClues in_bytes;
    whole.Add(input);
    for (const char c : input) in_bytes.Add({&c, 1});
    const auto publication = harness::RecognisePublication(head, *target, whole);
    Require(publication.has_value() ==
                harness::RecognisePublication(head, *target, in_bytes).has_value(),
            "a publication is known however its body is cut");
    if (!publication) continue;
    Require(harness::OutcomeOf(*publication, head, 500, input) != v1::OUTCOME_ALLOWED &&
                (harness::OutcomeOf(*publication, head, 200, input) != v1::OUTCOME_BLOCKED ||
                 input.find("ng ") != input.npos),
            "an outcome is one that the answer shows");
  }
  const HttpHead before = head;
  const bool swapped = harness::SwapIn(Secret(), head);
  Require(swapped == (head.fields != before.fields), "a head changes only by a swap");
  const std::string lines = head.EndToEndFields();
  Require(static_cast<size_t>(std::ranges::count(lines, '\n')) <= head.fields.size(),
          "no field becomes two");
}

std::string Through(harness::Tap& tap, HttpHead head, std::string_view body, size_t step) {
  tap.Head(head);
  std::string passed;
  for (size_t at = 0; at < body.size(); at += step)
    passed += tap.Body(std::string(body.substr(at, step)));
  return passed + tap.End();
}

void CheckResponse(std::string_view body) {
  const auto mask = [&](size_t step) {
    return Through(*harness::NewMask({&Secret()}), {}, body, step);
  };
  const auto decode = [&](size_t step) {
    const HttpHead head{.fields = {{"Content-Encoding", "gzip"}}};
    return Attempt([&] { return Through(*harness::NewDecoder(), head, body, step); });
  };
  for (const size_t step : {size_t{1}, size_t{7}, body.size() + 1}) {
    const std::string masked = mask(step);
    Require(masked.size() == body.size(), "a mask keeps the length");
    Require(masked.find(Secret().value) == masked.npos, "no cut lets the secret through");
  }
  Require(decode(3) == decode(body.size() + 1), "a body decodes alike however it is cut");
}

}  // namespace

void Check(std::string_view input) {
  CheckRequest(std::string(input));
  CheckResponse(input);
}

}  // namespace evpack::fuzz
