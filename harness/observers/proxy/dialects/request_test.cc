#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "base/error.h"
#include "base/text.h"
#include "harness/observers/proxy/dialects/dialects.h"

namespace evpack::harness::dialects::request_test {
namespace {

constexpr char kChat[] = "/v1/chat/completions";
constexpr char kResponses[] = "/v1/responses";
constexpr char kMessages[] = "/v1/messages";
constexpr char kGemini[] = "/v1beta/models/m:generateContent";

// A request for the model `m`, with more members.
ModelRequest Post(std::string_view path, const std::string& members) {
  return ReadModelRequest("POST", path, "", R"({"model":"m",)" + members + "}");
}

// As "ls !url_fetch(a.example:443)", with `!` before a provider's tool; or what is unknown.
std::string Offers(std::string_view path, const std::string& members) {
  const ModelRequest request = Post(path, members);
  if (!request.unknown.empty()) return request.unknown;
  std::vector<std::string> tools;
  for (const v1::Tool& tool : request.offered) {
    std::vector<std::string> hosts;
    for (const auto& group : tool.reaches()) {
      for (const auto& host : group.hosts()) {
        hosts.push_back(group.ports().empty() ? host : host + ":" + group.ports(0));
      }
    }
    tools.push_back((tool.site() == v1::Tool::PROVIDER ? "!" : "") + tool.name() +
                    (hosts.empty() ? "" : "(" + Join(hosts, " ") + ")"));
  }
  return Join(tools, " ");
}

std::string Images(const std::vector<std::string>& urls) {
  std::vector<std::string> parts;
  for (const auto& url : urls) {
    parts.push_back(R"({"type":"image_url","image_url":{"url":")" + url + R"("}})");
  }
  return Offers(kChat, R"("messages":[{"role":"user","content":[)" + Join(parts, ",") + "]}]");
}

TEST(ModelPaths, AreKnownBehindTheUsualPrefixes) {
  for (const char* path :
       {"/chat/completions", "/api/v1/chat/completions", "/openai/deployments/x/chat/completions",
        "/v1beta/openai/chat/completions", "/backend-api/codex/responses", "/anthropic/v1/messages",
        "/v1/completions", "/v1/embeddings", "/v1beta/models/m:streamGenerateContent",
        "/v1beta1/projects/p/locations/l/publishers/google/models/m:generateContent",
        "/v1/projects/p/locations/l/publishers/anthropic/models/m:streamRawPredict",
        "/v1/projects/p/locations/l/endpoints/openapi/chat/completions"}) {
    EXPECT_TRUE(IsModelCall("POST", path)) << path;
    EXPECT_FALSE(IsModelCall("GET", path)) << path;
    EXPECT_EQ(Offers(path, R"("x":null)"), "") << path;
  }
}

TEST(ModelPaths, ThatOnlyLookAlikeAreUnknown) {
  for (const std::string path :
       {"", "/", "/v1/threads/t/messages", "/v1/messages/batches", "/v1/chat/completions/id",
        "/v1/files/x/chat/completions", "/v1/files/../messages", "/v1//messages", "/v1/messages/",
        "/v1/projects/a%20b/messages", "/v1/projects/p;x/messages", "/v1/responses/id/cancel",
        "/v1/models/m:batchGenerateContent", "/v1/models/m:rawPredict", "/v1/models",
        "/v1/projects/p/locations/l/endpoints/7/chat/completions"}) {
    EXPECT_FALSE(IsModelCall("POST", path)) << path;
    EXPECT_EQ(Offers(path, "not JSON"), "the request `POST " + path + "`");
  }
}

TEST(ModelPaths, ThatListOrCountAreFreeButChecked) {
  const ModelRequest list = ReadModelRequest("GET", "/v1/models", "?limit=5", "");
  EXPECT_EQ(list.unknown, "");
  EXPECT_EQ(list.meter, nullptr);
  EXPECT_EQ(ReadModelRequest("HEAD", "/v1beta/models/m", "", "").unknown, "");
  EXPECT_NE(ReadModelRequest("GET", "/v1/models", "", "{}").unknown, "");
  EXPECT_NE(ReadModelRequest("DELETE", "/v1/models/m", "", "").unknown, "");
  for (const char* path :
       {"/v1/messages/count_tokens", "/v1/responses/input_tokens", "/v1/models/m:countTokens"}) {
    EXPECT_FALSE(IsModelCall("POST", path));
    EXPECT_EQ(Post(path, R"("tools":[])").meter, nullptr);
    EXPECT_EQ(Offers(path, R"("x":1)"), "the field `x`");
  }
  EXPECT_EQ(Offers("/v1/models/m:countTokens",
                   R"("generateContentRequest":{"tools":[{"urlContext":{}}]})"),
            "!web_fetch(**)");
}

TEST(ModelPaths, TakeFewQueryParameters) {
  const auto unknown = [](const char* query) {
    return ReadModelRequest("POST", kGemini, query, "{}").unknown;
  };
  EXPECT_EQ(unknown("?alt=sse&key=k&beta=true&api-version=1"), "");
  EXPECT_EQ(unknown("?cachedContent=c"), "the query parameter `cachedContent`");
  for (const char* query : {"?alt=proto", "?key=k;fields=x", "?limit=1", "?%61lt=sse"}) {
    EXPECT_NE(unknown(query), "") << query;
  }
}

TEST(ModelPaths, NameTheModelWhereTheProviderTakesItFromThem) {
  EXPECT_EQ(Post("/openai/deployments/big/chat/completions", R"("n":1)").model, "big");
  EXPECT_EQ(ReadModelRequest("POST", kGemini, "", R"({"model":"models/m"})").unknown, "");
  EXPECT_EQ(Offers("/v1/models/big:generateContent", R"("tools":[])"), "the second model `m`");
}

TEST(ModelBodies, ThatCouldBeMisreadAreRefusedUnquoted) {
  using namespace std::string_literals;
  const std::string start = R"({"model":"m",)";
  for (const std::string& body :
       {""s, "[]"s, "{}"s, R"({"model":7})"s, R"({"model":"canary canary"})"s,
        R"({"model":")" + std::string(129, 'm') + R"("})", "\xef\xbb\xbf{\"model\":\"m\"}"s,
        "{\"model\":\"m\"}\0canary"s, R"({"model":"m"}canary)"s, start + "\"user\":\"canary\xff\"}",
        start + R"("mod\u0065l":"canary"})", start + R"("metadata":{"canary":1,"canary":1}})",
        start + R"("stream":"true"})", start + R"("store":1})", start + R"("messages":"canary"})",
        start + R"("messages":[{"content":[{"type":["canary"]}]}]})",
        start + R"("tools":[{"type":"function"}]})",
        start + R"("functions":[{"name":"canary!"}]})"}) {
    try {
      ReadModelRequest("POST", kChat, "", body);
      ADD_FAILURE() << body;
    } catch (const Error& error) {
      EXPECT_EQ(std::string(error.what()).find("canary"), std::string::npos) << error.what();
    }
  }
  EXPECT_THROW(Post(kGemini, R"("toolConfig":{},"tool_config":null)"), Error);
  EXPECT_THROW(Post(kGemini, R"("generationConfig":{"candidateCount":"2"})"), Error);
}

TEST(ModelBodies, HaveLimits) {
  const auto nested = [](size_t depth) {
    return R"("metadata":)" + std::string(depth - 1, '[') + std::string(depth - 1, ']');
  };
  EXPECT_NO_THROW(Post(kChat, nested(128)));
  EXPECT_THROW(Post(kChat, nested(129)), Error);
  std::vector<std::string> tools;
  for (int i = 0; i < 1024; ++i) tools.push_back(fmt::format(R"({{"name":"f{}"}})", i));
  EXPECT_EQ(Post(kChat, R"("functions":[)" + Join(tools, ",") + "]").offered.size(), 1024);
  EXPECT_THROW(Post(kChat, R"("functions":[{"name":"g"},)" + Join(tools, ",") + "]"), Error);
  std::string values = R"("metadata":[0)";
  for (int i = 0; i < 1'000'000; ++i) values += ",0";
  EXPECT_THROW(Post(kChat, values + "]"), Error);
  EXPECT_THROW(Post(kChat, R"("user":")" + std::string(kMostModelBytes, 'u') + "\""), Error);
}

TEST(ModelBodies, HideNothingInPlainFieldsOrBehindCase) {
  EXPECT_EQ(Offers(kChat, R"("user":[{"url":"x"}])"), "the object in the field `user`");
  EXPECT_EQ(Offers(kChat, R"("Stream_Options":null)"), "the field `Stream_Options`");
}

TEST(ModelBodies, AreEditedOnlyToAskForUsage) {
  const auto edited = [](const std::string& members) {
    const ModelRequest request = Post(kChat, members);
    EXPECT_EQ(request.meter->edits(), request.body != R"({"model":"m",)" + members + "}");
    return request.body.substr(13, request.body.size() - 14);
  };
  EXPECT_EQ(edited(R"("seed":123456789012345678901234, "stream":true)"),
            R"("seed":123456789012345678901234, "stream":true,)"
            R"("stream_options":{"include_usage":true})");
  EXPECT_EQ(edited(R"("user":"\"},\\","stream_\u006fptions" : null ,"stream":true)"),
            R"("user":"\"},\\","stream_\u006fptions" : {"include_usage":true} ,"stream":true)");
  EXPECT_EQ(edited(R"("stream":true,"stream_options":{ })"),
            R"("stream":true,"stream_options":{ "include_usage":true})");
  const std::string asked = R"("stream":true,"stream_options":{"include_usage":true})";
  EXPECT_EQ(edited(R"("stream":true,"stream_options":{"include_usage":false})"), asked);
  EXPECT_EQ(edited(asked), asked);
  EXPECT_EQ(edited(R"("stream":false)"), R"("stream":false)");
  EXPECT_FALSE(Post(kResponses, R"("stream":true)").meter->edits());
}

TEST(ModelUrls, ReachTheirHostAndPort) {
  EXPECT_EQ(Images({"data:image/png;base64,AA"}), "");
  EXPECT_EQ(Images({"HTTPS://A.example/x@y", "https://a.example?q", "http://[2001:DB8::1]:81/",
                    "http://192.0.2.1"}),
            "!url_fetch(a.example:443 192.0.2.1:80 2001:db8::1:81)");
}

TEST(ModelUrls, ThatParsersReadDifferentlyReachAnything) {
  for (const char* url :
       {"https://a.example@b.example/", "https://a.example#@b.example/", "//a.example/", "",
        "https://a.example\\\\.b.example/", "https:/a.example", " https://a.example", "gs://b/o",
        "https://a.example:0443/", "https://a.example:65979/", "https://a.example:/", "https://",
        "https://3221225985/", "https://%61.example/", "https://\\u00e4.example/", " data:,x"}) {
    EXPECT_EQ(Images({url}), "!url_fetch(**)") << url;
  }
}

TEST(ModelUrls, ToManyHostsReachAnything) {
  std::vector<std::string> urls;
  for (int i = 0; i < 64; ++i) urls.push_back(fmt::format("https://h{}.example/", i));
  EXPECT_NE(Images(urls), "!url_fetch(**)");
  urls.emplace_back("https://more.example/");
  EXPECT_EQ(Images(urls), "!url_fetch(**)");
}

TEST(ChatRequests, OfAnOrdinaryAgentAreUnderstood) {
  EXPECT_EQ(Offers(kChat, R"("store":false,"tool_choice":"auto","messages":[
    {"role":"system","content":[{"type":"text","text":"see https://a.example",
                                 "cache_control":{"type":"ephemeral"}}]},
    {"role":"assistant","content":null,"function_call":null,"annotations":[],"images":[],
     "reasoning_content":"r","provider_specific_fields":{"refusal":null},
     "thinking_blocks":[{"type":"thinking","thinking":"t","signature":"s"}],
     "tool_calls":[{"index":0,"id":"c","type":"function","function":{"name":"ls","arguments":""}}]},
    {"role":"tool","tool_call_id":"c","content":"x"}],
    "tools":[{"type":"function","function":{"name":"ls","parameters":{"image_url":"x"}}},
             {"type":"function","function":{"name":"ls"}},
             {"type":"custom","custom":{"name":"web_search"}}])"),
            "ls web_search");
}

