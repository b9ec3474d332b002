#include <gtest/gtest.h>

#include "base/size.h"
#include "base/text.h"
#include "base/time.h"
#include "base/utf8.h"

namespace evpack {
namespace {

TEST(Printable, KeepsOrdinaryText) {
  EXPECT_EQ(Printable("naïve 日本 🙂"), "naïve 日本 🙂");
}

TEST(Printable, EscapesWhatATerminalWouldActOn) {
  EXPECT_EQ(Printable("a\x1b[2J\n"), "a\\x1b[2J\\x0a");
  EXPECT_EQ(Printable("\xc2\x9b"), "\\xc2\\x9b");
  EXPECT_EQ(Printable("\xe2\x80\xa8"), "\\xe2\\x80\\xa8");
}

TEST(Printable, EscapesInvalidUtf8) {
  EXPECT_EQ(Printable("\xff"), "\\xff");
  EXPECT_EQ(Printable("\xc0\xaf"), "\\xc0\\xaf");
  EXPECT_EQ(Printable("\xed\xa0\x80"), "\\xed\\xa0\\x80");
  EXPECT_EQ(Printable("\xe6\x97"), "\\xe6\\x97");
}

TEST(IsUtf8, EndsEachRangeWhereTheRfcDoes) {
  for (const char* good : {"", "\x7f", "\xc2\x80", "\xdf\xbf", "\xe0\xa0\x80", "\xed\x9f\xbf",
                           "\xee\x80\x80", "\xf0\x90\x80\x80", "\xf4\x8f\xbf\xbf"}) {
    EXPECT_TRUE(IsUtf8(good)) << Hex(good);
  }
  for (const char* bad :
       {"\x80", "\xc1\xbf", "\xc2\xc0", "\xe0\x9f\xbf", "\xed\xa0\x80", "z\xe1\x80",
        "\xf0\x8f\xbf\xbf", "\xf4\x90\x80\x80", "\xf5\x80\x80\x80"}) {
    EXPECT_FALSE(IsUtf8(bad)) << Hex(bad);
  }
}

TEST(ParseDuration, NeedsANumberAndAUnit) {
  EXPECT_EQ(ParseDuration("250ms"), 250 * kMillisecond);
  EXPECT_EQ(ParseDuration("1.5 H"), 90 * kMinute);
  for (const char* bad : {"", "10", "s", "-1s", "1.s", "1w", "1h30m", "999999999d"}) {
    EXPECT_FALSE(ParseDuration(bad)) << bad;
  }
}

TEST(ParseSize, NeedsANumberAndAUnit) {
  EXPECT_EQ(ParseSize("512MiB"), 512U << 20);
  EXPECT_EQ(ParseSize("2gb"), 2'000'000'000U);
  EXPECT_EQ(ParseSize(" 1.5 G "), 3U << 29);
  EXPECT_EQ(ParseSize("0.001kB"), 1U);
  EXPECT_EQ(ParseSize("1.99999999999999999999999K"), 2047U);
  EXPECT_EQ(ParseSize("7B"), 7U);
  for (const char* bad : {"", "10", "M", "-1M", "+1M", "1.M", ".5G", "1e3M", "1Mi", "1iB", "1MBs",
                          "1G1M", "8388608T", "99999999999999999999B"}) {
    EXPECT_FALSE(ParseSize(bad)) << bad;
  }
}

TEST(ParseTime, ReadsDatesAndOffsets) {
  EXPECT_EQ(ParseTime("1970-01-02"), kDay);
  EXPECT_EQ(ParseTime("1970-01-02T02:00:00.5+01:00"), kDay + kHour + 500 * kMillisecond);
  for (const char* bad : {"2026-02-30", "01/02/2026", "2026-01-01T10:00:00", "9999-01-01"}) {
    EXPECT_FALSE(ParseTime(bad)) << bad;
  }
}

TEST(FormatDuration, PicksAReadableUnit) {
  EXPECT_EQ(FormatDuration(5'200'000), "6 ms");
  EXPECT_EQ(FormatDuration(90 * kSecond), "90 s");
  EXPECT_EQ(FormatDuration(50 * kHour), "2 days");
}

TEST(Time, Saturates) {
  EXPECT_EQ(Plus(INT64_MAX, 1), INT64_MAX);
  EXPECT_EQ(Minus(0, INT64_MIN), INT64_MAX);
  EXPECT_EQ(Minus(INT64_MIN, 1), INT64_MIN);
}

}  // namespace
}  // namespace evpack
