#include "harness/observers/proxy/dialects/event_stream.h"

#include <algorithm>
#include <utility>

#include "harness/observers/proxy/dialects/dialects.h"

namespace evpack::harness::dialects {

EventStream::EventStream(bool filters, Handler handler)
    : filters_(filters), handler_(std::move(handler)) {}

std::string EventStream::Take(std::string_view bytes) {
  std::string passed;
  while (!bytes.empty() && !overflowed_) {
    // An event ends at the CR of its last CRLF, and the LF goes where the event went.
    if (std::exchange(after_cr_, false) && bytes.front() == '\n') {
      if (!event_.empty()) {
        event_ += '\n';
        ++line_start_;
      } else if (filters_ && passed_last_) {
        passed += '\n';
      }
      bytes.remove_prefix(1);
      continue;
    }
    const auto end =
        std::find_if(bytes.begin(), bytes.end(), [](char c) { return c == '\n' || c == '\r'; });
    const bool ends_line = end != bytes.end();
    const size_t size = end - bytes.begin() + (ends_line ? 1 : 0);
    overflowed_ = event_.size() + size > kMostModelBytes;
    if (overflowed_) break;
    event_ += bytes.substr(0, size);
    bytes.remove_prefix(size);
    if (!ends_line) break;
    after_cr_ = event_.back() == '\r';
    const size_t start = std::exchange(line_start_, event_.size());
    if (start + 1 == event_.size()) {
      EndEvent(passed);
    } else {
      ReadLine(std::string_view(event_).substr(start, event_.size() - start - 1));
    }
  }
  if (overflowed_ && filters_) passed.append(std::exchange(event_, {})).append(bytes);
  return passed;
}

std::string EventStream::Finish() {
  std::string passed;
  if (overflowed_) return passed;
  ReadLine(std::string_view(event_).substr(line_start_));
  EndEvent(passed);
  return passed;
}

void EventStream::ReadLine(std::string_view line) {
  if (line.starts_with("\xef\xbb\xbf")) line.remove_prefix(3);
  const std::string_view field = line.substr(0, line.find(':'));
  std::string_view value = line.substr(std::min(field.size() + 1, line.size()));
  if (value.starts_with(' ')) value.remove_prefix(1);
  if (field == "event") name_ = value;
  if (field == "data") data_.append(value).push_back('\n');
}

void EventStream::EndEvent(std::string& passed) {
  if (!data_.empty()) data_.pop_back();
  passed_last_ = data_.empty() || handler_(name_, data_);
  if (filters_ && passed_last_) passed += event_;
  event_.clear();
  name_.clear();
  data_.clear();
  line_start_ = 0;
}

}  // namespace evpack::harness::dialects
