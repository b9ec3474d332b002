#pragma once

#include <memory>

#include "harness/observers/proxy/dialects/json.h"
#include "harness/observers/proxy/dialects/meter.h"
#include "harness/observers/proxy/dialects/tools.h"

// Each dialect has shapes for its requests, and a tally for the response to one that was read.
namespace evpack::harness::dialects {

namespace openai_chat {
void Request(const Json& body, Offer& offer);
void CompletionRequest(const Json& body, Offer& offer);
void EmbeddingRequest(const Json& body, Offer& offer);
std::unique_ptr<Tally> MakeTally(const Json& request);
}  // namespace openai_chat

namespace openai_responses {
void Request(const Json& body, Offer& offer);
std::unique_ptr<Tally> MakeTally(const Json& request);
}  // namespace openai_responses

namespace anthropic {
void Request(const Json& body, Offer& offer);
std::unique_ptr<Tally> MakeTally(const Json& request);
}  // namespace anthropic

namespace gemini {
void Request(const Json& body, Offer& offer);
void CountRequest(const Json& body, Offer& offer);
std::unique_ptr<Tally> MakeTally(const Json& request);
}  // namespace gemini

}  // namespace evpack::harness::dialects
