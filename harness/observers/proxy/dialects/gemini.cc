#include <algorithm>
#include <set>

#include "base/error.h"
#include "harness/observers/proxy/dialects/providers.h"
#include "harness/observers/proxy/dialects/shape.h"

namespace evpack::harness::dialects::gemini {
namespace {

const Json& Get(const Json& object, std::string_view camel_case) {
  const Json& value = At(object, camel_case);
  return value.is_null() ? At(object, SnakeCase(camel_case)) : value;
}

bool Holds(const Json& object, std::string_view camel_case) {
  return !Get(object, camel_case).empty();
}

void Part(const Json& part, Offer& offer) {
  static const Shape shape = ProtoFields(
      "text thought thoughtSignature mediaProcessing *partMetadata *mediaResolution *videoMetadata "
      "*documentMetadata *spreadsheetMetadata *audioMetadata *imageMetadata *speechMetadata "
      "*audioTranscription",
      {{"inlineData", ProtoFields("mimeType displayName data")},
       {"fileData", ProtoFields("mimeType displayName", {{"fileUri", Url}})},
       {"functionCall", ProtoFields("id name willContinue *args *partialArgs")},
       {"functionResponse",
        ProtoFields("id name willContinue scheduling *response", {{"parts", OneOrListOf(Part)}})},
       {"executableCode", ProtoFields("id language code")},
       {"codeExecutionResult", ProtoFields("id outcome output")},
       {"toolCall toolResponse", ProtoFields("id toolType toolName *args *response")}});
  shape(part, offer);
}

Shape Content() { return OneOrListOf(ProtoFields("role", {{"parts", OneOrListOf(Part)}})); }

Shape Tool() {
  const Shape function = ProtoFields(
      "name description behavior *parameters *parametersJsonSchema *response *responseJsonSchema",
      {}, NamedTool);
  const Shape transport =
      ProtoFields("timeout sseReadTimeout terminateOnClose *headers", {{"url", McpUrl}});
  const Shape server = ProtoFields("name", {{"streamableHttpTransport", transport}},
                                   [](const Json& value, Offer& offer) {
                                     if (!Has(Get(value, "streamableHttpTransport"), "url")) {
                                       offer.ReachesAll(kMcp);
                                     }
                                   });
  return ProtoFields(
      "",
      {{"functionDeclarations", OneOrListOf(function)},
       {"computerUse", ProtoFields("environment excludedPredefinedFunctions disabledSafetyPolicies "
                                   "enablePromptInjectionDetection",
                                   {}, SandboxTool("computer"))},
       {"googleSearch googleSearchRetrieval enterpriseWebSearch parallelAiSearch exaAiSearch",
        ReachingAll(kWebSearch)},
       {"urlContext", ReachingAll(kWebFetch)},
       {"mcpServers", OneOrListOf(server)},
       {"codeExecution", ProtoFields("", {}, ProviderTool(kCodeExecution))},
       {"fileSearch",
        ProtoFields("fileSearchStoreNames topK metadataFilter", {}, ProviderTool(kFileSearch))},
       {"retrieval", ProtoFields("disableAttribution *vertexAiSearch *vertexRagStore", {},
                                 ProviderTool(kFileSearch))},
       {"googleMaps", ProtoFields("enableWidget *groundingTypes", {}, ProviderTool(kMaps))}});
}

Shape GenerationConfig() {
  return ProtoFields(
      "candidateCount maxOutputTokens temperature topP topK seed stopSequences presencePenalty "
      "frequencyPenalty logprobs responseLogprobs responseMimeType responseModalities "
      "mediaResolution audioTimestamp enableAffectiveDialog enableEnhancedCivicAnswers "
      "*responseSchema *responseJsonSchema *speechConfig *audioTranscriptionConfig",
      {{"thinkingConfig", ProtoFields("includeThoughts thinkingBudget thinkingLevel")},
       {"imageConfig", ProtoFields("aspectRatio imageSize personGeneration prominentPeople "
                                   "background task *imageOutputOptions")}});
}

class GeminiTally final : public Tally {
 public:
  explicit GeminiTally(uint64_t candidates) : candidates_(candidates) {}

  void Whole(const Json& body) override { usage.counted = Read(body); }

  void Event(std::string_view, const Json& event) override {
    const bool has_total = Read(event);
    const bool finished = blocked_ || finished_.size() >= candidates_;
    if (has_total || Holds(event, "candidates")) usage.counted = has_total && finished;
  }

  bool streams_lists() const override { return true; }

