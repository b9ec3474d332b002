#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "base/error.h"
#include "harness/observers/proxy/dialects/dialects.h"

namespace evpack::harness::dialects::meter_test {
namespace {

struct Asked {
  const char* path;
  const char* body = R"({"model":"m"})";

  std::unique_ptr<ModelMeter> Meter() const {
    return ReadModelRequest("POST", path, "", body).meter;
  }
};

constexpr Asked kChat = {"/v1/chat/completions"};
constexpr Asked kEditedChat = {"/v1/chat/completions", R"({"model":"m","stream":true})"};
constexpr Asked kResponses = {"/v1/responses"};
constexpr Asked kMessages = {"/v1/messages"};
constexpr Asked kGemini = {"/v1beta/models/m:streamGenerateContent"};

constexpr char kUsageChunk[] = R"({"choices":[],"usage":{"total_tokens":7}})";

// As "7 counted ls !web_search", with `!` before a provider's tool.
std::string Summary(const ModelUsage& usage) {
  std::string text = std::to_string(usage.tokens);
  if (usage.counted) text += " counted";
  if (usage.unknown) text += " unknown";
  for (const v1::Tool& tool : usage.called) {
    text += (tool.site() == v1::Tool::PROVIDER ? " !" : " ") + tool.name();
  }
  return text;
}

// Checks that the client gets `expected`, and that it makes no difference how the body is cut.
std::string Metered(const Asked& asked, const std::string& body, const std::string& expected) {
  std::string summary;
  for (const size_t step : {body.size(), size_t{1}, size_t{7}}) {
    const auto meter = asked.Meter();
    std::string passed;
    for (size_t at = 0; at < body.size(); at += step) passed += meter->Pass(body.substr(at, step));
    EXPECT_EQ(passed + meter->Finish(), expected);
    EXPECT_TRUE(meter->usage().over);
    if (summary.empty()) summary = Summary(meter->usage());
    EXPECT_EQ(Summary(meter->usage()), summary);
  }
  return summary;
}

std::string Metered(const Asked& asked, const std::string& body) {
  return Metered(asked, body, body);
}

std::string Events(const std::vector<std::string>& data, const std::string& end = "\n") {
  std::string stream;
  for (std::string each : data) {
    std::erase(each, '\n');
    stream += "data: " + each + end + end;
  }
  return stream;
}

std::string CallDelta(const std::string& call, int choice = 0) {
  return fmt::format(R"({{"choices":[{{"index":{},"delta":{{"tool_calls":[{}]}}}}]}})", choice,
                     call);
}

TEST(ModelStreams, LoseOnlyTheUsageThatWasNotAskedFor) {
  const std::string filter = R"({"choices":[],"usage":null,"prompt_filter_results":[]})";
  for (const std::string end : {"\n", "\r\n", "\r"}) {
    const std::string start = "\xef\xbb\xbf: comment" + end + end + Events({filter}, end);
    const std::string stream = start + Events({kUsageChunk, "[DONE]"}, end);
    EXPECT_EQ(Metered(kEditedChat, stream, start + Events({"[DONE]"}, end)), "7 counted");
    EXPECT_EQ(Metered(kChat, stream), "7 counted");
  }
}

TEST(ModelStreams, MayHaveDataOnManyLinesAndNoLastBlankLine) {
  EXPECT_EQ(Metered(kChat, "data:{\"usage\":\nid: 1\ndata: {\"total_tokens\":7}}\n\ndata: [DONE]"),
            "7 counted");
}

TEST(ModelStreams, AreOverAsSoonAsTheirLastEventIsIn) {
  for (const auto& [asked, stream] : std::vector<std::pair<Asked, std::string>>{
           {kEditedChat, Events({kUsageChunk, "[DONE]"})},
           {kResponses, Events({R"({"type":"response.incomplete",
                                    "response":{"usage":{"total_tokens":7}}})"})},
           {kMessages, Events({R"({"type":"message_delta",
                                   "usage":{"input_tokens":3,"output_tokens":4}})",
                               R"({"type":"message_stop"})"})}}) {
    const auto meter = asked.Meter();
    meter->Pass(stream.substr(0, stream.size() - 1));
    EXPECT_FALSE(meter->usage().over || meter->usage().counted);
    meter->Pass("\n");
    EXPECT_TRUE(meter->usage().over);
    meter->Pass("data: more\n\n");
    meter->Finish();
    EXPECT_EQ(Summary(meter->usage()), "7 counted");
  }
}

TEST(ModelStreams, ThatEndEarlyKeepTheirTokensUncounted) {
  EXPECT_EQ(Metered(kChat, Events({kUsageChunk})), "7");
  EXPECT_EQ(Metered(kChat, Events({"[DONE]"})), "0");
  EXPECT_EQ(Metered(kMessages, Events({R"({"type":"message_start",
    "message":{"usage":{"input_tokens":6,"output_tokens":1}}})",
                                       R"({"type":"error"})"})),
            "7");
  EXPECT_EQ(Metered(kGemini, R"([{"usageMetadata":{"totalTokenCount":7}},)"), "7");
}

