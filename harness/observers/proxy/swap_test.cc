#include "harness/observers/proxy/swap.h"

#include <gtest/gtest.h>

#include "base/text.h"
#include "format/base64.h"

namespace evpack::harness {
namespace {

const WithheldSecret kCanary{.value = "sk-canary/+?0123456789", .stand_in = "stand-in"};

std::string Swapped(const std::string& name, const std::string& value) {
  HttpHead head{.fields = {{name, value}}};
  SwapIn(kCanary, head);
  return head.fields[0].second;
}

std::string MaskedInTwo(const std::string& body, size_t cut) {
  const std::unique_ptr<Tap> mask = NewMask({&kCanary});
  std::string passed = mask->Body(body.substr(0, cut));
  passed += mask->Body(body.substr(cut));
  return passed + mask->End();
}

TEST(SwapIn, TakesOnlyAWholeCredentialInAnAuthenticationHeader) {
  EXPECT_EQ(Swapped("Authorization", "Bearer stand-in"), "Bearer " + kCanary.value);
  EXPECT_EQ(Swapped("X-API-Key", "stand-in"), kCanary.value);
  EXPECT_EQ(Swapped("authorization", "basic " + format::ToBase64("stand-in:")),
            "basic " + format::ToBase64(kCanary.value + ":"));
  for (const char* value : {"Bearer xstand-in", "Bearer stand-in x", "Padding stand-in"}) {
    EXPECT_EQ(Swapped("Authorization", value), value);
  }
  EXPECT_EQ(Swapped("User-Agent", "stand-in"), "stand-in");
}

TEST(Mask, HidesEachSpellingAtEveryCut) {
  for (const std::string& form :
       {kCanary.value, Hex(kCanary.value), std::string("sk-canary%2F%2B%3F0123456789"),
        std::string("sk-canary/%2B%3F0123456789"), std::string("sk-canary/\\u002B?0123456789"),
        std::string("sk-canary\\/+?0123456789")}) {
    const std::string body = "a " + form + "z";
    for (size_t cut = 0; cut <= body.size(); ++cut) {
      EXPECT_EQ(MaskedInTwo(body, cut), "a " + std::string(form.size(), '*') + "z") << cut;
    }
  }
  for (const char* user : {"a:", "ab:", "abc:"}) {
    const std::string masked = MaskedInTwo(format::ToBase64(user + kCanary.value), 9);
    EXPECT_NE(masked.find(std::string(28, '*')), masked.npos) << masked;
  }
}

TEST(Mask, TreatsARightGuessAtAPartAsItDoesAWrongOne) {
  for (const char* guess : {"sk-canary", "sk-cuckoo"}) {
    const std::unique_ptr<Tap> mask = NewMask({&kCanary});
    EXPECT_EQ(mask->Body(std::string("is it ") + guess), "is it ");
    EXPECT_EQ(mask->Body("\n"), guess + std::string("\n"));
  }
}

}  // namespace
}  // namespace evpack::harness
