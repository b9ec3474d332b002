#include <map>
#include <string>
#include <tuple>

#include "harness/observers/proxy/dialects/providers.h"
#include "harness/observers/proxy/dialects/shape.h"

// Chat completions, with what litellm, OpenRouter and vLLM add to them; completions; embeddings.
namespace evpack::harness::dialects::openai_chat {
namespace {

Shape Part() {
  const Shape link = [fields = Fields("detail format", {{"url", Url}})](auto& value, auto& offer) {
    value.is_string() ? Url(value, offer) : fields(value, offer);
  };
  const std::string any = "type index *cache_control *prompt_cache_breakpoint ";
  return ByType(
      "content",
      {{"text", Fields(any + "text *annotations *citations")},
       {"refusal", Fields(any + "refusal")},
       {"thinking redacted_thinking", Fields(any + "thinking signature data text_offset")},
       {"image_url", Fields(any, {{"image_url", link}})},
       {"video_url", Fields(any, {{"video_url", link}})},
       {"audio_url", Fields(any, {{"audio_url", link}})},
       {"input_audio", Fields(any, {{"input_audio", Fields("format", {{"data", DataOrUrl}})}})},
       {"file", Fields(any, {{"file", Fields("filename format detail",
                                             {{"file_data file_id", DataOrUrl}})}})}});
}

Shape Message() {
  const Shape signature = Fields("", {{"google", Fields("thought thought_signature")}});
  const Shape function = Fields("name *arguments *parsed_arguments *provider_specific_fields");
  const Shape call = Fields(
      "type id index *cache_control *provider_specific_fields",
      {{"function", function}, {"custom", Fields("name input")}, {"extra_content", signature}});
  return Fields(
      "role name refusal tool_call_id is_error prefix reasoning reasoning_content "
      "*reasoning_details *reasoning_items *annotations *parsed *cache_control "
      "*provider_specific_fields",
      {{"content images thinking_blocks", TextOr(ListOf(Part()))},
       {"audio", Fields("id expires_at transcript", {{"data", DataOrUrl}})},
       {"function_call", function},
       {"tool_calls", ListOf(ByType("tool call", {{"function custom", call}}, "function"))},
       {"extra_content", signature}});
}

Shape Function() {
  return Fields("name description strict eager_input_streaming *parameters *cache_control", {},
                NamedTool);
}

Shape Tool() {
  const auto holding = [](const char* key, const Shape& definition) {
    return Fields("type eager_input_streaming defer_loading *cache_control", {{key, definition}},
                  [key](const Json& tool, Offer& offer) { NamedTool(At(tool, key), offer); });
  };
  return ByType("tool",
                {{"function", holding("function", Function())},
                 {"custom", holding("custom", Fields("name description *format"))}},
                "function");
}

Shape ToolChoice() {
  const Shape one = Fields("type", {{"function custom", Fields("name")}});
  const Shape allowed =
      Fields("mode", {{"tools", ListOf(ByType("tool", {{"function custom", one}}))}});
  return TextOr(ByType(
      "tool choice",
      {{"function custom", one}, {"allowed_tools", Fields("type", {{"allowed_tools", allowed}})}}));
}

Shape StreamOptions() {
  return Fields("include_obfuscation continuous_usage_stats", {{"include_usage", Boolean}});
}

constexpr char kSampling[] =
    "model user n seed stop max_tokens temperature top_p top_k min_p frequency_penalty "
    "presence_penalty repetition_penalty logprobs *logit_bias ";

class ChatTally final : public Tally {
 public:
  void Whole(const Json& body) override {
    Read(body, true);
    Done();
  }

  void Event(std::string_view, const Json& event) override { Read(event, false); }
  void Done() override { usage.counted = has_count_; }

  bool IsUnasked(const Json& event) const override {
    return Has(event, "usage") && ListAt(event, "choices").empty() && !Has(event, "error") &&
           !Has(event, "moderation");
  }

 private:
  struct OpenCall {
    size_t place = 0;
    std::string id;
    std::string name;
  };
  // The choice, whether it is the older `function_call`, and the call's index.
  using CallKey = std::tuple<uint64_t, bool, uint64_t>;

  void Read(const Json& body, bool whole) {
    for (const Json& choice : ListAt(body, "choices")) {
      if (whole) open_.clear();
      ReadMessage(TokenCount(At(choice, "index")).value_or(0),
                  At(choice, whole ? "message" : "delta"), whole);
    }
    if (!ListAt(body, "citations").empty() || !ListAt(body, "search_results").empty()) {
      Trace(kWebSearch);
    }
    if (!Has(body, "usage")) return;
    const auto total = TotalTokens(At(body, "usage"), "prompt_tokens", "completion_tokens");
    has_count_ = total.has_value();
    usage.tokens = total.value_or(usage.tokens);
  }