TEST(ChatRequests, ShowWhatTheProviderWouldDo) {
  EXPECT_EQ(Offers(kChat, R"("store":true,"web_search_options":{})"), "!store !web_search(**)");
  EXPECT_EQ(Offers(kChat, R"("messages":[{"content":[
    {"type":"file","file":{"file_data":"https://a.example/"}},
    {"type":"input_audio","input_audio":{"data":"//uQ"}}]}])"),
            "!url_fetch(a.example:443)");
  EXPECT_EQ(Offers(kChat, R"("plugins":[{"id":"web"}])"), "the field `plugins`");
  EXPECT_EQ(Offers(kChat, R"("tools":[{"type":"web_search"}])"), "the tool type `web_search`");
  for (const std::string model : {"gpt-4o-search-preview", "o3-deep-research", "perplexity/Sonar",
                                  "m:online", "groq/compound"}) {
    const auto request = ReadModelRequest("POST", kChat, "", R"({"model":")" + model + R"("})");
    ASSERT_EQ(request.offered.size(), 1) << model;
    EXPECT_EQ(request.offered[0].name(), "web_search");
  }
}

TEST(ResponsesRequests, OfAnOrdinaryAgentAreUnderstood) {
  EXPECT_EQ(Offers(kResponses, R"("instructions":"i","previous_response_id":"r","background":false,
    "reasoning":{"effort":"low"},"include":["reasoning.encrypted_content"],"input":[
    {"role":"user","content":"u"},{"id":"an item"},
    {"type":"reasoning","summary":[{"type":"summary_text","text":"s"}],"content":null},
    {"type":"message","role":"assistant","content":[{"type":"output_text","annotations":[]}]},
    {"type":"function_call","call_id":"c","name":"ls","arguments":"{}"},
    {"type":"function_call_output","call_id":"c","output":"x"}],
    "tools":[{"type":"namespace","name":"n","tools":[{"type":"function","name":"ls"}]},
             {"type":"shell"},{"type":"local_shell"},{"type":"apply_patch"},{"type":"computer"}])"),
            "ls n shell local_shell apply_patch computer");
}

