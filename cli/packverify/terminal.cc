#include "cli/packverify/terminal.h"

#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>

#include "base/time.h"

namespace evpack::cli {
namespace {

constexpr size_t kBarWidth = 24;
constexpr int64_t kBetweenDraws = 100 * kMillisecond;

std::string_view Variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

bool IsCapableTerminal(int fd) { return isatty(fd) == 1 && Variable("TERM") != "dumb"; }

size_t Columns() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

}  // namespace

bool WantsColour(std::string_view choice) {
  if (choice != "auto") return choice == "always";
  return Variable("NO_COLOR").empty() && IsCapableTerminal(STDOUT_FILENO);
}

ProgressBar::ProgressBar(size_t total)
    : total_(total), wanted_(total > 1 && IsCapableTerminal(STDERR_FILENO)) {
  if (wanted_) Draw();
}

void ProgressBar::Step(bool passed) {
  ++done_;
  if (!passed) ++failed_;
  if (done_ >= total_) return Erase();
  if (wanted_ && (width_ == 0 || MonoNow() - drawn_at_ >= kBetweenDraws)) Draw();
}

void ProgressBar::Erase() {
  if (width_ > 0) std::fputs(fmt::format("\r{:{}}\r", "", width_).c_str(), stderr);
  width_ = 0;
}

// The line only ever grows, so each covers the last.
void ProgressBar::Draw() {
  std::string line =
      fmt::format("[{:<{}}] {} of {} packs", std::string(kBarWidth * done_ / total_, '='),
                  kBarWidth, done_, total_);
  if (failed_ > 0) line += fmt::format(", {} not passed", failed_);
  // A line that wrapped could not be drawn over.
  line = line.substr(0, Columns() - 1);
  std::fputs(("\r" + line).c_str(), stderr);
  width_ = line.size();
  drawn_at_ = MonoNow();
}

}  // namespace evpack::cli