  void ReadMessage(uint64_t choice, const Json& message, bool whole) {
    uint64_t position = 0;
    for (const Json& call : ListAt(message, "tool_calls")) {
      const uint64_t index = whole ? position : TokenCount(At(call, "index")).value_or(position);
      ++position;
      const std::string_view type = TextAt(call, "type");
      if (!type.empty() && !IsOneOf(type, "function custom")) {
        usage.unknown = true;
        continue;
      }
      const Json& target = At(call, Has(call, "custom") ? "custom" : "function");
      ReadPiece({choice, false, index}, TextAt(call, "id"), TextAt(target, "name"));
    }
    if (const Json& call = At(message, "function_call"); !call.is_null()) {
      ReadPiece({choice, true, 0}, "", TextAt(call, "name"));
    }
    for (const Json& note : ListAt(message, "annotations")) {
      if (TextAt(note, "type") == "url_citation") Trace(kWebSearch);
    }
    for (const Json& part : ListAt(message, "content")) {
      if (!IsOneOf(TextAt(part, "type"), "text refusal thinking")) usage.unknown = true;
    }
    if (!ListAt(message, "executed_tools").empty()) usage.unknown = true;
  }

  void ReadPiece(const CallKey& key, std::string_view id, std::string_view name) {
    id = id.substr(0, kMostNameBytes);
    auto found = open_.find(key);
    // Some servers give every call the same index, and some repeat the id and the whole name.
    if (found == open_.end() ||
        (!id.empty() && !name.empty() && !found->second.id.empty() && id != found->second.id)) {
      const auto place = Call(v1::Tool::SANDBOX, "");
      if (!place) return;
      found = open_.insert_or_assign(key, OpenCall{*place, std::string(id)}).first;
    }
    OpenCall& call = found->second;
    if (name.empty() || (!id.empty() && name == call.name)) return;
    call.name += name.substr(0, kMostNameBytes + 1 - call.name.size());
    Amend(call.place, v1::Tool::SANDBOX, call.name);
  }

  std::map<CallKey, OpenCall> open_;
  bool has_count_ = false;
};

}  // namespace

void Request(const Json& body, Offer& offer) {
  static const Shape shape = Fields(
      std::string(kSampling) +
          "max_completion_tokens top_logprobs modalities parallel_tool_calls reasoning_effort "
          "verbosity service_tier safety_identifier prompt_cache_key prompt_cache_retention "
          "include_reasoning enable_thinking transforms *metadata *cache_control",
      {{"messages", ListOf(Message())},
       {"tools", ListOf(Tool())},
       {"functions", ListOf(Function())},
       {"tool_choice", ToolChoice()},
       {"function_call", TextOr(Fields("name"))},
       {"web_search_options",
        Fields("search_context_size *user_location", {}, ReachingAll(kWebSearch))},
       {"store", Switch(kStore)},
       {"stream", Boolean},
       {"stream_options", StreamOptions()},
       {"response_format", Fields("type *json_schema *schema")},
       {"prediction", Fields("type", {{"content", TextOr(ListOf(Part()))}})},
       {"audio", Fields("format", {{"voice", TextOr(Fields("id"))}})},
       {"moderation", Fields("model *policy")},
       {"prompt_cache_options", Fields("mode ttl")},
       {"reasoning", Fields("effort max_tokens exclude enabled summary")},
       {"thinking", Fields("type budget_tokens display")},
       {"usage", Fields("include")},
       {"provider", Fields("order only ignore sort allow_fallbacks require_parameters zdr")},
       {"chat_template_kwargs", Fields("enable_thinking thinking reasoning_effort")}});
  shape(body, offer);
}

void CompletionRequest(const Json& body, Offer& offer) {
  static const Shape shape = Fields(std::string(kSampling) + "prompt suffix best_of echo",
                                    {{"stream", Boolean}, {"stream_options", StreamOptions()}});
  shape(body, offer);
}

void EmbeddingRequest(const Json& body, Offer& offer) {
  static const Shape shape = Fields("model input dimensions encoding_format user");
  shape(body, offer);
}

std::unique_ptr<Tally> MakeTally(const Json&) { return std::make_unique<ChatTally>(); }

}  // namespace evpack::harness::dialects::openai_chat