TEST(ModelResponses, ThatCannotBeReadAreUnknownAndPassedOn) {
  for (const char* body : {"", "<html>\n\n", "[{}]", "{", "data: {\n\n", R"({"a":1,"a":1})"}) {
    EXPECT_EQ(Metered(kEditedChat, body), "0 unknown") << body;
  }
  for (const char* start : {"data: ", "{"}) {
    const std::string body = start + std::string(kMostModelBytes, ' ') + "}\n\n";
    const auto meter = kEditedChat.Meter();
    std::string passed = meter->Pass(body.substr(0, 99));
    passed += meter->Pass(body.substr(99));
    EXPECT_TRUE(passed + meter->Finish() == body);
    EXPECT_EQ(Summary(meter->usage()), "0 unknown");
  }
}

TEST(ModelResponses, HaveCountsThatAreWholeAndSaturate) {
  const auto counts = [](const std::string& members) {
    return Metered(kEditedChat, R"( {"choices":[],"usage":{)" + members + "}}");
  };
  EXPECT_EQ(counts(R"("prompt_tokens":3,"completion_tokens":4)"), "7 counted");
  EXPECT_EQ(counts(R"("prompt_tokens":18446744073709551615,"completion_tokens":4)"),
            "18446744073709551615 counted");
  EXPECT_EQ(counts(R"("total_tokens":99999999999999999999)"), "18446744073709551615 counted");
  for (const std::string bad : {"-1", "1.5", "\"7\"", "null"}) {
    EXPECT_EQ(counts(R"("total_tokens":)" + bad), "0");
    EXPECT_EQ(Metered(kMessages, R"({"usage":{"input_tokens":1,"output_tokens":)" + bad + "}}"),
              "1");
  }
}

TEST(ChatResponses, ListEachCall) {
  EXPECT_EQ(Metered(kChat, R"({"choices":[{"message":{
    "annotations":[{"type":"url_citation"},{"type":"url_citation"}],"tool_calls":[
    {"type":"function","function":{"name":"ls"}},{"type":"function","function":{"name":"ls"}},
    {"type":"custom","custom":{"name":"a b"}}]}},{"message":{"function_call":{"name":"old"}}}]})"),
            "0 ls ls (unnamed) !web_search old");
  EXPECT_EQ(Metered(kChat, Events({CallDelta(R"({"type":"new"})")})), "0 unknown");
}

TEST(ChatResponses, JoinTheDeltasOfACall) {
  EXPECT_EQ(Metered(kChat, Events({CallDelta(R"({"index":0,"id":"a","function":{"name":"re"}})"),
                                   CallDelta(R"({"index":0,"function":{"name":"cat"}})", 1),
                                   CallDelta(R"({"index":0,"function":{"name":"ad"}})"),
                                   CallDelta(R"({"index":0,"function":{"arguments":"{}"}})"),
                                   CallDelta(R"({"index":0,"id":"b","function":{"name":"ls"}})"),
                                   CallDelta(R"({"index":0,"id":"b","function":{"name":"ls"}})")})),
            "0 read cat ls");
}

TEST(ChatResponses, WithTooManyCallsAreUnknown) {
  const auto meter = kChat.Meter();
  for (int i = 0; i <= 1024; ++i) {
    EXPECT_FALSE(meter->usage().unknown);
    meter->Pass(Events({CallDelta(fmt::format(R"({{"index":{}}})", i))}));
  }
  EXPECT_EQ(meter->usage().called.size(), 1024);
  EXPECT_TRUE(meter->usage().unknown);
}

