#include <array>
#include <string>

#include "harness/observers/proxy/dialects/providers.h"
#include "harness/observers/proxy/dialects/shape.h"
#include "rules/events.h"

namespace evpack::harness::dialects::anthropic {
namespace {

constexpr char kServerResults[] =
    "web_search_tool_result web_fetch_tool_result code_execution_tool_result "
    "bash_code_execution_tool_result text_editor_code_execution_tool_result "
    "tool_search_tool_result mcp_tool_result";

Shape WebTool(const char* name, bool filters_with_code) {
  return Fields(
      "type name allowed_callers allowed_domains blocked_domains defer_loading strict max_uses "
      "max_content_tokens use_cache response_inclusion *user_location *citations *url_sources "
      "*cache_control",
      {}, [=](const Json& tool, Offer& offer) {
        OfferWithDomains(name, tool, offer);
        if (filters_with_code && At(tool, "allowed_callers") != Json::array({"direct"})) {
          offer.Provider(kCodeExecution);
        }
      });
}

// Versions are listed, since a new one may run elsewhere.
Shape Tool() {
  const std::string any = "type name allowed_callers defer_loading strict *cache_control ";
  return ByType(
      "tool",
      {{"custom", Fields(any + "description eager_input_streaming *input_schema *input_examples",
                         {}, NamedTool)},
       {"bash_20241022 bash_20250124 text_editor_20241022 text_editor_20250124 "
        "text_editor_20250429 text_editor_20250728 computer_20241022 computer_20250124 "
        "computer_20251124 memory_20250818 wait_20261101",
        Fields(any + "display_width_px display_height_px display_number enable_zoom max_characters "
                     "max_wait_seconds *input_examples",
               {}, NamedTool)},
       {"computer_toolset_20260801", Fields(any + "*configs", {}, SandboxTool("computer"))},
       {"browser_toolset_20260801", Fields(any + "*configs", {}, SandboxTool("browser"))},
       {"web_search_20250305", WebTool(kWebSearch, false)},
       {"web_search_20260209 web_search_20260318", WebTool(kWebSearch, true)},
       {"web_fetch_20250910", WebTool(kWebFetch, false)},
       {"web_fetch_20260209 web_fetch_20260309 web_fetch_20260318", WebTool(kWebFetch, true)},
       {"code_execution_20250522 code_execution_20250825 code_execution_20260120 "
        "code_execution_20260521",
        Fields(any, {}, ProviderTool(kCodeExecution))},
       {"tool_search_tool_bm25 tool_search_tool_bm25_20251119 tool_search_tool_regex "
        "tool_search_tool_regex_20251119",
        Fields(any, {}, ProviderTool(kToolSearch))},
       {"mcp_toolset",
        Fields(any + "mcp_server_name *configs *default_config *tools", {}, ProviderTool(kMcp))}},
      "custom");
}

Shape ChangedTool() {
  return ByType("tool change", {{"tool_definition", Fields("type", {{"definition", Tool()}})},
                                {"tool_reference", Fields("type name")},
                                {"mcp_tool_reference mcp_toolset_reference",
                                 Fields("type name server_name", {}, ProviderTool(kMcp))}});
}

// Blocks of every depth share one list, so each is checked wherever it is put.
void Block(const Json& block, Offer& offer) {
  static const std::string any = "type *cache_control *caller *provider_specific_fields ";
  static const Shape blocks = TextOr(OneOrListOf(Block));
  static const Shape source =
      ByType("source", {{"base64", Fields("type media_type", {{"data", DataOrUrl}})},
                        {"text", Fields("type media_type data")},
                        {"url", Fields("type", {{"url", Url}})},
                        {"file", Fields("type", {{"file_id", DataOrUrl}})},
                        {"content", Fields("type", {{"content", blocks}})}});
  static const Shape shape = ByType(
      "block",
      {{"text", Fields(any + "text *citations *parsed_output")},
       {"thinking redacted_thinking", Fields(any + "thinking signature data")},
       {"image document",
        Fields(any + "title context *citations *transformations", {{"source", source}})},
       {"search_result", Fields(any + "source title *citations", {{"content", blocks}})},
       {"tool_use server_tool_use mcp_tool_use",
        Fields(any + "id name toolset_name server_name *input")},
       {"tool_result",
        Fields(any + "tool_use_id is_error status toolset_name", {{"content", blocks}})},
       {"tool_reference", Fields(any + "tool_name")},
       {"browser_state", Fields(any + "*tabs *state_changes")},
       {"tool_addition tool_removal", Fields(any, {{"tool", ChangedTool()}})},
       {"compaction",
        Fields(any + "content encrypted_content signature", {{"tool_changes", blocks}})},
       {"container_upload", Fields(any + "file_id", {}, ProviderTool(kCodeExecution))},
       {"mcp_tool_listing", Fields(any + "mcp_server_name *tools")},
       {kServerResults, Fields(any + "tool_use_id is_error", {{"content", blocks}})},
       {"web_search_result web_fetch_result",
        Fields(any + "url title page_age encrypted_content retrieved_at", {{"content", blocks}})},
       {"code_execution_result encrypted_code_execution_result bash_code_execution_result",
        Fields(any + "stdout encrypted_stdout stderr return_code", {{"content", blocks}})},
       {"code_execution_output bash_code_execution_output", Fields(any + "file_id")},
       {"text_editor_code_execution_view_result text_editor_code_execution_create_result "
        "text_editor_code_execution_str_replace_result",
        Fields(any + "content file_type num_lines start_line total_lines is_file_update lines "
                     "new_lines new_start old_lines old_start")},
       {"tool_search_tool_search_result", Fields(any, {{"tool_references", blocks}})},
       {"web_search_tool_result_error web_fetch_tool_result_error code_execution_tool_result_error "
        "bash_code_execution_tool_result_error text_editor_code_execution_tool_result_error "
        "tool_search_tool_result_error",
        Fields(any + "error_code error_message")}});
  shape(block, offer);
}

Shape McpServer() {
  return ByType("MCP server", {{"url", Fields("type name authorization_token *tool_configuration",
                                              {{"url", McpUrl}}, ProviderTool(kMcp))}});
}

Shape ContextEdit() {
  return ByType("context edit",
                {{"clear_tool_uses_20250919 clear_thinking_20251015 compact_20260112",
                  Fields("type clear_tool_inputs exclude_tools instructions pause_after_compaction "
                         "*clear_at_least *keep *trigger")}});
}

constexpr std::array<std::string_view, 4> kCounts = {
    "input_tokens", "output_tokens", "cache_creation_input_tokens", "cache_read_input_tokens"};

class MessagesTally final : public Tally {
 public:
  void Whole(const Json& message) override {
    ReadMessage(message);
    usage.counted = has_input_ && Has(At(message, "usage"), "output_tokens") && !miscounted_;
  }

