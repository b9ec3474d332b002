#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace evpack::cli {

// Whether standard output gets colour. `choice` is auto, always or never.
bool WantsColour(std::string_view choice);

// One line on standard error that is drawn over and over, if that is a terminal.
class ProgressBar {
 public:
  explicit ProgressBar(size_t total);
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar() { Erase(); }

  // One more pack is done.
  void Step(bool passed);
  // Call before anything else goes to the terminal. A later Step draws it again.
  void Erase();

 private:
  void Draw();

  size_t total_;
  size_t done_ = 0;
  size_t failed_ = 0;
  bool wanted_;
  int64_t drawn_at_ = 0;
  // The columns that it takes up now.
  size_t width_ = 0;
};

}  // namespace evpack::cli