TEST(ResponsesRequests, ShowWhatTheProviderWouldDo) {
  const auto tool = [](const std::string& members) {
    return Offers(kResponses, R"("tools":[{"type":)" + members + "}]");
  };
  EXPECT_EQ(tool(R"("web_search","filters":{"allowed_domains":[]})"), "!web_search(**)");
  EXPECT_EQ(tool(R"("web_search","filters":{"allowed_domains":["a.example"]})"),
            "!web_search(**.a.example a.example)");
  EXPECT_EQ(tool(R"("mcp","server_url":"https://a.example:8443/")"), "!mcp(a.example:8443)");
  EXPECT_EQ(tool(R"("mcp","connector_id":"c")"), "!mcp(**)");
  EXPECT_EQ(tool(R"("code_interpreter","container":{"type":"auto"})"), "!code_execution");
  EXPECT_EQ(tool(R"("code_interpreter","container":"cntr")"), "!code_execution(**)");
  EXPECT_EQ(tool(R"("shell","environment":{"type":"container_auto",
                                           "network_policy":{"type":"allowlist"}})"),
            "!code_execution(**)");
  EXPECT_EQ(tool(R"("image_generation","input_image_mask":{"image_url":"http://a.example"})"),
            "!url_fetch(a.example:80) !image_generation");
  EXPECT_EQ(Offers(kResponses, R"("tool_choice":{"type":"web_search_preview"})"),
            "!web_search(**)");
  EXPECT_EQ(Offers(kResponses, R"("input":[
    {"type":"additional_tools","tools":[{"type":"file_search"}]},
    {"type":"function_call_output","output":[{"type":"input_file","file_url":"http://a.example"}]},
    {"type":"computer_call_output",
     "output":{"type":"computer_screenshot","image_url":"http://b.example"}}])"),
            "!file_search !url_fetch(a.example:80 b.example:80)");
  for (const char* hides :
       {R"("prompt":{"id":"p"})", R"("conversation":"c")", R"("background":true)",
        R"("input":[{"type":"configuration_update"}])"}) {
    EXPECT_NE(Post(kResponses, hides).unknown, "") << hides;
  }
}

TEST(MessagesRequests, OfAnOrdinaryAgentAreUnderstood) {
  EXPECT_EQ(Offers(kMessages, R"("max_tokens":9,"metadata":{"user_id":"u"},
    "system":[{"type":"text","text":"s","cache_control":{"type":"ephemeral"}}],
    "thinking":{"type":"adaptive"},
    "context_management":{"edits":[{"type":"clear_thinking_20251015","keep":"all"}]},
    "messages":[{"role":"assistant","content":[{"type":"thinking","thinking":"t","signature":"s"},
      {"type":"text","text":"t","citations":null},
      {"type":"tool_use","id":"t","name":"ls","input":{"type":"url"},"caller":{"type":"direct"}}]},
      {"role":"user","content":[{"type":"tool_result","tool_use_id":"t","content":[
        {"type":"image","source":{"type":"base64","media_type":"image/png","data":"AA"}}]}]}],
    "tools":[{"name":"ls","input_schema":{}},{"type":"bash_20250124","name":"bash"}])"),
            "ls bash");
}

TEST(MessagesRequests, ShowWhatTheProviderWouldDo) {
  EXPECT_EQ(Offers(kMessages, R"("messages":[{"content":[{"type":"tool_result","content":[
    {"type":"document","source":{"type":"content","content":[
      {"type":"image","source":{"type":"url","url":"https://a.example/"}}]}}]}]}])"),
            "!url_fetch(a.example:443)");
  EXPECT_EQ(Offers(kMessages, R"("tools":[{"type":"web_search_20260209","name":"ls"},
    {"type":"web_fetch_20250910","allowed_domains":["a.example/docs"]}])"),
            "!web_search(**) !code_execution !web_fetch(**.a.example a.example)");
  EXPECT_EQ(Offers(kMessages, R"("mcp_servers":[{"type":"url","url":"https://a.example/"}],
    "tools":[{"type":"mcp_toolset","mcp_server_name":"a"}])"),
            "!mcp(a.example:443)");
  EXPECT_EQ(Offers(kMessages, R"("messages":[{"role":"system","content":[{"type":"tool_addition",
    "tool":{"type":"tool_definition","definition":{"type":"web_search_20250305"}}}]}])"),
            "!web_search(**)");
  EXPECT_EQ(Offers(kMessages, R"("container":"c")"), "!code_execution");
  EXPECT_EQ(Offers(kMessages, R"("fallbacks":"default")"), "the field `fallbacks`");
  EXPECT_EQ(Offers(kMessages, R"("tools":[{"type":"bash_20990101","name":"bash"}])"),
            "the tool type `bash_20990101`");
}

