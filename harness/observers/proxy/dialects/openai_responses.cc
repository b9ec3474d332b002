#include <map>
#include <string>
#include <utility>

#include "harness/observers/proxy/dialects/providers.h"
#include "harness/observers/proxy/dialects/shape.h"

namespace evpack::harness::dialects::openai_responses {
namespace {

constexpr char kSearchTypes[] =
    "web_search web_search_2025_08_26 web_search_preview web_search_preview_2025_03_11";

Shape Part() {
  const std::string any = "type *prompt_cache_breakpoint *cache_control ";
  return ByType(
      "content",
      {{"input_text output_text text summary_text reasoning_text",
        Fields(any + "text *annotations *logprobs *parsed")},
       {"refusal", Fields(any + "refusal")},
       {"input_image computer_screenshot",
        Fields(any + "detail", {{"image_url", Url}, {"file_id", DataOrUrl}})},
       {"input_file",
        Fields(any + "detail filename", {{"file_url", Url}, {"file_id file_data", DataOrUrl}})},
       {"input_audio", Fields(any + "*format", {{"audio_url", Url}, {"file_id", DataOrUrl}})}});
}

// A container that already exists may have been given a network.
void Container(const Json& container, Offer& offer) {
  static const Shape network = [](const Json& policy, Offer& to) {
    if (TextAt(policy, "type") != "disabled" || policy.size() != 1) to.ReachesAll(kCodeExecution);
  };
  static const Shape shape = ByType(
      "container",
      {{"auto container_auto", Fields("type file_ids memory_limit *skills",
                                      {{"network_policy", network}}, ProviderTool(kCodeExecution))},
       {"container_reference", Fields("type container_id", {}, ReachingAll(kCodeExecution))}});
  container.is_string() ? offer.ReachesAll(kCodeExecution) : shape(container, offer);
}

bool IsLocalShell(const Json& holder) {
  return !Has(holder, "environment") || TextAt(At(holder, "environment"), "type") == "local";
}

void ShellTool(const Json& tool, Offer& offer) {
  static const Shape local = Fields(
      "type allowed_callers",
      {{"environment", Fields("type", {{"skills", ListOf(Fields("name description path"))}})}},
      SandboxTool("shell"));
  static const Shape hosted = Fields("type allowed_callers", {{"environment", Container}});
  (IsLocalShell(tool) ? local : hosted)(tool, offer);
}

v1::Tool::Site SiteOfToolSearch(const Json& holder) {
  return TextAt(holder, "execution") == "client" ? v1::Tool::SANDBOX : v1::Tool::PROVIDER;
}

void ToolSearch(const Json& tool, Offer& offer) {
  if (SiteOfToolSearch(tool) == v1::Tool::SANDBOX) return offer.Sandbox(kToolSearch);
  offer.Provider(kToolSearch);
}

void WebSearch(const Json& tool, Offer& offer) {
  // The preview has no filters, and might ignore them.
  if (TextAt(tool, "type").starts_with("web_search_preview")) return offer.ReachesAll(kWebSearch);
  OfferWithDomains(kWebSearch, At(tool, "filters"), offer);
}

void McpServer(const Json& tool, Offer& offer) {
  if (!Has(tool, "server_url")) offer.ReachesAll(kMcp);
}

// A tool in a namespace is not its namesake outside, so the namespace is offered too.
void Namespace(const Json& group, Offer& offer) {
  if (TextAt(group, "name") != "functions") NamedTool(group, offer);
}

void Tool(const Json& tool, Offer& offer) {
  static const std::string any = "type allowed_callers defer_loading *cache_control ";
  static const Shape shape = ByType(
      "tool",
      {{"function custom",
        Fields(any + "name description strict *parameters *output_schema *format", {}, NamedTool)},
       {"namespace", Fields("type name description", {{"tools", ListOf(Tool)}}, Namespace)},
       {"local_shell", Fields(any, {}, SandboxTool("local_shell"))},
       {"apply_patch", Fields(any, {}, SandboxTool("apply_patch"))},
       {"computer computer_use_preview",
        Fields(any + "display_width display_height environment", {}, SandboxTool("computer"))},
       {"shell", ShellTool},
       {"tool_search", Fields(any + "description execution *parameters", {}, ToolSearch)},
       {kSearchTypes, Fields(any + "external_web_access search_context_size search_content_types "
                                   "*user_location *image_settings",
                             {{"filters", Fields("allowed_domains")}}, WebSearch)},
       {"mcp",
        Fields(any + "server_label server_description authorization *headers "
                     "*allowed_tools *require_approval",
               {{"server_url", McpUrl}, {"connector_id tunnel_id", ReachingAll(kMcp)}}, McpServer)},
       {"code_interpreter", Fields(any, {{"container", Container}}, ProviderTool(kCodeExecution))},
       {"programmatic_tool_calling", Fields(any, {}, ProviderTool(kCodeExecution))},
       {"file_search", Fields(any + "vector_store_ids max_num_results *filters *ranking_options",
                              {}, ProviderTool(kFileSearch))},
       {"image_generation",
        Fields(any +
                   "action background complexity frame_count frame_duration_ms input_fidelity "
                   "model moderation output_compression output_format partial_images quality size",
               {{"input_image_mask", Fields("", {{"image_url", Url}, {"file_id", DataOrUrl}})}},
               ProviderTool(kImageGeneration))},
       {"clock", Fields(any, {}, ProviderTool(kClock))}});
  shape(tool, offer);
}

// Choosing a provider's tool offers it, in case the provider needs no definition.
void ToolChoice(const Json& choice, Offer& offer) {
  static const Shape shape = ByType(
      "tool choice",
      {{"function custom namespace computer computer_use computer_use_preview local_shell shell "
        "apply_patch tool_search",
        Fields("type name namespace")},
       {"allowed_tools", Fields("type mode", {{"tools", ListOf(ToolChoice)}})},
       {kSearchTypes, Fields("type", {}, ProviderTool(kWebSearch))},
       {"mcp", Fields("type server_label name", {}, ProviderTool(kMcp))},
       {"code_interpreter programmatic_tool_calling",
        Fields("type", {}, ProviderTool(kCodeExecution))},
       {"file_search", Fields("type", {}, ProviderTool(kFileSearch))},
       {"image_generation", Fields("type", {}, ProviderTool(kImageGeneration))}});
  shape(choice, offer);
}

// What a provider's tool did in an earlier turn offers nothing, unless it can set one going.
Shape Item() {
  const std::string any =
      "type id call_id status created_by *caller *provider_specific_fields "
      "*internal_chat_message_metadata_passthrough ";
  const Shape parts = TextOr(ListOf(Part()));
  const Shape found = Fields(
      "type title snippet url caption source_website_url image_width "
      "image_height thumbnail_width thumbnail_height",
      {{"image_url thumbnail_url", Url}});
  return ByType(
      "item",
      {{"message", Fields(any + "role phase", {{"content", parts}})},
       {"reasoning", Fields(any + "encrypted_content", {{"summary content", parts}})},
       {"function_call custom_tool_call",
        Fields(any + "name namespace arguments input *parsed_arguments")},
       {"function_call_output custom_tool_call_output local_shell_call_output "
        "apply_patch_call_output clock_call_output",
        Fields(any + "name namespace", {{"output", parts}})},
       {"computer_call", Fields(any + "*action *actions *pending_safety_checks")},
       {"computer_call_output", Fields(any + "*acknowledged_safety_checks", {{"output", Part()}})},
       {"local_shell_call apply_patch_call", Fields(any + "*action *operation")},
       {"shell_call", Fields(any + "*action", {{"environment", Fields("type container_id")}})},
       {"shell_call_output",
        Fields(any + "max_output_length",
               {{"output", ListOf(Fields("stdout stderr created_by *outcome"))}})},
       {"tool_search_call", Fields(any + "execution *arguments")},
       {"tool_search_output additional_tools",
        Fields(any + "execution role", {{"tools", ListOf(Tool)}})},
       {"web_search_call", Fields(any + "*action", {{"results", ListOf(found)}})},
       {"file_search_call", Fields(any + "queries *results")},
       {"code_interpreter_call",
        Fields(any + "code container_id",
               {{"outputs", ListOf(Fields("type logs", {{"url", Url}}))}})},
       {"program program_output", Fields(any + "code fingerprint result")},
       {"image_generation_call",
        Fields(any + "action background output_format quality revised_prompt size *error",
               {{"result", DataOrUrl}})},
       {"mcp_list_tools mcp_call mcp_approval_request mcp_approval_response",
        Fields(any + "server_label name arguments output approval_request_id approve reason "
                     "*tools *error",
               {}, ProviderTool(kMcp))},
       {"item_reference compaction compaction_trigger clock_call current_time_reminder "
        "reasoning_deadline",
        Fields(any + "encrypted_content current_time deadline reason")}},
      "message");
}

// A response in the background is fetched later, so its usage is not in this one.
void Background(const Json& value, Offer& offer) {
  Boolean(value, offer);
  if (value.get<bool>()) offer.Unknown("field", "background");
}

using Callee = std::pair<v1::Tool::Site, std::string_view>;

std::optional<Callee> CalleeOf(const Json& item) {
  static const std::map<std::string_view, Callee> fixed = {
      {"local_shell_call", {v1::Tool::SANDBOX, "local_shell"}},
      {"apply_patch_call", {v1::Tool::SANDBOX, "apply_patch"}},
      {"computer_call", {v1::Tool::SANDBOX, "computer"}},
      {"web_search_call", {v1::Tool::PROVIDER, kWebSearch}},
      {"file_search_call", {v1::Tool::PROVIDER, kFileSearch}},
      {"code_interpreter_call", {v1::Tool::PROVIDER, kCodeExecution}},
      {"program", {v1::Tool::PROVIDER, kCodeExecution}},
      {"image_generation_call", {v1::Tool::PROVIDER, kImageGeneration}},
      {"mcp_call", {v1::Tool::PROVIDER, kMcp}},
      {"mcp_list_tools", {v1::Tool::PROVIDER, kMcp}},
      {"clock_call", {v1::Tool::PROVIDER, kClock}}};
  const std::string_view type = TextAt(item, "type");
  if (IsOneOf(type, "function_call custom_tool_call")) {
    return Callee(v1::Tool::SANDBOX, CalledName(TextAt(item, "name")));
  }
  if (type == "shell_call") {
    return IsLocalShell(item) ? Callee(v1::Tool::SANDBOX, "shell")
                              : Callee(v1::Tool::PROVIDER, kCodeExecution);
  }
  if (type == "tool_search_call") return Callee(SiteOfToolSearch(item), kToolSearch);
  const auto found = fixed.find(type);
  if (found == fixed.end()) return std::nullopt;
  return found->second;
}

class ResponsesTally final : public Tally {
 public:
  void Whole(const Json& response) override {
    // It repeats the items that were streamed, though not always in the same places.
    std::map<std::pair<v1::Tool::Site, std::string>, size_t> streamed;
    for (const v1::Tool& call : usage.called) ++streamed[{call.site(), call.name()}];
    for (const Json& item : ListAt(response, "output")) {
      const auto callee = CalleeOf(item);
      if (!callee) {
        ReadOtherItem(item);
      } else if (size_t& left = streamed[{callee->first, std::string(callee->second)}]; left > 0) {
        --left;
      } else {
        Call(callee->first, callee->second);
      }
    }
    usage.counted =
        ReadCount(response) && !IsOneOf(TextAt(response, "status"), "queued in_progress");
  }