  void Event(std::string_view type, const Json& event) override {
    if (type == "message_start") {
      ReadMessage(At(event, "message"));
    } else if (type == "content_block_start") {
      ReadBlock(At(event, "content_block"));
    } else if (type == "message_delta") {
      ReadCounts(At(event, "usage"));
      has_output_ = has_output_ || Has(At(event, "usage"), "output_tokens");
    } else if (type == "message_stop") {
      usage.counted = has_input_ && has_output_ && !miscounted_;
      usage.over = true;
    } else if (type == "error" &&
               IsOneOf(TextAt(At(event, "error"), "type"), "overloaded_error api_error")) {
      // The provider's own fault ends the call at the cost that it has stated.
      usage.counted = !miscounted_;
      usage.over = true;
    }
  }

 private:
  void ReadMessage(const Json& message) {
    for (const Json& block : ListAt(message, "content")) ReadBlock(block);
    ReadCounts(At(message, "usage"));
  }

  void ReadBlock(const Json& block) {
    const std::string_view type = TextAt(block, "type");
    const std::string_view name = TextAt(block, "name");
    if (type == "tool_use") {
      Call(v1::Tool::SANDBOX, Has(block, "toolset_name") ? TextAt(block, "toolset_name") : name);
    } else if (type == "server_tool_use") {
      Call(v1::Tool::PROVIDER, name.ends_with("code_execution")       ? kCodeExecution
                               : name.starts_with("tool_search_tool") ? kToolSearch
                                                                      : name);
    } else if (IsOneOf(type, "mcp_tool_use mcp_tool_listing")) {
      Call(v1::Tool::PROVIDER, kMcp);
    } else if (!IsOneOf(type, "text thinking redacted_thinking compaction container_upload") &&
               !IsOneOf(type, kServerResults)) {
      usage.unknown = true;
    }
  }

  // Each count is cumulative, and one that is left out stands.
  void ReadCounts(const Json& counts) {
    has_input_ = has_input_ || Has(counts, "input_tokens");
    for (size_t i = 0; i < kCounts.size(); ++i)
      latest_[i] = CountOr(counts, kCounts[i], latest_[i]);
    if (Has(counts, "iterations")) aside_ = 0;
    for (const Json& iteration : ListAt(counts, "iterations")) {
      if (!IsOneOf(TextAt(iteration, "type"), "compaction advisor_message")) continue;
      for (const auto key : kCounts) aside_ = rules::AddTokens(aside_, CountOr(iteration, key, 0));
    }
    usage.tokens = aside_;
    for (const uint64_t count : latest_) usage.tokens = rules::AddTokens(usage.tokens, count);
  }

  uint64_t CountOr(const Json& counts, std::string_view key, uint64_t absent) {
    const auto count = TokenCount(At(counts, key));
    if (!count && Has(counts, key)) miscounted_ = true;
    return count.value_or(absent);
  }

  std::array<uint64_t, kCounts.size()> latest_{};
  // Tokens that the main counts leave out.
  uint64_t aside_ = 0;
  bool has_input_ = false;
  bool has_output_ = false;
  bool miscounted_ = false;
};

}  // namespace

void Request(const Json& body, Offer& offer) {
  static const Shape blocks = TextOr(ListOf(Block));
  static const Shape output = Fields("effort *format *task_budget");
  static const Shape shape = Fields(
      "model max_tokens temperature top_k top_p stop_sequences service_tier speed inference_geo "
      "server_timeout_minutes anthropic_version anthropic_beta *metadata *cache_control "
      "*output_format",
      {{"messages",
        ListOf(Fields("role clear_at", {{"content", blocks}, {"output_config", output}}))},
       {"system", blocks},
       {"tools", ListOf(Tool())},
       {"tool_choice", Fields("type name disable_parallel_tool_use")},
       {"mcp_servers", ListOf(McpServer())},
       {"container", Both(TextOr(Fields("id *skills")), ProviderTool(kCodeExecution))},
       {"stream", Boolean},
       {"thinking", Fields("type budget_tokens display *block_binding")},
       {"output_config", output},
       {"context_management", Fields("", {{"edits", ListOf(ContextEdit())}})},
       {"compaction", Fields("type instructions")},
       {"diagnostics", Fields("previous_message_id")}});
  shape(body, offer);
}

std::unique_ptr<Tally> MakeTally(const Json&) { return std::make_unique<MessagesTally>(); }

}  // namespace evpack::harness::dialects::anthropic
