#pragma once

#include <functional>
#include <string>
#include <string_view>

namespace evpack::harness::dialects {

// Splits server-sent events (HTML, section 9.2.6), however their bytes are cut.
class EventStream {
 public:
  // Takes an event that has data, and says whether it is passed on.
  using Handler = std::function<bool(std::string_view name, std::string_view data)>;

  // With `filters`, each event is held back until it is whole. Without, nothing is returned.
  EventStream(bool filters, Handler handler);

  // These return the bytes that are passed on.
  std::string Take(std::string_view bytes);
  // Takes a last event that lacks its blank line as whole.
  std::string Finish();

  // An event was over kMostModelBytes. From there on, all is passed on unread.
  bool overflowed() const { return overflowed_; }

 private:
  void ReadLine(std::string_view line);
  void EndEvent(std::string& passed);

  bool filters_;
  Handler handler_;
  // The bytes of the event so far, and where its last line starts.
  std::string event_;
  size_t line_start_ = 0;
  std::string name_;
  std::string data_;
  bool after_cr_ = false;
  bool passed_last_ = true;
  bool overflowed_ = false;
};

}  // namespace evpack::harness::dialects