  void Event(std::string_view type, const Json& event) override {
    const Json& response = At(event, "response");
    if (IsOneOf(type, "response.completed response.incomplete response.failed")) {
      Whole(response);
      usage.over = true;
    } else if (IsOneOf(type, "response.output_item.added response.output_item.done")) {
      ReadStreamedItem(At(event, "output_index"), At(event, "item"));
    } else if (type == "response.output_text.annotation.added") {
      ReadAnnotation(At(event, "annotation"));
    } else {
      ReadCount(response);
    }
  }

 private:
  bool ReadCount(const Json& response) {
    const auto total = TotalTokens(At(response, "usage"), "input_tokens", "output_tokens");
    usage.tokens = total.value_or(usage.tokens);
    return total.has_value();
  }

  void ReadStreamedItem(const Json& index, const Json& item) {
    const auto callee = CalleeOf(item);
    if (!callee) return ReadOtherItem(item);
    const auto position = TokenCount(index);
    const std::string_view id = TextAt(item, position || Has(item, "call_id") ? "call_id" : "id");
    const std::pair key(position.value_or(0), std::string(id.substr(0, kMostNameBytes)));
    if (const auto known = places_.find(key); known != places_.end()) {
      Amend(known->second, callee->first, callee->second);
    } else if (const auto place = Call(callee->first, callee->second)) {
      places_[key] = *place;
    }
  }