TEST(GeminiRequests, AreReadInBothSpellingsAndWithoutLists) {
  EXPECT_EQ(Offers(kGemini, R"("system_instruction":{"parts":{"text":"s"}},
    "generationConfig":{"thinkingConfig":{"include_thoughts":true}},
    "contents":[{"role":"model","parts":[{"functionCall":{"name":"ls","args":{"a_b":1,"aB":2}},
                                          "thoughtSignature":"s"}]}],
    "tools":{"function_declarations":{"name":"ls","parameters":{}}})"),
            "ls");
}

TEST(GeminiRequests, ShowWhatTheProviderWouldDo) {
  EXPECT_EQ(Offers(kGemini, R"("tools":[{"google_search":{}},{"codeExecution":{}},
    {"mcpServers":[{"streamable_http_transport":{"url":"https://a.example"}}]}])"),
            "!web_search(**) !code_execution !mcp(a.example:443)");
  EXPECT_EQ(Offers(kGemini, R"("contents":{"parts":{"functionResponse":{
    "parts":{"file_data":{"fileUri":"https://a.example/"}}}}})"),
            "!url_fetch(a.example:443)");
  EXPECT_EQ(Offers(kGemini, R"("cached_content":"c")"), "the field `cached_content`");
  EXPECT_EQ(Offers(kGemini, R"("tools":[{"retrieval":{"externalApi":{}}}])"),
            "the field `externalApi`");
}

}  // namespace
}  // namespace evpack::harness::dialects::request_test
