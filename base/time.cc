#include "base/time.h"

#include <fmt/core.h>

#include <array>
#include <chrono>
#include <ctime>
#include <filesystem>
#include <random>
#include <utility>

#include "base/error.h"
#include "base/file.h"
#include "base/text.h"

namespace evpack {
namespace {

int64_t Now(clockid_t clock) {
  timespec now{};
  clock_gettime(clock, &now);
  return now.tv_sec * kSecond + now.tv_nsec;
}

std::string FindClockName() {
  try {
    std::string name = "boot:";
    name += Trim(ReadFile("/proc/sys/kernel/random/boot_id", 64));
    // A time namespace shifts the clock.
    std::error_code absent;
    return name + "/" + std::filesystem::read_symlink("/proc/self/ns/time", absent).string();
  } catch (const Error&) {
    std::random_device random;
    return fmt::format("process:{:08x}{:08x}{:08x}", random(), random(), random());
  }
}

// Takes fixed-width fields off the front of a text. One mismatch clears `ok` for good.
struct Cursor {
  std::string_view text;
  bool ok = true;

  bool AtDigit() const { return !text.empty() && text[0] >= '0' && text[0] <= '9'; }
  bool Take(std::string_view any_of) {
    if (text.empty() || any_of.find(text[0]) == std::string_view::npos) return false;
    text.remove_prefix(1);
    return true;
  }
  void Expect(std::string_view any_of) { ok = Take(any_of) && ok; }
  int Digits(int count, int most) {
    int value = 0;
    for (; count > 0 && AtDigit(); --count, text.remove_prefix(1))
      value = value * 10 + text[0] - '0';
    ok = ok && count == 0 && value <= most;
    return value;
  }
  // An optional decimal fraction of `unit`.
  int64_t Fraction(int64_t unit) {
    int64_t value = 0;
    if (!Take(".")) return 0;
    do {
      unit /= 10;
      value += Digits(1, 9) * unit;
    } while (AtDigit());
    return value;
  }
  // "08:30".
  int64_t HoursAndMinutes() {
    const int64_t hours = Digits(2, 23) * kHour;
    Expect(":");
    return hours + Digits(2, 59) * kMinute;
  }
};

}  // namespace

int64_t WallNow() { return Now(CLOCK_REALTIME); }

int64_t MonoNow() {
#ifdef CLOCK_BOOTTIME
  return Now(CLOCK_BOOTTIME);
#else
  return Now(CLOCK_MONOTONIC);
#endif
}

const std::string& MonoClockName() {
  static const std::string kName = FindClockName();
  return kName;
}

std::string FormatDuration(int64_t ns) {
  if (ns < 0) return "-" + FormatDuration(Minus(0, ns));
  if (ns < kSecond) return fmt::format("{} ms", (ns + kMillisecond - 1) / kMillisecond);
  const auto in = [ns](int64_t unit, std::string_view name) {
    return fmt::format("{:.3g} {}", static_cast<double>(ns) / static_cast<double>(unit), name);
  };
  if (ns < 2 * kMinute) return in(kSecond, "s");
  if (ns < 2 * kHour) return in(kMinute, "min");
  if (ns < 2 * kDay) return in(kHour, "h");
  return fmt::format("{} days", ns / kDay);
}

std::string FormatTime(int64_t wall_ns) {
  const time_t seconds = wall_ns / kSecond;
  tm parts{};
  gmtime_r(&seconds, &parts);
  std::array<char, 32> text{};
  return {text.data(), strftime(text.data(), text.size(), "%Y-%m-%dT%H:%M:%SZ", &parts)};
}

std::optional<int64_t> ParseDuration(std::string_view text) {
  constexpr std::array<std::pair<std::string_view, int64_t>, 5> kUnits = {
      {{"ms", kMillisecond}, {"s", kSecond}, {"m", kMinute}, {"h", kHour}, {"d", kDay}}};
  const std::string lower = Lower(Trim(text));
  for (const auto& [name, unit] : kUnits) {
    if (!lower.ends_with(name)) continue;
    Cursor cursor{Trim(std::string_view(lower).substr(0, lower.size() - name.size()))};
    int64_t whole = 0;
    do {
      whole = whole * 10 + cursor.Digits(1, 9);
      if (whole >= INT64_MAX / unit) return std::nullopt;
    } while (cursor.AtDigit());
    const int64_t ns = whole * unit + cursor.Fraction(unit);
    if (cursor.ok && cursor.text.empty()) return ns;
    break;
  }
  return std::nullopt;
}

std::optional<int64_t> ParseTime(std::string_view text) {
  Cursor cursor{Trim(text)};
  const std::chrono::year year(cursor.Digits(4, 2261));
  cursor.Expect("-");
  const std::chrono::month month(cursor.Digits(2, 12));
  cursor.Expect("-");
  const std::chrono::year_month_day date(year, month, std::chrono::day(cursor.Digits(2, 31)));
  if (!cursor.ok || !date.ok() || year < std::chrono::year(1970)) return std::nullopt;
  int64_t ns = std::chrono::sys_days(date).time_since_epoch().count() * kDay;
  if (cursor.Take("Tt ")) {
    ns += cursor.HoursAndMinutes();
    cursor.Expect(":");
    ns += cursor.Digits(2, 60) * kSecond;
    ns += cursor.Fraction(kSecond);
    if (cursor.Take("+")) {
      ns -= cursor.HoursAndMinutes();
    } else if (cursor.Take("-")) {
      ns += cursor.HoursAndMinutes();
    } else {
      cursor.Expect("Zz");
    }
  }
  if (!cursor.ok || !cursor.text.empty()) return std::nullopt;
  return ns;
}

}  // namespace evpack