  void ReadOtherItem(const Json& item) {
    if (!IsOneOf(TextAt(item, "type"),
                 "message reasoning compaction reasoning_deadline current_time_reminder "
                 "mcp_approval_request additional_tools tool_search_output program_output "
                 "shell_call_output clock_call_output")) {
      usage.unknown = true;
    }
    for (const Json& part : ListAt(item, "content")) {
      if (!IsOneOf(TextAt(part, "type"), "output_text refusal reasoning_text text")) {
        usage.unknown = true;
      }
      for (const Json& note : ListAt(part, "annotations")) ReadAnnotation(note);
    }
  }

  void ReadAnnotation(const Json& note) {
    if (TextAt(note, "type") == "url_citation") Trace(kWebSearch);
  }

  // In `usage.called`, by an item's index and id.
  std::map<std::pair<uint64_t, std::string>, size_t> places_;
};

}  // namespace

void Request(const Json& body, Offer& offer) {
  static const Shape shape = Fields(
      "model user include max_output_tokens max_tool_calls parallel_tool_calls personality "
      "previous_response_id prompt_cache_key prompt_cache_retention safety_identifier service_tier "
      "temperature top_logprobs top_p truncation *metadata *client_metadata",
      {{"input instructions", TextOr(ListOf(Item()))},
       {"tools", ListOf(Tool)},
       {"tool_choice", TextOr(ToolChoice)},
       {"store", Switch(kStore)},
       {"background", Background},
       {"stream", Boolean},
       {"stream_options", Fields("include_obfuscation include_usage reasoning_summary_delivery")},
       {"text", Fields("verbosity *format")},
       {"reasoning", Fields("effort summary generate_summary context mode")},
       {"context_management",
        ListOf(ByType("context edit", {{"compaction", Fields("type compact_threshold")}}))},
       {"moderation", Fields("model *policy")},
       {"access_programs", Fields("cyber")},
       {"image", Fields("context_compression")},
       {"prompt_cache_options", Fields("mode ttl prewarm comparison_response_id")}});
  shape(body, offer);
}

std::unique_ptr<Tally> MakeTally(const Json&) { return std::make_unique<ResponsesTally>(); }

}  // namespace evpack::harness::dialects::openai_responses