 private:
  // Returns whether it has the total.
  bool Read(const Json& chunk) {
    for (const Json& candidate : ListAt(chunk, "candidates")) {
      for (const Json& part : ListAt(At(candidate, "content"), "parts")) ReadPart(part);
      if (Holds(Get(candidate, "urlContextMetadata"), "urlMetadata")) Trace(kWebFetch);
      ReadGrounding(Get(candidate, "groundingMetadata"));
      const Json& reason = Get(candidate, "finishReason");
      if (reason.is_string() && reason != "" && reason != "FINISH_REASON_UNSPECIFIED" &&
          finished_.size() < kMostTools) {
        finished_.insert(TokenCount(At(candidate, "index")).value_or(0));
      }
    }
    blocked_ = blocked_ || Holds(Get(chunk, "promptFeedback"), "blockReason");
    const Json& given = Get(Get(chunk, "usageMetadata"), "totalTokenCount");
    const auto total = TokenCount(given);
    if (!total && !given.is_null()) usage.counted = false;
    usage.tokens = total.value_or(usage.tokens);
    return total.has_value();
  }

  void ReadPart(const Json& part) {
    if (!part.is_object()) {
      usage.unknown = true;
      return;
    }
    for (const auto& [spelt, value] : part.get_ref<const Json::object_t&>()) {
      if (value.is_null()) continue;
      const std::string key = SnakeCase(spelt);
      if (key == "function_call") {
        // A call whose arguments are streamed is named only in its first part.
        if (Has(value, "name") || !continuing_) Call(v1::Tool::SANDBOX, TextAt(value, "name"));
        continuing_ = Get(value, "willContinue") == true;
      } else if (key == "executable_code") {
        Call(v1::Tool::PROVIDER, kCodeExecution);
      } else if (key == "tool_call") {
        ReadToolCall(Get(value, "toolType"));
      } else if (!IsOneOf(key,
                          "text thought thought_signature inline_data code_execution_result "
                          "tool_response part_metadata audio_transcription")) {
        usage.unknown = true;
      }
    }
  }

  void ReadToolCall(const Json& type) {
    if (type == "GOOGLE_SEARCH_WEB" || type == "GOOGLE_SEARCH_IMAGE") {
      Call(v1::Tool::PROVIDER, kWebSearch);
    } else if (type == "URL_CONTEXT") {
      Call(v1::Tool::PROVIDER, kWebFetch);
    } else if (type == "FILE_SEARCH") {
      Call(v1::Tool::PROVIDER, kFileSearch);
    } else if (type == "GOOGLE_MAPS") {
      Call(v1::Tool::PROVIDER, kMaps);
    } else {
      usage.unknown = true;
    }
  }

  void ReadGrounding(const Json& grounding) {
    if (grounding.empty()) return;
    if (Holds(grounding, "webSearchQueries") || Holds(grounding, "imageSearchQueries") ||
        Holds(grounding, "searchEntryPoint")) {
      Trace(kWebSearch);
    }
    if (Holds(grounding, "retrievalQueries")) Trace(kFileSearch);
    for (const Json& source : Get(grounding, "groundingChunks")) {
      if (Has(source, "web") || Has(source, "image")) {
        // Pages that were fetched are cited in the same way.
        if (!WasCalled(kWebFetch)) Trace(kWebSearch);
      } else if (Holds(source, "retrievedContext")) {
        Trace(kFileSearch);
      } else if (Has(source, "maps")) {
        Trace(kMaps);
      } else {
        usage.unknown = true;
      }
    }
  }

  uint64_t candidates_;
  std::set<uint64_t> finished_;
  bool blocked_ = false;
  bool continuing_ = false;
};

}  // namespace

void Request(const Json& body, Offer& offer) {
  static const Shape shape = ProtoFields(
      "model serviceTier continuationToken *labels",
      {{"contents systemInstruction", Content()},
       {"tools", OneOrListOf(Tool())},
       {"toolConfig",
        ProtoFields("includeServerSideToolInvocations *retrievalConfig",
                    {{"functionCallingConfig",
                      ProtoFields("mode allowedFunctionNames streamFunctionCallArguments")}})},
       {"generationConfig", GenerationConfig()},
       {"safetySettings", OneOrListOf(ProtoFields("category threshold method"))},
       {"modelArmorConfig", ProtoFields("promptTemplateName responseTemplateName")},
       {"cacheControl", ProtoFields("mode")},
       {"store", Switch(kStore)}});
  shape(body, offer);
}

void CountRequest(const Json& body, Offer& offer) {
  static const Shape shape = ProtoFields("model", {{"generateContentRequest", Request},
                                                   {"contents systemInstruction", Content()},
                                                   {"tools", OneOrListOf(Tool())},
                                                   {"generationConfig", GenerationConfig()}});
  shape(body, offer);
}

std::unique_ptr<Tally> MakeTally(const Json& request) {
  const Json& given = Get(Get(request, "generationConfig"), "candidateCount");
  const auto candidates = TokenCount(given);
  if (!candidates && !given.is_null()) Fail("expected a whole number in `candidateCount`");
  return std::make_unique<GeminiTally>(std::max<uint64_t>(candidates.value_or(1), 1));
}

}  // namespace evpack::harness::dialects::gemini