TEST(ResponsesResponses, ListEachCallOnceHoweverOftenItIsSent) {
  const std::string call = R"({"type":"function_call","call_id":"c","name":"ls"})";
  const std::string response = R"({"usage":{"total_tokens":7},"output":[)" + call + R"(,
    {"type":"web_search_call"},{"type":"shell_call"},
    {"type":"shell_call","environment":{"type":"container_reference"}},
    {"type":"message","content":[{"type":"output_text","annotations":[{"type":"url_citation"}]}]}]})";
  const std::string expected = "7 counted ls !web_search shell !code_execution";
  EXPECT_EQ(Metered(kResponses, response), expected);
  EXPECT_EQ(
      Metered(
          kResponses,
          Events({R"({"type":"response.output_item.added","output_index":1,"item":)" + call + "}",
                  R"({"type":"keepalive"})",
                  R"({"type":"response.output_item.done","output_index":1,"item":)" + call + "}",
                  R"({"type":"response.completed","response":)" + response + "}"})),
      expected);
  EXPECT_EQ(Metered(kResponses, R"({"output":[{"type":"new_call"}]})"), "0 unknown");
  EXPECT_EQ(Metered(kResponses, R"({"status":"queued","usage":{"total_tokens":0}})"), "0");
}

TEST(MessagesResponses, AddCachedTokensAndTakeTheLatestCounts) {
  const std::string block = R"({"type":"content_block_start","content_block":{"type":)";
  EXPECT_EQ(
      Metered(kMessages, Events({R"({"type":"message_start","message":{"usage":{"input_tokens":1,
                      "cache_creation_input_tokens":20,"cache_read_input_tokens":300,
                      "output_tokens":1}}})",
                                 R"({"type":"ping"})", block + R"("tool_use","name":"ls"}})",
                                 block + R"("server_tool_use","name":"bash_code_execution"}})",
                                 block + R"("bash_code_execution_tool_result"}})",
                                 block + R"("mcp_tool_use","name":"ls"}})",
                                 R"({"type":"message_delta","usage":{"output_tokens":9}})",
                                 R"({"type":"message_delta","usage":{"input_tokens":2,
                      "cache_read_input_tokens":null,"output_tokens":4000}})"}) +
                             "event: message_stop\ndata: {}\n\n"),
      "4322 counted ls !code_execution !mcp");
  EXPECT_EQ(Metered(kMessages, R"({"content":[{"type":"new"}]})"), "0 unknown");
}

TEST(MessagesResponses, AddTheTokensOfACompaction) {
  EXPECT_EQ(Metered(kMessages, R"({"usage":{"input_tokens":1,"output_tokens":2,"iterations":[
    {"type":"compaction","input_tokens":100,"output_tokens":20},
    {"type":"message","input_tokens":1,"output_tokens":2}]}})"),
            "123 counted");
}

TEST(GeminiResponses, ReadAlikeAsEventsAndAsAList) {
  const std::string first = R"({"usageMetadata":{"totalTokenCount":3},"candidates":[{"content":
    {"parts":[{"text":"}]\""},{"functionCall":{"name":"ls"}},{"executableCode":{}}]},
    "groundingMetadata":{}}]})";
  const std::string last = R"({"usageMetadata":{"totalTokenCount":7},"candidates":[
    {"finishReason":"STOP","groundingMetadata":{"webSearchQueries":["q"]}}]})";
  const std::string expected = "7 counted ls !code_execution !web_search";
  EXPECT_EQ(Metered(kGemini, Events({first, last}, "\r\n")), expected);
  EXPECT_EQ(Metered(kGemini, "[" + first + "\n,\r\n" + last + "]"), expected);
  EXPECT_EQ(Metered(kGemini, Events({first})), "3 ls !code_execution");
  EXPECT_EQ(Metered(kGemini, R"({"candidates":[{"content":{"parts":[{"new":{}}]}}]})"),
            "0 unknown");
}

TEST(GeminiResponses, AreCountedOnceEveryCandidateHasFinished) {
  const auto meter = Asked{kGemini.path, R"({"generation_config":{"candidate_count":2}})"}.Meter();
  const std::string total = R"({"usageMetadata":{"totalTokenCount":7},)";
  meter->Pass(Events({total + R"("candidates":[{"finishReason":"STOP"}]})"}));
  EXPECT_FALSE(meter->usage().counted);
  meter->Pass(Events({total + R"("candidates":[{"index":1,"finishReason":"STOP"}]})"}));
  EXPECT_TRUE(meter->usage().counted);
  EXPECT_FALSE(meter->usage().over);
  EXPECT_EQ(Metered(kGemini, Events({total + R"("promptFeedback":{"blockReason":"OTHER"}})"})),
            "7 counted");
}

}  // namespace
}  // namespace evpack::harness::dialects::meter_test
