#include "schema/record_json.h"

#include <google/protobuf/text_format.h>
#include <gtest/gtest.h>

#include "base/error.h"
#include "evpack/v1/records.pb.h"

namespace evpack {
namespace {

std::string Line(const std::string& fields) { return R"({"stream":"s","index":7,)" + fields + "}"; }

TEST(RecordJson, GivesEachKindOfValueItsForm) {
  const std::pair<std::string, std::string> cases[] = {
      {"wall_ns: 1700000000000000001 mono_ns: 0 source_id: 2",
       R"("wall_ns":"1700000000000000001","mono_ns":"0","source_id":2)"},
      {"seal {}", R"("seal":{})"},
      {"process { id: 9007199254740991 parent: 9007199254740993 }",
       R"("process":{"id":9007199254740991,"parent":"9007199254740993"})"},
      {R"(process { program: "caf\303\251" })", R"("process":{"program":"café"})"},
      {R"(process { program: "a\377" })", R"("process":{"program":{"hex":"61ff"}})"},
      {R"(process { program: "\355\240\200" })", R"("process":{"program":{"hex":"eda080"}})"},
      {R"(process { program: "\303" })", R"("process":{"program":{"hex":"c3"}})"},
      {R"(process { program: "a\\xff" })", R"("process":{"program":"a\\xff"})"},
      {R"(process { program: "\033[2J\0" })", R"("process":{"program":"\u001b[2J\u0000"})"},
      {R"(process { program: "\177\302\233\342\200\256" })",
       R"("process":{"program":"\u007f\u009b\u202e"})"},
      {R"(pin { root: "ab" })", R"("pin":{"root":"6162"})"},
      {R"(credential { fingerprint: "ab" })", R"("credential":{"fingerprint":"6162"})"},
      {R"(plan { tier: TIER_HIGH_RISK streams: ["a", "b"] })",
       R"("plan":{"tier":"high_risk","streams":["a","b"]})"},
      {"plan { tier: 99 }", R"("plan":{"tier":99})"},
      {"kill_switch { dead_man { seconds: 1 nanos: 500000000 } }",
       R"("kill_switch":{"dead_man":"1.500s"})"},
      {"duty { from { seconds: 86400 } until { nanos: -1 } }",
       R"("duty":{"from":"1970-01-02T00:00:00Z","until":{"nanos":-1}})"},
  };
  for (const auto& [text, fields] : cases) {
    v1::Record record;
    ASSERT_TRUE(google::protobuf::TextFormat::ParseFromString(text, &record)) << text;
    EXPECT_EQ(RecordJson("s", 7, &record), Line(fields));
    if (record.body_case() == v1::Record::BODY_NOT_SET) continue;
    EXPECT_EQ(ParseRecordJson(Line(fields)).SerializeAsString(), record.SerializeAsString())
        << text;
  }
}

TEST(RecordJson, KeepsFieldsThatItDoesNotKnow) {
  v1::Record record;
  ASSERT_TRUE(record.mutable_seal()->ParseFromString("\xc0\x3e\x05"));
  EXPECT_EQ(RecordJson("s", 7, &record), Line(R"("seal":{"unknown_fields":"c03e05"})"));
  EXPECT_EQ(ParseRecordJson(RecordJson("s", 7, &record)).SerializeAsString(),
            record.SerializeAsString());
}

TEST(RecordJson, MarksARecordThatDoesNotParse) {
  EXPECT_EQ(RecordJson("s", 7, nullptr), Line(R"("unparsed":true)"));
}

TEST(ParseRecordJson, ReadsOtherSpellingsAsTheUsualOne) {
  const std::pair<std::string, std::string> cases[] = {
      {R"({"plan":{"tier":"High_Risk"}})", R"("plan":{"tier":"high_risk"})"},
      {R"({"plan":{"tier":"TIER_HIGH_RISK"}})", R"("plan":{"tier":"high_risk"})"},
      {"\xef\xbb\xbf{\"seal\": {}}\r\n", R"("seal":{})"},
      {R"({"wall_ns":1700000000000000001,"end":{"status":"3"}})",
       R"("wall_ns":"1700000000000000001","end":{"status":3})"},
      {R"({"kill_switch":{"dead_man":"2m"}})", R"("kill_switch":{"dead_man":"120s"})"},
      {R"({"duty":{"from":"2026-01-31T09:00:00+01:00"}})",
       R"("duty":{"from":"2026-01-31T08:00:00Z"})"},
  };
  for (const auto& [line, fields] : cases) {
    const v1::Record record = ParseRecordJson(line);
    EXPECT_EQ(RecordJson("s", 7, &record), Line(fields));
  }
}

TEST(ParseRecordJson, SaysWhatIsWrongAndWhere) {
  const std::pair<std::string, std::string> cases[] = {
      {"", "not JSON at byte 1"},
      {R"({"seal":{}} {})", "not JSON at byte 13"},
      {std::string("{\"seal\":{}}\0x", 13), "not JSON at byte 12"},
      {"[]", "not an object"},
      {"{}", "has no body"},
      {std::string(100'000, '['), "nested more than 32 deep"},
      {std::string((16 << 20) + 1, ' '), "longer than 16 MiB"},
      {R"({"seal":{},"seal":{}})", "`seal` is given twice"},
      {R"({"seal":{},"end":{}})", "`seal` cannot go with `end`"},
      {R"({"process":{"\u001bid":1}})", "`process.\\x1bid` is unknown; use one of id, "},
      {R"({"process":null})", "`process` must be an object"},
      {R"({"process":{"id":-1}})", "`process.id` must be a whole number from 0 to"},
      {R"({"process":{"id":1.5}})", "`process.id` must be a whole number"},
      {R"({"process":{"id":18446744073709551616}})", "`process.id` must be a whole number"},
      {R"({"process":{"program":{"hex":"6g"}}})", "`process.program.hex` must be"},
      {R"({"credential":{"decoy":"true"}})", "`credential.decoy` must be true or false"},
      {R"({"credential":{"step":"lost"}})", "`credential.step` must be one of issued, "},
      {R"({"credential":{"scope":{"hex":"ff"}}})", "`credential.scope` must be a string"},
      {R"({"plan":{"streams":"a"}})", "`plan.streams` must be an array"},
      {R"({"plan":{"streams":["a",1]}})", "`plan.streams[1]` must be a string"},
      {R"({"kill_switch":{"dead_man":"soon"}})", "`kill_switch.dead_man` must be a length"},
      {R"({"duty":{"from":"2026-02-31T00:00:00Z"}})", "`duty.from` must be a time"},
      {R"({"process":{"unknown_fields":"0801"}})", "fields that have no name"},
  };
  for (const auto& [line, message] : cases) {
    std::string said;
    try {
      ParseRecordJson(line);
    } catch (const Error& error) {
      said = error.what();
    }
    EXPECT_NE(said.find(message), std::string::npos) << message << " is not in: " << said;
  }
}

}  // namespace
}  // namespace evpack
