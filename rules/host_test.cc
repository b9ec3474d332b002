#include "rules/host.h"

#include <gtest/gtest.h>

#include <filesystem>
#include <nlohmann/json.hpp>
#include <string>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/file.h"
#include "base/text.h"

namespace evpack::rules {
namespace {

using Pairs = std::vector<std::pair<std::string, std::string>>;

TEST(Host, HasOneSpelling) {
  for (const auto& [text, normal] : Pairs{
           {"ExAmple.COM.", "example.com"},
           {"_dmarc.my_host", "_dmarc.my_host"},
           {"r3---sn-a.example", "r3---sn-a.example"},
           {"Bücher.de", "xn--bcher-kva.de"},
           {"my_host.faß.de", "my_host.xn--fa-hia.de"},
           {"ａ。example。", "a.example"},
           {"1.2.3.4.example", "1.2.3.4.example"},
           {"10.0.0.1.", "10.0.0.1"},
           {"2130706433", "127.0.0.1"},
           {"0X7f.1", "127.0.0.1"},
           {"[2001:DB8:0:0::01]", "2001:db8::1"},
           {"1:0:0:2:0:0:0:3", "1:0:0:2::3"},
           {"1:0:2:3:4:5:0:0", "1:0:2:3:4:5::"},
           {"::", "::"},
           {"::1.2.3.4", "::102:304"},
           {"[::ffff:10.0.0.1]", "10.0.0.1"},
           {"::FFFF:a00:1", "10.0.0.1"},
       }) {
    const std::optional<Host> host = ParseHost(text);
    EXPECT_EQ(host.value_or(Host()).text, normal) << text;
    EXPECT_EQ(ParseHost(normal), host) << text;
  }
}

TEST(Host, IsRefusedWhenMalformedOrAmbiguous) {
  for (const std::string& text :
       std::vector<std::string>{"",
                                ".",
                                "a..b",
                                "a.b..",
                                ".a",
                                "a b",
                                "a/b",
                                "a@b",
                                "*.a",
                                "＊.a",
                                "%61",
                                "a:80",
                                "\xff",
                                "010.0.0.1",
                                "0177.1",
                                "1.2.3.256",
                                "1.2.3.4.5",
                                "4294967296",
                                "a.1",
                                "a.0x",
                                "[10.0.0.1]",
                                "[::1",
                                "fe80::1%eth0",
                                "::ffff:010.0.0.1",
                                "ẞ.de",
                                std::string("a\0.b", 4),
                                std::string("ü\0.b", 5),
                                std::string("::1\0", 4),
                                std::string(64, 'a'),
                                Join(std::vector<std::string>(128, "a"), ".")}) {
    EXPECT_FALSE(ParseHost(text)) << Printable(text);
  }
}

TEST(HostPattern, HasOneSpelling) {
  for (const auto& [text, normal] : Pairs{
           {"*", "*"},
           {"**", "**"},
           {"*.Example.com.", "*.example.com"},
           {"**.bücher.de", "**.xn--bcher-kva.de"},
           {"10.0.0.1/32", "10.0.0.1"},
           {"0.0.0.0/0", "0.0.0.0/0"},
           {"[2001:DB8::]/32", "2001:db8::/32"},
           {"::ffff:10.0.0.0/104", "10.0.0.0/8"},
       }) {
    EXPECT_EQ(ToString(ParseHostPattern(text)), normal);
    EXPECT_EQ(ParseHostPattern(normal), ParseHostPattern(text)) << text;
  }
}

TEST(HostPattern, IsRefusedWithTheFix) {
  for (const auto& [text, fix] : Pairs{
           {"010.0.0.1", "write `10.0.0.1`"},
           {"127.1", "write `127.0.0.1`"},
           {"10.1.2.3/8", "write `10.0.0.0/8`"},
           {"10.0.0.0/33", "from 0 to 32"},
           {"10.0.0.0/08", "from 0 to 32"},
           {"::ffff:0:0/95", "from 96 to 128"},
           {".example.com", "write `**.example.com`"},
           {"a.*.com", "misplaced wildcard"},
           {"*example.com", "misplaced wildcard"},
           {"*.10.0.0.1", "write a range"},
           {"*.", "not a name"},
           {"example.com:443", "under `ports`"},
           {"example.com/api", "under `paths`"},
           {"https://example.com", "the host alone"},
           {"fe80::1%eth0", "zone id"},
           {"a\x1b", "a\\x1b"},
           {std::string(5000, 'a'), "longer than 253"},
           {"*." + Join(std::vector<std::string>(121, "a"), "."), "more than 240"},
       }) {
    try {
      ADD_FAILURE() << text << " was read as " << ToString(ParseHostPattern(text));
    } catch (const Error& error) {
      EXPECT_NE(std::string(error.what()).find(fix), std::string::npos) << error.what();
    }
  }
}

// The cases of the URL standard, from web-platform-tests.
class UrlStandard : public testing::Test {
 protected:
  void SetUp() override {
    if (!std::filesystem::exists(folder_)) GTEST_SKIP() << folder_ << " is absent";
  }

  nlohmann::json Cases(const std::string& file) const {
    return nlohmann::json::parse(ReadFile(folder_ + file, 1 << 24));
  }

  // `expected` is null where the standard refuses the host.
  void Check(const std::string& text, const nlohmann::json& expected) {
    const std::optional<Host> host = ParseHost(text);
    if (!host) return;
    ++accepted_;
    ASSERT_TRUE(expected.is_string()) << Printable(text) << " was read as " << host->text;
    std::string standard = expected;
    if (standard.ends_with('.')) standard.pop_back();
    if (host->kind == Host::Kind::kIpv4 && standard.starts_with("[::ffff:")) {
      EXPECT_EQ(host, ParseHost(standard));
    } else {
      EXPECT_EQ(host->kind == Host::Kind::kIpv6 ? "[" + host->text + "]" : host->text, standard);
    }
  }

  const std::string folder_ = "../shared/corpus/wpt/";
  int accepted_ = 0;
};

TEST_F(UrlStandard, NamesAgreeOrAreRefused) {
  for (const nlohmann::json& test : Cases("toascii.json")) {
    if (test.is_object()) Check(test["input"], test["output"]);
  }
  EXPECT_GE(accepted_, 25);
}

TEST_F(UrlStandard, HostsOfUrlsAgreeOrAreRefused) {
  for (const nlohmann::json& test : Cases("urltestdata.json")) {
    if (!test.is_object()) continue;
    const std::string url = test["input"];
    if (!url.starts_with("http://") && !url.starts_with("https://")) continue;
    const size_t start = url.find("//") + 2;
    const std::string host = url.substr(start, url.find_first_of("/\\?#", start) - start);
    // With a port or a user, a URL can fail for something other than its host.
    if (host.find_first_of(":@") != std::string::npos && !host.ends_with(']')) continue;
    Check(host, test.value("hostname", nlohmann::json()));
  }
  EXPECT_GE(accepted_, 100);
}

}  // namespace
}  // namespace evpack::rules
