#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

// Times and durations are nanoseconds in an int64_t.
namespace evpack {

inline constexpr int64_t kMillisecond = 1'000'000;
inline constexpr int64_t kSecond = 1000 * kMillisecond;
inline constexpr int64_t kMinute = 60 * kSecond;
inline constexpr int64_t kHour = 60 * kMinute;
inline constexpr int64_t kDay = 24 * kHour;

// Times come from files, so arithmetic on them saturates instead of overflowing.
inline int64_t Plus(int64_t a, int64_t b) {
  int64_t sum = 0;
  if (__builtin_add_overflow(a, b, &sum)) return b > 0 ? INT64_MAX : INT64_MIN;
  return sum;
}
inline int64_t Minus(int64_t a, int64_t b) {
  int64_t difference = 0;
  if (__builtin_sub_overflow(a, b, &difference)) return b < 0 ? INT64_MAX : INT64_MIN;
  return difference;
}

int64_t WallNow();
// Keeps counting while the machine sleeps, where the system has such a clock.
int64_t MonoNow();
// Names the clock of MonoNow: equal for processes that share it, and for no others.
const std::string& MonoClockName();

// "6 ms", "10 s", "2 days".
std::string FormatDuration(int64_t ns);
// "2026-01-31T08:00:00Z".
std::string FormatTime(int64_t wall_ns);
// A number and one of the units ms, s, m, h and d, as in "1.5h".
std::optional<int64_t> ParseDuration(std::string_view text);
// An RFC 3339 time with its offset, or a date, which stands for its midnight in UTC.
std::optional<int64_t> ParseTime(std::string_view text);

}  // namespace evpack
